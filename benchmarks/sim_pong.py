"""Who takes the first point in Pong, for each of several seeds.

The moves are those of `ez plan ALE/Pong-v5 --discount 1` with the same budget and `--seed`.
"""

import argparse
from functools import partial

import numpy as np

from ez.sim import UCTSearch, make
from ez.sim.episodes import play_episode


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--simulations", type=int, default=32)
    parser.add_argument("--rollout-steps", type=int, default=50)
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    args = parser.parse_args()

    make_pong = partial(make, "ALE/Pong-v5")
    search = UCTSearch(
        make_pong, num_simulations=args.simulations, rollout_steps=args.rollout_steps
    )
    for seed in args.seeds:
        scores = play_episode(search, make_pong(), np.random.default_rng([seed, 0]))
        score = next(score for score in scores if score.total_reward)
        print(
            f"seed {seed}: {'ez' if score.total_reward > 0 else 'the opponent'} scores at move "
            f"{score.moves}, {score.search_seconds / score.moves:.2f} s a move",
            flush=True,
        )


if __name__ == "__main__":
    main()
