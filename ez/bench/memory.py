"""The memory that a search takes."""

import ctypes
import re
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch

from ez.mcts.host import spare_memory


def peak_bytes(run: Callable[[], Any], device: torch.device) -> int | None:
    """How far one run raises the process's resident memory, or torch's on a GPU. Linux only."""
    if device.type == "cuda":
        torch.cuda.reset_peak_memory_stats(device)
        before = torch.cuda.memory_allocated(device)
        run()
        return torch.cuda.max_memory_allocated(device) - before
    trim = getattr(ctypes.CDLL(None), "malloc_trim", None)
    if sys.platform != "linux" or trim is None:
        return None

    def high_water_mark() -> int:
        found = re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())
        return 1024 * int(found[1]) if found else 0

    # Or the run would reuse, unseen, what earlier ones freed.
    spare_memory.release()
    trim(0)
    try:
        Path("/proc/self/clear_refs").write_text("5")  # Resets the mark.
    except OSError:
        return None
    before = high_water_mark()
    run()
    return high_water_mark() - before
