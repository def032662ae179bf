# A guide for `ez plan Acrobot-v1`, where random rollouts hardly ever find the goal.
learner: dqn
env: Acrobot-v1
steps: 30000
eval_every: 10000
td_steps: 5
