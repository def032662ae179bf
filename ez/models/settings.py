"""The part of a config that rebuilds a network and its search."""

from typing import Any, Literal

from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    ValidationInfo,
    field_validator,
)


class Settings(BaseModel):
    """A section of a config: immutable, and without unknown keys."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    @field_validator("*", mode="before")
    @classmethod
    def _refuse_true_as_a_number(cls, value: Any, info: ValidationInfo) -> Any:
        if isinstance(value, bool) and cls.model_fields[str(info.field_name)].annotation != bool:  # noqa: E721
            raise ValueError("this is not a true-or-false setting")
        return value


class NetworkSettings(Settings):
    # "mlp" has a vector as its latent state, even for images. "resnet" keeps a feature map.
    kind: Literal["mlp", "resnet"] = "mlp"
    latent_size: PositiveInt = 64  # For "resnet", the number of channels.
    hidden_size: PositiveInt = 64
    projection_size: PositiveInt = 64  # Of the consistency loss.
    bins: PositiveInt = 51  # Of the categorical supports; 1 regresses a scalar instead.
    value_limit: PositiveFloat = 300.0  # The supports span ±limit.
    reward_limit: PositiveFloat = 300.0
    value_prefix: bool = False  # An LSTM predicts sums of rewards, so their timing may be off.
    prefix_horizon: PositiveInt = 5
    lstm_size: PositiveInt = 64


class SearchSettings(Settings):
    num_simulations: NonNegativeInt = 16
    num_top_actions: int = Field(default=16, ge=2)  # For continuous actions, the candidates.
    # "mctx" stretches any difference between actions to full scale, an untrained model's noise too.
    variant: Literal["mctx", "efficientzero"] = "efficientzero"
    c_scale: PositiveFloat = 0.1


class AgentSettings(Settings):
    discount: float = Field(default=0.99, gt=0, le=1)
    frame_stack: PositiveInt = 1
    network: NetworkSettings = NetworkSettings()
    search: SearchSettings = SearchSettings()
