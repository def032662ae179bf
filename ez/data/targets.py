"""Training targets computed from windows of replay."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from .replay import Window


def n_step_parts(window: Window, steps: int, discount: float) -> tuple[np.ndarray, np.ndarray]:
    """For each start k in 0 … K − steps, the two known parts of its n-step return.

    The return is `rewards[:, k] + weight[:, k] * value(window.rows[:, k + steps])`. An episode
    that ends sooner gives a shorter sum, and a weight of 0 only if it terminated.
    """
    powers = discount ** np.arange(steps + 1, dtype=np.float32)
    rewards = sliding_window_view(window.rewards, steps, axis=1) @ powers[:-1]
    played = sliding_window_view(window.real, steps, axis=1).sum(2)
    return rewards, powers[played] * ~window.terminal[:, steps:]


def value_prefixes(rewards: np.ndarray, horizon: int) -> np.ndarray:
    """Running sums of rewards [B, K], which start again every `horizon` steps."""
    starts = range(0, rewards.shape[1], horizon)
    return np.concatenate([rewards[:, k : k + horizon].cumsum(1) for k in starts], axis=1)
