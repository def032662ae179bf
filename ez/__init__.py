"""Batched Monte Carlo tree search for learned models.

The names in `__all__` are the public interface. Each loads on first use, so that importing `ez`
loads neither torch nor Gymnasium.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .mcts.colored_noise import ColoredNoise
    from .mcts.headers import get_include
    from .mcts.records import Result, Root, Step, Stochastic
    from .mcts.samplers import CategoricalSampler, GaussianSampler
    from .mcts.searches import GumbelSearch, PUCTSearch
    from .mcts.trees import Trees
    from .mcts.value_prefix import ValuePrefix
    from .train.policy import load_policy

__all__ = [
    "CategoricalSampler",
    "ColoredNoise",
    "GaussianSampler",
    "GumbelSearch",
    "PUCTSearch",
    "Result",
    "Root",
    "Step",
    "Stochastic",
    "Trees",
    "ValuePrefix",
    "get_include",
    "load_policy",
]

_HOMES = {
    "CategoricalSampler": ".mcts.samplers",
    "ColoredNoise": ".mcts.colored_noise",
    "GaussianSampler": ".mcts.samplers",
    "GumbelSearch": ".mcts.searches",
    "PUCTSearch": ".mcts.searches",
    "Result": ".mcts.records",
    "Root": ".mcts.records",
    "Step": ".mcts.records",
    "Stochastic": ".mcts.records",
    "Trees": ".mcts.trees",
    "ValuePrefix": ".mcts.value_prefix",
    "get_include": ".mcts.headers",
    "load_policy": ".train.policy",
}
_SUBPACKAGES = ("mcts", "reanalyze", "sim", "train")


def __getattr__(name: str) -> Any:
    if name in _SUBPACKAGES:
        return import_module(f".{name}", __name__)
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    globals()[name] = getattr(import_module(_HOMES[name], __name__), name)
    return globals()[name]


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
