"""What a search learner asks of its network, and the stock network, which is EfficientZero's."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from ..envs.spaces import Spaces
from .encoders import Batch, mlp, to_tensors
from .settings import ModelSettings
from .support import make_support
from .trunks import ResNetTrunk, VectorTrunk

Memory = tuple[Tensor, Tensor] | None  # The value-prefix LSTM's state; None stands for zeros.


def _projector(inputs: int, hidden: int, outputs: int) -> nn.Sequential:
    return nn.Sequential(
        nn.Flatten(),
        nn.Linear(inputs, hidden, bias=False),
        nn.BatchNorm1d(hidden),
        nn.ReLU(inplace=True),
        nn.Linear(hidden, outputs),
    )


class TurnHead(nn.Module):
    """Predicts whether a move passes the turn, keeps it or ends the game: logits [B, 3]."""

    PASSES, KEEPS, ENDS = range(3)

    def __init__(self, flat_size: int, hidden_size: int) -> None:
        super().__init__()
        self.layers = mlp(2 * flat_size, hidden_size, 3, zero=True)

    def forward(self, latent: Tensor, following: Tensor) -> Tensor:
        return self.layers(torch.cat([latent.flatten(1), following.flatten(1)], 1))


class WorldModel(nn.Module, ABC):
    """Representation, dynamics and prediction, with what turns their outputs into numbers."""

    action_centre: Tensor
    action_radius: Tensor
    reward_head: nn.Module
    turn_head: TurnHead  # Only a model of a game has one.
    flat_size: int  # The numbers in one latent state.

    def __init__(self, spaces: Spaces, settings: ModelSettings, num_values: int = 1) -> None:
        """Of several values, the first is for the player to move. The others follow in turn."""
        super().__init__()
        self.num_values = num_values
        self.spaces, self.precision, network = spaces, settings.precision, settings.network
        support = partial(make_support, network.support, network.bins)
        self.value_support = support(network.value_limit, settings.usual_value)
        self.reward_support = support(network.reward_limit)
        # Arithmetic on the meta device, where networks are measured, loads torch's compiler.
        low, high = torch.tensor([spaces.low, spaces.high], device="cpu")
        self.register_buffer("action_centre", (high + low) / 2, persistent=False)
        self.register_buffer("action_radius", ((high - low) / 2).clamp(min=1e-8), persistent=False)

    @abstractmethod
    def represent(self, observation: Batch) -> Tensor:
        """The latent state."""

    @abstractmethod
    def advance(
        self, latent: Tensor, memory: Memory, action: Tensor
    ) -> tuple[Tensor, Memory, Tensor]:
        """The next latent state and memory, and the input of `reward_head`."""

    @abstractmethod
    def predict(self, latent: Tensor) -> tuple[Tensor, Tensor]:
        """The policy [B, policy_size] and the value [B, bins], or [B, num_values, bins]."""

    def policy(self, latent: Tensor) -> Tensor:
        return self.predict(latent)[0]

    def value(self, latent: Tensor) -> Tensor:
        return self.predict(latent)[1]

    def by_player(self, value: Tensor) -> Tensor:
        return value if self.num_values == 1 else value.unflatten(1, (self.num_values, -1))

    @property
    def device(self) -> torch.device:
        return self.action_centre.device

    @property
    def unit(self) -> float:
        """That of the rewards."""
        return float(self.value_support.unit.size)

    def inputs(self, frames: Mapping[str, Any]) -> Batch:
        """The columns that it reads, and any mask, on its device."""
        names = {*self.spaces.observations, "legal"} & frames.keys()
        return to_tensors({name: frames[name] for name in names}, self.device)

    def blank_inputs(self, frame_stack: int) -> tuple[dict[str, Tensor], Tensor]:
        """Two rows of frames and two actions, to trace it with."""
        zeros = partial(torch.zeros, device=self.device)
        frames = {
            name: zeros(2, frame_stack, *shape, dtype=getattr(torch, dtype))
            for name, (shape, dtype) in self.spaces.observations.items()
        }
        discrete = self.spaces.discrete
        return frames, zeros(2, dtype=torch.int64) if discrete else self.action_centre.repeat(2, 1)

    def autocast(self) -> AbstractContextManager[Any]:
        if self.precision == "float32":
            return nullcontext()  # Not `enabled=False`, which would undo a caller's own autocast.
        # A CUDA graph must cast the weights itself, or it would go on using old copies.
        return torch.autocast(self.device.type, getattr(torch, self.precision), cache_enabled=False)

    def add_projector(self, size: int) -> None:
        """Called last, since a stored optimiser numbers the parameters in order."""
        self.projector = _projector(self.flat_size, size, size)
        self.predictor = _projector(size, -(-size // 2), size)

    def encode_action(self, action: Tensor) -> Tensor:
        """One-hot, or mapped from the environment's bounds to [−1, 1]."""
        if self.spaces.discrete:
            return functional.one_hot(action, self.spaces.num_actions).float()
        return (action - self.action_centre) / self.action_radius

    def decode_action(self, action: Tensor) -> Tensor:
        """From [−1, 1] to the environment's bounds."""
        return self.action_centre + self.action_radius * action

    @staticmethod
    def gaussian(policy: Tensor) -> tuple[Tensor, Tensor]:
        """The mean and std, before the tanh, from `predict`'s policy."""
        mean, spread = policy.float().chunk(2, -1)
        return mean, 0.1 + functional.softplus(spread)


class StockModel(WorldModel):
    def __init__(self, spaces: Spaces, settings: ModelSettings, num_values: int = 1) -> None:
        super().__init__(spaces, settings, num_values)
        sizes = settings.network
        make_trunk = VectorTrunk if sizes.kind == "mlp" else ResNetTrunk
        self.trunk = trunk = make_trunk(spaces, settings)
        self.flat_size = trunk.flat_size

        hidden, zero_mlp = sizes.hidden_size, partial(mlp, zero=True, activation=sizes.activation)

        def head(outputs: int) -> nn.Module:
            layers = zero_mlp(trunk.head_inputs, hidden, outputs, extra_layers=sizes.extra_layers)
            return nn.Sequential(trunk.reducer(), layers)

        self.value_head = head(num_values * sizes.bins)
        self.policy_head = head(spaces.policy_size)
        self.reward_reducer = trunk.reducer()
        self.lstm = None
        reward_inputs = trunk.reward_inputs
        if sizes.value_prefix:
            self.lstm = nn.LSTMCell(reward_inputs, sizes.lstm_size)
            reward_inputs = sizes.lstm_size
        self.reward_head = zero_mlp(reward_inputs, hidden, sizes.bins)
        self.add_projector(sizes.projection_size)

    def represent(self, observation: Batch) -> Tensor:
        return self.trunk.represent(observation)

    def advance(
        self, latent: Tensor, memory: Memory, action: Tensor
    ) -> tuple[Tensor, Memory, Tensor]:
        latent, features = self.trunk.advance(latent, self.encode_action(action))
        features = self.reward_reducer(features)
        if self.lstm is None:
            return latent, None, features
        hidden, cell = self.lstm(features, memory)
        return latent, (hidden, cell), hidden

    def predict(self, latent: Tensor) -> tuple[Tensor, Tensor]:
        return self.policy(latent), self.value(latent)

    def policy(self, latent: Tensor) -> Tensor:
        return self.policy_head(latent)

    def value(self, latent: Tensor) -> Tensor:
        return self.by_player(self.value_head(latent))
