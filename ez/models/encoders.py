"""Turning observations, dicts of [B, frames, ...] in their stored dtype, into features."""

import math
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from ..envs.spaces import Spaces
from .scales import USUAL_SIZE, ImageScale, VectorScale

Batch = Mapping[str, Tensor]
ACTIVATIONS: dict[str, Callable[[], nn.Module]] = {
    "relu": partial(nn.ReLU, inplace=True),
    "silu": nn.SiLU,
}
_VARIANCE_FLOOR = 1e-6


def to_tensors(observation: Mapping[str, np.ndarray], device: torch.device) -> dict[str, Tensor]:
    return {name: torch.as_tensor(values, device=device) for name, values in observation.items()}


def legal_actions(observation: Batch) -> Tensor | None:
    """The newest frame's mask, bool [B, A], if the environment gives one."""
    return observation["legal"][:, -1] if "legal" in observation else None


def joined(observation: Batch, names: Sequence[str]) -> Tensor:
    """All frames of those streams, as one float vector for each row."""
    return torch.cat([observation[name].flatten(1).float() for name in names], 1)


def normalized_layers(size: int, count: int, activation: str = "relu") -> list[nn.Module]:
    layers: list[nn.Module] = []
    for _ in range(count):
        layers += [nn.Linear(size, size), nn.LayerNorm(size), ACTIVATIONS[activation]()]
    return layers


def mlp(
    inputs: int,
    hidden: int,
    outputs: int,
    *,
    zero: bool = False,
    extra_layers: int = 0,
    activation: str = "relu",
) -> nn.Sequential:
    """With `zero` the output starts at 0: a uniform policy, and values that favour no action."""
    last = nn.Linear(hidden, outputs)
    if zero:
        nn.init.zeros_(last.weight)
        nn.init.zeros_(last.bias)
    first = nn.Linear(inputs, hidden), ACTIVATIONS[activation]()
    return nn.Sequential(*first, *normalized_layers(hidden, extra_layers, activation), last)


class Planes(nn.Module):
    """An image stream as float [B, frames × channels, H, W], at unit size."""

    def __init__(self, spaces: Spaces, name: str, frame_stack: int) -> None:
        super().__init__()
        stream = spaces.observations[name]
        self.stored, self.channels_first = stream.image_shape, spaces.channels_first(name)
        axis = 0 if self.channels_first else 2
        self.scale = ImageScale(name, stream, axis, frame_stack)
        first, second, third = self.stored
        channels, *area = self.stored if self.channels_first else (third, first, second)
        self.shape = (frame_stack * channels, *area)

    def forward(self, frames: Tensor) -> Tensor:
        frames = frames.reshape(*frames.shape[:2], *self.stored)
        # Channels stay innermost in memory, where convolutions on a CPU are fastest.
        order = (0, 3, 4, 1, 2) if self.channels_first else (0, 2, 3, 1, 4)
        return self.scale(frames.permute(order).flatten(3).float()).permute(0, 3, 1, 2)


class BoardPlanes(nn.Module):
    """A game's board that is no image, being small or stored flat, as [B, planes + 1, H, W]."""

    def __init__(self, board_shape: tuple[int, int, int]) -> None:
        super().__init__()
        self.board_shape = planes, rows, columns = board_shape
        self.shape = (planes + 1, rows, columns)

    def forward(self, frames: Tensor) -> Tensor:
        boards = frames[:, -1]
        if boards.ndim == 4:
            return boards.permute(0, 3, 1, 2)
        mover = boards[:, -1:, None, None].expand(-1, 1, *self.shape[1:])
        return torch.cat([boards[:, :-1].unflatten(1, self.board_shape), mover], 1)


class Standardize(nn.Module):
    """Shifts and scales vectors by the statistics given to `track`; at first it does nothing."""

    mean: Tensor
    variance: Tensor
    count: Tensor
    floor: Tensor  # Of a variance. A smaller one is taken for rounding.

    def __init__(self, size: int) -> None:
        super().__init__()
        self.register_buffer("floor", torch.tensor(_VARIANCE_FLOOR))
        self.register_buffer("mean", torch.zeros(size))
        self.register_buffer("variance", torch.ones(size))
        self.register_buffer("count", torch.zeros(()))

    def track(self, vectors: Tensor) -> None:
        self.count += 1
        self.mean.lerp_(vectors.mean(0), 1 / self.count)
        self.variance.lerp_((vectors - self.mean).square().mean(0), 1 / self.count)
        # Where every feature is tiny, so is their rounding.
        power = (self.mean.square() + self.variance).max() * USUAL_SIZE**2
        self.floor.lerp_(_VARIANCE_FLOOR * power.clamp(1e-30, 1), 1 / self.count)

    def forward(self, vectors: Tensor) -> Tensor:
        # The clamp tames a feature that was constant until now.
        return ((vectors - self.mean) * (self.variance + self.floor).rsqrt()).clamp(-10, 10)


def _convolutions(planes: Planes, size: int) -> nn.Sequential:
    """Halves an image until it is small, then ends as MinAtar's DQN does."""
    channels, height, width = planes.shape
    layers: list[nn.Module] = [planes]
    while min(height, width) > 12:
        layers += [nn.Conv2d(channels, 32, 4, stride=2, padding=1), nn.ReLU(inplace=True)]
        channels, height, width = 32, height // 2, width // 2
    layers += [nn.Conv2d(channels, 16, 3), nn.ReLU(inplace=True), nn.Flatten()]
    return nn.Sequential(*layers, nn.Linear(16 * (height - 2) * (width - 2), size))


class Encoder(nn.Module):
    """Features [B, size]. Each image has its own convolutions, and the vectors share a layer."""

    def __init__(
        self,
        spaces: Spaces,
        frame_stack: int,
        size: int,
        *,
        raw: bool = False,
        angles: Sequence[str] = (),
        activation: str = "relu",
    ) -> None:
        """With `raw`, vectors are scaled only if far from unit size, and `track` skips them.
        The vectors named in `angles` also come as their sines and cosines.
        """
        super().__init__()
        streams = spaces.observations
        self.activation = ACTIVATIONS[activation]()
        self.image_names = spaces.images
        self.vector_names = spaces.vectors
        self.angle_names = [name for name in self.vector_names if name in angles]
        self.images = nn.ModuleList(
            _convolutions(Planes(spaces, name, frame_stack), size) for name in self.image_names
        )
        if self.vector_names:
            inputs = frame_stack * spaces.vector_size
            self.standardize = (
                VectorScale(streams, self.vector_names, frame_stack) if raw else Standardize(inputs)
            )
            angle_size = sum(math.prod(streams[name].shape) for name in self.angle_names)
            self.vectors = nn.Linear(inputs + 2 * frame_stack * angle_size, size)

    def forward(self, observation: Batch) -> Tensor:
        parts = [net(observation[n]) for n, net in zip(self.image_names, self.images, strict=True)]
        if self.vector_names:
            parts.append(self.vectors(self._inputs(observation)))
        return self.activation(sum(parts[1:], parts[0]))

    def _inputs(self, observation: Batch) -> Tensor:
        standardized = self.standardize(joined(observation, self.vector_names))
        if not self.angle_names:
            return standardized
        angles = joined(observation, self.angle_names)
        return torch.cat([standardized, angles.sin(), angles.cos()], 1)


def track(network: nn.Module, observation: Batch) -> None:
    """Updates the statistics by which each of the network's encoders standardises its vectors."""
    each: Any
    for each in network.modules():
        has_vectors = isinstance(each, Encoder) and each.vector_names
        if has_vectors and isinstance(each.standardize, Standardize):
            each.standardize.track(joined(observation, each.vector_names))
