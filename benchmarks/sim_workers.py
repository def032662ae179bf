"""The speed-up that workers give, on a simulator that sleeps and on one that computes.

The workers are started before the clock is. Each time is the median of `--repeats` searches.
"""

import argparse
import statistics
import time
from collections.abc import Callable
from functools import partial

from ez.sim import Transition, UCTSearch


def sleep() -> None:
    time.sleep(0.002)


def compute() -> None:
    """A fixed amount of work, of about a millisecond, that holds the GIL."""
    sum(number * number for number in range(20_000))


class Walk:
    """Never ends, so that every rollout has its full length."""

    num_actions = 4

    def __init__(self, work: Callable[[], None]) -> None:
        self.work = work
        self.reset(0)

    def reset(self, seed: int | None) -> Transition:
        self.current = Transition(observation=0, reward=0.0, done=False)
        return self.current

    def step(self, action: int) -> Transition:
        self.work()
        place = (self.current.observation * 5 + action + 1) % 101
        self.current = Transition(observation=place, reward=place / 101, done=False)
        return self.current

    def snapshot(self) -> Transition:
        return self.current

    def restore(self, snapshot: Transition) -> None:
        self.current = snapshot


def seconds_per_search(work: Callable[[], None], workers: int, repeats: int) -> float:
    times = []
    with UCTSearch(
        partial(Walk, work), num_simulations=256, rollout_steps=20, workers=workers
    ) as search:
        for seed in range(repeats):
            started = time.perf_counter()
            search(Walk(work), seed=seed)
            times.append(time.perf_counter() - started)
    return statistics.median(times)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=3)
    repeats = parser.parse_args().repeats
    for work, workers in ((sleep, 16), (compute, 2)):
        alone, together = (seconds_per_search(work, count, repeats) for count in (0, workers))
        print(
            f"{work.__name__:8} {alone:.2f} s without workers, {together:.2f} s with {workers}: "
            f"{alone / together:.2f} times as fast",
            flush=True,
        )


if __name__ == "__main__":
    main()
