"""The compiled engine by itself, with NumPy in and out."""

import threading
from dataclasses import dataclass
from time import perf_counter

import numpy as np

from .core.fields import check_options
from .core.limits import MemoryBudget, host_memory
from .core.plan import make_plan, root_shape
from .core.records import Array, Options, Root, Step
from .core.seams import Requests
from .host.forest import HostForest
from .loop.batches import deadline_after, fit_batch
from .searches import Search
from .tree.result import Result, result_of


@dataclass(slots=True, eq=False)
class Leaves:
    """M steps for the model to take.

    Attributes:
        row: int64 [M], the root that each belongs to.
        action: int64 [M], or candidates [M, …].
        parent: int64 [M], the slot of the state to step from.
        child: int64 [M], the slot in which to keep the new state. Rows that only pad a call to one
            of the search's `batch_sizes` all get the pool's last slot.
    """

    row: np.ndarray
    action: np.ndarray
    parent: np.ndarray
    child: np.ndarray


class _OneAtATime:
    """The kernels run without the GIL, so a second thread could otherwise walk the same trees."""

    def __init__(self) -> None:
        self._lock = threading.RLock()

    def __enter__(self) -> None:
        if not self._lock.acquire(blocking=False):
            raise RuntimeError("This Trees is in use by another thread: give each thread its own")

    def __exit__(self, *error: object) -> None:
        self._lock.release()


class Trees:
    """A batch of searches whose model calls are made by the caller.

    The caller keeps a pool of `num_slots` states, whose first B are the roots:

        trees = Trees(search, value=value, logits=logits)
        while (leaves := trees.traverse()) is not None:
            pool[leaves.child], reward, value, logits = model(pool[leaves.parent], leaves.action)
            trees.backup(reward=reward, value=value, logits=logits)
        result = trees.result()

    The arguments mean what they do in `Root` and in a search's call, except that `seed=None` draws
    from NumPy's global generator. `candidates` is the call's with a `GaussianSampler`, and
    otherwise the root's.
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
        explore: bool | Array = True,
        noise: Array | None = None,
        temperature: float | Array | None = None,
        action_noise: Array | None = None,
        candidates: Array | None = None,
        num_simulations: int | Array | None = None,
        time_limit: float | None = None,
    ) -> None:
        self._deadline = deadline_after(time_limit)
        if not isinstance(search, Search):
            raise TypeError(f"search must be an ez.Search, such as a GumbelSearch, not {search!r}")
        if search.tree_device == "cuda" or search.max_batch is not None:
            raise ValueError(
                'max_batch and tree_device="cuda" do not apply to Trees, which lives on the host '
                "and leaves the model calls to you. batch_sizes does."
            )
        root = Root(state=None, value=value, logits=logits, proposal=proposal, legal=legal)
        seed = int(np.random.randint(2**63)) if seed is None else seed
        options = Options(
            seed, root_ids, num_simulations, explore, temperature, noise, action_noise
        )
        if search.sampler is None:
            root.candidates = candidates
        else:
            options.candidates = candidates

        self._settings = settings = search._describe()
        shape = root_shape(settings, root)
        check_options(options, settings, shape[0])
        plan = make_plan(settings, root, shape, options, chance=False)
        self._num_slots = plan.count_slots(plan.num_roots + (settings.batch_sizes is not None))
        self._forest = HostForest(plan, MemoryBudget(host_memory()), settings.threads or 0)
        self._forest.storage.lists_rows = True
        if self._deadline is not None:
            self._forest.storage.stop_after(self._deadline - perf_counter())
        self._forest.start(root, options)
        self._asked: Requests | None = None
        self._alone = _OneAtATime()

    @property
    def num_slots(self) -> int:
        """How many states the caller's pool must hold."""
        return self._num_slots

    def traverse(self) -> Leaves | None:
        """The next steps to take, or None when the search is over. `backup` must answer them."""
        with self._alone:
            if self._awaited() is not None:
                raise RuntimeError("traverse() was called again before backup()")
            requests = self._next_requests()
            if requests is None:
                return None
            requests = fit_batch(requests, self._settings)
            child = np.arange(requests.first_slot, requests.first_slot + requests.size)
            if requests.size > requests.count:
                child[requests.count :] = self._num_slots - 1
            assert requests.row is not None
            leaves = Leaves(requests.row, requests.action, requests.parent, child)
            self._asked = requests
            return leaves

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
        candidates: Array | None = None,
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
            candidates=candidates,
        )
        with self._alone:
            requests = self._awaited()
            if requests is None:
                raise RuntimeError("backup() needs leaves from traverse() to answer")
            self._forest.backup(requests, step)

    def result(self) -> Result[np.ndarray]:
        """What has been found, in NumPy arrays. After any `backup` it is the best so far, and the
        search can go on as if it had not been asked."""
        with self._alone:
            has_answers = self._forest.slots_used() > self._forest.plan.num_roots
            if not has_answers and (self._asked is not None or self._next_requests() is not None):
                raise RuntimeError("result() needs a finished search, or at least one backup()")
            return result_of(self._forest.finish())

    def _next_requests(self) -> Requests | None:
        is_late = self._deadline is not None and perf_counter() >= self._deadline
        return None if is_late else self._forest.choose()

    def _awaited(self) -> Requests | None:
        """The trees tell whether they have been answered, so that Ctrl-C cannot confuse the two."""
        asked = self._asked
        return asked if asked and asked.first_slot == self._forest.slots_used() else None
