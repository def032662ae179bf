"""OpenSpiel's two-player board games, as a network and a search see them."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

PREFIX = "open_spiel:"
# The game's tensor, with planes last, and one more plane that holds the player to move.
BOARD = "observation.board"
# The moves so far, padded with −1. They let any stored position be searched on the true rules.
MOVES = "observation.moves"


def movers(boards: np.ndarray) -> np.ndarray:
    """The player to move on each of N boards, as a view."""
    return boards.reshape(len(boards), -1)[:, -1]


class BoardGame:
    def __init__(self, env: str, parameters: dict[str, Any]) -> None:
        from ..sim.open_spiel import load_game  # It imports OpenSpiel, which is an extra.

        if not env.startswith(PREFIX):
            raise ValueError(f"self-play needs env={PREFIX}NAME, not {env}")
        self.rules = load_game(env.removeprefix(PREFIX), parameters)
        if reason := _objection(self.rules):
            raise ValueError(f"self-play cannot learn {env}: {reason}")
        self.num_actions: int = self.rules.num_distinct_actions()
        self._most_won: float = self.rules.max_utility()
        shape = self.rules.observation_tensor_shape()
        self._planes = tuple(shape) if len(shape) == 3 else (int(np.prod(shape)),)
        self.board_shape = (*self._planes[1:], self._planes[0] + 1)

    def boards(self, states: Sequence[Any]) -> np.ndarray:
        """float32 [N, *board_shape], each as its player to move sees it."""
        # An observer writes into one array, where `observation_tensor` would build a list.
        from open_spiel.python.observation import make_observation

        observer = make_observation(self.rules)
        players = [max(state.current_player(), 0) for state in states]
        tensors = np.empty((len(states), observer.tensor.size), np.float32)
        for row, (state, player) in enumerate(zip(states, players, strict=True)):
            observer.set_from(state, player)
            tensors[row] = observer.tensor
        boards = np.empty((len(states), *self.board_shape), np.float32)
        boards[..., :-1] = np.moveaxis(tensors.reshape(-1, *self._planes), 1, -1)
        boards[..., -1].T[...] = players
        return boards

    def legal(self, states: Sequence[Any]) -> np.ndarray:
        """bool [N, A]"""
        legal = np.zeros((len(states), self.num_actions), bool)
        actions = [state.legal_actions() for state in states]
        rows = np.repeat(np.arange(len(states)), [len(each) for each in actions])
        legal[rows, [action for each in actions for action in each]] = True
        return legal

    def observe(self, states: Sequence[Any], max_moves: int) -> dict[str, np.ndarray]:
        """A planner's observation, [N, 1, ...]."""
        moves = np.full((len(states), max_moves), -1, np.float32)
        for row, state in enumerate(states):
            history = state.history()
            moves[row, : len(history)] = history
        columns = {BOARD: self.boards(states), MOVES: moves, "legal": self.legal(states)}
        return {name: values[:, None] for name, values in columns.items()}

    def after(self, moves: Iterable[float]) -> Any:
        """The state that a row of `MOVES` leads to."""
        state = self.rules.new_initial_state()
        for move in moves:
            if move < 0:
                break
            if move not in state.legal_actions():  # Some games would crash.
                raise ValueError(f"column '{MOVES}' has the illegal move {move:g}")
            state.apply_action(int(move))
        return state

    def result(self, state: Any, player: int) -> float:
        """What the player has won so far, from −1 to 1."""
        return state.player_return(player) / self._most_won


def _objection(rules: Any) -> str | None:
    kind = rules.get_type()
    if rules.num_players() != 2:
        return f"it has {rules.num_players()} players, not two"
    if kind.dynamics.name != "SEQUENTIAL":
        return "its players do not take turns"
    if kind.information.name != "PERFECT_INFORMATION":
        return "it has hidden information"
    if kind.chance_mode.name != "DETERMINISTIC":
        return "it has chance moves"
    if kind.utility.name != "ZERO_SUM":
        return "it is not zero-sum"
    return None if kind.provides_observation_tensor else "it has no tensor to observe"
