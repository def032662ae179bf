# Any DeepMind Control task from states: set env. Needs the dmc extra.
env: dm_control/walker-walk-v0
action_repeat: 2
num_envs: 4
steps: 50000  # 100,000 frames.
warmup_steps: 2000
train_every: 64
eval_every: 25000
eval_envs: 20
checkpoint_every: 10000
discount: 0.98
noise_beta: 1
curiosity: 0.1

updates_per_round: 24
batch_size: 192
recency: 1
unroll_steps: 3
optimizer: muon
learning_rate: 4e-3
weight_decay: 0.1
policy_loss: value_gradient
entropy_weight: 0.01
consistency_loss: squared
consistency_weight: 5
reconstruction_weight: 5

# Three quarters of a value target are a search's mean, and the rest is a return of five real steps.
reanalyze_per_round: 4096
search_value: mean
search_value_age: 0
search_value_weight: 0.75
search:
  variant: efficientzero
  # Play compares 16 actions, and follows each with the policy's mean.
  num_simulations: 64
  num_top_actions: 16
  num_leaf: 1
  leaf_scale: 0
  max_depth: 3  # As far as the model is trained to go.
  # A target comes from two chains, since the best of many would be the model's largest error.
  reanalyze_simulations: 6
  reanalyze_top_actions: 2

network:
  hidden_size: 128
  extra_layers: 1
  activation: silu
  angles: [observation.position]
  value_limit: 110  # Above 2 / (1 − discount), since a frame pays at most 1.
  reward_limit: 2.5  # With the bonus of curiosity.
