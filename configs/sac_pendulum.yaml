# A model-free baseline for `pendulum`.
learner: sac
env: Pendulum-v1
num_envs: 4
steps: 20000
eval_every: 2000
discount: 0.98
learning_rate: 3e-3
updates_per_round: 16
target_rate: 0.02
