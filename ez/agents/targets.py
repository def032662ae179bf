"""From a search's result to what a learner learns, whether it came from play or from a file."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import torch

from ..envs.spaces import Spaces
from ..mcts.core.records import Root
from ..mcts.tree.result import Result


class Targets(NamedTuple):
    """What a search found out about N positions."""

    # Both are [N], or [N, players] in a game that has a value for each.
    network_value: np.ndarray
    search_value: np.ndarray
    # The search's policy over discrete actions [N, A], or its best continuous action [N, D].
    policy: np.ndarray
    # How far Q lies below `search_value`: of each discrete action [N, A], or of the continuous one
    # that was played [N, 1].
    regrets: np.ndarray


def network_value(root: Root) -> dict[str, np.ndarray]:
    """That column. It is a copy, since a model may reuse its buffer during the search."""
    value = torch.as_tensor(root.value).to("cpu", torch.float32, copy=True)
    if root.player is not None:  # As the column `value`, it is that of the player to move.
        value = value[torch.arange(len(value)), torch.as_tensor(root.player).cpu().long()]
    return {"network_value": value.numpy().reshape(-1)}


def result_columns(result: Result) -> dict[str, np.ndarray]:
    """The other columns of a target file."""
    return {
        name: (tensor.float() if tensor.is_floating_point() else tensor.long()).cpu().numpy()
        for name in ("policy", "value", "q_values", "candidates")
        if (tensor := getattr(result, name)) is not None
    }


def to_targets(columns: Mapping[str, Any], spaces: Spaces, *, weigh_q: bool) -> Targets:
    """With `weigh_q` the value is the policy's mean of Q, in place of the column `value`."""
    policy, q_values, candidates = columns["policy"], columns["q_values"], columns.get("candidates")
    rows = np.arange(len(policy))
    value = (policy * q_values).sum(1) if weigh_q else columns["value"]
    regrets = (np.expand_dims(value, 1) - q_values).clip(min=0)
    if not spaces.discrete:
        # Not the action played, which explores. Few visits often tie, and then Q decides.
        best = np.where(policy == policy.max(1, keepdims=True), q_values, -np.inf).argmax(1)
        policy = columns["candidates"][rows, best].reshape(len(rows), -1)
        regrets = np.zeros((len(rows), 1), np.float32)  # No column tells of the action played.
    elif candidates is not None:
        places = rows[:, None], np.where(policy > 0, candidates, 0)
        by_action = np.zeros((2, len(rows), spaces.num_actions), np.float32)
        np.add.at(by_action[0], places, policy)
        np.maximum.at(by_action[1], places, regrets * (policy > 0))
        policy, regrets = by_action
    return Targets(columns["network_value"], value, policy, regrets)
