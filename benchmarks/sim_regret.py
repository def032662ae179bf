"""What searching in parallel costs in quality, with and without the counts of those in flight.

A problem is a tree whose every edge pays a standard normal reward, so dynamic programming gives
each action's true value. Regret is the best action's value minus that of the one played.
"""

import argparse
from functools import lru_cache, partial

import numpy as np

from ez.sim import Transition, UCTSearch


@lru_cache(maxsize=1)
def draw_rewards(problem: int, width: int, depth: int) -> list[np.ndarray]:
    """By level, the reward of the edge into each node."""
    rng = np.random.default_rng(problem)
    return [rng.standard_normal(width**level) for level in range(1, depth + 1)]


class RandomTree:
    def __init__(self, width: int, depth: int) -> None:
        self.num_actions, self.depth = width, depth

    def reset(self, seed: int | None) -> Transition:
        self.restore((seed, 0, 0, Transition(observation=None, reward=0.0, done=False)))
        return self.current

    def step(self, action: int) -> Transition:
        self.node = self.node * self.num_actions + action
        reward = draw_rewards(self.problem, self.num_actions, self.depth)[self.level][self.node]
        self.level += 1
        self.current = Transition(observation=None, reward=reward, done=self.level == self.depth)
        return self.current

    def snapshot(self) -> tuple:
        return self.problem, self.level, self.node, self.current

    def restore(self, snapshot: tuple) -> None:
        self.problem, self.level, self.node, self.current = snapshot

    def true_values(self) -> np.ndarray:
        *upper, values = draw_rewards(self.problem, self.num_actions, self.depth)
        for rewards in reversed(upper):
            values = rewards + values.reshape(-1, self.num_actions).max(axis=1)
        return values


class Unwatched(UCTSearch):
    """The same parallel search, with O and o left out of the selection rule."""

    _counts_in_flight = False


def regrets(search: UCTSearch, tree: RandomTree, num_problems: int) -> np.ndarray:
    found = np.empty(num_problems)
    with search:
        for problem in range(num_problems):
            tree.reset(problem)
            values = tree.true_values()
            found[problem] = values.max() - values[search(tree, seed=problem).action]
    return found


def summary(values: np.ndarray) -> str:
    return f"{values.mean():.3f} ± {values.std(ddof=1) / np.sqrt(len(values)):.3f}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--problems", type=int, default=500)
    parser.add_argument("--simulations", type=int, default=128)
    parser.add_argument("--workers", type=int, default=16)
    parser.add_argument("--width", type=int, default=4)
    parser.add_argument("--depth", type=int, default=5)
    args = parser.parse_args()

    make_tree = partial(RandomTree, args.width, args.depth)
    searches = {
        "no workers": UCTSearch(make_tree, num_simulations=args.simulations),
        "WU-UCT": UCTSearch(make_tree, num_simulations=args.simulations, workers=args.workers),
        "counts off": Unwatched(make_tree, num_simulations=args.simulations, workers=args.workers),
    }
    found = {}
    for name, search in searches.items():
        found[name] = regrets(search, make_tree(), args.problems)
        best = (found[name] == 0).mean()
        print(f"{name:10}  regret {summary(found[name])}, best action in {best:.1%}", flush=True)
    for other in ("no workers", "counts off"):
        print(f"{other} minus WU-UCT, paired: {summary(found[other] - found['WU-UCT'])}")


if __name__ == "__main__":
    main()
