"""Refusing what cannot fit, before any of it is read (docs/limits.md)."""

import resource

import psutil

from ..mcts.core.limits import host_memory


class NoRoomError(ValueError):
    """The input may be sound, and fit on another machine."""


def memory_left() -> int:
    """What this process could still take: of the machine, its container and its `ulimit -v`."""
    used = psutil.Process().memory_info()
    left = host_memory() - used.rss
    cap, _ = resource.getrlimit(resource.RLIMIT_AS)
    return max(0, left if cap == resource.RLIM_INFINITY else min(left, cap - used.vms))


def require_memory(what: str, needed: float, left: int | None = None) -> None:
    """A caller that asks in a loop passes `left`, which takes a system call to find."""
    left = memory_left() if left is None else left
    if needed > left:
        raise NoRoomError(
            f"{what} needs {needed / 2**20:,.0f} MiB of memory, "
            f"and only {left / 2**20:,.0f} are left"
        )
