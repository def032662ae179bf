"""Clocks and gauges."""

import ctypes
import re
import statistics
import sys
import time
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import torch

from ez.mcts import spare_memory
from ez.mcts.records import Model, Step

# One run that gives its own figure, in seconds.
Trial = Callable[[], float]

_TURN_SECONDS = 0.05


def _now(device: torch.device) -> float:
    if device.type == "cuda":
        torch.cuda.synchronize(device)
    return time.perf_counter()


def timed(run: Callable[[], Any], device: torch.device) -> Trial:
    def trial() -> float:
        start = _now(device)
        run()
        return _now(device) - start

    return trial


class ModelClock:
    """A model that adds up its own time."""

    def __init__(self, model: Model, device: torch.device) -> None:
        self._model = model
        self._device = device
        self._seconds = 0.0

    def __call__(self, state: Any, action: torch.Tensor) -> Step:
        start = _now(self._device)
        step = self._model(state, action)
        self._seconds += _now(self._device) - start
        return step

    def share_outside(self, run: Callable[[], Any]) -> Trial:
        whole = timed(run, self._device)

        def trial() -> float:
            self._seconds = 0.0
            seconds = whole()
            return 1 - self._seconds / seconds

        return trial


def alternate(trials: Mapping[str, Trial], rounds: int) -> dict[str, float]:
    """The median of each trial. They take short turns, so that a busy moment hits all alike."""
    samples: dict[str, list[float]] = {name: [] for name in trials}
    for _ in range(rounds):
        for name, trial in trials.items():
            # Untimed: it compiles, fills caches, and outlasts the last turn's spinning threads.
            trial()
            turn: list[float] = []
            end = time.perf_counter() + _TURN_SECONDS
            while not turn or time.perf_counter() < end:
                turn.append(trial())
            samples[name].append(statistics.median(turn))
    return {name: statistics.median(values) for name, values in samples.items()}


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
