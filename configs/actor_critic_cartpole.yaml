# The cheapest learner per step. shared=false gives the policy and the value a network each.
learner: actor_critic
env: CartPole-v1
steps: 300000
eval_every: 4000
checkpoint_every: 50000
stop_return: 495
standardize: true
