"""Telling images from tables of readings, which may have the same shape."""

from collections.abc import Iterator

import gymnasium as gym
import numpy as np

from ...models.spaces import Spaces
from ..config import RunConfig
from ..envs.environment import Environment

_PIXEL_BOUNDS = ((0, 1), (-1, 1), (0, 255))


def with_tables(env: Environment, config: RunConfig) -> Spaces:
    """The environment's spaces, in which arrays that hold no pixels are read as vectors."""
    if config.wants_images:
        return env.spaces
    boxes = dict(_boxes(env.env.observation_space, "observation"))
    tables = tuple(name for name in env.spaces.images if not _holds_pixels(boxes[name]))
    return env.spaces.model_copy(update={"tables": tables})


def _boxes(space: gym.Space, name: str) -> Iterator[tuple[str, gym.spaces.Box]]:
    if isinstance(space, gym.spaces.Dict):
        for key, part in space.items():
            yield from _boxes(part, f"{name}.{key}")
    elif isinstance(space, gym.spaces.Box):
        yield name, space


def _holds_pixels(box: gym.spaces.Box) -> bool:
    return box.dtype in (np.uint8, np.bool_) or any(
        (box.low == low).all() and (box.high == high).all() for low, high in _PIXEL_BOUNDS
    )
