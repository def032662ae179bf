"""Small worlds, held in tables so that they can be solved exactly."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from itertools import product

import numpy as np
from numpy.random import Generator

_STEPS = np.array([(0, 1), (1, 0), (0, -1), (-1, 0)])


@dataclass(frozen=True, kw_only=True)
class World:
    """S states and A actions. An action has C outcomes, and C is 1 in a world without chance."""

    discount: float
    """Negative for two players."""
    successors: np.ndarray
    """[S, A, C], as are the next three."""
    rewards: np.ndarray
    done: np.ndarray
    chances: np.ndarray
    legal: np.ndarray
    """[S, A]"""
    starts: np.ndarray
    """[S], true where a search may start."""
    value_error: float = 1
    """Multiplies the errors of a model's values. If Q has few levels, small errors never tell."""
    prior_error: float = 1
    """Multiplies those of its prior."""

    @property
    def has_chance(self) -> bool:
        return self.chances.shape[2] > 1

    @cached_property
    def q(self) -> np.ndarray:
        """The exact action values [S, A], by value iteration, which for two players is minimax.

        They are −∞ where illegal.
        """
        reward = np.where(self.legal, (self.chances * self.rewards).sum(2), -np.inf)
        weights = self.discount * self.chances * ~self.done
        values, change = np.zeros(len(reward)), np.inf
        while change > 1e-7:
            q = reward + (weights * values[self.successors]).sum(2)
            values, change = q.max(1), np.abs(q.max(1) - values).max()
        return q


def _world(
    discount: float,
    successors: np.ndarray,
    rewards: np.ndarray,
    *,
    done: np.ndarray | None = None,
    chances: np.ndarray | None = None,
    legal: np.ndarray | None = None,
    starts: np.ndarray | None = None,
    **errors: float,
) -> World:
    """Fills in what most worlds leave out: outcomes, endings, masks and a choice of starts."""
    shape = np.atleast_3d(successors).shape
    return World(
        discount=discount,
        successors=successors.reshape(shape),
        rewards=rewards.reshape(shape).astype(float),
        done=np.zeros(shape, bool) if done is None else done.reshape(shape),
        chances=np.broadcast_to(1.0 if chances is None else chances, shape),
        legal=np.ones(shape[:2], bool) if legal is None else legal,
        starts=np.ones(shape[0], bool) if starts is None else starts,
        **errors,
    )


def _moves_on_grid(side: int) -> np.ndarray:
    """The neighbours [side², 4] of each cell, where the edges wrap around."""
    cells = np.stack(np.divmod(np.arange(side * side), side), 1)
    return ((cells[:, None] + _STEPS) % side) @ (side, 1)


def dense(rng: Generator) -> World:
    """A random MDP with 18 actions, and a reward on every step."""
    shape = (2048, 18)
    return _world(0.9, rng.integers(2048, size=shape), rng.normal(0, 0.5, shape))


def maze(rng: Generator) -> World:
    """A grid with walls, in which only reaching one of a few exits pays."""
    moves = _moves_on_grid(64)
    is_wall, is_exit = rng.random((2, len(moves))) < [[0.2], [0.015]]
    successors = np.where(is_wall[moves], np.arange(len(moves))[:, None], moves)
    done = is_exit[successors]
    return _world(
        0.95, successors, done, done=done, starts=~is_wall & ~is_exit, value_error=3, prior_error=2
    )


def random_game(rng: Generator) -> World:
    """Two players move through 12 layers of positions. A few moves end the game early."""
    layers, width, actions = 12, 512, 6
    layer = np.arange(layers * width)[:, None] // width
    shape = (layers * width, actions)
    successors = (layer + 1) % layers * width + rng.integers(width, size=shape)
    done = (rng.random(shape) < 0.1) | (layer == layers - 1)
    # Most moves must lose, or with six of them nearly every position would be won.
    rewards = done * rng.choice([-1, 0, 1], shape, p=[0.7, 0.15, 0.15])
    legal = (rng.random(shape) < 0.75) | (np.arange(actions) == successors[:, :1] % actions)
    starts = (layer[:, 0] < 7) & (rewards < 1).all(1)
    return _world(
        -1,
        successors,
        rewards,
        done=done,
        legal=legal,
        starts=starts,
        value_error=2.5,
        prior_error=2.5,
    )


def gamble(rng: Generator) -> World:
    """A random MDP with 6 actions, each with 4 outcomes of uneven chances."""
    shape = (2048, 6, 4)
    rewards = rng.normal(0, 0.4, shape) + rng.normal(0, 0.3, (*shape[:2], 1))
    chances = rng.dirichlet(np.ones(4), shape[:2])
    return _world(0.9, rng.integers(2048, size=shape), rewards, chances=chances)


def wide(rng: Generator) -> World:
    """A random MDP with 100 actions, and priors with twice the error."""
    shape = (2048, 100)
    rewards = rng.normal(0, 0.5, shape) + rng.normal(0, 0.3, (2048, 1))
    return _world(0.8, rng.integers(2048, size=shape), rewards, prior_error=2)


def sparse(rng: Generator) -> World:
    """A random graph with 3 actions, in which one step in 500 pays, and ends the episode."""
    shape = (16384, 3)
    done = rng.random(shape) < 0.002
    return _world(
        0.9, rng.integers(16384, size=shape), done, done=done, value_error=3, prior_error=2
    )


def pendulum(rng: Generator) -> World:
    """A swing-up with 7 torques, on a grid of angles and speeds."""
    side, top_speed, seconds = 128, 8.0, 0.15
    cell, torque = np.arange(side * side)[:, None], np.linspace(-2, 2, 7)
    angle = (cell // side / side - 0.5) * 2 * np.pi
    speed = (cell % side / (side - 1) - 0.5) * 2 * top_speed
    cost = angle**2 + 0.1 * speed**2 + 0.01 * torque**2
    speed = np.clip(speed + (15 * np.sin(angle) + 3 * torque) * seconds, -top_speed, top_speed)
    row = np.rint(((angle + speed * seconds) / (2 * np.pi) + 0.5) * side).astype(int) % side
    column = np.rint((speed / (2 * top_speed) + 0.5) * (side - 1)).astype(int)
    return _world(0.95, row * side + column, -cost)


def in_a_row(rng: Generator, rows: int = 3, columns: int = 4) -> World:
    """Tic-tac-toe on 3 × 4 cells. Searches start with at least 8 empty, and no win in one."""
    cells = rows * columns
    lines = [
        sum(1 << (row + i * down) * columns + column + i * across for i in range(3))
        for row, column in product(range(rows), range(columns))
        for down, across in ((0, 1), (1, 0), (1, 1), (1, -1))
        if row + 2 * down < rows and 0 <= column + 2 * across < columns
    ]
    boards = np.arange(1 << cells)
    has_line = np.any([boards & line == line for line in lines], 0)

    def moves(positions: np.ndarray) -> tuple[np.ndarray, ...]:
        """A position has the mover's marks in its high bits, and the other's in its low bits."""
        mine, theirs = np.divmod(positions[:, None], 1 << cells)
        mark = 1 << np.arange(cells)
        legal, won = (mine | theirs) & mark == 0, has_line[mine | mark]
        done = won | (mine | theirs | mark == boards[-1]) | ~legal
        return np.where(done, 0, theirs << cells | mine | mark), won, done, legal

    layers = [np.zeros(1, int)]
    for _ in range(cells - 1):
        layers.append(np.unique(moves(layers[-1])[0]))
    positions = np.unique(np.concatenate(layers))
    following, won, done, legal = moves(positions)
    successors = np.searchsorted(positions, following)
    starts = (legal.sum(1) >= 8) & ~(won & legal).any(1)
    return _world(
        -1, successors, won, done=done, legal=legal, starts=starts, value_error=2, prior_error=2
    )


def slippery(rng: Generator) -> World:
    """A grid with prizes and pits, in which three steps in ten go sideways."""
    moves = _moves_on_grid(64)
    successors = np.stack([np.roll(moves, turn, 1) for turn in (0, 1, -1)], 2)
    payout = rng.choice([-1, 0, 1], len(moves), p=[0.1, 0.85, 0.05])
    rewards, chances = payout[successors], np.array([0.7, 0.15, 0.15])
    return _world(0.95, successors, rewards, done=rewards != 0, chances=chances, starts=payout == 0)


Family = Callable[[Generator], World]

# A rule's constants may be fitted to the first group. Claims about it rest on the second.
SPLITS: dict[str, dict[str, Family]] = {
    "tuning": {"dense": dense, "maze": maze, "random-game": random_game, "gamble": gamble},
    "reporting": {
        "wide": wide,
        "sparse": sparse,
        "pendulum": pendulum,
        "in-a-row": in_a_row,
        "slippery": slippery,
    },
}
FAMILIES = SPLITS["tuning"] | SPLITS["reporting"]
