"""One module for each learner, named by the config's `learner` key."""

import math
from collections.abc import Callable

import numpy as np
import torch

from ...data.memory import require_memory
from ...data.replay import Replay
from ...envs.spaces import Spaces
from ..schema import RunConfig
from . import (
    actor_critic,
    alphazero,
    best_response,
    distill,
    double_oracle,
    dqn,
    efficientzero,
    muzero,
    sac,
)
from .base import Learner
from .search_config import SearchConfig, SelfPlayConfig

# By name: the keys, and what makes the learner from `(config, spaces, replay)`.
LEARNERS: dict[str, tuple[type[RunConfig], Callable[..., Learner]]] = {
    "actor_critic": (actor_critic.Config, actor_critic.ActorCritic),
    "alphazero": (alphazero.Config, alphazero.alphazero),
    "best_response": (best_response.Config, best_response.BestResponse),
    "distill": (distill.Config, distill.Distillation),
    "double_oracle": (double_oracle.Config, double_oracle.DoubleOracle),
    "dqn": (dqn.Config, dqn.DQN),
    "efficientzero": (SearchConfig, efficientzero.efficientzero),
    "muzero": (SelfPlayConfig, muzero.muzero),
    "sac": (sac.Config, sac.SAC),
}
_ROW_BYTES = 60  # Of a replay row, without its frame and its targets.


def make_learner(config: RunConfig, spaces: Spaces, capacity: int) -> Learner:
    """With an empty replay of `capacity` rows."""
    streams = spaces.observations.values()
    frame = sum(math.prod(stream.shape) * np.dtype(stream.dtype).itemsize for stream in streams)
    offline = bool(getattr(config, "episodes", None))
    # Frames take their memory only as they are written.
    frames = capacity if offline else min(capacity, config.steps)
    targets = 4 * (spaces.action_size + spaces.num_actions)  # A policy, and regrets.
    needed = capacity * (_ROW_BYTES + targets) + frames * frame
    require_memory(f"replay_capacity={capacity}", needed)
    replay = Replay(
        capacity=capacity,
        lanes=1 if offline else config.num_envs,  # Stored episodes come one by one.
        action_shape=spaces.action_shape,
        frame_stack=config.frame_stack,
        recency=getattr(config, "recency", 0),
        seed=int(torch.randint(2**62, ())),
    )
    return LEARNERS[config.learner][1](config, spaces, replay)
