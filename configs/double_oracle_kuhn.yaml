# Approaches the equilibrium of Kuhn poker, whose tree is small enough for exact payoffs.
learner: double_oracle
env: open_spiel:kuhn_poker
num_envs: 32
steps: 60000
response_steps: 4000
select_every: 250
eval_every: 4000
checkpoint_every: 20000
train_every: 32
updates_per_round: 1
batch_size: 256
hidden_size: 32
learning_rate: 3e-3
discount: 1
td_steps: 1  # Longer returns would blame an action for the random ones after it.
target_period: 10
epsilon:  # Every action of every hand needs a value, so play stays largely random.
  end: 0.5
  steps: 2000
