"""A learned model, as an agent searches it. `true_rules.py` has the other choice.

Both have `model` for the search, `root(frames)`, and `trace(model)`, which calls a compiled model
once. In a game of two opponents, rewards and values belong to the player who moves, so a discount
is negative where the turn passes.
"""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from torch import Tensor

from ..mcts.core.records import Root, Step
from ..mcts.value_prefix import ValuePrefix
from ..models.encoders import Batch, legal_actions
from ..models.world_model import TurnHead, WorldModel
from .settings import AgentSettings


class LearnedDynamics:
    """It knows the legal actions only at the root. A state is `(latent, memory)`."""

    def __init__(self, network: WorldModel, settings: AgentSettings) -> None:
        self.network, self.settings = network, settings
        self.model: Any = self.step
        if settings.network.value_prefix:
            self.model = ValuePrefix(self.step, horizon=settings.network.prefix_horizon)

    def root(self, frames: Mapping[str, Any]) -> Root:
        root = _root(self.network, self.network.inputs(frames))
        if not self.settings.network.value_prefix:
            return replace(root, state=(root.state, None))
        zeros = root.state.new_zeros(len(root.state), self.settings.network.lstm_size)
        return self.model.root(replace(root, state=(root.state, (zeros, zeros))))

    def step(self, state: Any, action: Tensor) -> Step:
        network, discount = self.network, None
        with network.autocast():
            latent, memory, features = network.advance(state[0], state[1], action)
            reward = network.reward_support.scalar(network.reward_head(features))
            if hasattr(network, "turn_head"):
                turn = network.turn_head(state[0], latent).float().softmax(1)
                sign = turn[:, TurnHead.KEEPS] - turn[:, TurnHead.PASSES]
                discount = self.settings.discount * sign
            prediction = predict(network, latent)
        if (scale := self.settings.search.leaf_scale) != 1:
            mean, std = prediction["proposal"]
            prediction["proposal"] = mean, scale * std
        return Step(state=(latent, memory), reward=reward, discount=discount, **prediction)

    def trace(self, model: Any) -> None:
        frames, action = self.network.blank_inputs(self.settings.frame_stack)
        model(self.root(frames).state, action)


def _root(network: WorldModel, inputs: Batch) -> Root:
    with network.autocast():
        latent = network.represent(inputs)
        return Root(state=latent, legal=legal_actions(inputs), **predict(network, latent))


def predict(network: WorldModel, latent: Tensor) -> dict[str, Any]:
    """The value and the prior, as a `Root` or a `Step` takes them."""
    policy, value = network.predict(latent)
    value = network.value_support.scalar(value)
    if network.spaces.discrete:
        return {"value": value, "logits": policy}
    mean, std = network.gaussian(policy)
    # With any wider spread, the tanh would push most exploring candidates onto the bounds.
    return {"value": value, "proposal": (mean, std.clamp(max=0.5))}
