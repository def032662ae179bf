"""Large blocks of host memory, kept from one search for the next.

Fresh memory costs a page fault on its first use, which can take longer than the search's own work.
"""

import mmap
import weakref
from collections import deque
from contextlib import suppress

import numpy as np

SMALLEST_BLOCK = 2**19  # Below this, the allocator reuses memory well enough.
_MOST_SPARE_BYTES = 2**28
_HUGE_PAGE = 2**21
_HEAP_HINT = 2**24

# Single operations on a deque are atomic, so there is no lock for a fork to inherit.
_spare: deque[mmap.mmap] = deque()


def borrow(size: int) -> np.ndarray:
    """Uninitialised bytes. They become spare again when the array and all its views are gone."""
    if size < SMALLEST_BLOCK:
        return np.empty(size, np.uint8)
    block = _take_spare(size) or _new_block(size)
    array = np.frombuffer(block, np.uint8, size)
    weakref.finalize(array, _give_back, block)
    return array


def release() -> None:
    _spare.clear()


def _take_spare(size: int) -> mmap.mmap | None:
    for block in sorted(tuple(_spare), key=len):
        if size <= len(block) <= 2 * size:
            with suppress(ValueError):  # Another thread took it first.
                _spare.remove(block)
                return block
    return None


def _new_block(size: int) -> mmap.mmap:
    # glibc's heap keeps spare memory in proportion to the largest block that it has freed. Ours
    # bypass it, so without this one the model's temporaries would be fresh memory on every call.
    np.empty(_HEAP_HINT, np.uint8)
    if size > _HUGE_PAGE:
        size += -size % _HUGE_PAGE
    block = mmap.mmap(-1, size, flags=mmap.MAP_PRIVATE)
    with suppress(AttributeError, OSError):  # Not every system has huge pages.
        block.madvise(mmap.MADV_HUGEPAGE)
    return block


def _give_back(block: mmap.mmap) -> None:
    if len(block) <= _MOST_SPARE_BYTES:
        _spare.append(block)
    with suppress(IndexError):
        while sum(map(len, tuple(_spare))) > _MOST_SPARE_BYTES:
            _spare.popleft()
