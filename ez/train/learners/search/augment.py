"""Image augmentation: small random shifts and changes of brightness, as in EfficientZero."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from ....data.episodes import Observation
from ....models.spaces import Spaces


def augment(observation: Observation, spaces: Spaces, rng: np.random.Generator) -> Observation:
    """Changes each stack of images [N, frames, ...] as a whole, and leaves vectors alone."""
    result = dict(observation)
    for name, stream in spaces.observations.items():
        if stream.is_image:
            images = _shift(observation[name], 3 if stream.channels_first else 2, rng)
            light = 1 + 0.05 * rng.standard_normal(len(images), np.float32).clip(-2, 2)
            result[name] = images * light.reshape(-1, *[1] * (images.ndim - 1))
    return result


def _shift(images: np.ndarray, height_axis: int, rng: np.random.Generator) -> np.ndarray:
    """Moves by up to 4 pixels in 96, and repeats the edge into the gap."""
    axes = (height_axis, height_axis + 1)
    reach = max(1, min(images.shape[axis] for axis in axes) // 24)
    padding = [(reach, reach) if axis in axes else (0, 0) for axis in range(images.ndim)]
    shifts = 2 * reach + 1
    crops = sliding_window_view(np.pad(images, padding, mode="edge"), (shifts, shifts), axes)
    down, right = rng.integers(shifts, size=(2, len(images)))
    return crops[np.arange(len(images)), ..., down, right]
