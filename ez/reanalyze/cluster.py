"""Spreads a job's files over Ray actors.

Ray's own restarts are not used. They tie a file to an actor that may wait for ever for a place,
as when its node is gone. Here a file goes only to an actor that has answered.
"""

import logging
import os
import socket
from collections import Counter, deque
from collections.abc import Generator, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

try:
    import ray
except ImportError as error:
    raise ImportError("running on Ray needs: pip install 'ez-mcts[ray]'") from error

from .worker import Job, Outcome, Worker, load_planner

_ATTEMPTS = 3  # After so many deaths, the file or the model is taken to be their cause.
_CONNECT_SECONDS = 20
_LOG = logging.getLogger(__name__)


class _Actor:
    def load(self, job: Job) -> str | None:
        """Gives the reason for a failure, which Ray would bury in a traceback."""
        try:
            self.worker = Worker(job, load_planner(job))
        except (ValueError, ImportError) as error:
            return str(error)
        return None

    def reanalyze(self, name: str) -> Outcome:
        return replace(self.worker.reanalyze(name), cause=None)  # Not every error pickles.


def reanalyze_on_ray(
    job: Job, names: Sequence[str], address: str, workers: int | None, gpus_per_worker: float
) -> Generator[Outcome, None, None]:
    """Yields an outcome for each file, as they finish."""
    with _connected(address, workers and min(workers, len(names)) * job.threads):
        capacity = _capacity(job.threads, gpus_per_worker)
        if capacity == 0:
            lack = f"no Ray node has room for {job.threads} CPUs and {gpus_per_worker:g} GPUs"
            if address == "local" or workers is None:
                raise ValueError(lack)
            _LOG.warning("%s; waiting for the cluster to grow", lack)
        pool = _Pool(job, gpus_per_worker)
        try:
            yield from pool.run(names, min(workers or capacity, len(names)))
        finally:
            pool.close()


@contextmanager
def _connected(address: str, local_cpus: int | None) -> Iterator[None]:
    if ray.is_initialized():
        if address != "auto":
            raise ValueError(f"Ray is already connected; to use it pass 'auto', not {address!r}")
        yield
        return
    _require_listener(address)
    os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")
    own: dict[str, Any] = {"num_cpus": local_cpus, "include_dashboard": False}
    try:
        # Workers' logs would go to stdout, which is for results.
        ray.init(
            address,
            logging_level=logging.ERROR,
            log_to_driver=False,
            **(own if address == "local" else {}),
        )
        yield
    finally:
        ray.shutdown()


def _require_listener(address: str) -> None:
    """Ray itself would try a mistyped address for many minutes."""
    host, _, port = address.rpartition("://")[2].rpartition(":")
    if not (host and port.isdecimal()):
        return  # "local", "auto", or something that Ray will refuse.
    try:
        socket.create_connection((host.strip("[]"), int(port)), _CONNECT_SECONDS).close()
    except OSError as error:
        raise ConnectionError(f"no Ray cluster answers at {address}: {error}") from error


def _capacity(cpus: int, gpus: float) -> int:
    """How many workers the cluster's nodes hold."""
    needs = {"CPU": cpus, "GPU": gpus} if gpus else {"CPU": cpus}
    return sum(
        min(int(node["Resources"].get(kind, 0) / need) for kind, need in needs.items())
        for node in ray.nodes()
        if node["Alive"]
    )


class _Pool:
    def __init__(self, job: Job, gpus_per_worker: float) -> None:
        self._episodes = job.episodes
        self._job = ray.put(job)
        self._actor_class = ray.remote(num_cpus=job.threads, num_gpus=gpus_per_worker)(_Actor)
        self._idle: list[Any] = []
        # For each open call, its actor and its file, or None while the actor loads the model.
        self._calls: dict[Any, tuple[Any, str | None]] = {}

    def run(self, names: Sequence[str], size: int) -> Iterator[Outcome]:
        waiting = deque(names)
        deaths: Counter[str | None] = Counter()
        for _ in range(size):
            self._start_actor()
        while waiting or any(name for _, name in self._calls.values()):
            (call,), _ = ray.wait(list(self._calls))
            actor, name = self._calls.pop(call)
            try:
                answer = ray.get(call)
            except ray.exceptions.RayError as error:
                ray.kill(actor)
                deaths[name] += 1
                if name is None:
                    if deaths[name] >= _ATTEMPTS * size:
                        raise OSError(f"Ray's workers die as they start: {error}") from error
                elif deaths[name] < _ATTEMPTS:
                    waiting.appendleft(name)
                else:
                    yield self._given_up(name, error)
                self._start_actor()
            else:
                self._idle.append(actor)
                if name is not None:
                    yield answer
                elif answer is not None:
                    raise ValueError(f"on a Ray worker: {answer}")
                else:
                    deaths[None] = 0
            while waiting and self._idle:
                actor, name = self._idle.pop(), waiting.popleft()
                self._calls[actor.reanalyze.remote(name)] = actor, name

    def close(self) -> None:
        for actor in [*self._idle, *(actor for actor, _ in self._calls.values())]:
            ray.kill(actor)

    def _start_actor(self) -> None:
        actor: Any = self._actor_class.remote()
        self._calls[actor.load.remote(self._job)] = actor, None

    def _given_up(self, name: str, error: Exception) -> Outcome:
        failure = f"cannot reanalyze {self._episodes / name}: {_ATTEMPTS} workers died on it"
        return Outcome(name=name, failure=failure, cause=error)
