"""What the loop needs of the trees, wherever they live, and the records that pass between them."""

from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np

from .arrays import FLOAT, INDEX
from .plan import Actions, Plan
from .records import Array, Options, Root, Step
from .settings import ActionSet


@dataclass(slots=True, eq=False)
class Requests:
    """Steps that the model must take, which all make one kind of node."""

    kind: int
    count: int
    size: int
    """The rows of the arrays. Those after the first `count` are padding."""
    first_slot: int
    """The new states go into the slots from here on."""
    parent: Array
    """int64 [size], the slots of the states to step from."""
    action: Array
    """[size, …]"""
    row: Array | None
    """int64 [size], the root that each belongs to, for callers who have asked."""
    actions: Actions
    """Of the parents."""


class Summary(NamedTuple):
    """The arrays of a `Result`."""

    action: Array
    action_index: Array
    value: Array
    policy_value: Array
    policy: Array
    visits: Array
    q_values: Array
    candidates: Array | None = None


def summary_shapes(plan: Plan) -> list[tuple[tuple[int, ...], np.dtype]]:
    """The shape and dtype of each array of a `Summary`, in order."""
    actions = plan.root_actions
    column, table = (plan.num_roots,), (plan.num_roots, actions.width)
    shapes = [
        (column + actions.shape, actions.dtype),
        (column, INDEX),
        (column, FLOAT),
        (column, FLOAT),
        (table, FLOAT),
        (table, INDEX),
        (table, FLOAT),
    ]
    if actions.action_set is not ActionSet.EVERY_ACTION:
        shapes.append((table + actions.shape, actions.dtype))
    return shapes


class Forest(Protocol):
    """A batch of trees."""

    def start(self, root: Root, options: Options) -> None:
        """Makes the roots."""

    def choose(self) -> Requests | None:
        """The steps that the trees wait for, or None once the search is over."""

    def backup(self, requests: Requests, step: Step) -> None:
        """Answers the first `requests.count` of them. `choose` then gives the rest."""

    def finish(self) -> Summary:
        """What the roots have learned so far."""


class Inputs(NamedTuple):
    """Requests as the model's device holds them."""

    parent: Array
    action: Array


class Link(Protocol):
    """Carries arrays between the trees and the model."""

    def send(self, requests: Requests) -> Inputs: ...
    def receive(self, step: Step) -> Step: ...
