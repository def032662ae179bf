"""Bringing batches to the device, so that it never waits for the host."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Executor, Future
from typing import TypeVar

import numpy as np
import torch
from torch import Tensor

from ....data.replay import Replay
from ....models.encoders import Batch

_Item = TypeVar("_Item")
_Made = TypeVar("_Made")


def prefetched(
    worker: Executor, make: Callable[[_Item], _Made], items: Sequence[_Item]
) -> Iterator[_Made]:
    """`map(make, items)`, one item ahead of its reader. The first is begun at once."""

    def results(ahead: Future[_Made]) -> Iterator[_Made]:
        for item in items[1:]:
            ready, ahead = ahead.result(), worker.submit(make, item)
            yield ready
        yield ahead.result()

    return results(worker.submit(make, items[0]))


class Feed:
    """Frames travel in their stored type, once each, and are stacked where they arrive."""

    def __init__(self, replay: Replay, names: Sequence[str], device: torch.device) -> None:
        self.replay, self.names, self.device = replay, names, device
        self._pinned = device.type == "cuda"  # A copy from other memory would block the host.

    def gather(self, rows: np.ndarray) -> dict[str, Tensor]:
        """On the host, for consecutive rows [B, K + 1]: their frames [B, frame_stack + K, ...]."""
        rows = np.concatenate([self.replay.stack_rows(rows[:, 0]), rows[:, 1:]], 1)
        gathered = {}
        for name in self.names:
            frames = self.replay.frames[name]
            # NumPy asks for huge pages, which make a fresh 64 MB several times as quick to fill.
            gathered[name] = torch.from_numpy(
                np.empty((*rows.shape, *frames.shape[1:]), frames.dtype)
            )
            if self._pinned:
                gathered[name] = torch.empty_like(gathered[name], pin_memory=True)
            # In its default mode `take` would write through a second buffer.
            frames.take(rows, 0, gathered[name].numpy(), mode="clip")
        return gathered

    def send(self, array: np.ndarray | Tensor) -> Tensor:
        tensor = torch.as_tensor(array)
        return (tensor.pin_memory() if self._pinned else tensor).to(self.device, non_blocking=True)

    def stacks(self, frames: Batch, start: int, stop: int) -> Batch:
        """What the network sees at steps `start` to `stop` − 1: [B × steps, frame_stack, ...]."""
        size = self.replay.frame_stack
        return {
            name: values.unfold(1, size, 1)[:, start:stop].movedim(-1, 2).flatten(0, 1)
            for name, values in frames.items()
        }
