"""Compares UCT guided by trained runs with each policy alone and with unguided UCT.

    python benchmarks/guided_search.py Acrobot-v1 runs/baselines/brief_acrobot-*

All play from the same starts. The exit code is 1 unless guided search is best for every run.
"""

import argparse
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

import ez

Player = Callable[[Any, int], int]  # From a simulator and a seed to an action.


def alone(policy: Any) -> Player:
    return lambda simulator, seed: int(policy(simulator.current.observation)[0].argmax())


def searching(policy: Any, args: argparse.Namespace) -> Player:
    search = ez.sim.UCTSearch(
        partial(ez.sim.make, args.env),
        num_simulations=args.simulations,
        rollout_steps=args.rollout_steps,
        discount=args.discount,
        policy=policy,
    )
    return lambda simulator, seed: search(simulator, seed=seed).action


def play(player: Player, env: str, seed: int) -> float:
    simulator, rng, total = ez.sim.make(env), np.random.default_rng(seed), 0.0
    simulator.reset(seed)
    while not simulator.current.done:
        total += simulator.step(player(simulator, int(rng.integers(2**63)))).reward
    return total


def mean_return(label: str, player: Player, args: argparse.Namespace) -> float:
    returns = [play(player, args.env, seed) for seed in range(args.episodes)]
    error = np.std(returns, ddof=1) / np.sqrt(len(returns))
    print(f"{label}: {np.mean(returns):.1f} ± {error:.1f} {returns}", flush=True)
    return float(np.mean(returns))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("env", metavar="ENV")
    parser.add_argument("runs", nargs="+", metavar="DIR")
    parser.add_argument("--simulations", type=int, default=16)
    parser.add_argument("--rollout-steps", type=int, default=10)
    parser.add_argument("--discount", type=float, default=0.99, help="that of the runs")
    parser.add_argument("--episodes", type=int, default=10)
    args = parser.parse_args()

    policies = {run: ez.load_policy(run) for run in args.runs}
    unguided = mean_return("unguided", searching(None, args), args)
    missed = False
    for run, policy in policies.items():
        bare = mean_return(f"{run}, alone", alone(policy), args)
        guided = mean_return(f"{run}, guided", searching(policy, args), args)
        missed |= guided <= max(bare, unguided)
    return int(missed)


if __name__ == "__main__":
    raise SystemExit(main())
