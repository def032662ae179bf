"""A batch of trees in the host's memory. The searches and `Trees` are both faces of it."""

import numpy as np

from ..core.arrays import Conform, conform_numpy
from ..core.fields import Reader
from ..core.limits import MAX_THREADS, MemoryBudget, host_memory
from ..core.plan import DECISION, Actions, Plan, actions_of_first_step
from ..core.records import Options, Root, Step
from ..core.seams import Requests, Summary, summary_shapes
from ..core.settings import ActionSet
from ._engine import Storage
from .faults import STATUS, raise_first_fault
from .spare_memory import borrow


def gaussian_bounds(plan: Plan) -> np.ndarray | None:
    sampling = plan.settings.sampling
    if sampling is None or sampling.action_set is not ActionSet.GAUSSIAN:
        return None
    return sampling.bounds(plan.root_actions.model_width)


class HostForest:
    """A `Forest`, with room for the kinds of node that `kept` has. `start` copies those trees."""

    def __init__(
        self,
        plan: Plan,
        memory: MemoryBudget,
        threads: int = 0,
        kept: "HostForest | None" = None,
        conform: Conform = conform_numpy,
    ) -> None:
        self.plan = plan
        self._memory = memory
        self._conform = conform
        self.storage = Storage(plan)
        self.storage.threads = min(threads, MAX_THREADS)
        self._memory.take(self.storage.nbytes)
        self.storage.attach(borrow(self.storage.nbytes), gaussian_bounds(plan))
        for kind, actions in enumerate(kept.storage.actions if kept else [plan.leaf_actions]):
            if actions is not None:
                self._add_kind(kind, actions)

    def start(self, root: Root, options: Options, kept: "HostForest | None" = None) -> None:
        reader = Reader(self._conform, self.plan.num_roots, self.plan.root_actions)
        root, options = reader.root(root), reader.options(options)
        if not self.storage.start(root, options, kept.storage if kept else None):
            self._raise_fault()

    def choose(self) -> Requests | None:
        return self.storage.choose()

    def backup(self, requests: Requests, step: Step) -> None:
        """Bad input changes nothing."""
        if self.storage.back_up_as_it_is(requests, step):
            return
        known = self.storage.actions[requests.kind]
        actions = known or actions_of_first_step(self.plan, requests.kind, step)
        step = Reader(self._conform, requests.size, actions).step(step)
        if known is None:
            self._add_kind(requests.kind, actions)
        if not self.storage.back_up(requests, step):
            if known is None:
                self.storage.detach_rows(requests.kind)
            self._raise_fault()

    def finish(self) -> Summary:
        summary = Summary(*[np.empty(*form) for form in summary_shapes(self.plan)])
        if not self.storage.finish(summary):
            self._raise_fault()
        return summary

    def advance(
        self, actions: np.ndarray, outcomes: np.ndarray | None, max_nodes: int | None
    ) -> tuple["HostForest", list[np.ndarray]]:
        """A copy of the subtrees under these columns, and by kind the old slot of each new one."""
        subtrees, largest = self.storage.find_subtrees(actions, outcomes, max_nodes or 0)
        plan = self.plan._replace(
            settings=self.plan.settings._replace(speculate=0), max_nodes=largest, reuses=False
        )
        smaller = HostForest(plan, MemoryBudget(host_memory()), kept=self)
        return smaller, self.storage.copy_subtrees(subtrees, smaller.storage)

    def slots_used(self, kind: int = DECISION) -> int:
        return self.storage.slots_used(kind)

    def _add_kind(self, kind: int, actions: Actions) -> None:
        size = self.storage.plan_rows(kind, actions)
        self._memory.take(size)
        self.storage.attach_rows(kind, actions, borrow(size))

    def _raise_fault(self) -> None:
        raise_first_fault(self.storage.status_bytes().view(STATUS))
