"""The two bodies of a world model: a vector as latent state, or a feature map."""

import math

import torch
from torch import Tensor, nn

from ..envs.games.loading import load_game
from ..envs.spaces import Spaces
from .encoders import ACTIVATIONS, Batch, BoardPlanes, Encoder, Planes, normalized_layers
from .settings import ModelSettings


class VectorTrunk(nn.Module):
    """Small enough to search on a CPU."""

    def __init__(self, spaces: Spaces, model: ModelSettings) -> None:
        super().__init__()
        settings, frame_stack = model.network, model.frame_stack
        latent, hidden = settings.latent_size, settings.hidden_size
        self.flat_size = self.head_inputs = latent
        self.reward_inputs = hidden
        activation, extra = settings.activation, settings.extra_layers
        self.encoder = Encoder(
            spaces, frame_stack, hidden, angles=settings.angles, activation=activation
        )
        self.to_latent = nn.Sequential(
            *normalized_layers(hidden, extra, activation),
            nn.Linear(hidden, latent),
            nn.LayerNorm(latent),
        )
        # A layer of its own starts the action with as much say as the whole latent state.
        self.from_action = nn.Linear(spaces.action_size, hidden, bias=False)
        self.from_latent = nn.Linear(latent, hidden)
        self.activation = ACTIVATIONS[activation]()
        self.refine = nn.Sequential(*normalized_layers(hidden, extra, activation))
        self.change = nn.Linear(hidden, latent)
        self.norm = nn.LayerNorm(latent)

    def reducer(self) -> nn.Module:
        return nn.Identity()

    def represent(self, observation: Batch) -> Tensor:
        return self.to_latent(self.encoder(observation))

    def advance(self, latent: Tensor, action: Tensor) -> tuple[Tensor, Tensor]:
        """The next latent state, and the features from which its reward is predicted."""
        hidden = self.refine(self.activation(self.from_latent(latent) + self.from_action(action)))
        return self.norm(latent + self.change(hidden)), hidden


def _convolution(inputs: int, outputs: int, kernel: int = 3, stride: int = 1) -> nn.Sequential:
    convolution = nn.Conv2d(inputs, outputs, kernel, stride, kernel // 2, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(outputs))


def _halving() -> nn.Module:
    """With padding of its own, pooling has wrong gradients on CUDA."""
    return nn.Sequential(nn.ZeroPad2d(1), nn.AvgPool2d(3, 2))


class Residual(nn.Module):
    def __init__(self, inputs: int, outputs: int, stride: int = 1) -> None:
        super().__init__()
        self.body = nn.Sequential(
            _convolution(inputs, outputs, stride=stride), nn.ReLU(), _convolution(outputs, outputs)
        )
        self.skip = _convolution(inputs, outputs, stride=stride) if stride > 1 else nn.Identity()

    def forward(self, planes: Tensor) -> Tensor:
        return (self.body(planes) + self.skip(planes)).relu()


class ResNetTrunk(nn.Module):
    """After Ye et al., "Mastering Atari Games with Limited Data" (2021), appendix A.1."""

    HEAD_CHANNELS = ACTION_CHANNELS = 16

    def __init__(self, spaces: Spaces, model: ModelSettings) -> None:
        super().__init__()
        settings, frame_stack = model.network, model.frame_stack
        self.name, *others = spaces.observations
        planes: Planes | BoardPlanes
        if model.plays_game and not spaces.images:
            planes = BoardPlanes(load_game(model.env, model.env_kwargs).board_shape())
        elif others or not spaces.images:
            raise ValueError("network.kind=resnet needs one image as the observation; use mlp")
        else:
            planes = Planes(spaces, self.name, frame_stack)
        self.channels = channels = settings.latent_size
        inputs, *area = planes.shape
        if min(area) >= 64:  # Four halvings: 96 × 96 becomes 6 × 6.
            half = -(-channels // 2)
            stem = [_convolution(inputs, half, stride=2), nn.ReLU(), Residual(half, half)]
            stem += [Residual(half, channels, stride=2), Residual(channels, channels)]
            stem += [_halving(), Residual(channels, channels), _halving()]
            area = [-(-side // 16) for side in area]
        else:
            stem = [_convolution(inputs, channels), nn.ReLU()]
        blocks = [Residual(channels, channels) for _ in range(settings.blocks)]
        self.encoder = nn.Sequential(planes, *stem, *blocks)
        self.from_action = nn.Linear(spaces.action_size, self.ACTION_CHANNELS)
        self.change = _convolution(channels + self.ACTION_CHANNELS, channels)
        self.refine = Residual(channels, channels)
        self.flat_size = channels * math.prod(area)
        self.head_inputs = self.reward_inputs = self.HEAD_CHANNELS * math.prod(area)

    def reducer(self) -> nn.Module:
        """A new layer that turns a feature map into the input of one head."""
        reduce = _convolution(self.channels, self.HEAD_CHANNELS, kernel=1)
        return nn.Sequential(reduce, nn.ReLU(), nn.Flatten())

    def represent(self, observation: Batch) -> Tensor:
        return self.encoder(observation[self.name])

    def advance(self, latent: Tensor, action: Tensor) -> tuple[Tensor, Tensor]:
        planes = self.from_action(action)[:, :, None, None].expand(-1, -1, *latent.shape[2:])
        latent = self.refine((latent + self.change(torch.cat([latent, planes], 1))).relu())
        return latent, latent
