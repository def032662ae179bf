# A guide for `ez plan Acrobot-v1`, where random rollouts hardly ever find the goal.
learner: dqn
env: Acrobot-v1
steps: 40000
eval_every: 10000
checkpoint_every: 20000
hidden_size: 64
td_steps: 5
