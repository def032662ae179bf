# A model-free baseline for `cartpole`.
learner: dqn
env: CartPole-v1
steps: 100000
eval_every: 2000
stop_return: 495
hidden_size: 128
td_steps: 5
updates_per_round: 8
standardize: true
