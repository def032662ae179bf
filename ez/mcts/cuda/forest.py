"""Trees on the model's device. Between `start` and `check`, nothing waits for the host."""

from collections.abc import Callable
from dataclasses import replace
from typing import TypeVar

import numpy as np
import torch

from ..core.arrays import INDEX
from ..core.fields import Reader
from ..core.limits import MemoryBudget
from ..core.plan import DECISION, Plan
from ..core.records import Options, Root, Step
from ..core.seams import Inputs, Requests, Summary, summary_shapes
from ..core.tensors import TORCH_DTYPES, conform_on
from ..host import _engine
from ..host.faults import STATUS, raise_first_fault
from ..host.forest import gaussian_bounds
from .schedules import Demand, Schedule

# (kernel, number of trees, the bytes of each argument). The kernels are in csrc/cuda/kernels.cu.
Launch = Callable[[str, int, tuple[bytes, ...]], None]

Record = TypeVar("Record", Root, Step)

_MASKS = ("legal", "done")


class DeviceForest:
    """A `Forest` whose model calls have shapes fixed by `begin`. Its memory serves many searches.

    It is its own `Link`, as the model's tensors are where it needs them.
    """

    def __init__(
        self, plan: Plan, device: torch.device, launch: Launch, memory: MemoryBudget
    ) -> None:
        assert plan.leaf_actions is not None
        self.plan = plan
        self.demands: set[Demand] = set()
        """Those of the roots that have any searching to do, after `start`."""
        self._leaf_actions = plan.leaf_actions
        self._device = device
        self._launch = launch
        self._conform = conform_on(device)

        self._storage = storage = _engine.Storage(plan)
        row_bytes = storage.plan_rows(DECISION, plan.leaf_actions)
        memory.take(storage.nbytes + row_bytes)
        bounds = gaussian_bounds(plan)
        storage.attach(
            self._bytes(storage.nbytes),
            None if bounds is None else torch.from_numpy(bounds).to(device),
        )
        storage.attach_rows(DECISION, plan.leaf_actions, self._bytes(row_bytes))

        self._live_tree = torch.zeros(1, dtype=torch.int64, device=device)
        self._bad_masks = torch.zeros(len(_MASKS), dtype=torch.uint8, device=device)
        self._widths: list[int] = []
        self._next_slot = 0
        self._unanswered: Requests | None = None
        self._answered = 0

    def start(self, root: Root, options: Options) -> None:
        self._bad_masks.zero_()
        budgets = np.broadcast_to(np.asarray(options.num_simulations, INDEX), self.plan.num_roots)
        reader = Reader(self._conform, self.plan.num_roots, self.plan.root_actions)
        root, options = self._with_bool_masks(reader.root(root)), reader.options(options)
        self._run("start", self._storage.pack_roots(root, options))
        num_legal = self.check("Root")["num_legal"]
        live = np.flatnonzero((num_legal > 0) & (budgets > 0))
        if live.size:
            self._live_tree.fill_(int(live[0]))
        # As one number for each root, since `unique` is slow on pairs.
        base = self.plan.root_actions.width + 1
        codes = np.unique(budgets[live] * base + num_legal[live])
        self.demands = {Demand(*divmod(code, base)) for code in codes.tolist()}

    def begin(self, schedule: Schedule) -> None:
        self._widths = list(reversed(schedule))
        self._next_slot = self.plan.num_roots
        self._unanswered = None

    def choose(self) -> Requests | None:
        if self._unanswered is None and self._widths:
            width, actions = self._widths.pop(), self.plan.root_actions
            count = self.plan.num_roots * width
            parent = self._empty((count,), INDEX)
            action = self._empty((count, *actions.shape), actions.dtype)
            requests = Requests(
                DECISION, count, count, self._next_slot, parent, action, None, actions
            )
            call = _engine.pack_fixed_call(self._live_tree, width)
            self._run("choose", _engine.pack_requests(requests), call)
            self._unanswered, self._answered = requests, 0
        return self._unanswered

    def backup(self, requests: Requests, step: Step) -> None:
        step = Reader(self._conform, requests.size, self._leaf_actions).step(step)
        step = self._with_bool_masks(step)
        self._run("backup", _engine.pack_answers(requests, self._answered, step))
        self._answered += requests.count
        self._next_slot += requests.count

        waiting, taken = self._unanswered, requests.count
        assert waiting is not None
        self._unanswered = None
        if left := waiting.count - taken:
            self._unanswered = replace(
                waiting,
                count=left,
                size=left,
                first_slot=self._next_slot,
                parent=waiting.parent[taken:],
                action=waiting.action[taken:],
            )

    def finish(self) -> Summary:
        """Valid only once `check` has passed."""
        summary = Summary(*[self._empty(*form) for form in summary_shapes(self.plan)])
        self._run("finish", _engine.pack_results(summary))
        return summary

    def check(self, record: str = "Step") -> np.ndarray:
        """Reads the trees' statuses, in one transfer, and raises what went wrong."""
        read = torch.cat([self._storage.status_bytes(), self._bad_masks]).cpu().numpy()
        for name, is_bad in zip(_MASKS, read[-len(_MASKS) :], strict=True):
            if is_bad:
                raise ValueError(f"{record}.{name} must hold only True and False, or 1 and 0")
        statuses = read[: -len(_MASKS)].view(STATUS)
        raise_first_fault(statuses)
        return statuses

    def send(self, requests: Requests) -> Inputs:
        return Inputs(requests.parent, requests.action)

    def receive(self, step: Step) -> Step:
        return step

    def _with_bool_masks(self, record: Record) -> Record:
        for index, name in enumerate(_MASKS):
            mask = getattr(record, name, None)
            if mask is not None and mask.dtype is not torch.bool:
                flags = (mask != 0).contiguous()
                self._bad_masks[index : index + 1].logical_or_((mask != flags).any())
                setattr(record, name, flags)
        return record

    def _bytes(self, size: int) -> torch.Tensor:
        return torch.empty(size, dtype=torch.uint8, device=self._device)

    def _empty(self, shape: tuple[int, ...], dtype: np.dtype) -> torch.Tensor:
        return torch.empty(shape, dtype=TORCH_DTYPES[dtype], device=self._device)

    def _run(self, kernel: str, *arguments: bytes) -> None:
        if self.plan.num_roots:
            self._launch(kernel, self.plan.num_roots, (self._storage.pack(), *arguments))
