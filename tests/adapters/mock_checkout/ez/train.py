"""Calls every search method. Like EfficientZero V2's entry points, it is run as
`python ez/train.py` and puts its checkout last on the path. It needs their_side.py on the path."""

import os
import sys
from types import SimpleNamespace

import numpy as np
import torch
from their_side import SETTINGS, ContinuousNetwork, TableNetwork, config


def call_every_method():
    import ez.agents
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
    sys.path.append(os.getcwd())
    call_every_method()
