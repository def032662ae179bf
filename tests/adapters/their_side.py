"""Networks and configs in EfficientZero V2's style."""

from types import SimpleNamespace

import torch

SETTINGS = dict(
    num_simulations=16,
    num_top_actions=4,
    discount=0.9,
    lstm_hidden_size=2,
    lstm_horizon_len=2,
    policy_action_num=4,
    random_action_num=4,
    some_other_key="ignored",
)


def config(actions, prefix):
    return SimpleNamespace(
        mcts=SimpleNamespace(**SETTINGS),
        model=dict(value_prefix=prefix),
        rl=SimpleNamespace(discount=0.9),
        env=SimpleNamespace(action_space_size=actions),
    )


def as_prefix(reward, hidden):
    assert hidden[0].shape == hidden[1].shape == (1, len(reward), 2)
    total = hidden[0] + reward[None, :, None]
    return total[0, :, :1], (total, hidden[1])


class TableNetwork(torch.nn.Module):
    def __init__(self, table, prefix=False):
        super().__init__()
        self.table, self.prefix = table, prefix

    def recurrent_inference(self, state, action, hidden):
        assert action.shape == (len(state), 1) and action.dtype == torch.int64
        table = self.table
        after, reward = table.next[state, action[:, 0]], table.reward[state, action[:, 0]]
        reward, hidden = as_prefix(reward, hidden) if self.prefix else (reward[:, None], None)
        return after, reward, table.value[after, None], table.logits[after], hidden


class ContinuousNetwork(torch.nn.Module):
    """A larger first dimension pays more at once, and nothing pays later."""

    def __init__(self, prefix=False):
        super().__init__()
        self.prefix = prefix

    def recurrent_inference(self, state, action, hidden):
        reward = action[:, 0] * (state[:, 0] == 0)
        reward, hidden = as_prefix(reward, hidden) if self.prefix else (reward[:, None], None)
        return state + 1, reward, 0 * state, torch.cat([0 * action, 0 * action + 1], 1), hidden
