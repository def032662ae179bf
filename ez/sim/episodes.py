"""Playing whole episodes with a search before every move."""

import time
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from .records import Simulator
from .search import UCTSearch


class Score(NamedTuple):
    total_reward: float = 0.0  # In a game for two, that of the player who began.
    moves: int = 0
    search_seconds: float = 0.0


def play_episode(
    search: UCTSearch, simulator: Simulator, rng: np.random.Generator
) -> Iterator[Score]:
    """Yields the score after the reset, and after every move."""
    score, sign = Score(), 1
    transition = simulator.reset(int(rng.integers(2**31)))
    yield score
    while not transition.done:
        started = time.perf_counter()
        action = search(simulator, seed=int(rng.integers(2**63))).action
        seconds = time.perf_counter() - started
        if action < 0:
            return
        transition = simulator.step(action)
        score = Score(
            total_reward=score.total_reward + sign * transition.reward,
            moves=score.moves + 1,
            search_seconds=score.search_seconds + seconds,
        )
        sign = -sign if transition.switch_player else sign
        yield score
