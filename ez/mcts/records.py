"""What a search takes and gives. B roots, M rows in a model call, A actions, K candidates."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, TypeAlias

if TYPE_CHECKING:
    from .search_tree import SearchTree

# A torch tensor or a NumPy array. Naming either type here would force its import on everyone.
Array: TypeAlias = Any


@dataclass(kw_only=True, slots=True, eq=False)
class Root:
    """The positions to search from, with one of `logits` and `proposal`."""

    state: Any
    """A tensor, or tuples, lists, dicts and None around tensors, each with B rows."""
    value: Array
    """[B]"""
    logits: Array | None = None
    """[B, A]. A logit of −9,000 or less makes its action illegal."""
    proposal: tuple[Array, Array] | None = None
    """The mean and standard deviation, each [B, D], for a `GaussianSampler`."""
    legal: Array | None = None
    """bool [B, A]"""


@dataclass(kw_only=True, slots=True, eq=False)
class Step:
    """The model's answer for M pairs of state and action. The first fields are as in `Root`."""

    state: Any
    value: Array
    """[M], for whoever moves next."""
    reward: Array
    """[M], for whoever just moved."""
    logits: Array | None = None
    proposal: tuple[Array, Array] | None = None
    legal: Array | None = None
    discount: Array | None = None
    """[M], in place of the search's. A negative one hands the turn to the opponent."""
    done: Array | None = None
    """bool [M]. It makes the discount 0, and the row's value and logits are not read."""


Model: TypeAlias = Callable[[Any, Any], Step]


@dataclass(frozen=True, kw_only=True)
class Stochastic:
    """A model in which every action is followed by a random outcome."""

    decision: Model
    """(state, action) gives a `Step` for the afterstate, with logits over the outcomes."""
    chance: Model
    """(afterstate, outcome) gives a `Step` for the next state."""

    def __post_init__(self) -> None:
        for name in ("decision", "chance"):
            if not callable(getattr(self, name)):
                raise TypeError(f"Stochastic.{name} must be callable, not {getattr(self, name)!r}")


@dataclass(frozen=True, kw_only=True, slots=True, eq=False)
class Result:
    """What a search found. With a sampler, columns are the K candidates and not the A actions."""

    action: Array
    """int64 [B], −1 for a root without a legal action; or float32 [B, D]."""
    policy: Array
    """[B, A], the training target."""
    value: Array
    """[B], the mean of the root's own value and of all returns through it."""
    visits: Array
    """int64 [B, A]"""
    q_values: Array
    """[B, A], completed for unvisited actions and not normalised."""
    action_index: Array
    """int64 [B], the column of `action`."""
    candidates: Array | None = None
    """float32 [B, K, D] or int64 [B, K], with a sampler."""
    tree: "SearchTree | None" = None
    """With `keep_tree=True`."""
