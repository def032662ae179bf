"""Trees on the model's device. Between `start` and `check`, nothing waits for the host."""

from collections.abc import Callable

import numpy as np
import torch

from . import _engine
from .arrays import Fields, read_step
from .drivers import Call
from .faults import NUM_LEGAL, raise_first_fault
from .limits import check_memory
from .plan import Plan, read_roots
from .records import Root, Step
from .searches import Options
from .tensors import TORCH_DTYPES, conform_on, device_memory

# (kernel, number of trees, the bytes of each argument). The kernels are in csrc/cuda/kernels.cu.
Launch = Callable[[str, int, tuple[bytes, ...]], None]

_MASKS = ("legal", "done")


class DeviceTrees:
    """A driver whose model calls have shapes fixed by `begin`. Its memory serves many searches."""

    def __init__(self, plan: Plan, device: torch.device, launch: Launch, state_bytes: int) -> None:
        self.plan = plan
        self._device = device
        self._launch = launch
        self._conform = conform_on(device)
        self._forest = plan.forest()
        pool_bytes = plan.num_roots * plan.max_nodes * state_bytes
        check_memory(self._forest.nbytes + pool_bytes, device_memory(device))

        bounds = plan.bounds()
        self._forest.attach(
            torch.empty(self._forest.nbytes, dtype=torch.uint8, device=device),
            None if bounds is None else torch.from_numpy(bounds).to(device),
        )
        self._live_tree = torch.zeros(1, dtype=torch.int64, device=device)
        self._bad_masks = torch.zeros(len(_MASKS), dtype=torch.uint8, device=device)
        self._widths: list[int] = []
        self._rows = 0
        self._first_slot = 0

    def start(self, root: Root, options: Options) -> set[int]:
        """Sets up the roots. Returns the numbers of actions that the live ones consider."""
        self._bad_masks.zero_()
        fields = self._with_bool_masks(read_roots(self.plan, root, options, self._conform))
        self._run("start", _engine.pack_roots(fields))
        num_legal = self.check("Root")[:, NUM_LEGAL]
        live = np.flatnonzero(num_legal)
        if live.size:
            self._live_tree.fill_(int(live[0]))
        most = self.plan.settings.get("num_top_actions", 1)
        return set(np.unique(np.minimum(num_legal[live], most)).tolist())

    def call_widths(self, considered: set[int]) -> list[int]:
        """The rows per tree in each model call, enough for roots that consider so many actions."""
        return self._forest.call_widths(considered)

    def begin(self, widths: list[int]) -> None:
        self._widths = widths[::-1]
        self._first_slot = self.plan.num_roots

    def traverse(self) -> Call | None:
        if not self._widths:
            return None
        width = self._widths.pop()
        self._rows = self.plan.num_roots * width
        row, parent, child = self._empty((3, self._rows), np.dtype(np.int64))
        action = self._empty(*self.plan.action_spec(self._rows))
        self._run(
            "traverse",
            _engine.pack_requests((row, action, parent, child, None), self._first_slot),
            _engine.pack_fixed_call(self._live_tree, width),
        )
        return parent, action, self._first_slot, None

    def backup(self, step: Step) -> None:
        plan = self.plan
        fields = read_step(step, self._conform, self._rows, plan.model_width, plan.gaussian)
        self._run("backup", _engine.pack_answers(self._with_bool_masks(fields), self._first_slot))
        self._first_slot += self._rows

    def result(self) -> Fields:
        """Valid only once `check` has passed."""
        fields = {name: self._empty(*spec) for name, spec in self.plan.result_specs().items()}
        self._run("finish", _engine.pack_results(fields))
        return fields

    def check(self, record: str = "Step") -> np.ndarray:
        """Reads the trees' statuses, in one transfer, and raises what went wrong."""
        read = torch.cat([self._forest.status_bytes(), self._bad_masks]).cpu().numpy()
        for name, is_bad in zip(_MASKS, read[-len(_MASKS) :], strict=True):
            if is_bad:
                raise ValueError(f"{record}.{name} must hold only True and False, or 1 and 0")
        statuses = read[: -len(_MASKS)].view(np.int32).reshape(-1, _engine.STATUS_WORDS)
        raise_first_fault(statuses)
        return statuses

    def _with_bool_masks(self, fields: Fields) -> Fields:
        for index, name in enumerate(_MASKS):
            mask = fields.get(name)
            if mask is not None and mask.dtype is not torch.bool:
                fields[name] = (mask != 0).contiguous()
                self._bad_masks[index : index + 1].logical_or_((mask != fields[name]).any())
        return fields

    def _empty(self, shape: tuple[int, ...], dtype: np.dtype) -> torch.Tensor:
        return torch.empty(shape, dtype=TORCH_DTYPES[dtype], device=self._device)

    def _run(self, kernel: str, *arguments: bytes) -> None:
        if self.plan.num_roots:
            self._launch(kernel, self.plan.num_roots, (self._forest.pack(), *arguments))
