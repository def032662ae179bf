"""Networks and configs in EfficientZero V2's style. As a script, it calls every search method."""

from types import SimpleNamespace

import numpy as np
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


def call_every_method():
    import ez.mcts
    from ez.mcts.cy_mcts import Gumbel_MCTS

    count = 0
    table = SimpleNamespace(
        next=torch.ones(2, 3).long(),
        reward=torch.tensor([[0.0, 1, 0], [0, 0, 0]]),
        value=torch.zeros(2),
        logits=torch.tensor([[0, 0.1, 0]] * 2),
    )
    for prefix in (False, True):
        new = ez.mcts.names["cython"](3, value_prefix=prefix, **SETTINGS)
        old = Gumbel_MCTS(config(3, prefix))
        new.reset()
        arguments = (
            TableNetwork(table, prefix),
            4,
            torch.zeros(4).long(),
            np.zeros(4),
            table.logits[[0] * 4],
        )
        for method in (new.search, new.search_ori_mcts, old.run_multi_discrete):
            quiet = dict(use_gumble_noise=False, use_gumbel_noise=False, use_noise=False)
            values, policies, actions, *_ = method(*arguments, **quiet)
            assert actions.tolist() == [1] * 4 and policies.shape == (4, 3) and (values > 0).all()
            count += 1

        joined = torch.tensor([[0, 0, 0.3, 0.3]] * 4)
        arguments = (ContinuousNetwork(prefix), 4, torch.zeros(4, 1), np.zeros(4), joined)
        for method, first in ((new.search_continuous, 3), (old.run_multi_continuous, 4)):
            returned = method(*arguments)
            actions, (candidates, indices) = returned[2], returned[first : first + 2]
            assert len(returned) == 6 and candidates.shape == (4, 8, 2)
            assert np.array_equal(actions, candidates[range(4), indices])
            assert np.array_equal(actions[:, 0], candidates[:, :, 0].max(1))
            count += 1
    print(ez.OWNER, count, "searches")


if __name__ == "__main__":
    call_every_method()
