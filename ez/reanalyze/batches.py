"""Cuts one file's episodes into batches of roots.

A network's last bits can depend on the rows around a root. The cuts therefore depend on nothing
but the file and the batch size, and no batch spans two files.
"""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch

from ..data.episodes import BadEpisodesError, Episode, Observation, stacked_steps

# Odd, so that all 64 bits of an episode's id count; and 2⁶⁴ over the golden ratio, so that the
# ranges of root ids of different episodes lie far apart.
_EPISODE_STRIDE = np.uint64(0x9E3779B97F4A7C15)
_ALIGNMENT = 64


@dataclass(frozen=True, kw_only=True)
class Batch:
    """R consecutive rows of a file. B of them are roots, and the others are terminal."""

    episode: np.ndarray  # int64 [R]
    step: np.ndarray  # int32 [R]
    is_root: np.ndarray  # bool [R]
    frames: Observation  # [F, ...]: each once, however many stacks it is in.
    stacks: np.ndarray  # int64 [B, frame_stack], into `frames`

    def observation(self, device: torch.device) -> dict[str, torch.Tensor]:
        """[B, frame_stack, ...]. Stacked on the device, so that a frame travels only once."""
        if device.type == "cpu":
            return {name: _taken(frames, self.stacks) for name, frames in self.frames.items()}
        rows = torch.from_numpy(self.stacks.reshape(-1)).to(device)
        return {
            name: torch.from_numpy(frames)
            .to(device)
            .index_select(0, rows)
            .unflatten(0, self.stacks.shape)
            for name, frames in self.frames.items()
        }

    def root_ids(self) -> np.ndarray:
        """int64 [B]"""
        ids = self.episode.view(np.uint64) * _EPISODE_STRIDE + self.step.astype(np.uint64)
        return ids.view(np.int64)[self.is_root]


def _taken(frames: np.ndarray, rows: np.ndarray) -> torch.Tensor:
    """In memory from NumPy, which asks for huge pages. With torch's, page faults would take longer
    than all the reading. It is aligned as torch's is: a kernel's last bits can depend on that."""
    size = rows.size * math.prod(frames.shape[1:]) * frames.itemsize
    memory = np.empty(size + _ALIGNMENT, np.uint8)
    start = -memory.ctypes.data % _ALIGNMENT
    taken = memory[start : start + size].view(frames.dtype).reshape(*rows.shape, *frames.shape[1:])
    np.take(frames, rows, axis=0, out=taken, mode="clip")  # Any other mode makes a second copy.
    return torch.from_numpy(taken)


class _Span(NamedTuple):
    """Rows of one episode: `num_roots` roots from step `start`, then perhaps its terminal row."""

    episode: int
    start: int
    num_roots: int
    num_rows: int
    frames: Observation  # Those of the roots, and the earlier ones in their stacks.
    stacks: np.ndarray


def cut_batches(episodes: Iterable[Episode], batch_size: int, frame_stack: int) -> Iterator[Batch]:
    """Every batch but the last has `batch_size` roots. Only a file's sole batch can have none."""
    spans: list[_Span] = []
    room = batch_size
    for episode in episodes:
        num_rows = len(episode) + 1
        end_of_roots = num_rows - episode.terminated
        start = 0
        while start < num_rows:
            if room == 0 and start < end_of_roots:
                yield _joined(spans)
                spans, room = [], batch_size
            stop = min(end_of_roots, start + room)
            oldest = max(0, start + 1 - frame_stack)
            frames = {name: values[oldest:stop] for name, values in episode.observations.items()}
            stacks = stacked_steps(np.arange(start, stop), frame_stack) - oldest
            following = num_rows if stop == end_of_roots else stop
            spans.append(_Span(episode.id, start, stop - start, following - start, frames, stacks))
            room -= stop - start
            start = following
    if spans:
        yield _joined(spans)


def _joined(spans: list[_Span]) -> Batch:
    episodes, starts, num_roots, num_rows, observations, stacks = zip(*spans, strict=True)
    for episode, observation in zip(episodes, observations, strict=True):
        for name, frames in observation.items():
            if frames.shape[1:] != observations[0][name].shape[1:]:
                raise BadEpisodesError(
                    f"column '{name}' has one shape in episode {episodes[0]} "
                    f"and another in episode {episode}"
                )
    span_of_row = np.repeat(np.arange(len(spans)), num_rows)
    offsets = np.concatenate([np.arange(count) for count in num_rows])
    num_frames = [len(next(iter(observation.values()))) for observation in observations]
    first_frames = np.cumsum(num_frames) - num_frames
    return Batch(
        episode=np.array(episodes, np.int64)[span_of_row],
        step=(np.array(starts)[span_of_row] + offsets).astype(np.int32),
        is_root=offsets < np.array(num_roots)[span_of_row],
        stacks=np.concatenate(stacks) + np.repeat(first_frames, num_roots)[:, None],
        frames={
            name: np.concatenate([observation[name] for observation in observations])
            for name in observations[0]
        },
    )
