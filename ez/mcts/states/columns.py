"""One leaf of the state, for every slot."""

import math
from typing import Any, TypeAlias

import numpy as np
import torch

from ..core.arrays import refuse_masked
from ..core.records import Array
from ..host._engine import recognise_tensors, row_store
from ..host.spare_memory import SMALLEST_BLOCK, borrow
from .objects import Objects

# torch.utils.dlpack has the same two, but in wrappers that take as long again.
recognise_tensors(torch.Tensor, torch._C._to_dlpack, torch._C._from_dlpack)

# Any other leaf is an `Objects`, which takes longer to recognise.
_ARRAYS = (torch.Tensor, np.ndarray)

# torch cannot index the wide unsigned types, where it has them, but the same bits will do.
_SIGNED = {
    getattr(torch, f"uint{bits}"): getattr(torch, f"int{bits}")
    for bits in (16, 32, 64)
    if hasattr(torch, f"uint{bits}")
}


def count_rows(leaf: Any) -> int | None:
    if isinstance(leaf, _ARRAYS):
        return leaf.shape[0] if leaf.ndim else None
    return len(leaf)


def describe_rows(leaf: Any) -> str:
    if isinstance(leaf, Objects):
        return "objects"
    return f"{leaf.dtype} {list(leaf.shape[1:])}"


def bytes_per_row(leaf: Any) -> int:
    if not isinstance(leaf, _ARRAYS):
        return 8  # What the objects themselves take cannot be known.
    size = leaf.itemsize if isinstance(leaf, np.ndarray) else leaf.element_size()
    return math.prod(tuple(leaf.shape)[1:]) * size


def _check_shape(name: str, rows: Array, wanted: tuple[int, ...]) -> None:
    if rows.shape != wanted:
        raise ValueError(f"{name} must have shape {list(wanted)}, not {list(rows.shape)}")


class TensorColumn:
    """With `threads`, the kernels move the rows, as a small torch operation costs more."""

    def __init__(self, path: str, storage: torch.Tensor, threads: int | None) -> None:
        self.path = path
        self.storage = storage
        self._store = row_store(storage, threads) if threads and storage.is_cpu else None

    def gather(self, host_slots: Array, device_slots: Array) -> torch.Tensor:
        if self._store is not None:
            return self._store.gather(host_slots)
        dtype = self.storage.dtype
        slots = torch.as_tensor(device_slots, device=self.storage.device)
        if dtype in _SIGNED:
            return self.storage.view(_SIGNED[dtype]).index_select(0, slots).view(dtype)
        return self.storage.index_select(0, slots)

    def put(self, rows: torch.Tensor, first: int, count: int, size: int) -> None:
        """Stores the first `count` of `size` rows."""
        if self._store is not None and self._store.put(rows, first, count, size):
            return
        name, dtype = f"Step.state{self.path}", self.storage.dtype
        _check_shape(name, rows, (size, *self.storage.shape[1:]))
        if rows.dtype is not dtype and not _can_hold(dtype, rows.dtype):
            raise TypeError(f"{name} must keep the dtype {dtype}, not turn {rows.dtype}")
        self.storage[first : first + count].copy_(rows if count == size else rows[:count])


def _can_hold(stored: torch.dtype, given: torch.dtype) -> bool:
    """Floats may be rounded, as under autocast. Integers must not be cut."""
    if stored.is_floating_point or given.is_floating_point:
        return stored.is_floating_point and given.is_floating_point
    if stored in _SIGNED or given in _SIGNED:
        return stored == given
    return torch.promote_types(given, stored) == stored


class ArrayColumn:
    def __init__(self, path: str, storage: np.ndarray) -> None:
        self.path = path
        self.storage = storage

    def gather(self, host_slots: Array, device_slots: Array) -> np.ndarray:
        return self.storage.take(host_slots, axis=0)

    def put(self, rows: np.ndarray, first: int, count: int, size: int) -> None:
        name, dtype = f"Step.state{self.path}", self.storage.dtype
        refuse_masked(name, rows)
        _check_shape(name, rows, (size, *self.storage.shape[1:]))
        is_float = dtype.kind == "f"
        if is_float != (rows.dtype.kind == "f") or not (is_float or np.can_cast(rows.dtype, dtype)):
            raise TypeError(f"{name} must keep the dtype {dtype}, not turn {rows.dtype}")
        self.storage[first : first + count] = rows[:count]


class ObjectColumn:
    def __init__(self, path: str, storage: Objects) -> None:
        self.path = path
        self.storage = storage

    def gather(self, host_slots: Array, device_slots: Array) -> Objects:
        return Objects(map(self.storage._items.__getitem__, host_slots.tolist()))

    def put(self, rows: Objects, first: int, count: int, size: int) -> None:
        if len(rows) != size:
            raise ValueError(f"Step.state{self.path} must have {size} rows, not {len(rows)}")
        self.storage._items[first : first + count] = rows._items[:count]


Column: TypeAlias = TensorColumn | ArrayColumn | ObjectColumn


def column_of(path: str, storage: Any, threads: int | None) -> Column:
    if isinstance(storage, torch.Tensor):
        return TensorColumn(path, storage, threads)
    if isinstance(storage, np.ndarray):
        return ArrayColumn(path, storage)
    return ObjectColumn(path, storage)


def allocate(like: Any, num_slots: int) -> Any:
    """Room for `num_slots` rows of a leaf."""
    if not isinstance(like, _ARRAYS):
        return Objects([None] * num_slots)
    shape = (num_slots, *tuple(like.shape)[1:])
    if isinstance(like, np.ndarray):
        return np.empty(shape, like.dtype)
    size = num_slots * bytes_per_row(like)
    if like.is_cpu and size >= SMALLEST_BLOCK:
        return torch.from_numpy(borrow(size)).view(like.dtype).view(shape)
    return torch.empty(*shape, dtype=like.dtype, device=like.device)
