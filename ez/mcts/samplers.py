"""Settings for searching over a few drawn candidates. The drawing is in csrc/ez/actions/."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from .core.arrays import to_numpy
from .core.limits import MAX_WIDTH
from .core.settings import ActionSet, Sampling
from .core.validation import integer, number, set_fields


def _bound(name: str, value: Any) -> float | tuple[float, ...]:
    array = to_numpy(name, value)
    if array.dtype.kind not in "iuf" or array.ndim > 1:
        raise TypeError(f"{name} must be a number or a vector of numbers, not {value!r}")
    if array.size == 0 or not (np.abs(array) <= np.finfo(np.float32).max).all():
        raise ValueError(f"{name} must be finite, not {value!r}")
    return float(array) if array.ndim == 0 else tuple(map(float, array))


@dataclass(frozen=True, kw_only=True)
class GaussianSampler:
    """Continuous actions: candidates are tanh(mean + std·ε), mapped to [low, high].

    The model gives `proposal` in place of `logits`, and gets float32 actions [M, D].

    Attributes:
        num_policy: Root candidates drawn with the proposal's own deviation.
        num_explore: Further root candidates, drawn with a wider one.
        num_leaf: Candidates of every other node. A small budget cannot compare more.
        explore_scale: How much wider the exploring candidates are, unless `explore=False`.
        low: The least action, one number or D of them.
        high: The largest.
    """

    num_policy: int = 4
    num_explore: int = 12
    num_leaf: int = 2
    explore_scale: float = 3.0
    low: float | Sequence[float] = -1.0
    high: float | Sequence[float] = 1.0

    def __post_init__(self) -> None:
        set_fields(
            self,
            num_policy=integer("num_policy", self.num_policy, 0, MAX_WIDTH),
            num_explore=integer("num_explore", self.num_explore, 0, MAX_WIDTH),
            num_leaf=integer("num_leaf", self.num_leaf, 1, MAX_WIDTH),
            explore_scale=number("explore_scale", self.explore_scale, 0),
            low=_bound("low", self.low),
            high=_bound("high", self.high),
        )
        if self.num_policy + self.num_explore == 0:
            raise ValueError("num_policy + num_explore must be at least 1")
        low, high = np.asarray(self.low), np.asarray(self.high)
        if low.ndim and high.ndim and low.size != high.size:
            raise ValueError(f"low has {low.size} entries, but high has {high.size}")
        if (low > high).any():
            raise ValueError(f"low must not exceed high, but they are {self.low} and {self.high}")

    def _describe(self) -> Sampling:
        low: Any = self.low
        high: Any = self.high
        return Sampling(
            ActionSet.GAUSSIAN,
            self.num_policy + self.num_explore,
            self.num_leaf,
            self.num_policy,
            self.explore_scale,
            low,
            high,
        )


@dataclass(frozen=True, kw_only=True)
class CategoricalSampler:
    """Very many discrete actions: every node keeps `num_samples` draws from its prior.

    The model gives logits [M, A] as usual. Results are [B, num_samples], beside their `candidates`.
    """

    num_samples: int = 16

    def __post_init__(self) -> None:
        set_fields(self, num_samples=integer("num_samples", self.num_samples, 1, MAX_WIDTH))

    def _describe(self) -> Sampling:
        return Sampling(ActionSet.CATEGORICAL, self.num_samples, self.num_samples)
