# Exploits random play in Kuhn poker. The most that can be won is 0.458 a hand.
learner: best_response
env: open_spiel:kuhn_poker
opponents:
  random: 1
steps: 10000
discount: 1
td_steps: 1
epsilon:
  end: 0.3
  steps: 2000
