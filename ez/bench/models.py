"""Models that are only looked up, so that nearly all the time is the search's own."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from ez import Root, Step

Model = Callable[[Any, Any], Step]


class Table:
    """A random MDP."""

    NUM_STATES = 1024

    def __init__(self, num_actions: int, device: str = "cpu") -> None:
        self.num_actions = num_actions
        edges = self.NUM_STATES * num_actions
        self.successors = torch.randint(self.NUM_STATES, (edges,)).to(device)
        self.rewards = 0.5 * torch.randn(edges).to(device)
        self.values = torch.randn(self.NUM_STATES).to(device)
        self.logits = 1.5 * torch.randn(self.NUM_STATES, num_actions).to(device)

    def root(self, rows: int) -> Root:
        state = torch.arange(rows, device=self.values.device) % self.NUM_STATES
        return Root(state=state, value=self.values[state], logits=self.logits[state])

    def recurrent_inference(self, state: Tensor, action: Tensor) -> Step:
        edge = torch.add(action, state, alpha=self.num_actions)
        state = self.successors.index_select(0, edge)
        return Step(
            state=state,
            reward=self.rewards.index_select(0, edge),
            value=self.values.index_select(0, state),
            logits=self.logits.index_select(0, state),
        )


class MaskedTable(Table):
    """A random MDP with illegal actions, endings, and a discount for each edge."""

    def __init__(self, num_actions: int, device: str = "cpu") -> None:
        super().__init__(num_actions, device)
        draws = torch.rand(self.logits.shape)
        self.legal = ((draws < 0.7) | (draws == draws.amin(1, keepdim=True))).to(device)
        self.done = (torch.rand(self.rewards.shape) < 0.05).to(device)
        self.discounts = (1 - 0.01 * torch.rand(self.rewards.shape)).to(device)

    def root(self, rows: int) -> Root:
        root = super().root(rows)
        root.legal = self.legal[root.state]
        return root

    def recurrent_inference(self, state: Tensor, action: Tensor) -> Step:
        step = super().recurrent_inference(state, action)
        edge = torch.add(action, state, alpha=self.num_actions)
        step.legal = self.legal.index_select(0, step.state)
        step.done = self.done.index_select(0, edge)
        step.discount = self.discounts.index_select(0, edge)
        return step
