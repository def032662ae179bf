# DeepMind Control from states. Needs the dmc extra.
env: dm_control/cartpole-swingup-v0
action_repeat: 4
num_envs: 4
steps: 25000  # 100,000 frames.
eval_every: 2500
eval_episodes: 10
discount: 0.98
learning_rate: 2e-3
updates_per_round: 16
noise_beta: 1
network:
  value_limit: 200
  reward_limit: 4
