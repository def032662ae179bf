# A pursuit game: one player chases the other for the ball. Payoffs are sampled.
learner: double_oracle
env: open_spiel:markov_soccer
env_kwargs:
  horizon: 30
num_envs: 32
steps: 120000
response_steps: 20000
select_every: 5000
eval_every: 20000
eval_episodes: 100
checkpoint_every: 20000
updates_per_round: 2
learning_rate: 2e-3
discount: 0.9
epsilon:
  end: 0.1
