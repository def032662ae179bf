"""Two losses and a bonus that EfficientZero does not have, and that the `dmc` config uses."""

from typing import Any

import torch
from torch import Tensor, nn

from ...models.encoders import Standardize, joined, mlp
from ...models.model_free import log_tanh_slope
from ...models.world_model import WorldModel
from .search_config import SearchConfig

_LEAST_RATE = 0.01  # At which the gradients' usual size follows a new batch.
_CURIOUS_SHARE = 0.7  # Of a run. The rest learns the task alone.
_MOST_SURPRISE = 4.0  # Times the usual one.


class ValueGradient(nn.Module):
    """Moves a continuous action up the gradient of the return that the model imagines for it,
    after Heess et al., "Learning Continuous Control Policies by Stochastic Value Gradients" (2015).

    A few candidates say little about many dimensions, and a gradient has a direction in each.
    """

    usual_size: Tensor
    count: Tensor

    def __init__(self, config: SearchConfig) -> None:
        super().__init__()
        self.config = config
        self.register_buffer("usual_size", torch.zeros(()))
        self.register_buffer("count", torch.zeros(()))

    def forward(self, unroll: Any) -> tuple[Tensor, Tensor]:
        """It trains the policy alone, so the model cannot learn to flatter it."""
        network, latent = unroll.network, unroll.latents[:, 0].detach()
        unsquashed, std = _draw(network, latent)
        action = unsquashed.tanh()
        gradient = self._gradient(network, latent, action.detach())
        # In its usual size, so that one entropy weight suits every task and stage of learning.
        self.count += 1
        self.usual_size.lerp_(gradient.square().mean().sqrt(), (1 / self.count).clamp(_LEAST_RATE))
        gain = action * gradient / (self.usual_size + 1e-8)
        entropy = std.log() + log_tanh_slope(unsquashed)
        loss = -(gain + self.config.entropy_weight * entropy).mean(-1, keepdim=True)
        return loss, unroll.targets["played"][:, :1]

    def _gradient(self, network: WorldModel, latent: Tensor, action: Tensor) -> Tensor:
        # Batch normalisation would make one row's return depend on the others. The stock mlp has
        # none, and changing the mode of every layer takes a twentieth of its update.
        settings = self.config.network
        if pauses := network.training and (settings.factory or settings.kind != "mlp"):
            network.eval()
        imagined = self._imagined_return(network, latent, action.requires_grad_())
        if pauses:
            network.train()
        in_units = imagined.sum() / network.value_support.unit.size
        (gradient,) = torch.autograd.grad(in_units, action, allow_unused=True)
        if gradient is None:
            raise ValueError(
                "policy_loss=value_gradient needs dynamics that are differentiable in the action"
            )
        return gradient

    def _imagined_return(self, network: WorldModel, latent: Tensor, action: Tensor) -> Tensor:
        """Of `action` and then the policy's, for as many steps as the model is trained to go."""
        discount, steps = self.config.discount, self.config.unroll_steps
        total = torch.zeros_like(action[:, 0])
        for step in range(steps):
            if step:
                with torch.no_grad():
                    action = _draw(network, latent)[0].tanh()
            latent, _, features = network.advance(latent, None, network.decode_action(action))
            reward = network.reward_support.scalar(network.reward_head(features))
            total = total + discount**step * reward
        return total + discount**steps * network.value_support.scalar(network.value(latent))


def _draw(network: WorldModel, latent: Tensor) -> tuple[Tensor, Tensor]:
    """One of the policy's actions before the tanh, and its deviation."""
    mean, std = network.gaussian(network.policy(latent))
    return mean + std * torch.randn_like(mean), std


class Reconstruction(nn.Module):
    """Decodes the vector observations from each latent state, which so holds all of them even
    while no reward is seen. Only training needs it, so it is no part of the network."""

    def __init__(self, network: WorldModel, config: SearchConfig) -> None:
        super().__init__()
        size = config.frame_stack * network.spaces.vector_size
        if not size:
            raise ValueError(
                f"reconstruction_weight needs vectors to observe, and {config.env} has only images"
            )
        self.standardize = Standardize(size)
        hidden, activation = config.network.hidden_size, config.network.activation
        self.decoder = mlp(network.flat_size, hidden, size, activation=activation)

    def forward(self, unroll: Any) -> tuple[Tensor, Tensor]:
        """The mean squared error, in the observations' standard deviations."""
        reached = unroll.targets["reached"]
        vectors = joined(unroll.stacks(0, reached.shape[1]), unroll.network.spaces.vectors)
        self.standardize.track(vectors)
        decoded = self.decoder(unroll.latents.flatten(0, 1).flatten(1))
        return (decoded - self.standardize(vectors)).square().mean(1).view_as(reached), reached


def largest_bonus(config: SearchConfig, progress: float) -> float:
    """Of curiosity, once this share of the run is played."""
    left = 0 if config.curiosity_lacks else max(0, 1 - progress / _CURIOUS_SHARE)
    return _MOST_SURPRISE * config.curiosity * left


@torch.no_grad()
def curiosity_bonus(unroll: Any) -> Tensor:
    """A reward [B, K] for each step that the model predicts badly (Pathak et al., 2017).

    The model learns to expect it, so a search steers towards what is still unknown.
    """
    played = unroll.targets["played"][:, :-1]
    errors = unroll.latents[:, 1:].flatten(0, 1).float() - unroll.observed
    surprise = errors.flatten(1).norm(dim=1).view_as(played) * played
    usual = surprise.sum(0) / played.sum(0).clamp(min=1)  # At each depth, since errors add up.
    weight = largest_bonus(unroll.config, unroll.progress) / _MOST_SURPRISE
    return weight * (surprise / (usual + 1e-8)).clamp(max=_MOST_SURPRISE)
