"""Turns one episode file into one target file, the same way in any process."""

import hashlib
import tempfile
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import pyarrow as pa

from ..data.episodes import BadEpisodesError, read_episodes
from ..data.files import WriteError, one_line, writing
from .batches import Batch, cut_batches
from .locations import Location
from .planner import Factory, Planner, factory_name, find_factory, with_search_settings
from .searching import Conditions, search_batch
from .target_files import Origin, describe_search, fingerprint, target_rows, write_targets


@dataclass(frozen=True, kw_only=True)
class Job:
    """All that a worker needs. Ray sends it once to each."""

    checkpoint: Location
    # Read once, so that every worker has the same even while training replaces the file.
    weights: bytes
    model: str | Factory | None
    search_settings: dict[str, Any]  # In place of the planner's own, unless None.
    conditions: Conditions
    episodes: Location
    out: Location

    def settings(self, planner: Planner) -> dict[str, Any]:
        """Everything that can change a bit of the targets."""
        conditions = self.conditions
        return {
            "checkpoint": self._weights_digest,
            "model": None if self.model is None else factory_name(self.model),
            "search": describe_search(planner.search),
            "frame_stack": planner.frame_stack,
            "seed": conditions.seed,
            "batch_size": conditions.batch_size,
            "threads": conditions.threads,
            "device": conditions.device.type,
            "precision": conditions.precision,
            "tree_device": "cuda" if planner.search.tree_device == "cuda" else "cpu",
        }

    @cached_property
    def _weights_digest(self) -> str:
        return hashlib.sha256(self.weights).hexdigest()


@dataclass(kw_only=True)
class Outcome:
    """What became of one episode file."""

    name: str
    positions: int = 0
    search_seconds: float = 0.0
    failure: str | None = None  # One line, which names the file.
    is_malformed: bool = False  # The failure is the file's own, so any worker would meet it.
    cause: Exception | None = None


def load_planner(job: Job) -> Planner:
    job.conditions.require_device()
    factory = find_factory(job.model)
    with tempfile.TemporaryDirectory() as folder, job.conditions.repeatable():
        copy = Path(folder, job.checkpoint.name)
        with writing(copy):
            copy.write_bytes(job.weights)
        try:
            planner = factory(copy, job.conditions.device)
        except Exception as error:  # Each library has an error of its own for a damaged file.
            reason = reason_of(error)
            if str(copy) in reason:
                raise ValueError(reason.replace(str(copy), str(job.checkpoint))) from error
            raise ValueError(f"cannot load checkpoint {job.checkpoint}: {reason}") from error
    if not isinstance(planner, Planner):
        raise ValueError(
            f"the model's factory must return an ez.reanalyze.Planner, not {type(planner).__name__}"
        )
    return with_search_settings(planner, job.search_settings)


class Worker:
    def __init__(self, job: Job, planner: Planner) -> None:
        self.job, self.planner = job, planner

    def reanalyze(self, name: str, on_batch: Callable[[int], object] = lambda rows: 0) -> Outcome:
        """Tells `on_batch` the rows it has written. An error costs this file, and no other."""
        try:
            return self._reanalyze(name, on_batch)
        except Exception as error:
            source, reason = self.job.episodes / name, reason_of(error)
            if str(source) not in reason:
                reason = f"cannot reanalyze {source}: {reason}"
            if isinstance(error, WriteError):
                reason += ". Once that is mended, run the same command again"
            is_malformed = isinstance(error, BadEpisodesError)
            return Outcome(name=name, failure=reason, is_malformed=is_malformed, cause=error)

    def _reanalyze(self, name: str, on_batch: Callable[[int], object]) -> Outcome:
        job, planner = self.job, self.planner
        source, outcome = job.episodes / name, Outcome(name=name)

        def searched(batches: Iterable[Batch]) -> Iterator[pa.RecordBatch]:
            for batch in batches:
                targets, seconds = search_batch(planner, batch, job.conditions)
                yield target_rows(batch, targets, planner.search)
                outcome.positions += len(batch.step)
                outcome.search_seconds += seconds
                on_batch(len(batch.step))

        with source.open() as file:
            origin = Origin(settings=job.settings(planner), source=fingerprint(file))
            episodes = read_episodes(file, str(source))
            batches = cut_batches(episodes, job.conditions.batch_size, planner.frame_stack or 1)
            write_targets(job.out / name, origin, planner.search, searched(batches))
        return outcome


def reason_of(error: Exception) -> str:
    text = one_line(error)
    explains_itself = isinstance(error, ValueError | OSError | ImportError | MemoryError)
    return text if explains_itself else f"{type(error).__name__}: {text}"
