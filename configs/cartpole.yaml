# The main job: balance a pole by searching in a learned model.
env: CartPole-v1
steps: 30000
eval_every: 2000
stop_return: 495
learning_rate: 2e-3
td_steps: 10
search:
  num_simulations: 8
