"""Turns one episode file into one target file, the same way in any process."""

import hashlib
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import torch

from ..data.episodes import read_episodes
from ..mcts.records import Root
from .batches import Batch, cut_batches
from .locations import Location
from .planner import Factory, Planner, factory_name, find_factory
from .target_files import Origin, describe_search, fingerprint, target_writer


@dataclass(frozen=True, kw_only=True)
class Job:
    """All that a worker needs. Ray sends it once to each."""

    checkpoint: Location
    # Read once, so that every worker has the same even while training replaces the file.
    weights: bytes
    model: str | Factory | None
    episodes: Location
    out: Location
    seed: int
    num_simulations: int | None
    batch_size: int
    threads: int
    device: torch.device

    def settings(self, planner: Planner) -> dict[str, Any]:
        """Everything that can change a bit of the targets."""
        return {
            "checkpoint": self._weights_digest,
            "model": None if self.model is None else factory_name(self.model),
            "search": describe_search(planner.search),
            "frame_stack": planner.frame_stack,
            "seed": self.seed,
            "batch_size": self.batch_size,
            "threads": self.threads,
            "device": self.device.type,
        }

    @cached_property
    def _weights_digest(self) -> str:
        return hashlib.sha256(self.weights).hexdigest()


@dataclass(frozen=True, kw_only=True)
class Outcome:
    """What became of one episode file."""

    name: str
    positions: int = 0
    search_seconds: float = 0.0
    failure: str | None = None  # One line, which names the file.
    cause: Exception | None = None


def load_planner(job: Job) -> Planner:
    device = job.device
    if device.type == "cuda" and (device.index or 0) >= torch.cuda.device_count():
        raise ValueError(f"device is {device}, but torch finds no such GPU")
    factory = find_factory(job.model)
    with tempfile.TemporaryDirectory() as folder, _repeatable(job, job.seed):
        copy = Path(folder, job.checkpoint.name)
        copy.write_bytes(job.weights)
        try:
            planner = factory(copy, device)
        except Exception as error:  # Each library has an error of its own for a damaged file.
            reason = _reason(error)
            if str(copy) in reason:
                raise ValueError(reason.replace(str(copy), str(job.checkpoint))) from error
            raise ValueError(f"cannot load checkpoint {job.checkpoint}: {reason}") from error
    if not isinstance(planner, Planner):
        raise ValueError(
            f"the model's factory must return an ez.reanalyze.Planner, not {type(planner).__name__}"
        )
    if job.num_simulations is None:
        return planner
    return replace(planner, search=replace(planner.search, num_simulations=job.num_simulations))


class Worker:
    def __init__(self, job: Job, planner: Planner) -> None:
        self.job, self.planner = job, planner

    def reanalyze(self, name: str, on_batch: Callable[[int], object] = lambda rows: 0) -> Outcome:
        """Tells `on_batch` the rows it has written. An error costs this file, and no other."""
        try:
            return self._reanalyze(name, on_batch)
        except Exception as error:
            source, reason = self.job.episodes / name, _reason(error)
            if str(source) not in reason:
                reason = f"cannot reanalyze {source}: {reason}"
            return Outcome(name=name, failure=reason, cause=error)

    def _reanalyze(self, name: str, on_batch: Callable[[int], object]) -> Outcome:
        job, planner = self.job, self.planner
        source = job.episodes / name
        positions, search_seconds = 0, 0.0
        with source.open() as file:
            origin = Origin(settings=job.settings(planner), source=fingerprint(file))
            episodes = read_episodes(file, str(source))
            with target_writer(job.out / name, origin, planner.search) as write:
                for batch in cut_batches(episodes, job.batch_size, planner.frame_stack or 1):
                    targets, seconds = self._targets(batch) if batch.is_root.any() else ({}, 0.0)
                    write(batch, targets)
                    positions += len(batch.step)
                    search_seconds += seconds
                    on_batch(len(batch.step))
        return Outcome(name=name, positions=positions, search_seconds=search_seconds)

    def _targets(self, batch: Batch) -> tuple[dict[str, np.ndarray], float]:
        """Arrays [B, ...] by column name, and the seconds that the model and the search took."""
        job, planner = self.job, self.planner
        root_ids = batch.root_ids()
        # Copied even on a CPU: torch aligns its own buffers, and a kernel's last bits can depend
        # on alignment.
        observation = {
            name: torch.tensor(frames if planner.frame_stack else frames[:, 0], device=job.device)
            for name, frames in batch.observation.items()
        }
        with _repeatable(job, job.seed + int(root_ids[0])), torch.no_grad():
            start = time.perf_counter()
            root = self._root(observation)
            # Taken first, because the model may reuse this buffer during the search.
            network_value = torch.as_tensor(root.value).to("cpu", torch.float32, copy=True)
            try:
                result = planner.search(planner.model, root, seed=job.seed, root_ids=root_ids)
            except ValueError as error:
                first = f"episode {batch.episode[0]}, step {batch.step[0]}"
                raise ValueError(f"{error}, in the batch that starts at {first}") from error
            targets = {
                name: tensor.cpu().numpy()
                for name in ("policy", "value", "q_values", "candidates")
                if (tensor := getattr(result, name)) is not None
            }
            seconds = time.perf_counter() - start
        return targets | {"network_value": network_value.numpy().reshape(-1)}, seconds

    def _root(self, observation: dict[str, torch.Tensor]) -> Root:
        legal = observation.get("legal")
        root = self.planner.root(observation)
        if not isinstance(root, Root):
            raise TypeError(f"Planner.root must return an ez.Root, not {type(root).__name__}")
        if legal is None or root.legal is not None:
            return root
        return replace(root, legal=legal[:, -1] if self.planner.frame_stack else legal)


@contextmanager
def _repeatable(job: Job, seed: int) -> Iterator[None]:
    """Fixes torch's thread count, which orders its sums, and its generators, for a model that
    samples. The caller gets its own back."""
    gpus = [job.device] if job.device.type == "cuda" else []
    threads = torch.get_num_threads()
    with torch.random.fork_rng(devices=gpus):
        torch.default_generator.manual_seed(seed % 2**64)
        for gpu in gpus:
            with torch.cuda.device(gpu):
                torch.cuda.manual_seed(seed % 2**64)
        torch.set_num_threads(job.threads)
        try:
            yield
        finally:
            torch.set_num_threads(threads)


def _reason(error: Exception) -> str:
    text = " ".join(str(error).split())
    explains_itself = text and isinstance(error, ValueError | OSError)
    return text if explains_itself else f"{type(error).__name__}: {text}"
