"""The protocol through which self-play reads a game, and the arrays that it makes of states."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from typing import Any, TypeVar

import numpy as np

OPEN_SPIEL, PETTINGZOO, OWN_CLASS = PREFIXES = "open_spiel:", "pettingzoo:", "game:"
CHANCE = -1  # In place of a player.

# The columns of a game's frames.
# The observation, with its planes last, and one more plane that holds the player to move.
BOARD = "observation.board"
# The moves so far, with the outcomes of chance, padded with −1. They rebuild a stored position.
MOVES = "observation.moves"
# What each player was paid on the way to this position, where one number cannot tell that.
REWARDS = "observation.rewards"
# The states themselves, in place of `MOVES`, where they are at hand. They are never stored.
STATES = "states"

# (state, player) to {action: probability}, like `action_probabilities` of OpenSpiel's policies.
Strategy = Callable[[Any, int], Mapping[int, float]]

_Choice = TypeVar("_Choice")


def is_game(env: str) -> bool:
    return env.startswith(PREFIXES)


def is_open_spiel(env: str) -> bool:
    return env.startswith(OPEN_SPIEL)


class Game(ABC):
    """A game's rules. No method changes a state, and none is asked about a finished game."""

    name: str  # With its parameters.
    num_players: int
    num_actions: int
    observation_shape: tuple[int, ...]
    has_chance = False
    num_outcomes = 0  # The most that a search meets at once. It is 0 if chance only starts a game.
    # In each value: 1 for a lone player or two opponents, and otherwise one for each player.
    num_values = 1
    max_moves: float = math.inf
    throws_per_move = 0  # The most that chance makes, as a mean over a game.
    suits_the_solver = True  # It pays only at its end, from −1 to 1.
    key: Callable[[Any], Hashable] | None = None
    symmetries: Callable[[np.ndarray, np.ndarray], Iterable[tuple[Any, Any]]] | None = None

    @abstractmethod
    def initial_state(self) -> Any: ...

    @abstractmethod
    def player(self, state: Any) -> int:
        """Who moves: from 0, or −1 for chance."""

    @abstractmethod
    def legal_actions(self, state: Any) -> Sequence[int]: ...

    @abstractmethod
    def outcomes(self, state: Any) -> Mapping[int, float]:
        """What chance may do, with the probabilities."""

    @abstractmethod
    def observe(self, state: Any) -> np.ndarray:
        """What the player to move sees. Three axes are a board, with the planes first."""

    @abstractmethod
    def apply(self, state: Any, action: int) -> tuple[Any, Sequence[float], bool]:
        """`step`, for an action that is known to be legal."""

    def step(self, state: Any, action: int) -> tuple[Any, list[float], bool]:
        """The next state, each player's reward, and whether the game has ended."""
        is_chance = self.player(state) == CHANCE
        if action not in (self.outcomes(state) if is_chance else self.legal_actions(state)):
            raise ValueError(f"action {action} is not legal in this position")
        child, rewards, done = self.apply(state, int(action))
        return child, list(rewards), bool(done)

    def searched_outcomes(self, state: Any) -> Mapping[int, float]:
        """The outcomes that a search plans with."""
        return self.outcomes(state)

    def trace(self, state: Any, move: int, child: Any) -> Hashable:
        """What tells this step from the others that `state` allows."""
        return move

    def actions_of(self, state: Any, player: int) -> Sequence[int]:
        """A strategy's choices. Only OpenSpiel has games in which several players move at once."""
        return self.legal_actions(state)

    def require_state(self, state: Any) -> None:  # noqa: B027
        """Refuses a user's object that is no state of this game, if that can be told."""

    def show(self, state: Any) -> str:
        return str(state)

    def action_name(self, state: Any, action: int) -> str:
        return str(action)

    def board_shape(self) -> tuple[int, int, int]:
        """The planes, rows and columns of an observation."""
        match self.observation_shape:
            case [planes, rows, columns]:
                return planes, rows, columns
            case [rows, columns]:
                return 1, rows, columns
        raise ValueError(f"network.kind=resnet needs a board, which {self.name} lacks; use mlp")

    def observations(self, states: Sequence[Any]) -> np.ndarray:
        observations = np.empty((len(states), *self.observation_shape), np.float32)
        for row, state in enumerate(states):  # One by one, since a game may reuse its buffer.
            if np.shape(observation := self.observe(state)) != self.observation_shape:
                shapes = f"{self.observation_shape}, and now one of {np.shape(observation)}"
                raise ValueError(f"observe of {self.name} has given arrays of shape {shapes}")
            observations[row] = observation
        return observations

    def boards(self, states: Sequence[Any]) -> np.ndarray:
        """`BOARD`, as float32 [N, ...]."""
        players = [max(self.player(state), 0) for state in states]
        return self._as_boards(self.observations(states), players)

    def last_board(self, state: Any) -> np.ndarray:
        """`BOARD` for a game that has ended."""
        return self._as_boards(np.zeros((1, *self.observation_shape)), [0])[0]

    def legal(self, states: Sequence[Any]) -> np.ndarray:
        """bool [N, A]"""
        return as_masks([self.legal_actions(state) for state in states], self.num_actions)

    def frames(self, states: Sequence[Any]) -> dict[str, np.ndarray]:
        """What an agent is given, as columns [N, 1, ...]."""
        objects = np.fromiter(states, object, len(states))
        columns = {BOARD: self.boards(states), STATES: objects, "legal": self.legal(states)}
        return {name: values[:, None] for name, values in columns.items()}

    def transformed(
        self, boards: np.ndarray, rng: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray]:
        """Each board under a random symmetry, with the old action that each new one stands for."""
        assert self.symmetries
        shape = self.observation_shape
        planes = np.moveaxis(boards[..., :-1], -1, 1).reshape(-1, *shape).copy()
        # Each action has another probability, so the new policy tells where each has gone.
        rising = np.arange(1, self.num_actions + 1, dtype=np.float32)
        policies = np.tile(rising / rising.sum(), (len(boards), 1))
        for row, share in enumerate(rng.random(len(boards)).tolist()):
            others = list(self.symmetries(planes[row], policies[row]))
            if (chosen := int(share * (len(others) + 1))) < len(others):
                planes[row], policies[row] = others[chosen]
        return self._as_boards(planes, movers(boards)), policies.argsort(1).argsort(1)

    def _as_boards(self, observations: np.ndarray, players: Any) -> np.ndarray:
        shape = self.observation_shape
        planes, *area = shape if len(shape) == 3 else [math.prod(shape)]
        boards = np.empty((len(observations), *area, planes + 1), np.float32)
        boards[..., :-1] = np.moveaxis(observations.reshape(-1, planes, *area), 1, -1)
        boards[..., -1].T[...] = players
        return boards


def movers(boards: np.ndarray) -> np.ndarray:
    """The player to move on each of N boards, as a view."""
    return boards.reshape(len(boards), -1)[:, -1]


def as_masks(actions: Sequence[Sequence[int]], width: int) -> np.ndarray:
    masks = np.zeros((len(actions), width), bool)
    rows = np.repeat(np.arange(len(actions)), [len(each) for each in actions])
    masks[rows, [action for each in actions for action in each]] = True
    return masks


def evenly(actions: Sequence[int]) -> dict[int, float]:
    return dict.fromkeys(actions, 1 / len(actions))


def draw(choices: Iterable[tuple[_Choice, float]], rng: np.random.Generator) -> _Choice:
    """`Generator.choice` would take longer than the game's own step."""
    left = rng.random()
    for choice, probability in choices:
        if probability > 0:
            drawn, left = choice, left - probability
            if left < 0:
                break
    return drawn


def random_move(game: Any, state: Any, rng: np.random.Generator) -> int:
    """Any legal action, or what chance does."""
    if game.player(state) == CHANCE:
        return int(draw(game.outcomes(state).items(), rng))
    legal = game.legal_actions(state)
    return int(legal[rng.integers(len(legal))])
