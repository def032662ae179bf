"""What the run loop asks of a learner."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import gymnasium as gym
import numpy as np
import torch
from torch import Tensor, nn

from ...data.episodes import Observation
from ...data.replay import Replay
from ...models.agent import load_weights
from ...models.spaces import Spaces
from ..config import RunConfig
from ..envs.wrappers import make_env

# From observations [B, frame_stack, ...] to actions: int64 [B], or float32 [B, D] within bounds.
Actor = Callable[[Observation], np.ndarray]


class Learner(nn.Module, ABC):
    """Checkpoints hold every submodule, parameter and buffer, and the state of `optimizers`.

    Keep what plays in the attribute `network`. Derive schedules from `env_steps`, so that they
    survive a resume. Random numbers come from `rng` or from torch, both seeded by the run loop.
    """

    plays = True  # False for one that learns from stored episodes. Steps then only pace it.

    def __init__(self, config: RunConfig, spaces: Spaces, replay: Replay) -> None:
        super().__init__()
        self.spaces, self.replay = spaces, replay
        self.device = torch.device(config.device)
        self.rng = np.random.default_rng(int(torch.randint(2**62, ())))
        self.optimizers: list[torch.optim.Optimizer] = []

    @classmethod
    def make_env(cls, config: RunConfig) -> gym.Env:
        return make_env(config)

    def prepare(self, envs: Sequence[gym.Env]) -> None:
        """Sets up what only training needs, after any restore and before the first reset."""

    @abstractmethod
    def explore(self, observation: Observation, env_steps: int) -> np.ndarray:
        """Actions for the training environments, whose rows of replay are `replay.heads`."""

    @abstractmethod
    def exploit(self, observation: Observation) -> np.ndarray:
        """The best actions, for evaluation."""

    @abstractmethod
    def learn(self, env_steps: int) -> Mapping[str, float]:
        """One round of updates, due every `train_every` steps. Returns figures to log."""

    def episode_ended(self, lane: int) -> None:
        """The training environment of that index starts a new episode."""

    def evaluate(self, mean_return: Callable[[Actor], float]) -> dict[str, float]:
        """The figures to log every `eval_every` steps, `eval_return` among them."""
        return {"eval_return": mean_return(self.exploit)}

    def report(self, mean_return: Callable[[Actor], float]) -> dict[str, float]:
        """The results of a finished run and of `ez eval`."""
        return self.evaluate(mean_return)

    def search_tree(self, observation: Observation) -> Any:
        """The tree behind `exploit`, for `ez eval --tree`."""
        raise ValueError("--tree needs a learner that searches, and this one does not")

    def tensor(self, array: np.ndarray) -> Tensor:
        return torch.as_tensor(array, device=self.device)

    def checkpoint_tensors(self) -> dict[str, Tensor]:
        tensors = dict(self.state_dict())
        for number, optimizer in enumerate(self.optimizers):
            for index, state in optimizer.state_dict()["state"].items():
                tensors |= {f"optimizer.{number}.{index}.{k}": v for k, v in state.items()}
        return tensors

    def restore(self, tensors: Mapping[str, Tensor]) -> None:
        load_weights(self, tensors)
        for number, optimizer in enumerate(self.optimizers):
            state: dict[int, dict[str, Tensor]] = {}
            for name, tensor in tensors.items():
                if name.startswith(f"optimizer.{number}."):
                    _, _, index, key = name.split(".")
                    state.setdefault(int(index), {})[key] = tensor.clone()
            optimizer.load_state_dict({**optimizer.state_dict(), "state": state})
