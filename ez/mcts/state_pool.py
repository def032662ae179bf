"""The model's states, each stored once, in slots that the trees hand out."""

import math
from typing import Any

import numpy as np
import torch

from ._engine import copy_rows
from .nests import map_leaves, map_tensors, pair_tensors
from .spare_memory import SMALLEST_BLOCK, borrow

# Slots in NumPy arrays come from host trees with states on the CPU; others are tensors.
Slots = np.ndarray | torch.Tensor

# torch cannot index every unsigned type, but the same bits will do.
_SIGNED = {torch.uint16: torch.int16, torch.uint32: torch.int32, torch.uint64: torch.int64}


def select_rows(tensor: torch.Tensor, slots: torch.Tensor) -> torch.Tensor:
    if tensor.dtype in _SIGNED:
        return select_rows(tensor.view(_SIGNED[tensor.dtype]), slots).view(tensor.dtype)
    return tensor.index_select(0, slots)


def bytes_per_row(tensor: torch.Tensor) -> int:
    return math.prod(tuple(tensor.shape)[1:]) * tensor.element_size()


class _Column:
    """One tensor of the state, for every slot.

    On the CPU, rows are moved by the kernels: small torch operations cost more than the copying.
    """

    def __init__(self, path: str, like: torch.Tensor, num_slots: int, threads: int | None) -> None:
        self.path = path
        self.row_shape = tuple(like.shape)[1:]
        self.dtype = like.dtype
        self.device = like.device
        self.row_bytes = bytes_per_row(like)
        if threads is not None and num_slots * self.row_bytes >= SMALLEST_BLOCK:
            memory = torch.from_numpy(borrow(num_slots * self.row_bytes))
            self.storage = memory.view(self.dtype).view(num_slots, *self.row_shape)
        else:
            shape = (num_slots, *self.row_shape)
            self.storage = torch.empty(*shape, dtype=self.dtype, device=self.device)
        self.threads = threads
        self.address = self.storage.data_ptr()

    def gather(self, slots: Slots) -> torch.Tensor:
        if isinstance(slots, torch.Tensor):
            return select_rows(self.storage, slots)
        count = len(slots)
        rows = torch.empty(count, *self.row_shape, dtype=self.dtype, device=self.device)
        copy_rows(rows.data_ptr(), self.address, slots, count, self.row_bytes, self.threads or 0)
        return rows

    def store(self, rows: torch.Tensor, first: int, count: int) -> None:
        if rows.shape != (count, *self.row_shape) or rows.dtype is not self.dtype:
            self.check(rows, count)
        elif self.threads is not None and _is_plain_memory(rows):
            start = self.address + first * self.row_bytes
            copy_rows(start, rows.data_ptr(), None, count, self.row_bytes, self.threads)
            return
        self.storage[first : first + count].copy_(rows)

    def scatter(self, rows: torch.Tensor, slots: torch.Tensor) -> None:
        self.check(rows, len(slots))
        signed = _SIGNED.get(self.dtype, self.dtype)
        self.storage.view(signed)[slots] = rows.to(self.storage).view(signed)

    def check(self, rows: torch.Tensor, count: int) -> None:
        name = f"Step.state{self.path}"
        if rows.shape != (count, *self.row_shape):
            raise ValueError(
                f"{name} must have shape {[count, *self.row_shape]}, not {list(rows.shape)}"
            )
        if not _can_hold(self.dtype, rows.dtype):
            raise TypeError(f"{name} must keep the dtype {self.dtype}, not turn {rows.dtype}")


def _can_hold(stored: torch.dtype, given: torch.dtype) -> bool:
    """Floats may be rounded, as under autocast. Integers must not be cut."""
    if stored.is_floating_point or given.is_floating_point:
        return stored.is_floating_point and given.is_floating_point
    if stored in _SIGNED or given in _SIGNED:
        return stored == given
    return torch.promote_types(given, stored) == stored


def _is_plain_memory(rows: torch.Tensor) -> bool:
    return (
        type(rows) is torch.Tensor
        and rows.is_cpu
        and rows.is_contiguous()
        and not (rows.is_neg() or rows.is_conj())
    )


class StatePool:
    """Room for `num_slots` states like `example`. With `threads`, the kernels copy the rows."""

    def __init__(self, example: Any, num_slots: int, threads: int | None) -> None:
        self._columns = map_tensors(
            lambda path, tensor: _Column(path, tensor, num_slots, threads), example, ""
        )
        self._single = self._columns if isinstance(self._columns, _Column) else None

    def gather(self, slots: Slots) -> Any:
        """Fresh copies, so the model may write into them."""
        if self._single is not None:
            return self._single.gather(slots)
        return map_leaves(lambda column: column.gather(slots), self._columns)

    def store(self, state: Any, first: int, count: int) -> None:
        """Puts `count` rows in the slots from `first` on."""
        if self._single is not None and isinstance(state, torch.Tensor):
            self._single.store(state, first, count)
        else:
            pair_tensors(
                lambda column, rows: column.store(rows, first, count), self._columns, state
            )

    def scatter(self, state: Any, slots: torch.Tensor) -> None:
        pair_tensors(lambda column, rows: column.scatter(rows, slots), self._columns, state)

    def first(self, count: int) -> Any:
        """A view of the first slots."""
        return map_leaves(lambda column: column.storage[:count], self._columns)
