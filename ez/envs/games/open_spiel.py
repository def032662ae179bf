"""The one wrapper of OpenSpiel. Self-play, the model-free learners and simulators all use it."""

import importlib
import itertools
import math
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from ...data.extras import import_extra
from .game import OPEN_SPIEL, Game, Strategy, draw, evenly

_MOST_HISTORIES = 10_000  # Leduc poker has 9,457.
# The text of these games' states tells their whole future, whichever moves led there.
_TEXT_TELLS_ALL = ("breakthrough", "connect_four", "hex", "nim", "othello", "tic_tac_toe")


def _mirrored(board: np.ndarray, policy: np.ndarray) -> list[tuple[np.ndarray, np.ndarray]]:
    return [(board[..., ::-1], policy[::-1])]


def _turned(board: np.ndarray, policy: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """The seven other views of a square. Its cells are the first actions, and a pass may follow."""
    cells = board[0].size
    both = np.concatenate([board, policy[:cells].reshape(board[:1].shape)])
    views = [both, both[:, ::-1], both[:, :, ::-1], both[:, ::-1, ::-1]]
    for view in views[1:] + [view.swapaxes(1, 2) for view in views]:
        yield view[:-1], np.concatenate([view[-1].ravel(), policy[cells:]])


_SYMMETRIES: dict[str, Any] = {
    "connect_four": _mirrored,
    **dict.fromkeys(["go", "othello", "tic_tac_toe"], _turned),
}


class OpenSpielGame(Game):
    """Its states are OpenSpiel's own, and its rewards are shares of the largest win."""

    def __init__(self, env: str, parameters: dict[str, Any]) -> None:
        pyspiel = import_extra("pyspiel", "openspiel", needed_by="OpenSpiel")
        name = env.removeprefix(OPEN_SPIEL)
        if name.partition("(")[0] not in pyspiel.registered_names():
            importlib.import_module("open_spiel.python.games")  # Registers those in Python.
        # For an unknown name OpenSpiel would print every name that it knows.
        if name.partition("(")[0] not in pyspiel.registered_names():
            advice = "pyspiel.registered_names() lists them"
            raise ValueError(f"OpenSpiel has no game {name!r}; {advice}")
        try:
            self.rules = pyspiel.load_game(name, *[parameters] if parameters else [])
        except pyspiel.SpielError as error:
            raise ValueError(f"cannot load the game {name}: {error}") from error
        rules, kind = self.rules, self.kind
        self.name, self.max_moves = str(rules), rules.max_game_length()
        self.num_players, self.num_actions = rules.num_players(), rules.num_distinct_actions()
        self.has_chance = kind.chance_mode.name != "DETERMINISTIC"
        self.num_outcomes = rules.max_chance_outcomes() if self.has_chance else 0
        if self.has_chance:
            self.throws_per_move = math.ceil(rules.max_chance_nodes_in_history() / self.max_moves)
        if self.num_players > 2 or kind.utility.name != "ZERO_SUM":
            self.num_values = self.num_players
        if kind.provides_observation_tensor:
            self.observation_shape = tuple(rules.observation_tensor_shape())
        self.symmetries = _SYMMETRIES.get(kind.short_name)
        if kind.short_name in _TEXT_TELLS_ALL:
            self.key = _text
        elif not self.has_chance:
            self.key = _history
        self._pays_at_the_end = kind.reward_model.name == "TERMINAL"
        self._no_rewards = (0.0,) * self.num_players

    @property
    def kind(self) -> Any:
        return self.rules.get_type()

    def objection_to_search(self) -> str | None:
        """Why no search can plan on the states of this game, if that is so."""
        if self.kind.dynamics.name != "SEQUENTIAL":
            return "it has simultaneous moves, so its players do not take turns"
        if self.kind.information.name != "PERFECT_INFORMATION":
            return "it has hidden information, which its states would give away"
        if self.kind.chance_mode.name == "SAMPLED_STOCHASTIC":
            return "its random numbers lie outside its state, so it cannot be restored exactly"
        return None

    def initial_state(self) -> Any:
        return self.rules.new_initial_state()

    def player(self, state: Any) -> int:
        return state.current_player()

    def legal_actions(self, state: Any) -> list[int]:
        return state.legal_actions()

    def actions_of(self, state: Any, player: int) -> list[int]:
        return state.legal_actions(player)

    def outcomes(self, state: Any) -> dict[int, float]:
        return dict(state.chance_outcomes())

    def apply(self, state: Any, action: int) -> tuple[Any, Sequence[float], bool]:
        child = state.child(action)
        if not (done := child.is_terminal()) and self._pays_at_the_end:
            return child, self._no_rewards, False
        won, most = zip(state.returns(), child.returns(), strict=True), self.rules.max_utility()
        return child, [(after - before) / most for before, after in won], done

    def observe(self, state: Any) -> np.ndarray:
        return self.observations([state])[0]

    def observations(self, states: Sequence[Any]) -> np.ndarray:
        # An observer writes into one array, where `observation_tensor` would build a list.
        from open_spiel.python.observation import make_observation

        observer = make_observation(self.rules)
        tensors = np.empty((len(states), observer.tensor.size), np.float32)
        for row, state in enumerate(states):
            observer.set_from(state, max(state.current_player(), 0))
            tensors[row] = observer.tensor
        return tensors.reshape(-1, *self.observation_shape)

    def last_board(self, state: Any) -> np.ndarray:
        return self.boards([state])[0]

    def board_shape(self) -> tuple[int, int, int]:
        match self.observation_shape:
            case [planes, cells] if math.isqrt(cells) ** 2 == cells:  # As in gomoku.
                return planes, math.isqrt(cells), math.isqrt(cells)
        return super().board_shape()

    def require_state(self, state: Any) -> None:
        if not hasattr(state, "get_game") or str(state.get_game()) != self.name:
            raise ValueError(f"each must be an OpenSpiel state of {self.name}")
        if state.is_terminal():
            raise ValueError("one of these games is over")

    def action_name(self, state: Any, action: int) -> str:
        return state.action_to_string(action)

    @cached_property
    def is_small(self) -> bool:
        """Whether the whole tree can be walked, which makes payoffs exact."""
        if self.kind.chance_mode.name == "SAMPLED_STOCHASTIC":
            return False
        unexplored, histories = [self.initial_state()], 1
        while unexplored:
            for child, _ in children(unexplored.pop(), [uniform] * self.num_players):
                unexplored.append(child)
                histories += 1
                if histories > _MOST_HISTORIES:
                    return False
        return True


def _text(state: Any) -> tuple[str, int]:
    return str(state), state.current_player()


def _history(state: Any) -> str:
    return state.history_str()


def uniform(state: Any, player: int) -> dict[int, float]:
    return evenly(state.legal_actions(player))


def advance(state: Any, strategies: Sequence[Strategy], rng: np.random.Generator) -> None:
    """Changes `state` by one move: of chance, of one player, or of all at once."""
    _apply(state, [draw(choices, rng) for choices in _options(state, strategies)])


def children(state: Any, strategies: Sequence[Strategy]) -> Iterator[tuple[Any, float]]:
    """Every state that `advance` could lead to, with its probability."""
    if state.is_terminal():
        return
    for joint in itertools.product(*_options(state, strategies)):
        actions, probabilities = zip(*joint, strict=True)
        if probability := math.prod(probabilities):
            child = state.clone()
            _apply(child, actions)
            yield child, probability


def _options(state: Any, strategies: Sequence[Strategy]) -> list[Iterable[tuple[int, float]]]:
    """Actions with their probabilities, for each of those who move now."""
    if state.is_chance_node():
        return [state.chance_outcomes()]
    movers = range(len(strategies)) if state.is_simultaneous_node() else [state.current_player()]
    # A joint action needs an entry even from a player who has no move.
    return [strategies[p](state, p).items() if state.legal_actions(p) else [(0, 1)] for p in movers]


def _apply(state: Any, actions: Sequence[int]) -> None:
    if state.is_simultaneous_node():
        state.apply_actions(list(actions))
    else:
        state.apply_action(*actions)
