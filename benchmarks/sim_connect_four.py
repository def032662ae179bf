"""The C++ Connect Four example against OpenSpiel's C++ MCTS bot: speed and score, in one match.

The players take turns to begin, and get the same number of simulations. Speed is in simulations
per second of processor time, over all the moves of the match.
"""

import argparse
import runpy
import time
from collections import Counter
from functools import partial
from pathlib import Path

import numpy as np
import pyspiel

EXAMPLE = Path(__file__).resolve().parents[1] / "examples/04_connect_four/play.py"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--games", type=int, default=200)
    parser.add_argument("--simulations", type=int, default=1000)
    parser.add_argument("--exploration", type=float, default=2.0, help="ours")
    args = parser.parse_args()

    connect_four = runpy.run_path(str(EXAMPLE))["build"]()
    search = partial(
        connect_four.search, num_simulations=args.simulations, exploration=args.exploration
    )
    rules = pyspiel.load_game("connect_four")
    seconds = {"ez": 0.0, "OpenSpiel": 0.0}
    moves: Counter[str] = Counter()
    outcomes = []
    for number in range(args.games):
        # uct_c and the single rollout are the defaults of OpenSpiel's own MCTS example.
        evaluator = pyspiel.RandomRolloutEvaluator(n_rollouts=1, seed=number)
        bot = pyspiel.MCTSBot(
            game=rules,
            evaluator=evaluator,
            uct_c=2.0,
            max_simulations=args.simulations,
            max_memory_mb=1000,
            solve=False,
            seed=number,
            verbose=False,
        )
        state, game, our_side = rules.new_initial_state(), connect_four.Game(), number % 2
        while not state.is_terminal():
            player = "ez" if state.current_player() == our_side else "OpenSpiel"
            started = time.process_time()
            column = search(game, seed=moves.total()).action if player == "ez" else bot.step(state)
            seconds[player] += time.process_time() - started
            moves[player] += 1
            state.apply_action(column)
            game.play(column)
        outcomes.append(state.player_return(our_side))

    speeds = {player: moves[player] * args.simulations / seconds[player] for player in seconds}
    for player, speed in speeds.items():
        print(f"{player:10} {speed:12,.0f} simulations/s")
    print(f"ratio      {speeds['ez'] / speeds['OpenSpiel']:.1f}")
    points = (np.array(outcomes) + 1) / 2
    error = points.std(ddof=1) / np.sqrt(args.games)
    won, drawn, lost = (outcomes.count(outcome) for outcome in (1, 0, -1))
    print(f"score      {points.mean():.1%} ± {error:.1%} ({won} won, {drawn} drawn, {lost} lost)")


if __name__ == "__main__":
    main()
