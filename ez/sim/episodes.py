"""Playing whole episodes with a search before every move."""

import time
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from .records import Simulator
from .search import UCTSearch


@dataclass
class Score:
    total_reward: float = 0.0
    """In a game for two, that of the player who began."""
    moves: int = 0
    search_seconds: float = 0.0


def play_episode(
    search: UCTSearch,
    simulator: Simulator,
    rng: np.random.Generator,
    max_steps: int | None,
    watch: Callable[[Score], None],
) -> Score:
    """Calls `watch` at the start and after every move."""
    score, sign = Score(), 1
    transition = simulator.reset(int(rng.integers(2**31)))
    watch(score)
    while not transition.done and score.moves != max_steps:
        started = time.perf_counter()
        action = search(simulator, seed=int(rng.integers(2**63))).action
        score.search_seconds += time.perf_counter() - started
        if action < 0:
            break
        transition = simulator.step(action)
        score.total_reward += sign * transition.reward
        score.moves += 1
        sign = -sign if transition.switch_player else sign
        watch(score)
    return score
