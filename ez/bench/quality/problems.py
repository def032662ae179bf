"""A problem is a world, a model of it that has errors, and the roots to search from."""

import zlib
from dataclasses import dataclass
from functools import cache
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.random import Generator

import ez

from .families import FAMILIES, World

ILLEGAL = -1e9


@dataclass(frozen=True, kw_only=True)
class Errors:
    """How a model differs from its world. Sizes are in units of `Problem.spread`."""

    value: float = 0.6
    """The scale of the noise on each value."""
    prior: float = 1.0
    """Logits are `sharpness` × (the advantage + noise of this scale)."""
    sharpness: float = 1.0
    heavy_tails: bool = False
    """The values' noise is Student's t with 2 degrees of freedom, in place of normal."""
    inherited: float = 0.0
    """A value's error has this correlation with that of the best action's next state."""
    reward: float = 0.0
    """The scale of the noise on each reward, in worlds of one player."""
    wrong_steps: float = 0.0
    """The share of actions that do what another action of their state does."""
    untrained: bool = False
    """Values are zero, and logits are noise alone."""


ERRORS = {
    "even": Errors(),
    "good values": Errors(value=0.25, prior=1.5, sharpness=0.5),
    "good prior": Errors(value=1.0, prior=0.5, sharpness=2.0),
    "overconfident prior": Errors(prior=1.5, sharpness=3.0),
    "heavy tails": Errors(value=0.4, heavy_tails=True),
    "inherited": Errors(inherited=0.8),
    "wrong dynamics": Errors(reward=0.3, wrong_steps=0.1),
    "untrained": Errors(untrained=True, sharpness=0.1),
}


class Tables(NamedTuple):
    """A model, in torch's or JAX's arrays. The afterstate of (s, a) is s·A + a."""

    successors: Any
    """[S·A, C], as are the next three."""
    rewards: Any
    discounts: Any
    outcome_logits: Any
    afterstate_values: Any
    """[S·A]"""
    values: Any
    """[S]"""
    logits: Any
    """[S, A]"""

    def afterstate(self, state: Any, action: Any) -> Any:
        return state * self.logits.shape[1] + action

    def decide(self, state: Any, action: Any) -> ez.Step:
        after = self.afterstate(state, action)
        value = self.afterstate_values[after]
        logits, zero = self.outcome_logits[after], 0 * value
        return ez.Step(state=after, reward=zero, discount=zero + 1, value=value, logits=logits)

    def resolve(self, afterstate: Any, outcome: Any) -> ez.Step:
        state = self.successors[afterstate, outcome]
        return ez.Step(
            state=state,
            reward=self.rewards[afterstate, outcome],
            discount=self.discounts[afterstate, outcome],
            value=self.values[state],
            logits=self.logits[state],
        )

    def step(self, state: Any, action: Any) -> ez.Step:
        """A whole move in a world without chance."""
        return self.resolve(self.afterstate(state, action), 0)

    def root(self, state: Any) -> ez.Root:
        return ez.Root(state=state, value=self.values[state], logits=self.logits[state])


def _generator(*names: str) -> Generator:
    return np.random.default_rng([zlib.crc32(name.encode()) for name in names])


@cache
def make_world(family: str) -> World:
    return FAMILIES[family](_generator(family))


class Problem:
    def __init__(self, family: str, errors: str, num_roots: int) -> None:
        self.family, self.errors = family, errors
        self.world = world = make_world(family)
        q = np.ma.masked_array(world.q, ~world.legal)
        deviations = q.std(1).filled()
        starts = np.flatnonzero(world.starts & (deviations > 1e-6))  # Elsewhere no move is wrong.
        self.spread = float(deviations[starts].mean())
        """The mean standard deviation of a root's exact Q: the unit of errors and of results."""

        rng = _generator(family, errors)
        self.tables = _make_model(world, ERRORS[errors], self.spread, rng)
        self.roots = torch.from_numpy(rng.permutation(starts)[:num_roots])
        root_q = q[self.roots.numpy()]
        self.exact_values = root_q.max(1).filled()
        self.regrets = (self.exact_values[:, None] - root_q).filled(0) / self.spread
        """[roots, A]"""


def _make_model(world: World, errors: Errors, spread: float, rng: Generator) -> Tables:
    states, actions, outcomes = world.successors.shape
    exact_values = world.q.max(1)
    advantages = np.where(world.legal, world.q - exact_values[:, None], 0)
    two_players = world.discount < 0

    def noise(*shape: int) -> np.ndarray:
        return rng.standard_t(2, shape) if errors.heavy_tails else rng.normal(size=shape)

    scale = errors.value * world.value_error * spread
    value_errors = _inherit(world, noise(states), errors.inherited)
    values = exact_values + scale * value_errors
    afterstate_errors = errors.inherited * (world.chances * value_errors[world.successors]).sum(2)
    afterstate_errors += (1 - errors.inherited**2) ** 0.5 * noise(states, actions)
    afterstate_values = exact_values[:, None] + advantages
    afterstate_values += scale * afterstate_errors
    if two_players:
        values = values.clip(-1, 1)
    if errors.untrained:
        values, afterstate_values, advantages = 0 * values, 0 * afterstate_values, 0 * advantages

    prior_errors = errors.prior * world.prior_error * rng.normal(size=(states, actions))
    logits = np.where(world.legal, errors.sharpness * (advantages / spread + prior_errors), ILLEGAL)

    # The action whose effect each one has in the model.
    state, action = np.indices((states, actions))
    other = rng.integers(actions, size=(states, actions))
    is_wrong = (rng.random((states, actions)) < errors.wrong_steps) & world.legal[state, other]
    edge = (state, np.where(is_wrong, other, action))
    rewards = world.rewards[edge]
    if not two_players:
        rewards = rewards + errors.reward * spread * rng.normal(size=rewards.shape)

    def floats(array: np.ndarray, *shape: int) -> torch.Tensor:
        return torch.tensor(array, dtype=torch.float32).reshape(shape)

    return Tables(
        successors=torch.tensor(world.successors[edge]).reshape(-1, outcomes),
        rewards=floats(rewards, -1, outcomes),
        discounts=floats(world.discount * ~world.done[edge], -1, outcomes),
        outcome_logits=floats(np.log(world.chances[edge]), -1, outcomes),
        afterstate_values=floats(afterstate_values, -1),
        values=floats(values, -1),
        logits=floats(logits, states, actions),
    )


def _inherit(world: World, noise: np.ndarray, share: float) -> np.ndarray:
    """Passes errors back along the best line of play, as bootstrapped training does."""
    best = (np.arange(len(noise)), world.q.argmax(1))
    weights = share * np.sign(world.discount) * world.chances[best] * ~world.done[best]
    successors, errors = world.successors[best], noise
    for _ in range(20 if share else 0):
        errors = (1 - share**2) ** 0.5 * noise + (weights * errors[successors]).sum(1)
    return errors
