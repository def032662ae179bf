"""The keys that rebuild a world model."""

from typing import Literal

from pydantic import Field, PositiveFloat, model_validator

from ..data.settings import Horizon, Options, Settings, Width
from ..envs.settings import EnvSettings


class NetworkSettings(Settings):
    factory: str | None = Field(default=None, pattern=r"^[\w.]+:\w+$")  # package.module:function
    kwargs: Options = Field(default_factory=dict)  # For the factory.
    # "mlp" has a vector as its latent state, even for images. "resnet" keeps a feature map.
    kind: Literal["mlp", "resnet"] = "mlp"
    latent_size: Width = 64  # For "resnet", the number of channels.
    blocks: int = Field(default=1, gt=0, le=1024)  # Residual ones that end a "resnet" encoder.
    hidden_size: Width = 64
    # Hidden layers in the policy and value heads and, for "mlp", the encoder and the dynamics.
    extra_layers: int = Field(default=0, ge=0, le=1024)
    activation: Literal["relu", "silu"] = "relu"  # In the same parts, and in the reward head.
    angles: tuple[str, ...] = ()  # Vector observations whose sines and cosines are inputs too.
    projection_size: Width = 64  # Of the consistency loss.
    bins: Width = 51  # Of the categorical supports; 1 regresses a scalar instead.
    # "compressed" averages over the compressed bins, as MuZero does, and so undervalues a gamble.
    support: Literal["mean", "compressed"] = "mean"
    value_limit: PositiveFloat | None = None  # The supports span ±limit. None fits the rewards.
    reward_limit: PositiveFloat | None = None
    value_prefix: bool = False  # An LSTM predicts sums of rewards, so their timing may be off.
    prefix_horizon: Horizon = 5
    lstm_size: Width = 64

    @model_validator(mode="after")
    def _check_factory(self) -> "NetworkSettings":
        if self.kwargs and not self.factory:
            raise ValueError("network.kwargs needs network.factory")
        if self.factory and self.value_prefix:
            raise ValueError("network.value_prefix is for the stock networks, not network.factory")
        return self


class ModelSettings(EnvSettings):
    precision: Literal["float32", "bfloat16", "float16"] = "float32"
    network: NetworkSettings = NetworkSettings()

    @property
    def usual_value(self) -> float:
        """A game is won once. Elsewhere it is three typical rewards at every step, since the unit
        is measured before play has improved."""
        return 1.0 if self.plays_game else 3 / max(1 - self.discount, 1 / 300)
