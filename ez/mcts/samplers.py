"""Settings for searching over a few drawn candidates. The drawing is in csrc/ez/sampling.h."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from .arrays import to_numpy
from .limits import MAX_WIDTH
from .validation import integer, number, settle


def _bound(name: str, value: Any) -> float | tuple[float, ...]:
    array = to_numpy(name, value)
    if array.dtype.kind not in "iuf" or array.ndim > 1:
        raise TypeError(f"{name} must be a number or a vector of numbers, not {value!r}")
    if array.size == 0 or not (np.abs(array) <= np.finfo(np.float32).max).all():
        raise ValueError(f"{name} must be finite, not {value!r}")
    return float(array) if array.ndim == 0 else tuple(map(float, array))


@dataclass(frozen=True, kw_only=True)
class GaussianSampler:
    """Continuous actions: candidates are tanh(mean + std·ε), mapped to [low, high]."""

    num_policy: int = 4
    """Root candidates drawn with the proposal's own deviation."""
    num_explore: int = 12
    """Further root candidates, drawn with a wider one."""
    num_leaf: int = 2
    """Candidates of every other node. A small budget cannot compare more."""
    explore_scale: float = 3.0
    """How much wider the exploring candidates are, unless `explore=False`."""
    low: float | Sequence[float] = -1.0
    high: float | Sequence[float] = 1.0

    def __post_init__(self) -> None:
        settle(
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

    def _bounds(self, dimensions: int) -> np.ndarray:
        """float32 [2, D]"""
        bounds = np.empty((2, dimensions), np.float32)
        for row, (name, bound) in enumerate([("low", self.low), ("high", self.high)]):
            if isinstance(bound, tuple) and len(bound) != dimensions:
                raise ValueError(
                    f"GaussianSampler.{name} has {len(bound)} entries, "
                    f"but Root.proposal has {dimensions} dimensions"
                )
            bounds[row] = bound
        return bounds


@dataclass(frozen=True, kw_only=True)
class CategoricalSampler:
    """Very many discrete actions: every node keeps a few draws from its prior."""

    num_samples: int = 16

    def __post_init__(self) -> None:
        settle(self, num_samples=integer("num_samples", self.num_samples, 1, MAX_WIDTH))
