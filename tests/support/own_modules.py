"""What a user would bring to `ez train`: networks, right and wrong, and odd tasks."""

import math
import os
import signal
from pathlib import Path

import gymnasium as gym
import numpy as np
import torch
import toy_tasks
from torch import nn


class Small(nn.Module):
    """`fault` breaks the contract in one way."""

    def __init__(self, shapes, width=6, fault=None):
        super().__init__()
        self.fault, self.shapes, self.largest_input = fault, shapes, 0.0
        self.encoder = nn.Linear(sum(map(math.prod, shapes.observations.values())), width)
        self.step = nn.Linear(width + shapes.action, width + shapes.bins)
        self.heads = nn.Linear(width, shapes.policy + shapes.bins)
        if fault == "no dynamics":
            self.dynamics = None

    def represent(self, observation):
        inputs = torch.cat([frames.flatten(1) for frames in observation.values()], 1)
        self.largest_input = max(self.largest_input, inputs.max().item())
        latent = self.encoder(inputs.T if self.fault == "raises" else inputs).tanh()
        return latent.squeeze() if self.fault == "squeezes" else latent

    def dynamics(self, latent, action):
        output = self.step(torch.cat([latent, action], 1))
        latent, reward = output.tensor_split([-self.shapes.bins], 1)
        return output if self.fault == "grows" else latent.tanh(), reward

    def predict(self, latent):
        policy, value = self.heads(latent).tensor_split([self.shapes.policy], 1)
        return policy, value[:, 0] if self.fault == "scalar value" else value


def not_a_module(shapes):
    return "a network"


def first_legal(state, player):
    return {state.legal_actions()[0]: 1.0}


class Gamble(gym.Env):
    """One step. Action 0 pays a sure 10, and action 1 pays 100 every fifth time."""

    observation_space = gym.spaces.Discrete(1)
    action_space = gym.spaces.Discrete(2)
    gambles = 0

    def reset(self, *, seed=None, options=None):
        return 0, {}

    def step(self, action):
        self.gambles += action
        return 0, 100.0 * (self.gambles % 5 == 0) if action else 10.0, True, False, {}


class Table(gym.Env):
    """One step. The readings lie near −500, and the first few tell which action pays."""

    action_space = gym.spaces.Discrete(2)

    def __init__(self, shape=(12, 6), bounds=(-1000, 0)):
        self.observation_space = gym.spaces.Box(*bounds, tuple(shape))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.answer = self.np_random.integers(2)
        self.readings = np.full(self.observation_space.shape, -500, np.float32)
        self.readings.flat[:24] += self.answer
        return self.readings, {}

    def step(self, action):
        return self.readings, float(action == self.answer), True, False, {}


class Mortal(toy_tasks.Noise):
    """Kills its process in the third step of an episode, once for each file die-* in `marks`.
    With die-oom, it runs out of memory instead."""

    def __init__(self, marks):
        super().__init__()
        self.marks = Path(marks)

    def step(self, action):
        for mark in self.marks.glob("die-*") if self.time == 2 else ():
            try:
                mark.rename(mark.with_name(f"died-{os.getpid()}-{mark.name}"))
            except FileNotFoundError:  # Another actor took it.
                continue
            if mark.name == "die-oom":
                raise MemoryError
            os.kill(os.getpid(), signal.SIGKILL)
        return super().step(action)


def scaled(task, unit):
    return gym.wrappers.TransformReward(getattr(toy_tasks, task)(), lambda reward: reward * unit)


for task in (Gamble, Table, Mortal, scaled):
    gym.register(f"{task.__name__.title()}-v0", task)
