"""Learns tic-tac-toe by self-play, and asks the network about a position. Needs OpenSpiel.

    python examples/09_self_play.py [key=value ...]

`learner=muzero` learns the rules too. Afterwards, `ez play` on the run's folder lets you try it.
"""

import sys

import pyspiel

import ez

config = {
    "learner": "alphazero",
    "env": "open_spiel:tic_tac_toe",
    "opponent": "perfect",  # So the best result is 0.
    "opening_moves": 4,
    "steps": 40_000,
    "eval_episodes": 100,
    "learning_rate": 3e-3,
    "network": {"hidden_size": 128, "bins": 3, "value_limit": 1},
}
summary = ez.train.run(config, overrides=sys.argv[1:])
print(f"Against perfect play: {summary['eval_return']:+.2f} with search,", end=" ")
print(f"{summary['policy_return']:+.2f} without. The run is in {summary['folder']}.")

state = pyspiel.load_game("tic_tac_toe").new_initial_state()
for move in (0, 3, 1, 4):
    state.apply_action(move)
logits, value = ez.load_policy(summary["folder"])(state)
best = max(state.legal_actions(), key=lambda move: logits[move])
print(f"{state}\nIt plays {state.action_to_string(best)}, with a value of {value:+.2f}.")
