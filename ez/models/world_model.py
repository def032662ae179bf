"""EfficientZero's network: representation, dynamics, prediction and projection."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from .encoders import mlp
from .settings import NetworkSettings
from .spaces import Spaces
from .support import Support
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


class WorldModel(nn.Module):
    action_centre: Tensor
    action_radius: Tensor

    def __init__(self, spaces: Spaces, frame_stack: int, settings: NetworkSettings) -> None:
        super().__init__()
        self.spaces = spaces
        make_trunk = VectorTrunk if settings.kind == "mlp" else ResNetTrunk
        self.trunk = trunk = make_trunk(spaces, frame_stack, settings)

        def head(outputs: int) -> nn.Module:
            layers = mlp(trunk.head_inputs, settings.hidden_size, outputs, zero=True)
            return nn.Sequential(trunk.reducer(), layers)

        self.value_head = head(settings.bins)
        self.policy_head = head(spaces.action_size * (1 if spaces.discrete else 2))
        self.reward_reducer = trunk.reducer()
        self.lstm = None
        reward_inputs = trunk.reward_inputs
        if settings.value_prefix:
            self.lstm = nn.LSTMCell(reward_inputs, settings.lstm_size)
            reward_inputs = settings.lstm_size
        self.reward_head = mlp(reward_inputs, settings.hidden_size, settings.bins, zero=True)
        self.value_support = Support(settings.bins, settings.value_limit)
        self.reward_support = Support(settings.bins, settings.reward_limit)

        size = settings.projection_size
        self.projector = _projector(trunk.flat_size, size, size)
        self.predictor = _projector(size, -(-size // 2), size)

        low, high = torch.tensor(spaces.low), torch.tensor(spaces.high)
        self.register_buffer("action_centre", (high + low) / 2, persistent=False)
        self.register_buffer("action_radius", ((high - low) / 2).clamp(min=1e-8), persistent=False)

    def encode_action(self, action: Tensor) -> Tensor:
        """One-hot, or mapped from the environment's bounds to [−1, 1]."""
        if self.spaces.discrete:
            return functional.one_hot(action, self.spaces.num_actions).float()
        return (action - self.action_centre) / self.action_radius

    def advance(
        self, latent: Tensor, memory: Memory, action: Tensor
    ) -> tuple[Tensor, Memory, Tensor]:
        """The next latent state and memory, and the input of `reward_head`."""
        latent, features = self.trunk.advance(latent, self.encode_action(action))
        features = self.reward_reducer(features)
        if self.lstm is None:
            return latent, None, features
        hidden, cell = self.lstm(features, memory)
        return latent, (hidden, cell), hidden

    @staticmethod
    def gaussian(policy: Tensor) -> tuple[Tensor, Tensor]:
        """The mean and std, before the tanh, from `policy_head`'s output."""
        mean, spread = policy.chunk(2, -1)
        return mean, 0.1 + functional.softplus(spread)

    def consistency_loss(self, predicted: Tensor, observed: Tensor) -> Tensor:
        """SimSiam's loss between predicted latent states and those of the real observations."""
        with torch.no_grad():
            target = self.projector(observed)
        return 1 - functional.cosine_similarity(self.predictor(self.projector(predicted)), target)
