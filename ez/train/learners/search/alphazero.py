"""AlphaZero (Silver et al., 2018): self-play that searches a board game's true rules.

It is `muzero` with no model to learn, and so with nothing to unroll.
"""

from typing import Any

from pydantic import field_validator

from ....models.game_agents import AlphaZeroAgent
from ....models.settings import Count
from . import muzero


class Config(muzero.Config):
    unroll_steps: int = 0
    consistency_weight: float = 0.0
    reanalyze_per_round: Count = 0  # A new game costs no more than searching an old one again.

    @field_validator("unroll_steps", "consistency_weight")
    @classmethod
    def _refuse_a_model(cls, value: float) -> float:
        if value:
            raise ValueError("alphazero learns no model, so this must be 0")
        return value


class AlphaZero(muzero.MuZero):
    agent_class: Any = AlphaZeroAgent


LEARNER = AlphaZero
