"""What an environment's step gives besides its observation, for learners and simulators alike."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from .values import LARGEST_FLOAT, as_exactly, as_float32, as_numbers

MASK_KEY = "action_mask"


def read_reward(given: Any) -> float:
    """A number that is finite in float32, in the precision that it came in."""
    if isinstance(given, float | int) and abs(given) <= LARGEST_FLOAT:
        return float(given)
    reward = _single("the reward", given)
    as_float32("the reward", reward)
    return float(reward)


def read_flag(name: str, given: Any) -> bool:
    """`terminated` or `truncated`. One that is None is not set."""
    if given is None or isinstance(given, bool | np.bool_):
        return bool(given)
    return bool(as_exactly(name, _single(name, given), np.int64))


def read_mask(observation: Any, info: Any, num_actions: int) -> np.ndarray | None:
    """bool [A], or None. Gymnasium keeps the mask in `info`, and PettingZoo also in a dict
    observation. Where both have one, an action must be legal in both."""
    legal = None
    for place, holder in (("observation", observation), ("info", info)):
        if isinstance(holder, Mapping) and (given := holder.get(MASK_KEY)) is not None:
            name = f'{place}["{MASK_KEY}"]'
            mask = as_exactly(name, given, bool)
            if mask.size != num_actions:
                raise ValueError(f"{name} has {mask.size} entries, for {num_actions} actions")
            legal = mask.flatten() if legal is None else legal & mask.ravel()
    return legal


def _single(name: str, given: Any) -> np.ndarray:
    values = as_numbers(name, given)
    if values.size != 1:
        raise ValueError(f"{name} must be one number, not an array of shape {values.shape}")
    return values.reshape(())
