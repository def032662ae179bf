"""Where tasks run: in this process, or in worker processes from `concurrent.futures`."""

import multiprocessing
import os
import pickle
import queue
import signal
import sys
import threading
from collections.abc import Callable
from concurrent.futures import Future, ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from typing import Any, NamedTuple, Protocol

import cloudpickle

from .rollouts import Outcome, Recipe, Rollouts, Task

# A task that takes its worker down this many times is the cause, not the victim.
_MAX_ATTEMPTS = 3


class Runner(Protocol):
    num_actions: int

    def has_room(self) -> bool: ...

    def submit(self, node: int, task: Task) -> None: ...

    def collect(self) -> tuple[int, Outcome]:
        """Waits for a task, and returns the node that was given with it and its outcome."""

    def close(self) -> None: ...


class InProcess:
    def __init__(self, recipe: Recipe) -> None:
        self.rollouts = Rollouts(recipe)
        self.num_actions = self.rollouts.num_actions
        self.waiting: list[tuple[int, Task]] = []

    def has_room(self) -> bool:
        return not self.waiting

    def submit(self, node: int, task: Task) -> None:
        self.waiting.append((node, task))

    def collect(self) -> tuple[int, Outcome]:
        node, task = self.waiting.pop(0)
        return node, self.rollouts.run(task)

    def close(self) -> None:
        self.waiting.clear()


class _Worker:
    """One process. It has an executor to itself, because a death breaks the whole executor."""

    def __init__(self, recipe: bytes) -> None:
        # Not forked: the caller has threads, perhaps torch's, whose locks a fork would inherit.
        context = multiprocessing.get_context("spawn")
        self.executor = ProcessPoolExecutor(1, context, initializer=_follow_parent)
        # The process inherits the blocked signal, which leaves Ctrl-C to the caller alone.
        blocked = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT})
        try:
            self.ready: Future[bytes] = self.executor.submit(_call, _set_up, recipe)
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, blocked)
        # The executor has no public way to reach its process, or to close its own copy of the
        # pipe's far end. With that open, it waits for ever for an answer that a kill cut short.
        internals: Any = self.executor
        (self.process,) = internals._processes.values()
        internals._result_queue._writer.close()

    def submit(self, task: bytes) -> Future[bytes]:
        try:
            return self.executor.submit(_call, _run, task)
        except BrokenProcessPool as error:  # It died while idle.
            failed: Future[bytes] = Future()
            failed.set_exception(error)
            return failed

    def close(self) -> None:
        self.process.kill()  # A busy worker could take any time to notice a gentler request.
        self.executor.shutdown()


class _Attempt(NamedTuple):
    worker: int
    node: int
    task: bytes
    number: int


class WorkerPool:
    """Gives each worker one task at a time, so that each is chosen as late as can be."""

    def __init__(self, recipe: Recipe, size: int) -> None:
        self.recipe = _dump(recipe, "make_simulator and policy")
        self.workers: list[_Worker] = []
        self.idle = list(range(size))
        self.finished: queue.SimpleQueue[tuple[_Attempt, Future[bytes]]] = queue.SimpleQueue()
        try:
            for _ in range(size):
                self.workers.append(_Worker(self.recipe))
            for index in range(size):
                self.num_actions = self._wait_until_ready(index)
        except BaseException:
            self.close()
            raise

    def has_room(self) -> bool:
        return bool(self.idle)

    def submit(self, node: int, task: Task) -> None:
        self._start(_Attempt(self.idle.pop(), node, _dump(task, "a snapshot"), 1))

    def collect(self) -> tuple[int, Outcome]:
        while True:
            attempt, future = self.finished.get()
            if not isinstance(future.exception(), BrokenProcessPool):
                break
            exit_code = self._replace(attempt.worker)
            if attempt.number == _MAX_ATTEMPTS:
                raise RuntimeError(
                    f"A simulation ended its worker {_MAX_ATTEMPTS} times in a row, the last time "
                    f"with exit code {exit_code}. The simulator or the policy may be crashing."
                )
            self._start(attempt._replace(number=attempt.number + 1))

        self.workers[attempt.worker].ready.result()  # A replacement may have failed to set up.
        self.idle.append(attempt.worker)
        return attempt.node, pickle.loads(future.result())

    def close(self) -> None:
        for worker in self.workers:
            worker.process.kill()  # All first, so that they go down side by side.
        while self.workers:
            self.workers.pop().close()

    def _start(self, attempt: _Attempt) -> None:
        finished = self.finished  # Without `self`, a pool that is dropped can be collected.
        future = self.workers[attempt.worker].submit(attempt.task)
        future.add_done_callback(lambda done: finished.put((attempt, done)))

    def _replace(self, index: int) -> int:
        """Returns the exit code of the old process."""
        old = self.workers[index]
        old.close()
        self.workers[index] = _Worker(self.recipe)
        return old.process.exitcode

    def _wait_until_ready(self, index: int) -> int:
        """Returns the number of actions of the worker's simulator."""
        worker = self.workers[index]
        try:
            return pickle.loads(worker.ready.result())
        except BrokenProcessPool:
            worker.close()
            raise RuntimeError(
                f"A worker ended while starting, with exit code {worker.process.exitcode}. Workers "
                'import the main script, so it must search under `if __name__ == "__main__":`.'
            ) from None


def _dump(value: Any, what: str) -> bytes:
    """Unlike pickle, cloudpickle takes lambdas, and classes from a notebook."""
    try:
        return cloudpickle.dumps(value)
    except (pickle.PicklingError, TypeError) as error:
        raise TypeError(f"With workers, {what} must be picklable: {error}") from error


# The rest runs in a worker.

_rollouts: Rollouts


def _follow_parent() -> None:
    """Ends this process when its parent ends, even by SIGKILL."""

    def wait_and_exit() -> None:
        parent = multiprocessing.parent_process()
        assert parent is not None
        parent.join()
        os._exit(1)

    threading.Thread(target=wait_and_exit, daemon=True).start()


def _set_up(recipe: Recipe) -> int:
    global _rollouts
    _rollouts = Rollouts(recipe)
    if "torch" in sys.modules:  # The workers already fill the cores.
        sys.modules["torch"].set_num_threads(1)
    return _rollouts.num_actions


def _run(task: Task) -> Outcome:
    return _rollouts.run(task)


def _call(function: Callable[[Any], Any], argument: bytes) -> bytes:
    try:
        return _dump(function(pickle.loads(argument)), "a snapshot")
    except Exception as error:
        if _survives(pickle, error):
            raise
        if _survives(cloudpickle, error):
            raise _CarriedError(error) from error
        raise RuntimeError(f"{type(error).__name__}: {error}") from error


def _survives(pickler: Any, error: Exception) -> bool:
    """An exception that the caller cannot unpickle would pass for the death of its worker."""
    try:
        pickle.loads(pickler.dumps(error))
    except Exception:
        return False
    return True


class _CarriedError(Exception):
    """Arrives in the caller as the exception that it holds."""

    def __reduce__(self) -> tuple[Any, ...]:
        return pickle.loads, (cloudpickle.dumps(self.args[0]),)
