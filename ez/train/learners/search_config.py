"""The keys of the learners that search."""

from typing import Literal

from pydantic import Field, NonNegativeFloat, PositiveFloat, model_validator

from ...agents.settings import AgentSettings
from ...data.settings import (
    BatchSize,
    Count,
    EnvCount,
    Horizon,
    Period,
    PositiveShare,
    Share,
    Width,
)
from ...envs.settings import SelfPlaySettings
from ...envs.spaces import Spaces
from ..schema import AbsolutePath, OfflineConfig

_LONE_DISCOUNT = 0.99


class SearchConfig(AgentSettings, OfflineConfig):
    updates_per_round: Period = 8
    reanalyze_per_round: Count = 512  # Stalest first.
    reanalyze_batches: bool = False  # Also searches what the round is about to learn from.
    batch_size: BatchSize = Field(default=128, ge=2)
    unroll_steps: Horizon = 5
    td_steps: Horizon = 5
    optimizer: Literal["adamw", "muon"] = "adamw"
    learning_rate: PositiveFloat = 1e-3  # Falls along a cosine to a tenth.
    weight_decay: NonNegativeFloat = 1e-4
    value_weight: NonNegativeFloat = 0.5
    consistency_weight: NonNegativeFloat = 2.0
    consistency_loss: Literal["simsiam", "squared"] = "simsiam"
    reconstruction_weight: NonNegativeFloat = 0.0
    policy_loss: Literal["search", "value_gradient"] = "search"
    entropy_weight: NonNegativeFloat = 0.02  # Of "value_gradient".
    recency: float = Field(default=0.0, ge=0, le=16)  # Above 0, newer steps are drawn more often.
    priority_exponent: NonNegativeFloat = 0.0  # 0 samples uniformly.
    # β of prioritised replay. Below 1, values lean towards the outcomes that surprise most.
    priority_correction: Share = 1.0
    # Old steps came from a worse policy, so past this age their target leans on the search's value.
    search_value_age: Count = 2_000
    search_value_weight: Share = 0.5
    search_value: Literal["policy", "mean"] = "policy"  # "mean" is over all simulations.
    search_targets: bool = True  # False is an ablation: the targets come from the bare policy.
    augment: bool = False
    clip_rewards: bool = False
    noise_beta: NonNegativeFloat = 0.0  # Above 0, continuous exploration is correlated in time.
    # The mean bonus of a step, shared out by how much each surprises the model. It falls to 0.
    curiosity: NonNegativeFloat = 0.0
    # The chance of playing the last action again. It falls to 0 at half of `steps`.
    sticky_exploration: float = Field(default=0.0, ge=0, lt=1)
    sticky_dimensions: Width = 1  # The fewest that an action must have to be repeated.
    targets: AbsolutePath | None = None  # What `ez reanalyze` made of `episodes`.

    @property
    def wants_images(self) -> bool:
        return self.augment or self.network.kind == "resnet"

    @property
    def reads_channels(self) -> bool:
        return self.augment or not self.network.factory

    def idle_keys(self) -> dict[str, str]:
        network, is_stock = self.network, not self.network.factory
        is_simsiam = self.consistency_weight and self.consistency_loss == "simsiam"
        needs = [  # Whether it is met, the need, and the keys that have it.
            (
                is_stock,
                "a stock network",
                "network.kind network.latent_size network.extra_layers network.activation",
            ),
            (is_stock and network.kind == "resnet", "network.kind=resnet", "network.blocks"),
            (is_stock and network.kind == "mlp", "the stock mlp", "network.angles"),
            (
                is_stock or self.reconstruction_weight or self.learner == "muzero",
                "a stock network",
                "network.hidden_size",
            ),
            (
                network.value_prefix,
                "network.value_prefix=true",
                "network.prefix_horizon network.lstm_size",
            ),
            (network.bins > 1, "network.bins above 1", "network.value_limit network.reward_limit"),
            (network.bins > 1, "network.bins above 1", "network.support"),
            (self.unroll_steps, "a learned model", "network.reward_limit"),
            (self.consistency_weight, "a consistency_weight", "consistency_loss"),
            (is_simsiam, "the simsiam consistency loss", "network.projection_size"),
            (self.priority_exponent, "a priority_exponent", "priority_correction"),
            (not self.curiosity_lacks, self.curiosity_lacks, "curiosity"),
            (self.sticky_exploration, "sticky_exploration", "sticky_dimensions"),
        ]
        return {key: need for is_met, need, keys in needs if not is_met for key in keys.split()}

    @property
    def curiosity_lacks(self) -> str:
        """What the bonus needs and does not have, if anything. Surprise is that loss's error."""
        if self.episodes:
            return "play, which episodes replaces"
        if self.consistency_loss != "squared":
            return "consistency_loss=squared"
        return "" if self.consistency_weight else "a consistency_weight"

    @property
    def uses_returns(self) -> bool:
        """Whether n-step returns are a part of any value target."""
        return self.search_value_weight < 1 or bool(self.search_value_age and not self.episodes)

    @model_validator(mode="after")
    def _check_task(self) -> "SearchConfig":
        if self.targets and not self.episodes:
            raise ValueError("targets needs episodes, those from which they were made")
        if self.targets and self.reanalyze_batches:
            raise ValueError("targets stay as they are, so they need reanalyze_batches=false")
        # Stored targets come from a search of their own, which is checked when they are read.
        has_mean = self.targets or self.search.of_the_rule.get("variant")
        if self.search_value == "mean" and not has_mean:
            raise ValueError("search_value=mean needs a named search.variant, such as mctx")
        if self.learner == "efficientzero" and self.plays_game:
            raise ValueError(f"to learn {self.env} by self-play, set learner=alphazero or muzero")
        if self.policy_loss == "search" and self.is_changed("entropy_weight"):
            raise ValueError("entropy_weight needs policy_loss=value_gradient")
        if self.policy_loss == "value_gradient" and self.network.value_prefix:
            raise ValueError("policy_loss=value_gradient needs network.value_prefix=false")
        if self.curiosity and self.network.value_prefix:
            raise ValueError("curiosity needs network.value_prefix=false")
        return self

    def require_fit(self, spaces: Spaces) -> None:
        if self.augment and not spaces.images:
            raise ValueError(f"augment=true needs images, which {self.env} does not give")
        for key in ("noise_beta", "policy_loss"):
            if self.is_changed(key) and spaces.discrete:
                given = f"{key}={getattr(self, key)}"
                raise ValueError(f"{given} needs continuous actions, which {self.env} lacks")


class SelfPlayConfig(SelfPlaySettings, SearchConfig):
    """With defaults that suit games."""

    num_envs: EnvCount = 64  # So the weights hold still for four moves, and a cache pays.
    train_every: Period = 256
    max_episode_steps: Period = 1_000
    discount: PositiveShare = 1.0
    td_steps: Horizon = 20
    value_weight: NonNegativeFloat = 1.0
    search_value_age: Count = 0

    def completed(self) -> "SelfPlayConfig":
        """With no opponent and no discount, it would cost nothing to put off the solution."""
        if "discount" in self.model_fields_set or self.make_game().num_players > 1:
            return self
        return self.model_copy(update={"discount": _LONE_DISCOUNT})

    def idle_keys(self) -> dict[str, str]:
        idle = {} if self.opponent == "mcts" else {"opponent_simulations": "opponent=mcts"}
        return super().idle_keys() | idle

    @model_validator(mode="after")
    def _check_self_play(self) -> "SelfPlayConfig":
        unfit = "augment curiosity noise_beta policy_loss sticky_exploration network.value_prefix"
        for key in filter(self.is_changed, unfit.split()):
            raise ValueError(f"{key} does not apply to self-play")
        return self
