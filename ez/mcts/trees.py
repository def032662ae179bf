"""The compiled engine by itself, with NumPy in and out."""

from dataclasses import dataclass

import numpy as np

from ._engine import Forest
from .arrays import Conform, Fields, conform_numpy, read_step
from .faults import raise_first_fault
from .limits import check_memory, host_memory
from .plan import Plan, make_plan, read_roots
from .records import Array, Result, Root, Step
from .searches import Options, Search
from .spare_memory import borrow


@dataclass(slots=True, eq=False)
class Leaves:
    """M steps for the model to take."""

    row: np.ndarray
    """int64 [M], the root that each belongs to."""
    action: np.ndarray
    """int64 [M], or float32 [M, D]."""
    parent: np.ndarray
    """int64 [M], the slot of the state to step from."""
    child: np.ndarray
    """int64 [M], the slot in which to keep the new state."""


class Trees:
    """A batch of searches whose model calls are made by the caller.

    The caller keeps a pool of `num_slots` states, whose first B are the roots::

        trees = Trees(search, value=value, logits=logits)
        while (leaves := trees.traverse()) is not None:
            pool[leaves.child], reward, value, logits = model(pool[leaves.parent], leaves.action)
            trees.backup(reward=reward, value=value, logits=logits)
        result = trees.result()

    The arguments mean what they do in `Root` and in a search's call, except that `seed=None` draws
    from NumPy's global generator. One object must not be used by two threads at once.
    """

    def __init__(
        self,
        search: Search,
        *,
        value: Array,
        logits: Array | None = None,
        proposal: tuple[Array, Array] | None = None,
        legal: Array | None = None,
        seed: int | None = None,
        root_ids: Array | None = None,
        explore: bool = True,
        noise: Array | None = None,
        temperature: float | None = None,
        action_noise: Array | None = None,
        candidates: Array | None = None,
    ) -> None:
        if not isinstance(search, Search):
            raise TypeError(f"search must be a GumbelSearch or a PUCTSearch, not {search!r}")
        if search.tree_device == "cuda" or search.max_batch is not None:
            raise ValueError(
                'max_batch and tree_device="cuda" do not apply to Trees, which lives on the host '
                "and leaves the model calls to you"
            )
        root = Root(state=None, value=value, logits=logits, proposal=proposal, legal=legal)
        options = Options(
            seed=int(np.random.randint(2**63)) if seed is None else seed,
            root_ids=root_ids,
            explore=explore,
            noise=noise,
            temperature=temperature,
            action_noise=action_noise,
            candidates=candidates,
        )
        plan = make_plan(search, root, options)
        self._trees = HostTrees(plan, root, options, threads=search.threads or 0)

    @property
    def num_slots(self) -> int:
        """How many states the caller's pool must hold."""
        return self._trees.num_slots

    def traverse(self) -> Leaves | None:
        """The next steps to take, or None when the search is over. `backup` must answer them."""
        arrays = self._trees.traverse()
        return None if arrays is None else Leaves(*arrays[:4])

    def backup(
        self,
        *,
        reward: Array,
        value: Array,
        logits: Array | None = None,
        proposal: tuple[Array, Array] | None = None,
        legal: Array | None = None,
        discount: Array | None = None,
        done: Array | None = None,
    ) -> None:
        """Answers the last `traverse`, with the fields of a `Step`. Bad input changes nothing."""
        step = Step(
            state=None,
            reward=reward,
            value=value,
            logits=logits,
            proposal=proposal,
            legal=legal,
            discount=discount,
            done=done,
        )
        self._trees.backup(step)

    def result(self) -> Result:
        """The outcome of the finished search, in NumPy arrays."""
        return Result(**self._trees.result())


class HostTrees:
    """Trees in the host's memory. `Trees` and the searches are both faces of this class."""

    def __init__(
        self,
        plan: Plan,
        root: Root,
        options: Options,
        threads: int,
        conform: Conform = conform_numpy,
        kept: Forest | None = None,
        kept_slots: int = 0,
        host_bytes_per_slot: int = 0,
    ) -> None:
        self.plan = plan
        self.threads = min(threads, 2**16)
        first_slot = max(plan.num_roots, kept_slots)
        self.num_slots = first_slot + plan.num_roots * plan.search.num_simulations
        self._conform = conform
        self.forest = self._allocate(self.num_slots * host_bytes_per_slot)
        self.forest.first_slot = first_slot
        if not self.forest.start(read_roots(plan, root, options, conform), kept, self.threads):
            raise_first_fault(self.forest.statuses())

    def _allocate(self, other_bytes: int = 0) -> Forest:
        forest = self.plan.forest()
        check_memory(forest.nbytes + other_bytes, host_memory())
        forest.attach(borrow(forest.nbytes), self.plan.bounds())
        return forest

    def widen(self, width: int) -> None:
        """Makes room for `width` logits in every node but the roots. Only before any backup."""
        self.plan.model_width = self.plan.leaf_width = width
        wider = self._allocate()
        self.forest.move_to(wider)
        self.forest = wider

    def traverse(self) -> tuple[np.ndarray, ...] | None:
        """The fields of `Leaves`, and then each new node's depth if there are chance nodes."""
        if self.forest.rows_awaited:
            raise RuntimeError("traverse() was called again before backup()")
        return self.forest.requests(self.threads)

    def backup(self, step: Step) -> None:
        rows, plan = self.forest.rows_awaited, self.plan
        if not rows:
            raise RuntimeError("backup() needs leaves from traverse() to answer")
        fields = read_step(step, self._conform, rows, plan.model_width, plan.gaussian)
        if not self.forest.back_up(fields, self.threads):
            raise_first_fault(self.forest.statuses())

    def result(self) -> Fields:
        if self.forest.count_requests():
            raise RuntimeError("result() needs a finished search: traverse() until it gives None")
        specs = self.plan.result_specs()
        arrays = {name: np.empty(shape, dtype) for name, (shape, dtype) in specs.items()}
        if not self.forest.finish(arrays, self.threads):
            raise_first_fault(self.forest.statuses())
        return arrays
