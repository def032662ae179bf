# A small student of the run that `ez train dqn_cartpole` writes first.
learner: distill
teacher: runs/dqn_cartpole-1
env: CartPole-v1
steps: 20000
learning_rate: 5e-3
standardize: true
