"""A world model joined to the search that plans with it."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor

import ez

from .encoders import legal_actions, to_tensors
from .settings import AgentSettings
from .spaces import Spaces
from .world_model import WorldModel


def load_weights(module: torch.nn.Module, tensors: Mapping[str, Tensor], prefix: str = "") -> None:
    """Fills `module` from a checkpoint's tensors, ignoring those that it has no use for."""
    own = module.state_dict()
    for name, expected in own.items():
        if prefix + name not in tensors or tensors[prefix + name].shape != expected.shape:
            shape = list(expected.shape)
            raise ValueError(f"the checkpoint has no tensor {prefix}{name} of shape {shape}")
    module.load_state_dict({name: tensors[prefix + name] for name in own})


class Agent:
    """`agent.search(agent.model, agent.root(observation))` plans for a batch of observations."""

    def __init__(
        self, settings: AgentSettings, spaces: Spaces, device: str | torch.device = "cpu"
    ) -> None:
        self.settings, self.spaces, self.device = settings, spaces, torch.device(device)
        self.network = WorldModel(spaces, settings.frame_stack, settings.network)
        self.network.to(device).eval()
        self.model: Any = self._recurrent_inference
        if settings.network.value_prefix:
            self.model = ez.ValuePrefix(self.model, horizon=settings.network.prefix_horizon)
        sampler = None
        if not spaces.discrete:
            candidates = settings.search.num_top_actions
            from_policy = max(1, candidates // 4)
            self.num_explore = candidates - from_policy
            sampler = ez.GaussianSampler(
                num_policy=from_policy,
                num_explore=self.num_explore,
                low=spaces.low,
                high=spaces.high,
            )
        self.search = ez.GumbelSearch(
            discount=settings.discount, sampler=sampler, **settings.search.model_dump()
        )

    @classmethod
    def from_checkpoint(cls, checkpoint: Any, device: str | torch.device = "cpu") -> "Agent":
        """Rebuilds the agent of what `ez.data.checkpoint.load_checkpoint` returned."""
        if (learner := checkpoint.config["learner"]) != "efficientzero":
            raise ValueError(f"a checkpoint of the {learner} learner has no model to search with")
        settings = {key: checkpoint.config[key] for key in AgentSettings.model_fields}
        agent = cls(AgentSettings(**settings), Spaces(**checkpoint.spaces), device)
        load_weights(agent.network, checkpoint.tensors, "network.")
        return agent

    @torch.no_grad()
    def root(self, observation: Mapping[str, np.ndarray]) -> "ez.Root":
        """`observation` has arrays [B, frame_stack, ...], as from `Episode.stacked`."""
        tensors = to_tensors(observation, self.device)
        latent = self.network.trunk.represent(tensors)
        fields = {"legal": legal_actions(tensors), **self._predict(latent)}
        if self.network.lstm is None:
            return ez.Root(state=(latent, None), **fields)
        zeros = latent.new_zeros(len(latent), self.network.lstm.hidden_size)
        return self.model.root(ez.Root(state=(latent, (zeros, zeros)), **fields))

    @torch.no_grad()
    def policy_action(self, observation: Mapping[str, np.ndarray]) -> Tensor:
        """The bare policy's likeliest action, without any search."""
        network, tensors = self.network, to_tensors(observation, self.device)
        policy = network.policy_head(network.trunk.represent(tensors))
        if not self.spaces.discrete:
            mean, _ = network.gaussian(policy)
            return network.action_centre + network.action_radius * mean.tanh()
        legal = legal_actions(tensors)
        return (policy if legal is None else policy.masked_fill(~legal, -torch.inf)).argmax(1)

    def _recurrent_inference(self, state: Any, action: Tensor) -> "ez.Step":
        network = self.network
        latent, memory, features = network.advance(state[0], state[1], action)
        reward = network.reward_support.scalar(network.reward_head(features))
        return ez.Step(state=(latent, memory), reward=reward, **self._predict(latent))

    def _predict(self, latent: Tensor) -> dict[str, Any]:
        value = self.network.value_support.scalar(self.network.value_head(latent))
        policy = self.network.policy_head(latent)
        if self.spaces.discrete:
            return {"value": value, "logits": policy}
        mean, std = self.network.gaussian(policy)
        # With any wider spread, the tanh would push most exploring candidates onto the bounds.
        return {"value": value, "proposal": (mean, std.clamp(max=0.5))}
