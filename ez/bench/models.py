"""The models that are searched. Their weights are random, with a fixed seed."""

from typing import Any

import torch
from torch import Tensor, nn

from ez.mcts.records import Root, Step


class Table:
    """A random MDP that is only looked up, so that nearly all the time is the search's own."""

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


class MLP:
    """A state of 128 → 256 plus the action → 128, the next state → 256 → the predictions.

    Each layer is a bias and a weight stored [inputs, outputs], the very arrays that JAX is given.
    """

    def __init__(self, num_actions: int, device: str = "cpu", continuous: bool = False) -> None:
        def layer(inputs: int, outputs: int) -> tuple[Tensor, Tensor]:
            linear = nn.Linear(inputs, outputs).requires_grad_(False).to(device)
            return linear.bias.data, linear.weight.T.contiguous()

        self.continuous = continuous
        self.embedding = torch.randn(num_actions, 256).to(device)
        self.widen = layer(128, 256)
        self.narrow = layer(256, 128)
        self.hidden = layer(128, 256)
        self.heads = layer(256, 2 + num_actions * (2 if continuous else 1))

    def root(self, rows: int) -> Root:
        step = self._predict(torch.randn(rows, 128).tanh().to(self.embedding.device))
        return Root(state=step.state, value=step.value, logits=step.logits, proposal=step.proposal)

    def recurrent_inference(self, state: Tensor, action: Tensor) -> Step:
        embedded = (
            action @ self.embedding if self.continuous else self.embedding.index_select(0, action)
        )
        mixed = _dense(self.widen, state).add_(embedded).relu_()
        return self._predict(_dense(self.narrow, mixed).tanh_())

    def _predict(self, state: Tensor) -> Step:
        output = _dense(self.heads, _dense(self.hidden, state).relu_())
        step = Step(state=state, reward=output[:, 0], value=output[:, 1])
        if self.continuous:
            mean, raw_deviation = output[:, 2:].chunk(2, dim=1)
            step.proposal = (mean, raw_deviation.sigmoid())
        else:
            step.logits = output[:, 2:]
        return step


def _dense(layer: tuple[Tensor, Tensor], x: Tensor) -> Tensor:
    return torch.addmm(layer[0], x, layer[1])


class Convolutional(nn.Module):
    """EfficientZero's sizes for Atari: a 64 × 6 × 6 state, and value prefixes from an LSTM."""

    def __init__(self, num_actions: int) -> None:
        super().__init__()
        self.embed = nn.Embedding(num_actions, 64)
        self.dynamics = nn.Conv2d(64, 64, 3, padding=1)
        self.residual = nn.Sequential(
            nn.Conv2d(64, 64, 3, padding=1), nn.ReLU(), nn.Conv2d(64, 64, 3, padding=1)
        )
        self.features = nn.Sequential(nn.Conv2d(64, 16, 1), nn.ReLU(), nn.Flatten())
        self.lstm = nn.LSTMCell(16 * 6 * 6, 512)
        self.prefix = nn.Linear(512, 1)
        self.heads = nn.Linear(16 * 6 * 6, 1 + num_actions)

    def root(self, rows: int) -> Root:
        latent = torch.rand(rows, 64, 6, 6).to(self.heads.weight.device)
        output = self.heads(self.features(latent))
        memory = latent.new_zeros(rows, 512)
        return Root(state=(latent, (memory, memory)), value=output[:, 0], logits=output[:, 1:])

    def recurrent_inference(self, state: Any, action: Tensor) -> Step:
        latent, memory = state
        latent = (self.dynamics(latent) + self.embed(action)[:, :, None, None]).relu_()
        latent = (latent + self.residual(latent)).tanh_()
        features = self.features(latent)
        memory = self.lstm(features, memory)
        output = self.heads(features)
        return Step(
            state=(latent, memory),
            reward=self.prefix(memory[0]),
            value=output[:, 0],
            logits=output[:, 1:],
        )
