"""Actions as learners give them, counted from 0 or as flat vectors, and as spaces take them."""

from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.spaces import Box, Discrete

from ...data.values import as_float32

MOST_ACTIONS = 2**20  # Or dimensions of one.
# The largest float32 or int64 stands for "no bound". The square of this one still fits float32.
_OPEN = 1e18


def describe_actions(space: gym.Space) -> dict[str, Any]:
    """The fields of `Spaces` that tell its actions."""
    if not isinstance(space, Discrete | Box):
        kind = type(space).__name__
        raise ValueError(f"the action space is {kind}; only Discrete and Box are supported")
    size = int(gym.spaces.flatdim(space))
    if not 0 < size <= MOST_ACTIONS:
        raise ValueError(f"there must be 1 to {MOST_ACTIONS:,} actions or dimensions, not {size:,}")
    if isinstance(space, Discrete):
        return {"num_actions": size}

    # A squashed policy needs bounds, so an open side lies 2 from the other, or at ±1.
    dtype: Any = np.float32 if space.dtype == np.float32 else np.float64
    low, high = space.low.ravel().astype(dtype), space.high.ravel().astype(dtype)
    low = np.where(low > -_OPEN, low, np.where(high < _OPEN, high - 2, -1))
    high = np.where(high < _OPEN, high, low + 2)
    if not (np.abs([low, high]) < _OPEN).all():
        raise ValueError(f"the action space has no values within ±{_OPEN:g}")
    return {"low": tuple(low.tolist()), "high": tuple(high.tolist())}


def native_action(space: Any, action: np.ndarray) -> Any:
    if isinstance(space, Discrete):
        return int(action) + int(space.start)
    values = as_float32("the learner's action", action).astype(np.float64).reshape(space.shape)
    if space.dtype.kind != "f":
        values = np.rint(values)
    # Clipped before the cast, which would wrap, and after it, as a bound may be no float64.
    values = np.clip(values, space.low, space.high).astype(space.dtype)
    return np.asarray(np.clip(values, space.low, space.high))
