"""Trees that outlive their search, to be looked at or searched further."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch

from . import tree_views
from ._engine import Forest
from .arrays import INDEX, Fields, conform_numpy
from .nests import map_leaves, pair_tensors
from .plan import Plan
from .records import Array, Root
from .state_pool import StatePool, select_rows
from .trees import HostTrees
from .validation import integer
from .value_prefix import PrefixState

# A search that keeps to one line adds more nodes than each move removes. So that memory stays
# bounded all the same, a tree keeps only this many searches' worth of nodes, the shallowest.
_KEPT_BUDGETS = 32


@dataclass(frozen=True)
class Kept:
    """What a `SearchTree` holds. Nothing changes it once it is made."""

    plan: Plan
    forest: Forest
    num_slots: int
    states: Any
    """A nest with `num_slots` rows; so are the afterstates, if there are outcomes."""
    afterstates: Any
    num_outcomes: int
    played: np.ndarray | None
    """The column of each root's chosen action."""
    budget: int
    """The largest `num_simulations` that has gone into these trees."""


class SearchTree:
    """The trees of one search, a row for each root. Get one with `keep_tree=True`."""

    def __init__(self, kept: Kept) -> None:
        self._kept = kept

    def advance(self, actions: Array, outcomes: Array | None = None) -> "SearchTree":
        """The subtrees under `actions` [B], to pass as `tree=`. This tree stays as it is.

        −1 starts a row afresh. With a `Stochastic` model, `outcomes` [B] must say what followed.
        """
        kept, plan = self._kept, self._kept.plan
        _refuse_if_not_reusable(plan, kept.states)
        if (outcomes is not None) != plan.settings.get("chance", False):
            raise TypeError("outcomes must be given for a Stochastic model's tree, and only then")
        moves = _read_moves("actions", actions, plan.num_roots, plan.root_width)
        if outcomes is not None:
            outcomes = _read_moves("outcomes", outcomes, plan.num_roots, kept.num_outcomes)

        tops, largest = kept.forest.find_subtrees(moves, outcomes)
        smaller = replace(plan, max_nodes=min(largest, _KEPT_BUDGETS * (kept.budget + 1)))
        forest = smaller.forest()
        forest.attach(np.empty(forest.nbytes, np.uint8), None)
        slots = torch.from_numpy(kept.forest.copy_subtrees(tops, forest))
        states, afterstates = map_leaves(
            lambda rows: select_rows(rows, slots.to(rows.device)), (kept.states, kept.afterstates)
        )
        return SearchTree(
            replace(
                kept,
                plan=smaller,
                forest=forest,
                num_slots=len(slots),
                states=states,
                afterstates=afterstates,
                played=None,
            )
        )

    def to_text(self, row: int = 0, *, action_names: Sequence[str] | None = None) -> str:
        """An indented listing, with the principal line starred."""
        return tree_views.as_text(self._outline(row, action_names))

    def to_dot(self, row: int = 0, *, action_names: Sequence[str] | None = None) -> str:
        """A Graphviz graph, with the principal line in bold."""
        return tree_views.as_dot(self._outline(row, action_names))

    def to_html(self, row: int = 0, *, action_names: Sequence[str] | None = None) -> str:
        """A self-contained page with collapsible nodes. A notebook displays the returned string."""
        return tree_views.as_html(self._outline(row, action_names))

    def _repr_html_(self) -> str | None:
        return tree_views.as_html(self._outline(0, None))._repr_html_() if self._rows else None

    def __repr__(self) -> str:
        return f"<search trees of {self._rows} roots>"

    @property
    def _rows(self) -> int:
        return self._kept.plan.num_roots

    def _outline(self, row: int, names: Sequence[str] | None) -> list[tree_views.Line]:
        kept, plan = self._kept, self._kept.plan
        row = integer("row", row, 0, self._rows - 1)
        if plan.search.sampler is not None:
            if names is not None:
                raise TypeError("action_names do not apply with a sampler")
            width = max(plan.root_width, plan.leaf_width)
            labels = [f"candidate {index}" for index in range(width)]
        elif names is None:
            labels = [f"action {index}" for index in range(plan.root_width)]
        elif isinstance(names, str) or len(names) != plan.root_width:
            raise ValueError(f"action_names must be a list of {plan.root_width} names")
        else:
            labels = [str(name) for name in names]
        played = None if kept.played is None else int(kept.played[row])
        return tree_views.outline(kept.forest.nodes(row), labels, kept.num_outcomes > 0, played)


def keep(
    trees: HostTrees,
    states: StatePool,
    afterstates: StatePool | None,
    num_outcomes: int,
    result: Fields,
    earlier: Kept | None,
) -> SearchTree:
    used = trees.forest.first_slot
    return SearchTree(
        Kept(
            trees.plan,
            trees.forest,
            used,
            states.first(used),
            afterstates and afterstates.first(used),
            num_outcomes,
            result["action_index"].cpu().numpy().copy(),
            max(trees.plan.search.num_simulations, earlier.budget if earlier else 0),
        )
    )


def check_reuse(tree: Any, plan: Plan, root: Root) -> Kept:
    """Checks that `tree` suits the search, and enlarges the plan to hold it."""
    if not isinstance(tree, SearchTree):
        raise TypeError(f"tree must come from Result.tree, not be a {type(tree).__name__}")
    kept, old = tree._kept, tree._kept.plan
    _refuse_if_not_reusable(plan, root.state)
    _refuse_if_not_reusable(old, kept.states)
    for name, before, now in (
        ("search", type(old.search).__name__, type(plan.search).__name__),
        ("variant", old.search.variant, plan.search.variant),
        ("discount", old.search.discount, plan.search.discount),
        ("number of roots", old.num_roots, plan.num_roots),
        ("number of actions", old.root_width, plan.root_width),
        ("use of chance nodes", "chance" in old.settings, "chance" in plan.settings),
    ):
        if before != now:
            raise ValueError(f"tree has a different {name}: {before}, where this call has {now}")
    pair_tensors(_check_same_rows, kept.states, root.state, "Root.state")

    plan.max_nodes += old.max_nodes - 1
    plan.model_width = plan.leaf_width = old.leaf_width
    if plan.max_contenders:
        plan.max_contenders = plan.root_width  # Visited actions join the top ones.
    return kept


def _check_same_rows(kept: torch.Tensor, new: torch.Tensor) -> None:
    if kept.shape[1:] != new.shape[1:] or kept.dtype != new.dtype:
        raise ValueError(
            f"Root.state has rows of {new.dtype} {list(new.shape[1:])}, "
            f"but tree has {kept.dtype} {list(kept.shape[1:])}"
        )


def _refuse_if_not_reusable(plan: Plan, state: Any) -> None:
    if plan.search.sampler is not None or isinstance(state, PrefixState):
        raise ValueError(
            "A tree cannot be reused with a sampler or value prefixes: "
            "its nodes would not mean the same under the new root"
        )


def _read_moves(name: str, given: Array, rows: int, count: int) -> np.ndarray:
    """A `count` of 0 is unknown: a search without simulations has seen no outcome."""
    moves = np.ascontiguousarray(conform_numpy(name, given, INDEX, (rows,)))
    wrong = np.flatnonzero((moves < -1) | (moves >= (count or np.inf)))
    if wrong.size:
        raise ValueError(
            f"{name} must be between -1 and {count - 1}, not {moves[wrong[0]]} for root {wrong[0]}"
        )
    return moves
