"""EfficientZero V2 (Wang et al., 2024): learn a model, and improve the policy by searching in it.

Search results are kept in the replay. Before each round of updates, the stalest of them are
searched again in one large batch. They lag behind the network, and so take the place of a target
network too.
"""

import logging
import math
import re
import time
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt
from torch import Tensor

import ez

from ....data.episodes import Observation
from ....data.replay import Replay, Window
from ....data.targets import n_step_parts, value_prefixes
from ....models.agent import Agent
from ....models.encoders import to_tensors
from ....models.settings import AgentSettings
from ....models.spaces import Spaces
from ...config import RunConfig
from ..base import Actor, Learner
from .augment import augment

_ROOTS_PER_SEARCH = 1024  # Enough to hide the cost of a call, and small enough for images.
_NEVER = -1
# Each search sharpens the last one's policy. Unchecked, early noise makes the logits so lopsided
# that no later search can overturn them.
_SMOOTHING = 0.03


class Config(AgentSettings, RunConfig):
    updates_per_round: PositiveInt = 8
    reanalyze_per_round: NonNegativeInt = 512  # 0 keeps the targets found while playing.
    batch_size: int = Field(default=128, ge=2)
    unroll_steps: PositiveInt = 5
    td_steps: PositiveInt = 5
    learning_rate: PositiveFloat = 1e-3  # Falls along a cosine to a tenth.
    weight_decay: NonNegativeFloat = 1e-4
    value_weight: NonNegativeFloat = 0.5
    consistency_weight: NonNegativeFloat = 2.0
    priority_exponent: NonNegativeFloat = 0.0  # 0 samples uniformly.
    # Old steps came from a worse policy, so past this age their target leans on the search's value.
    search_value_age: NonNegativeInt = 2_000
    search_value_weight: float = Field(default=0.5, ge=0, le=1)
    search_targets: bool = True  # False is an ablation: the targets come from the bare policy.
    augment: bool = False
    clip_rewards: bool = False
    noise_beta: NonNegativeFloat = 0.0  # Above 0, continuous exploration is correlated in time.


class EfficientZero(Learner):
    def __init__(self, config: Config, spaces: Spaces, replay: Replay) -> None:
        super().__init__(config, spaces, replay)
        if config.augment and not any(s.is_image for s in spaces.observations.values()):
            raise ValueError(f"augment=true needs images, which {config.env} does not give")
        if config.noise_beta and spaces.discrete:
            raise ValueError(f"noise_beta needs continuous actions, which {config.env} lacks")
        self.config = config
        self.agent = Agent(config, spaces, self.device)
        self.network = self.agent.network
        self.optimizer = torch.optim.AdamW(
            self.network.parameters(), weight_decay=config.weight_decay, fused=True
        )
        self.optimizers.append(self.optimizer)
        self.warned: set[str] = set()
        self.noise = None
        if config.noise_beta:
            shape = (config.num_envs, self.agent.num_explore, spaces.action_size)
            seed = int(self.rng.integers(2**31))
            self.noise = ez.ColoredNoise(shape, beta=config.noise_beta, seed=seed)

        self.searched_at = replay.add_column((), np.int64, _NEVER)
        self.network_values = replay.add_column((), np.float32)
        self.search_values = replay.add_column((), np.float32)
        # The search's policy over discrete actions, or the best continuous action that it found.
        self.policy_targets = replay.add_column((spaces.action_size,), np.float32)

    # Playing

    def explore(self, observation: Observation, env_steps: int) -> np.ndarray:
        noise = {"action_noise": self.noise.sample()} if self.noise else {}
        return self._search_and_store(self.replay.heads, observation, **noise).cpu().numpy()

    def exploit(self, observation: Observation) -> np.ndarray:
        return self._search(self.agent.root(observation), explore=False).action.cpu().numpy()

    def search_tree(self, observation: Observation) -> Any:
        return self._search(self.agent.root(observation), explore=False, keep_tree=True).tree

    def _search(self, root: "ez.Root", **options: Any) -> "ez.Result":
        try:
            return self.agent.search(self.agent.model, root, **options)
        except ValueError as error:
            if re.search(
                r"NaN|\binf", str(error)
            ):  # Observations were checked, so it is the weights.
                raise ValueError(f"training diverged; lower learning_rate ({error})") from error
            raise

    def episode_ended(self, lane: int) -> None:
        if self.noise:
            self.noise.reset([lane])

    def report(self, mean_return: Callable[[Actor], float]) -> dict[str, float]:
        roots, seconds = 0, 0.0

        def timed_search(observation: Observation) -> np.ndarray:
            nonlocal roots, seconds
            start = time.perf_counter()
            actions = self.exploit(observation)
            roots, seconds = roots + len(actions), seconds + time.perf_counter() - start
            return actions

        return {
            "eval_return": mean_return(timed_search),
            "policy_return": mean_return(lambda seen: self.agent.policy_action(seen).cpu().numpy()),
            "simulations_per_second": round(roots * self.config.search.num_simulations / seconds),
        }

    # Targets

    def _search_and_store(self, rows: np.ndarray, observation: Observation, **noise: Any) -> Tensor:
        agent = self.agent
        root = agent.root(observation)
        result = targets = self._search(root, **noise)
        if not self.config.search_targets:
            targets = replace(agent.search, num_simulations=0)(agent.model, root, explore=False)
        self.searched_at[rows] = self.replay.steps_added
        self.network_values[rows] = root.value.cpu().numpy()
        # The improved policy's value. `result.value` also averages in the actions found to be bad.
        self.search_values[rows] = (targets.policy * targets.q_values).sum(1).cpu().numpy()
        improved = targets.policy if self.spaces.discrete else targets.action
        self.policy_targets[rows] = improved.cpu().numpy()
        return result.action

    def _reanalyze(self) -> None:
        """Searches the positions that have no targets yet, and those with the stalest."""
        rows = self.replay.positions()
        searched_at = self.searched_at[rows]
        count = max(self.config.reanalyze_per_round, int((searched_at == _NEVER).sum()))
        if count < len(rows):
            rows = rows[np.argpartition(searched_at, count)[:count]]
        for start in range(0, len(rows), _ROOTS_PER_SEARCH):
            batch = rows[start : start + _ROOTS_PER_SEARCH]
            self._search_and_store(batch, self.replay.observations(batch))

    def value_targets(self, window: Window) -> np.ndarray:
        """[B, unroll_steps + 1], from a window that is `td_steps` longer than the unroll."""
        config = self.config
        rewards, weights = n_step_parts(window, config.td_steps, config.discount)
        returns = rewards + weights * self.network_values[window.rows[:, config.td_steps :]]
        rows = window.rows[:, : config.unroll_steps + 1]
        old = self.replay.age(rows) >= config.search_value_age
        share = old * np.float32(config.search_value_weight)
        return (1 - share) * returns + share * self.search_values[rows]  # Both 0 where terminal.

    # Learning

    def learn(self, env_steps: int) -> dict[str, float]:
        config = self.config
        self._reanalyze()
        decay = 0.55 + 0.45 * math.cos(math.pi * env_steps / config.steps)
        self.optimizer.param_groups[0]["lr"] = config.learning_rate * decay
        self.network.train()
        updates = [self._update() for _ in range(config.updates_per_round)]
        self.network.eval()
        losses = {name: float(sum(u[name] for u in updates)) / len(updates) for name in updates[0]}
        if not math.isfinite(sum(losses.values())):
            raise ValueError(f"training diverged at step {env_steps}; lower learning_rate")
        return losses

    def _update(self) -> dict[str, Tensor]:
        config, replay = self.config, self.replay
        if config.priority_exponent:
            rows, importance = replay.sample_by_priority(config.batch_size, correction=0.4)
        else:
            rows, importance = replay.sample(config.batch_size), np.ones(1, np.float32)
        window = replay.window(rows, config.unroll_steps + config.td_steps)
        if config.clip_rewards:
            np.sign(window.rewards, out=window.rewards)
        losses, value_errors = self.losses(window)
        weights = {"value_loss": config.value_weight, "consistency_loss": config.consistency_weight}
        total = sum(weights.get(name, 1.0) * loss for name, loss in losses.items())

        self.optimizer.zero_grad()
        (total * self.tensor(importance)).mean().backward()
        torch.nn.utils.clip_grad_norm_(self.optimizer.param_groups[0]["params"], 5.0, foreach=True)
        self.optimizer.step()
        if config.priority_exponent:
            replay.set_priorities(rows, value_errors.cpu().numpy(), config.priority_exponent)
        return {name: loss.detach().mean() for name, loss in losses.items()}

    def losses(self, window: Window) -> tuple[dict[str, Tensor], Tensor]:
        """Each loss [B], as a mean over the unroll, and the first value's error [B]."""
        config, network, steps = self.config, self.network, self.config.unroll_steps
        rows, real = window.rows[:, : steps + 1], window.real[:, :steps]
        # Past a termination the model learns that nothing more is paid, whatever is played.
        # Past a truncation nothing is known.
        known = real | window.terminal[:, :steps]
        reached = np.pad(known, [(0, 0), (1, 0)], constant_values=True)
        actions, rewards = window.actions[:, :steps].copy(), window.rewards[:, :steps]
        actions[~real] = self._random_actions(int((~real).sum()))
        if config.network.value_prefix:
            rewards = value_prefixes(rewards, config.network.prefix_horizon)
        values = self.tensor(self.value_targets(window))
        self._warn_if_clipped("reward_limit", float(np.abs(rewards).max()))
        self._warn_if_clipped("value_limit", float(values.abs().max()))

        latents, reward_features = self._unroll(rows[:, 0], self.tensor(actions))
        flat, by_step = latents.flatten(0, 1), (len(rows), steps + 1)
        value_logits = network.value_head(flat).unflatten(0, by_step)
        policy = network.policy_head(flat).unflatten(0, by_step)
        reward_logits = network.reward_head(reward_features)
        masked = {
            "value_loss": (network.value_support.loss(value_logits, values), reached),
            "reward_loss": (
                network.reward_support.loss(reward_logits, self.tensor(rewards)),
                known,
            ),
            "policy_loss": (self._policy_loss(policy, rows), window.real[:, : steps + 1]),
        }
        if config.consistency_weight:
            with torch.no_grad():
                observed = network.trunk.represent(self._observations(rows[:, 1:].ravel()))
            loss = network.consistency_loss(latents[:, 1:].flatten(0, 1), observed)
            masked["consistency_loss"] = (loss.view(len(rows), steps), real)
        losses = {name: (loss * self.tensor(mask)).mean(1) for name, (loss, mask) in masked.items()}
        return losses, network.value_support.scalar(value_logits[:, 0].detach()) - values[:, 0]

    def _warn_if_clipped(self, key: str, largest: float) -> None:
        limit = getattr(self.config.network, key)
        if largest > 1.1 * limit and self.config.network.bins > 1 and key not in self.warned:
            self.warned.add(key)
            logging.getLogger(__name__).warning(
                "A target of size %.4g is clipped to %g; raise network.%s.", largest, limit, key
            )

    def _unroll(self, rows: np.ndarray, actions: Tensor) -> tuple[Tensor, Tensor]:
        """Latent states [B, K + 1, ...] and the reward head's inputs [B, K, ...]."""
        observation = self._observations(rows)
        self.network.trunk.track(observation)
        latents, features, memory = [self.network.trunk.represent(observation)], [], None
        for step, action in enumerate(actions.unbind(1)):
            if step % self.config.network.prefix_horizon == 0:
                memory = None
            latent, memory, feature = self.network.advance(latents[-1], memory, action)
            latents.append(latent)
            features.append(feature)
        return torch.stack(latents, 1), torch.stack(features, 1)

    def _policy_loss(self, policy: Tensor, rows: np.ndarray) -> Tensor:
        targets = self.tensor(self.policy_targets[rows])
        if self.spaces.discrete:
            targets = targets * (1 - _SMOOTHING) + _SMOOTHING / self.spaces.num_actions
            return -(targets * policy.log_softmax(-1)).sum(-1)
        # The best candidate's likelihood. Weighting all of them would pull the mean to the bounds,
        # where the tanh piles them up. Terms without a gradient are left out.
        mean, std = self.network.gaussian(policy)
        # The clamp keeps the mean near enough to 0 for candidates to reach the other side.
        best = self.network.encode_action(targets).clamp(-0.95, 0.95).atanh()
        return (0.5 * ((best - mean) / std).square() + std.log()).mean(-1)

    def _observations(self, rows: np.ndarray) -> dict[str, Tensor]:
        observation = self.replay.observations(rows)
        if self.config.augment:
            observation = augment(observation, self.spaces, self.rng)
        return to_tensors(observation, self.device)

    def _random_actions(self, count: int) -> np.ndarray:
        if self.spaces.discrete:
            return self.rng.integers(self.spaces.num_actions, size=count)
        return self.rng.uniform(self.spaces.low, self.spaces.high, (count, len(self.spaces.low)))


LEARNER = EfficientZero
