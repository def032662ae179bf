"""The two ways in which a policy learns: from the search's choice, or from the model's gradient."""

import torch
from torch import Tensor, nn

from ....models.squashing import log_tanh_slope
from ....models.world_model import WorldModel
from .config import Config

_LEAST_RATE = 0.01  # At which the gradients' usual size follows a new batch.


def imitation_loss(network: WorldModel, policy: Tensor, targets: Tensor) -> Tensor:
    if network.spaces.discrete:
        return -(targets * policy.float().log_softmax(-1)).sum(-1)
    # The best candidate's likelihood. Weighting all of them would pull the mean to the bounds,
    # where the tanh piles them up. Terms without a gradient are left out.
    mean, std = network.gaussian(policy)
    # The clamp keeps the mean near enough to 0 for candidates to reach the other side.
    best = network.encode_action(targets).clamp(-0.95, 0.95).atanh()
    return (0.5 * ((best - mean) / std).square() + std.log()).mean(-1)


class ValueGradient(nn.Module):
    """Moves a continuous action up the gradient of the return that the model imagines for it,
    after Heess et al., "Learning Continuous Control Policies by Stochastic Value Gradients" (2015).

    A few candidates say little about many dimensions, and a gradient has a direction in each.
    """

    usual_size: Tensor
    count: Tensor

    def __init__(self, config: Config) -> None:
        super().__init__()
        self.config = config
        self.register_buffer("usual_size", torch.zeros(()))
        self.register_buffer("count", torch.zeros(()))

    def forward(self, network: WorldModel, latent: Tensor) -> Tensor:
        """The loss [B]. It trains the policy alone, so the model cannot learn to flatter it."""
        unsquashed, std = _draw(network, latent)
        action = unsquashed.tanh()
        gradient = self._gradient(network, latent, action.detach())
        # In its usual size, so that one entropy weight suits every task and stage of learning.
        self.count += 1
        self.usual_size.lerp_(gradient.square().mean().sqrt(), (1 / self.count).clamp(_LEAST_RATE))
        gain = action * gradient / (self.usual_size + 1e-8)
        log_slope = log_tanh_slope(unsquashed)
        return -(gain + self.config.entropy_weight * (std.log() + log_slope)).mean(-1)

    def _gradient(self, network: WorldModel, latent: Tensor, action: Tensor) -> Tensor:
        was_training = network.training
        network.eval()  # Batch normalisation would make one row's return depend on the others.
        imagined = self._imagined_return(network, latent, action.requires_grad_())
        network.train(was_training)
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
