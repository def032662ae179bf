"""EfficientZero V2 (Wang et al., 2024): learn a model, and improve the policy by searching in it.

From top to bottom, this file has the targets, the losses, the update, and the learner that is made
of them. MuZero and AlphaZero are other choices from the same parts.
"""

import logging
import math
import time
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from ...agents.agent import Agent, make_agent
from ...agents.true_rules import TrueRules
from ...data.episodes import Observation
from ...data.replay import Replay, Window
from ...data.targets import value_prefixes
from ...envs.spaces import Spaces
from ...models.encoders import Batch, track
from ...models.own_network import OwnModel
from ...models.support import Support
from ...models.world_model import WorldModel
from ..muon import Muon
from ..player import Player
from ..returns import evaluation, mean_return
from ..scaler import Scaler
from .augment import augment
from .base import FUSED, Learner
from .control_losses import Reconstruction, ValueGradient, curiosity_bonus, largest_bonus
from .feed import Feed, prefetched
from .kept_targets import KeptTargets
from .search_config import SearchConfig

# Each search sharpens the last one's policy. Unchecked, early noise makes the logits so lopsided
# that no later search can overturn them.
_SMOOTHING = 0.03
_MAX_GRADIENT_NORM = 5.0
_REFITTING_UPDATES = 200
_RUN_METRICS = {"env_steps", "seconds", "cpu_seconds", "train_return", "eval_return", "game_length"}
_LOG = logging.getLogger(__name__)

Arrays = dict[str, np.ndarray]


# Targets. They are made on the host, for B sequences of K = `unroll_steps` steps.


class UnrollTargets:
    """Turns windows of replay, which are `td_steps` longer than the unroll, into targets."""

    value_shape: tuple[int, ...] = ()

    def __init__(self, config: SearchConfig, spaces: Spaces, replay: Replay) -> None:
        self.config, self.spaces, self.replay = config, spaces, replay
        self.kept = KeptTargets(replay, spaces, self.value_shape)  # What the latest searches found.

    def __call__(self, window: Window, rng: np.random.Generator) -> Arrays:
        """[B, K] for the steps, and [B, K + 1] for the positions."""
        config, steps = self.config, self.config.unroll_steps
        rows, real = window.rows[:, : steps + 1], window.real[:, :steps]
        # Past a termination the model learns that nothing more is paid, whatever is played.
        # Past a truncation nothing is known.
        known = real | window.terminal[:, :steps]
        actions, rewards = window.actions[:, :steps].copy(), window.rewards[:, :steps]
        actions[~real] = self.spaces.random_actions(rng, int((~real).sum()))
        if config.network.value_prefix:
            rewards = value_prefixes(rewards, config.network.prefix_horizon)
        return {
            "actions": actions,
            "rewards": rewards,
            "values": self.values(window),
            "policies": self.policies(rows),
            "played": window.real[:, : steps + 1],
            "reached": np.concatenate([np.ones((len(known), 1), bool), known], 1),
            "terminal": window.terminal[:, : steps + 1],
        }

    def values(self, window: Window) -> np.ndarray:
        """Returns, mixed for old steps with the search's value."""
        rows = window.rows[:, : self.config.unroll_steps + 1]
        share = self.search_shares(rows)
        # The search's value is 0 where a row is terminal.
        return (1 - share) * self.returns(window) + share * self.kept.search_values[rows]

    def search_shares(self, rows: np.ndarray) -> np.ndarray:
        config = self.config
        old = self.replay.age(rows) >= (0 if config.episodes else config.search_value_age)
        return old * np.float32(config.search_value_weight)

    def returns(self, window: Window) -> np.ndarray:
        """n-step returns, with what worse actions than the search's threw away given back.

        Otherwise states that only early or exploring play has reached keep the low values of that
        play. The policy then avoids them, and so never collects the steps that would correct them.
        """
        config, kept = self.config, self.kept
        rewards = window.rewards
        regrets = kept.regrets[window.rows[:, :-1], window.actions if self.spaces.discrete else 0]
        searched = kept.search_values[window.rows]
        predicted = kept.network_values[window.rows] * ~window.terminal
        returns = predicted[:, config.td_steps :]
        positions = returns.shape[1]
        for step in reversed(range(config.td_steps)):
            at = np.s_[:, step : step + positions]
            earned = rewards[at] + config.discount * returns
            # No regret lifts a return past the search's value, so the model's errors do not add up.
            # And a loss that the model did not foresee, such as a rare ending, counts in full.
            corrected = searched[at].clip(earned, earned + regrets[at])
            returns = np.where(window.real[at], corrected, returns)
        return returns

    def policies(self, rows: np.ndarray) -> np.ndarray:
        targets = self.kept.policies[rows]
        if not self.spaces.discrete:
            return targets
        masks = self.replay.frames.get("legal")
        legal = np.ones_like(targets) if masks is None else masks[rows].astype(np.float32)
        uniform = legal / legal.sum(-1, keepdims=True).clip(min=1)
        return (1 - _SMOOTHING) * targets + _SMOOTHING * uniform

    def vary(
        self, frames: Batch, arrays: Arrays, window: Window, rng: np.random.Generator
    ) -> Batch:
        """Other frames that are as true. It changes `arrays` and `window` to suit them."""
        return frames


# Losses. Each takes an `Unroll`, and gives numbers [B, K] or [B, K + 1] with a mask of that shape.


@dataclass
class Unroll:
    """The model's course from the first observation of each sequence, along the actions played."""

    network: WorldModel
    config: SearchConfig
    targets: Batch
    stacks: Callable[[int, int], Batch]  # The frames of the steps from `start` to before `stop`.
    progress: float  # The share of the run's steps that have been played.

    def __post_init__(self) -> None:
        network, observation = self.network, self.seen(0, 1)
        track(network, observation)
        latents, self.reward_features, memory = [network.represent(observation)], [], None
        for step, action in enumerate(self.targets["actions"].unbind(1)):
            if step % self.config.network.prefix_horizon == 0:
                memory = None
            latent, memory, features = network.advance(latents[-1], memory, action)
            latents.append(latent)
            self.reward_features.append(features)
        self.latents = torch.stack(latents, 1)  # [B, K + 1, ...]
        flat, shape = self.latents.flatten(0, 1), self.latents.shape[:2]
        if self.config.policy_loss == "search":
            self.policy, self.value = (each.unflatten(0, shape) for each in network.predict(flat))
        else:
            self.value = network.value(flat).unflatten(0, shape)

    def seen(self, start: int, stop: int) -> Batch:
        stacks = self.stacks(start, stop)
        return augment(stacks, self.network.spaces) if self.config.augment else stacks

    @cached_property
    def observed(self) -> Tensor:
        """The latent states of the real observations that the steps led to: [B × K, ...]."""
        with torch.no_grad():
            return self.network.represent(self.seen(1, self.latents.shape[1]))


class Loss(NamedTuple):
    name: str
    weight: float
    function: Callable[[Any], tuple[Tensor, Tensor]]  # One that is a module is trained and saved.


def value_loss(unroll: Unroll) -> tuple[Tensor, Tensor]:
    support, targets = unroll.network.value_support, unroll.targets
    loss = support.loss(unroll.value, targets["values"])
    return loss.view(*loss.shape[:2], -1).mean(2), targets["reached"]  # Over any players.


def policy_loss(unroll: Unroll) -> tuple[Tensor, Tensor]:
    network, targets, played = unroll.network, unroll.targets["policies"], unroll.targets["played"]
    if network.spaces.discrete:
        return -(targets * unroll.policy.float().log_softmax(-1)).sum(-1), played
    # The best candidate's likelihood. Weighting all of them would pull the mean to the bounds,
    # where the tanh piles them up. Terms without a gradient are left out.
    mean, std = network.gaussian(unroll.policy)
    # The clamp keeps the mean near enough to 0 for candidates to reach the other side.
    best = network.encode_action(targets).clamp(-0.95, 0.95).atanh()
    return (0.5 * ((best - mean) / std).square() + std.log()).mean(-1), played


def reward_loss(unroll: Unroll) -> tuple[Tensor, Tensor]:
    network, rewards = unroll.network, unroll.targets["rewards"]
    if largest_bonus(unroll.config, unroll.progress):
        rewards = rewards + curiosity_bonus(unroll)
    network.reward_support.track(rewards)
    logits = network.reward_head(torch.stack(unroll.reward_features, 1))
    return network.reward_support.loss(logits, rewards), unroll.targets["reached"][:, 1:]


def consistency_loss(unroll: Unroll) -> tuple[Tensor, Tensor]:
    """Between the predicted latent states and those of the real observations."""
    network, played = unroll.network, unroll.targets["played"][:, :-1]
    predicted = unroll.latents[:, 1:].flatten(0, 1)
    if unroll.config.consistency_loss == "simsiam":
        with torch.no_grad():
            observed = network.projector(unroll.observed)
        predicted = network.predictor(network.projector(predicted))
        loss = 1 - functional.cosine_similarity(predicted, observed)
    else:
        loss = (predicted.float() - unroll.observed).square().flatten(1).mean(1)
    return loss.view_as(played), played


def prediction_losses(config: SearchConfig, network: WorldModel) -> list[Loss]:
    """Those that every search learner has."""
    follows_search = config.policy_loss == "search"
    losses = [
        Loss("value_loss", config.value_weight, value_loss),
        Loss("policy_loss", 1, policy_loss if follows_search else ValueGradient(config)),
    ]
    if weight := config.reconstruction_weight:
        losses.append(Loss("reconstruction_loss", weight, Reconstruction(network, config)))
    return losses


def dynamics_losses(config: SearchConfig) -> list[Loss]:
    """Those of a learned model."""
    losses = [Loss("reward_loss", 1, reward_loss)]
    if weight := config.consistency_weight:
        losses.append(Loss("consistency_loss", weight, consistency_loss))
    return losses


def extra_losses(unroll: Unroll, window: Window, feed: Feed) -> dict[str, Tensor]:
    """Those of a user's network, on every position of the unroll from which a step was played."""
    network: Any = unroll.network
    positions = unroll.latents.shape[1]
    sequence, depth = np.nonzero(window.real[:, :positions])
    played = feed.send(sequence * positions + depth)
    batch = {
        "action": network.encode_action(feed.send(window.actions[sequence, depth])),
        "reward": feed.send(window.rewards[sequence, depth]),
        "value": unroll.targets["values"].flatten()[played].float(),
        "policy": unroll.targets["policies"].flatten(0, 1)[played],
        "depth": feed.send(depth),
    }
    observation = {name: stacks[played] for name, stacks in unroll.stacks(0, positions).items()}
    return network.extra_losses(unroll.latents.flatten(0, 1)[played], observation, batch)


# The update.


class SearchLearner(Learner):
    """Trains an agent's network on `targets` with `losses`, and plays by the agent's search."""

    def __init__(self, agent: Agent, targets: UnrollTargets, losses: Sequence[Loss]) -> None:
        config = targets.config
        super().__init__(config, agent.spaces, targets.replay)
        self.agent, self.network, self.targets, self.losses = agent, agent.network, targets, losses
        self.kept = targets.kept
        self.player = Player(agent, config, config.num_envs, self.rng)
        self.reanalyze_per_round = config.reanalyze_per_round  # A source of targets sets it to 0.
        self.has_extra_loss = hasattr(getattr(self.network, "own", None), "extra_loss")
        modules = {name: part for name, _, part in losses if isinstance(part, nn.Module)}
        self.heads = nn.ModuleDict(modules).to(self.device)
        kind = Muon if config.optimizer == "muon" else torch.optim.AdamW
        self.optimizer = kind(self.parameters(), weight_decay=config.weight_decay, fused=FUSED)
        self.optimizers.append(self.optimizer)
        self.scaler = Scaler(self.device, config.precision)
        self._warned: set[str] = set()

    def learn(self, env_steps: int) -> dict[str, float]:
        """Searches stored positions again in large batches, and then makes the round's updates."""
        config, kept = self.config, self.kept
        decay = 0.55 + 0.45 * math.cos(math.pi * env_steps / config.steps)
        self.optimizer.param_groups[0]["lr"] = config.learning_rate * decay
        self.measure_inputs()
        if not config.clip_rewards and (unit := self.better_unit()):
            self._change_unit(unit)
        # Drawn for the whole round, so that no update waits to read the one before it.
        samples = [self.sample_window() for _ in range(config.updates_per_round)]
        windows = [window for window, _ in samples]
        with ThreadPoolExecutor(1) as worker:
            frames = prefetched(worker, self.gather, windows)
            kept.search(kept.claim_stalest(self.reanalyze_per_round), self.player)
            if config.reanalyze_batches:
                steps = config.unroll_steps + (config.td_steps if config.uses_returns else 0)
                kept.search_windows(windows, steps + 1, self.player)
            kept.fill_gaps(self.player)
            self.network.train()
            updates = [self.update(*sample, next(frames)) for sample in samples]
            self.network.eval()
        self.player.weights_changed()
        return self.finish_round(env_steps, updates)

    def update(self, window: Window, importance: np.ndarray, frames: Batch) -> dict[str, Tensor]:
        losses, value_errors = self.measure(window, frames)
        weights = {loss.name: loss.weight for loss in self.losses}
        total = sum(weights.get(name, 1) * loss for name, loss in losses.items())
        total = (total * self.feed.send(importance)).mean()
        self.scaler.descend(total, self.optimizer, _MAX_GRADIENT_NORM)
        self.feed.reprioritize(window.rows[:, 0], value_errors / self.reward_unit)
        return {name: loss.detach().mean() for name, loss in losses.items()}

    def measure(self, window: Window, frames: Batch) -> tuple[dict[str, Tensor], Tensor]:
        """Each loss [B], as a mean over the unroll, and the first value's error [B]."""
        network, feed, arrays = self.network, self.feed, self.targets(window, self.rng)
        frames = self.targets.vary(frames, arrays, window, self.rng)
        progress = self.replay.steps_added / self.config.steps
        most_paid = np.abs(arrays["rewards"]) + largest_bonus(self.config, progress)
        self._make_room("reward_limit", network.reward_support, most_paid)
        self._make_room("value_limit", network.value_support, arrays["values"])
        targets = {name: feed.send(array) for name, array in arrays.items()}
        frames = {name: feed.send(values) for name, values in frames.items()}
        network.value_support.track(targets["values"])
        with network.autocast():
            unroll = Unroll(network, self.config, targets, partial(feed.stacks, frames), progress)
            losses = {name: torch.mul(*loss(unroll)).mean(1) for name, _, loss in self.losses}
            extra = extra_losses(unroll, window, feed) if self.has_extra_loss else {}
        if taken := extra.keys() & {*losses, *_RUN_METRICS}:
            raise ValueError(f"extra_loss gives {min(taken)!r}, which the run logs itself")
        errors = network.value_support.scalar(unroll.value[:, 0].detach()) - targets["values"][:, 0]
        return losses | extra, errors.view(len(errors), -1)[:, 0]

    def sample_window(self) -> tuple[Window, np.ndarray]:
        config = self.config
        rows, importance = self.feed.sample(config.priority_correction)
        window = self.replay.window(rows, config.unroll_steps + config.td_steps)
        if config.clip_rewards:
            np.sign(window.rewards, out=window.rewards)
        return window, importance

    def gather(self, window: Window) -> dict[str, Tensor]:
        """Most losses look at no frames but the first."""
        config = self.config
        needs_all = config.consistency_weight or config.reconstruction_weight or self.has_extra_loss
        rows = window.rows[:, : config.unroll_steps + 1 if needs_all else 1]
        return self.feed.gather(self.network.spaces.observations, rows)

    def _make_room(self, key: str, support: Any, targets: np.ndarray) -> None:
        """Asks for a unit in which the support holds these targets, if it can have another."""
        limit = support.span * (self.reward_unit if support.in_units else 1)
        if not 1.1 * limit < (largest := float(np.abs(targets).max(initial=0))) < math.inf:
            return
        if support.in_units and not (self.config.clip_rewards or self.unit_is_fixed):
            self.least_unit = max(self.least_unit, largest / support.span)
        elif key not in self._warned:
            self._warned.add(key)
            message = "A target of size %.4g is clipped to %g; raise network.%s."
            _LOG.warning(message, largest, limit, key)

    def _change_unit(self, unit: float) -> None:
        # A search of true rules finds rewards before any is paid, and the heads learn from that.
        knows_rules = isinstance(self.agent.dynamics, TrueRules)
        has_learned = knows_rules and self.optimizer.state and unit != self.reward_unit
        if not (self.measured_unit or has_learned):
            self.set_unit(unit)
            if not (self.config.targets or knows_rules):  # These values took the unit to be 1.
                self.kept.rescale(self.reward_unit)
        elif self.network.value_support.in_units or self.network.reward_support.in_units:
            # In another unit the heads' outputs are wrong, but the kept targets are still right.
            # So the heads learn from those alone, before they are searched again.
            self.kept.fill_gaps(self.player)
            self.set_unit(unit)
            for module in self.network.modules():
                if isinstance(module, Support):
                    module.forget_targets()
            self.network.train()
            for _ in range(_REFITTING_UPDATES):
                window, importance = self.sample_window()
                self.update(window, importance, self.gather(window))
            self.network.eval()
        self.agent.follow_unit()

    # What else the run loop asks.

    def prepare(self, envs: Sequence[gym.Env]) -> None:
        if isinstance(self.network, OwnModel):
            self.network.require_storable()
        config = self.config
        if config.targets and self.network.num_values > 1:
            raise ValueError(f"targets hold one value, but {config.env} needs one for each player")
        if self.agent.game:  # A mistaken opponent is refused now, and not at the first evaluation.
            config.make_opponent(self.agent.game, np.random.default_rng(0))
        reanalyzes = config.reanalyze_per_round or config.reanalyze_batches or config.episodes
        of_targets = config.search.for_reanalysis() if reanalyzes else config.search
        searches = config.search_targets and of_targets.num_simulations
        if not (searches or config.targets or config.uses_returns):
            advice = "lower search_value_weight"
            _LOG.warning("Without a search no reward reaches the value targets; %s.", advice)
        # Not an error, since one config may serve tasks that observe different things.
        vectors = self.spaces.vectors
        if absent := [name for name in config.network.angles if name not in vectors]:
            _LOG.warning("network.angles skips %s; this task's vectors are %s.", absent, vectors)

    def explore(self, observation: Observation, env_steps: int) -> np.ndarray:
        actions, targets = self.player.explore(observation, env_steps)
        self.kept.store(self.replay.heads, targets)
        return actions

    def exploit(self, observation: Observation) -> np.ndarray:
        return self.agent.for_evaluation().best_actions(observation)

    def episode_ended(self, lane: int) -> None:
        self.player.episode_ended(lane)

    def evaluate(self, env_steps: int) -> dict[str, float]:
        agent, roots, seconds = self.agent.for_evaluation(), 0, 0.0

        def timed_search(observation: Observation) -> np.ndarray:
            nonlocal roots, seconds
            start = time.perf_counter()
            actions = agent.best_actions(observation)
            roots, seconds = roots + len(actions), seconds + time.perf_counter() - start
            return actions

        figures = evaluation(self.config, timed_search, env_steps)
        if not env_steps:
            simulations = roots * (agent.search.num_simulations or 0)
            figures["policy_return"] = mean_return(self.config, agent.policy_actions)
            figures["simulations_per_second"] = round(simulations / (seconds or 1))
        return figures

    def checkpoint_tensors(self) -> dict[str, Tensor]:
        return super().checkpoint_tensors() | self.scaler.tensors()

    def restore(self, tensors: Mapping[str, Tensor]) -> None:
        super().restore(tensors)
        self.scaler.restore(tensors)
        self.agent.follow_unit()


def efficientzero(config: SearchConfig, spaces: Spaces, replay: Replay) -> SearchLearner:
    config.require_fit(spaces)
    agent = make_agent(config, spaces, config.device)
    losses = prediction_losses(config, agent.network) + dynamics_losses(config)
    return SearchLearner(agent, UnrollTargets(config, spaces, replay), losses)
