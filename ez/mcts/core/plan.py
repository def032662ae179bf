"""The sizes of one search, from its settings and its roots. Nothing large is allocated yet."""

from typing import Any, NamedTuple

import numpy as np

from .arrays import FLOAT, INDEX, element_types, proposal_pair, shape_of
from .limits import check_indices, check_width
from .records import Options, Root, Step
from .settings import ActionSet, Settings

# The kinds of leaf, as in csrc/ez/storage/node.h.
DECISION, AFTERSTATE = 0, 1

# Answers to guesses that a tree may hold unused, for each simulation of its budget.
_SPARE_ROWS_PER_SIMULATION = 3


class Actions(NamedTuple):
    """The columns of one kind of node."""

    action_set: ActionSet
    width: int
    model_width: int
    """Logits, or action dimensions, in a row from the model."""
    shape: tuple[int, ...] = ()
    """Of one action, which is an array of `dtype`."""
    dtype: np.dtype = INDEX
    torch_dtype: Any = None
    """Set for candidates of a type that NumPy lacks, which are kept as float32."""
    num_explore: int = 0


class Plan(NamedTuple):
    settings: Settings
    num_roots: int
    chance: bool
    root_actions: Actions
    leaf_actions: Actions | None
    """Of decision nodes. None if only the model's first step can tell."""
    budget: int
    """The largest of any root."""
    total_budget: int
    max_nodes: int
    """In one tree."""
    reuses: bool = False

    @property
    def speculate(self) -> int:
        return min(self.settings.speculate, self.budget)

    @property
    def spare_rows(self) -> int:
        guesses = self.speculate
        return min(guesses * self.budget, _SPARE_ROWS_PER_SIMULATION * self.budget + guesses)

    @property
    def max_rows(self) -> int:
        """The most that the model can be asked for, padding aside."""
        return self.total_budget + self.num_roots * self.spare_rows

    def count_slots(self, in_use: int) -> int:
        """Of one kind of state. It refuses a search that is too large to index."""
        num_slots = in_use + self.max_rows
        check_indices(self.num_roots, max(self.max_nodes, -(-num_slots // max(self.num_roots, 1))))
        return num_slots


def table_shape(name: str, array: Any, axes: str) -> tuple[int, ...]:
    shape = shape_of(name, array)
    if len(shape) != 2 or shape[1] == 0:
        raise ValueError(f"{name} must have shape [{axes}], not {list(shape)}")
    return shape


def root_shape(settings: Settings, root: Root) -> tuple[int, ...]:
    """The number of roots, and the width of the model's rows."""
    if settings.sampling is not None and settings.sampling.action_set is ActionSet.GAUSSIAN:
        name, array = "Root.proposal's mean", proposal_pair("Root", root.proposal)[0]
    elif root.logits is None:
        raise ValueError("Root needs logits, or a proposal and a search with a GaussianSampler")
    else:
        name, array = "Root.logits", root.logits
    return table_shape(name, array, "roots, at least 1")


def make_plan(
    settings: Settings, root: Root, shape: tuple[int, ...], options: Options, chance: bool
) -> Plan:
    """`shape` is from `root_shape`, and the options have been through `check_options`."""
    num_roots, model_width = shape
    check_width(model_width)
    root_actions, leaf_actions = _actions(settings, root, num_roots, model_width)
    budgets: Any = options.num_simulations
    if isinstance(budgets, int):
        budget, total = budgets, num_roots * budgets
    else:
        budget, total = int(budgets.max(initial=0)), int(budgets.sum())
    return Plan(settings, num_roots, chance, root_actions, leaf_actions, budget, total, budget + 1)


def _actions(
    settings: Settings, root: Root, rows: int, model_width: int
) -> tuple[Actions, Actions | None]:
    sampling = settings.sampling
    if root.candidates is not None:
        if sampling is not None:
            raise ValueError("Root.candidates and a sampler both supply the actions: use one")
        return _given("Root", root.candidates, rows, model_width), None
    if sampling is None:
        every = Actions(ActionSet.EVERY_ACTION, model_width, model_width)
        return every, every
    drawn = Actions(sampling.action_set, sampling.root_width, model_width)
    if sampling.action_set is ActionSet.GAUSSIAN:
        check_width(max(sampling.root_width, sampling.leaf_width) * model_width)
        explorers = sampling.root_width - sampling.num_policy
        drawn = drawn._replace(shape=(model_width,), dtype=FLOAT, num_explore=explorers)
    return drawn, drawn._replace(width=sampling.leaf_width)


def _given(record: str, candidates: Any, rows: int, width: int) -> Actions:
    name = f"{record}.candidates"
    shape = shape_of(name, candidates)
    if shape[:2] != (rows, width) or 0 in shape[2:]:
        raise ValueError(
            f"{name} must have shape [{rows}, {width}, …], as {record}.logits has "
            f"[{rows}, {width}], not {list(shape)}"
        )
    return Actions(ActionSet.GIVEN, width, width, shape[2:], *element_types(name, candidates))


def actions_of_first_step(plan: Plan, kind: int, step: Step) -> Actions:
    """Only the model's answer can tell the number of its outcomes, or of its own candidates."""
    axes = "rows, outcomes" if kind == AFTERSTATE else "rows, candidates"
    rows, width = table_shape("Step.logits", step.logits, axes)
    check_width(width)
    if kind == DECISION:
        return plan.root_actions._replace(width=width, model_width=width)
    if step.candidates is not None:
        return _given("Step", step.candidates, rows, width)
    return Actions(ActionSet.EVERY_ACTION, width, width)
