"""A trained run's policy and value, for use outside the run."""

from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np
import torch
from torch import nn

from ..data.checkpoint import Checkpoint, load_checkpoint
from ..models.agent import Agent, load_weights
from ..models.model_free import BarePolicy
from ..models.spaces import Spaces
from .config import make_config
from .envs.environment import named_arrays
from .envs.wrappers import shrink_screen
from .learners import learner_module


def load_network(checkpoint: Checkpoint) -> nn.Module:
    """The checkpoint's map from a batch of observations to `(logits, value)`, on the CPU."""
    config, spaces = make_config(checkpoint.config), Spaces(**checkpoint.spaces)
    if not spaces.discrete:
        raise ValueError(f"the checkpoint plays {config.env}, whose actions are not discrete")
    with torch.random.fork_rng(devices=[]):  # Loading leaves the caller's random numbers alone.
        if config.learner == "efficientzero":
            network: nn.Module = BarePolicy(Agent.from_checkpoint(checkpoint).network)
        else:
            network = learner_module(config.learner).LEARNER.make_network(config, spaces)
            load_weights(network, checkpoint.tensors, "network.")
    return network.eval().requires_grad_(False)


class Policy:
    """`policy(observation)` gives float32 logits [A], not masked, and the value as a float."""

    def __init__(self, checkpoint: Checkpoint) -> None:
        config = make_config(checkpoint.config)
        self._network = load_network(checkpoint)
        self._streams = Spaces(**checkpoint.spaces).observations
        self._env, self._frame_stack = config.env, config.frame_stack
        with learner_module(config.learner).LEARNER.make_env(config) as env:
            self._space: gym.Space = env.observation_space

    def __call__(self, observation: Any) -> tuple[np.ndarray, float]:
        if self._env.startswith("ALE/") and np.shape(observation)[:2] == (210, 160):
            observation = shrink_screen(np.array(observation))
        try:
            frames = {
                name: array.reshape(1, 1, *self._streams[name].shape)
                for name, array in named_arrays(self._space, observation)
            }
        except (ValueError, TypeError, LookupError) as error:
            raise ValueError(f"the policy takes observations of {self._env}: {error}") from error
        # With no past to stack, the frame repeats, as it does at the start of an episode.
        stacks = {n: torch.from_numpy(f.repeat(self._frame_stack, 1)) for n, f in frames.items()}
        with torch.inference_mode():
            logits, value = self._network(stacks)
        return logits[0].numpy(), float(value)


def load_policy(checkpoint: str | Path) -> Policy:
    """The policy of a run with discrete actions, from its folder or its checkpoint file.

    `policy(observation)` takes one observation as the environment gives it, and returns logits
    and a value. It can be pickled, and fits `ez.sim.UCTSearch(policy=...)`.
    """
    return Policy(load_checkpoint(checkpoint))
