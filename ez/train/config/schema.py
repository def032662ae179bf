"""The keys that every learner's config has."""

import os
from pathlib import Path
from typing import Annotated, Any

from pydantic import AfterValidator, Field

from ...models.settings import Count, FrameStack, Horizon, Period, Settings


def absolute(path: str) -> str:
    """So that a run can be resumed or evaluated from another working directory."""
    return str(Path(os.path.expanduser(path)).absolute())  # Path's own raises for "~typo".


AbsolutePath = Annotated[str, AfterValidator(absolute)]


class RunConfig(Settings):
    """The keys of every learner. A step is one action in one environment."""

    learner: str = "efficientzero"
    seed: int = Field(default=0, ge=0, lt=2**63)
    device: str = Field(default="cpu", pattern=r"^(cpu|cuda(:\d+)?)$")
    threads: int = Field(default=1, gt=0, le=1024)  # Of torch. Small networks run slower on more.

    env: str  # A Gymnasium id.
    env_kwargs: dict[str, Any] = Field(default_factory=dict)
    num_envs: int = Field(default=8, gt=0, le=16_384)
    action_repeat: Horizon = 1
    frame_stack: FrameStack = 1
    max_episode_steps: Period = 27_000  # Some environments have no limit of their own.

    steps: Period = 30_000
    warmup_steps: Count = 500  # Played at random, before any learning.
    train_every: Period = 32  # Steps between rounds of learning.
    replay_capacity: Period = 100_000
    discount: float = Field(default=0.99, gt=0, le=1)
    # True in runs of version 0.1, whose networks average compressed values and know no unit.
    legacy_values: bool = False

    eval_every: Period = 5_000
    eval_episodes: Period = 20
    stop_return: float | None = None  # Training ends once an evaluation reaches this.
    checkpoint_every: Period = 5_000
    tensorboard: bool = False

    @property
    def wants_images(self) -> bool:
        """Whether every array with an image's shape is one, whatever its bounds."""
        return False


class OfflineConfig(RunConfig):
    episodes: AbsolutePath | None = None  # Learns from these alone, and plays only to evaluate.
