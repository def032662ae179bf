"""The keys that every learner's config has."""

from typing import Any

from pydantic import Field, NonNegativeInt, PositiveInt

from ...models.settings import Settings


class RunConfig(Settings):
    """The keys of every learner. A step is one action in one environment."""

    learner: str = "efficientzero"
    seed: int = Field(default=0, ge=0, lt=2**63)
    device: str = Field(default="cpu", pattern=r"^(cpu|cuda(:\d+)?)$")
    threads: PositiveInt = 1  # Of torch. Small networks run slower on more.

    env: str  # A Gymnasium id.
    env_kwargs: dict[str, Any] = Field(default_factory=dict)
    num_envs: PositiveInt = 8
    action_repeat: PositiveInt = 1
    frame_stack: PositiveInt = 1
    max_episode_steps: PositiveInt = 27_000  # Some environments have no limit of their own.

    steps: PositiveInt = 30_000
    warmup_steps: NonNegativeInt = 500  # Played at random, before any learning.
    train_every: PositiveInt = 32  # Steps between rounds of learning.
    replay_capacity: PositiveInt = 100_000
    discount: float = Field(default=0.99, gt=0, le=1)

    eval_every: PositiveInt = 5_000
    eval_episodes: PositiveInt = 20
    stop_return: float | None = None  # Training ends once an evaluation reaches this.
    checkpoint_every: PositiveInt = 5_000
    tensorboard: bool = False
