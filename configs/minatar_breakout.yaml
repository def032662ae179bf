# Images and value prefixes, small enough for a CPU. Needs the minatar extra.
env: MinAtar/Breakout-v1
num_envs: 32
steps: 200000
warmup_steps: 2000
train_every: 128
replay_capacity: 50000
eval_every: 20000
eval_episodes: 50
checkpoint_every: 20000
max_episode_steps: 2500
updates_per_round: 8
reanalyze_per_round: 1024
optimizer: muon
learning_rate: 3e-3
weight_decay: 0.1
priority_exponent: 0.5
priority_correction: 0.4
search_value_age: 10000
td_steps: 10
search:
  variant: efficientzero
  num_simulations: 8
network:
  hidden_size: 128
  bins: 21
  value_limit: 20
  reward_limit: 5
  value_prefix: true
  lstm_size: 32
