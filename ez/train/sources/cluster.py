"""Play and reanalysis on Ray actors, while the learner updates.

Each actor has one job at a time, and gets the next only when the learner takes its last. The
learner in turn updates only for the steps that it has taken. Whichever side is faster thus waits,
and the config's ratio of updates to steps holds.
"""

import logging
import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ...agents.targets import Targets
from ...data.episodes import Observation
from ...data.files import one_line
from ...reanalyze.cluster import capacity, connected, ray
from ..learners.kept_targets import in_batches
from .actor import Actor, Moves
from .base import Source

_ATTEMPTS = 3  # After so many deaths of each actor with no job done, the job is their cause.
_ON_A_CPU = {"device": "cpu", "precision": "float32", "tree_device": "auto", "cuda_graph": False}
_LOG = logging.getLogger(__name__)


@dataclass
class _Job:
    actor: Any
    lanes: np.ndarray
    is_start: bool = False
    # The rows of each batch sent for reanalysis, and when each was written.
    stale: list[tuple[np.ndarray, np.ndarray]] = field(default_factory=list)


class RayPlay(Source):
    """The environments here are never stepped. They mirror the actors', so that an episode's steps
    outlive the actor that played them."""

    @contextmanager
    def started(self, address: str, actors: int | None, gpus: float) -> Iterator[None]:
        config, learner = self.config, self.learner
        self.jobs: dict[Any, _Job] = {}  # By their open call, oldest first.
        self._deaths = 0
        self._searches_per_step = learner.reanalyze_per_round / config.train_every
        learner.reanalyze_per_round = 0
        # Ray shows an actor only its own GPUs, so the learner's index would be wrong there.
        self._actor_config = config.model_copy(update={"device": "cuda"} if gpus else _ON_A_CPU)
        with connected(address, actors and actors * config.threads):
            room = capacity(address, actors, config.threads, gpus)
            if actors and 0 < room < actors:
                _LOG.warning("the cluster has room for %d of %d actors so far", room, actors)
            self._actor_class: Any = ray.remote(num_cpus=config.threads, num_gpus=gpus)(Actor)
            count = actors or min(room, config.num_envs)
            try:
                for lanes in np.array_split(range(config.num_envs), count):
                    self.start_actor(lanes)
                yield
            finally:
                for job in self.jobs.values():
                    ray.kill(job.actor)

    def start_actor(self, lanes: np.ndarray) -> None:
        actor, seed = self._actor_class.remote(), int(self.rng.integers(2**62))
        call = actor.start.remote(self._actor_config, self.learner.spaces, len(lanes), seed)
        self.jobs[call] = _Job(actor, lanes, is_start=True)

    def advance(self, env_steps: int) -> int:
        ready, _ = ray.wait(list(self.jobs), timeout=1)  # The loop must get to see a Ctrl-C.
        if not ready:
            return 0
        job, steps = self.jobs[ready[0]], 0
        try:
            answer = ray.get(ready[0])
        except ray.exceptions.RayError as error:
            cause = error.cause if isinstance(error, ray.exceptions.RayTaskError) else error
            if isinstance(cause, ValueError):  # The run's own fault, which any actor would meet.
                raise ValueError(f"on a Ray actor: {one_line(cause)}") from error
            self._replace(self.jobs.pop(ready[0]), cause)
            return 0
        if not job.is_start:
            self._deaths = 0
            steps = self._take(job, self.config.steps - env_steps, *answer)
        elif not self.config.episodes:
            for lane, frame in zip(job.lanes, answer, strict=True):
                self._start_episode(lane, frame)
        self._submit(job, env_steps + steps)
        del self.jobs[ready[0]]
        return steps

    def _submit(self, last: _Job, env_steps: int) -> None:
        """One round's share of the work, with the newest weights."""
        config, replay, lanes = self.config, self.replay, len(last.lanes)
        steps = math.ceil(config.train_every / lanes)
        rows = self.learner.kept.claim_stalest(round(self._searches_per_step * steps * lanes))
        job = _Job(
            last.actor, last.lanes, stale=[(b, replay.added_at(b)) for b in in_batches(rows)]
        )
        state = self.learner.network.state_dict()
        weights = ray.put({name: tensor.cpu().numpy() for name, tensor in state.items()})
        stale = [replay.steps(batch) for batch, _ in job.stale]
        call = job.actor.work.remote(weights, env_steps, 0 if config.episodes else steps, stale)
        self.jobs[call] = job

    def _take(self, job: _Job, room: int, played: list[Moves], searched: list[Targets]) -> int:
        for (rows, added_at), targets in zip(job.stale, searched, strict=True):
            same = self.replay.added_at(rows) == added_at  # The ring may have come round meanwhile.
            self.learner.kept.store(rows[same], Targets(*(column[same] for column in targets)))
        if self.config.episodes:
            return min(room, math.ceil(self.config.train_every / len(job.lanes)) * len(job.lanes))
        steps = 0
        for moves in played:
            if moves.targets and steps + len(job.lanes) <= room:
                self.learner.kept.store(self.replay.heads[job.lanes], moves.targets)
            for lane, (taken, first) in zip(
                job.lanes[: room - steps], moves.transitions, strict=False
            ):
                self.environments[lane].record(taken)
                self.record(lane)
                steps += 1
                if first is not None:
                    self._start_episode(lane, first)
        return steps

    def _start_episode(self, lane: int, frame: Observation) -> None:
        env = self.environments[lane]
        if env.rewards and not env.done:  # Its actor died, so it ends as truncated.
            self.ended.append(env.episode(0))
        env.begin(frame)
        self.replay.start(lane, frame)

    def _replace(self, job: _Job, error: BaseException) -> None:
        ray.kill(job.actor)
        self._deaths += 1
        reason = f"{type(error).__name__}: {one_line(error)}"
        if self._deaths >= _ATTEMPTS * (len(self.jobs) + 1):
            raise OSError(f"Ray's actors keep failing ({reason})") from error
        _LOG.warning("a Ray actor failed, and is replaced (%s)", reason)
        self.start_actor(job.lanes)
