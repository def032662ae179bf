"""The keys of `efficientzero`, which the other search learners extend."""

from typing import Literal

from pydantic import Field, NonNegativeFloat, PositiveFloat, model_validator

from ....models.board_games import PREFIX
from ....models.settings import AgentSettings, BatchSize, Count, Horizon, Period, Width
from ...config.schema import AbsolutePath, OfflineConfig


class Config(AgentSettings, OfflineConfig):
    updates_per_round: Period = 8
    reanalyze_per_round: Count = 512  # Stalest first.
    reanalyze_batches: bool = False  # Also searches what the round is about to learn from.
    batch_size: BatchSize = Field(default=128, ge=2)
    unroll_steps: Horizon = 5
    td_steps: Horizon = 5
    learning_rate: PositiveFloat = 1e-3  # Falls along a cosine to a tenth.
    weight_decay: NonNegativeFloat = 1e-4
    value_weight: NonNegativeFloat = 0.5
    consistency_weight: NonNegativeFloat = 2.0
    consistency_loss: Literal["simsiam", "squared"] = "simsiam"
    reconstruction_weight: NonNegativeFloat = 0.0
    policy_loss: Literal["search", "value_gradient"] = "search"
    entropy_weight: NonNegativeFloat = 0.02  # Of "value_gradient".
    priority_exponent: NonNegativeFloat = 0.0  # 0 samples uniformly.
    # Old steps came from a worse policy, so past this age their target leans on the search's value.
    search_value_age: Count = 2_000
    search_value_weight: float = Field(default=0.5, ge=0, le=1)
    search_value: Literal["policy", "mean"] = "policy"  # A result's `policy_value` or `value`.
    search_targets: bool = True  # False is an ablation: the targets come from the bare policy.
    augment: bool = False
    clip_rewards: bool = False
    noise_beta: NonNegativeFloat = 0.0  # Above 0, continuous exploration is correlated in time.
    # The chance of playing the last action again. It falls to 0 at half of `steps`.
    sticky_exploration: float = Field(default=0.0, ge=0, lt=1)
    sticky_dimensions: Width = 1  # The fewest that an action must have to be repeated.
    targets: AbsolutePath | None = None  # What `ez reanalyze` made of `episodes`.

    @property
    def wants_images(self) -> bool:
        return self.augment or self.network.kind == "resnet"

    @property
    def uses_returns(self) -> bool:
        """Whether n-step returns are a part of any value target."""
        return self.search_value_weight < 1 or bool(self.search_value_age and not self.episodes)

    @model_validator(mode="after")
    def _check_task(self) -> "Config":
        if self.targets and not self.episodes:
            raise ValueError("targets needs episodes, those from which they were made")
        if self.targets and self.reanalyze_batches:
            raise ValueError("targets stay as they are, so they need reanalyze_batches=false")
        if self.learner == "efficientzero" and self.env.startswith(PREFIX):
            raise ValueError(f"to learn {self.env} by self-play, set learner=alphazero or muzero")
        return self

    @model_validator(mode="after")
    def _check_policy_loss(self) -> "Config":
        if self.policy_loss == "search" and self.is_changed("entropy_weight"):
            raise ValueError("entropy_weight needs policy_loss=value_gradient")
        if self.policy_loss == "value_gradient" and self.network.value_prefix:
            raise ValueError("policy_loss=value_gradient needs network.value_prefix=false")
        return self
