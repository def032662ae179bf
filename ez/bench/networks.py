"""The networks that are timed: ordinary modules with random weights.

Each has `root(rows)`, which makes up positions, and `recurrent_inference`, which is searched.
"""

from itertools import pairwise
from typing import Any

import torch
from torch import Tensor, nn

from ez import Root, Step


class MLP(nn.Module):
    """A state of 128 → 256 plus the action → 128, the next state → 256 → the predictions."""

    def __init__(self, num_actions: int, continuous: bool = False) -> None:
        super().__init__()
        self.continuous = continuous
        self.embed = nn.Linear(num_actions, 256) if continuous else nn.Embedding(num_actions, 256)
        self.widen = nn.Linear(128, 256)
        self.narrow = nn.Linear(256, 128)
        self.hidden = nn.Linear(128, 256)
        self.heads = nn.Linear(256, 2 + num_actions * (2 if continuous else 1))

    def root(self, rows: int) -> Root:
        step = self._predict(torch.randn(rows, 128).tanh().to(self.heads.weight.device))
        return Root(state=step.state, value=step.value, logits=step.logits, proposal=step.proposal)

    def recurrent_inference(self, state: Tensor, action: Tensor) -> Step:
        mixed = (self.widen(state) + self.embed(action)).relu()
        return self._predict(self.narrow(mixed).tanh())

    def _predict(self, state: Tensor) -> Step:
        output = self.heads(self.hidden(state).relu())
        step = Step(state=state, reward=output[:, 0], value=output[:, 1])
        if self.continuous:
            mean, raw_deviation = output[:, 2:].chunk(2, dim=1)
            step.proposal = (mean, raw_deviation.sigmoid())
        else:
            step.logits = output[:, 2:]
        return step


class Convolutional(nn.Module):
    """Few layers on a large state: 64 × 6 × 6, with value prefixes from an LSTM."""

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


class Residual(nn.Module):
    """The sizes of EfficientZero's network for Atari (Ye et al., 2021). It gives value prefixes."""

    def __init__(self, num_actions: int) -> None:
        super().__init__()
        self.num_actions = num_actions
        self.mix = _convolution(64 + 1, 64, 3)
        self.dynamics = _ConvolutionalBlock()
        self.prefix_features = _flat_features()
        self.lstm = nn.LSTMCell(16 * 6 * 6, 512)
        self.prefix = nn.Sequential(
            nn.BatchNorm1d(512), nn.ReLU(), _head(512, 32, 601), _Expectation(601)
        )
        self.prediction = _ConvolutionalBlock()
        self.value = nn.Sequential(_flat_features(), _head(16 * 6 * 6, 32, 601), _Expectation(601))
        self.policy = nn.Sequential(_flat_features(), _head(16 * 6 * 6, 32, num_actions))

    def root(self, rows: int) -> Root:
        latent = torch.rand(rows, 64, 6, 6).to(self.lstm.weight_ih.device)
        memory = latent.new_zeros(rows, 512)
        shared = self.prediction(latent)
        return Root(
            state=(latent, (memory, memory)), value=self.value(shared), logits=self.policy(shared)
        )

    def recurrent_inference(self, state: Any, action: Tensor) -> Step:
        latent, memory = state
        plane = (action / self.num_actions).view(-1, 1, 1, 1).expand(-1, 1, 6, 6)
        latent = self.dynamics((latent + self.mix(torch.cat([latent, plane], 1))).relu())
        memory = self.lstm(self.prefix_features(latent), memory)
        shared = self.prediction(latent)
        return Step(
            state=(latent, memory),
            reward=self.prefix(memory[0]),
            value=self.value(shared),
            logits=self.policy(shared),
        )


class Control(nn.Module):
    """The sizes of EfficientZero V2's network for control from states (Wang et al., 2024)."""

    def __init__(self, dimensions: int) -> None:
        super().__init__()
        self.embed = nn.Sequential(nn.Linear(dimensions, 64), nn.LayerNorm(64), nn.ReLU())
        self.mix = nn.Linear(128 + 64, 128)
        self.dynamics = nn.Sequential(*(_DenseBlock() for _ in range(3)))
        self.reward = nn.Sequential(nn.LayerNorm(128), _head(128, 256, 256, 51), _Expectation(51))
        self.value = nn.Sequential(nn.LayerNorm(128), _head(128, 256, 256, 51), _Expectation(51))
        self.policy = nn.Sequential(nn.LayerNorm(128), _head(128, 256, 256, 2 * dimensions))

    def root(self, rows: int) -> Root:
        state = torch.randn(rows, 128).to(self.mix.weight.device)
        return Root(state=state, value=self.value(state), proposal=self._propose(state))

    def recurrent_inference(self, state: Tensor, action: Tensor) -> Step:
        state = self.dynamics(state + self.mix(torch.cat([state, self.embed(action)], 1)))
        return Step(
            state=state,
            reward=self.reward(state),
            value=self.value(state),
            proposal=self._propose(state),
        )

    def _propose(self, state: Tensor) -> tuple[Tensor, Tensor]:
        mean, raw_deviation = self.policy(state).chunk(2, dim=1)
        return mean, nn.functional.softplus(raw_deviation)


class _ConvolutionalBlock(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.layers = nn.Sequential(_convolution(64, 64, 3), nn.ReLU(), _convolution(64, 64, 3))

    def forward(self, x: Tensor) -> Tensor:
        return (x + self.layers(x)).relu()


class _DenseBlock(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.layers = nn.Sequential(
            nn.LayerNorm(128), nn.Linear(128, 256), nn.ReLU(), nn.Linear(256, 128)
        )

    def forward(self, x: Tensor) -> Tensor:
        return x + self.layers(x)


class _Expectation(nn.Module):
    """From logits over evenly spaced bins to their mean."""

    def __init__(self, bins: int) -> None:
        super().__init__()
        self.centres = nn.Parameter(torch.arange(bins) - (bins - 1) / 2, requires_grad=False)

    def forward(self, logits: Tensor) -> Tensor:
        return logits.softmax(1) @ self.centres


def _convolution(inputs: int, outputs: int, size: int) -> nn.Module:
    return nn.Sequential(
        nn.Conv2d(inputs, outputs, size, padding=size // 2, bias=False), nn.BatchNorm2d(outputs)
    )


def _flat_features() -> nn.Module:
    return nn.Sequential(_convolution(64, 16, 1), nn.ReLU(), nn.Flatten())


def _head(*widths: int) -> nn.Module:
    layers: list[nn.Module] = []
    for inputs, outputs in pairwise(widths[:-1]):
        layers += [nn.Linear(inputs, outputs), nn.BatchNorm1d(outputs), nn.ReLU()]
    return nn.Sequential(*layers, nn.Linear(widths[-2], widths[-1]))
