"""An agent in training: it explores on a forest, and searches stored positions for new targets."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import torch

from ..agents.agent import Agent
from ..agents.targets import Targets, network_value, result_columns, to_targets
from ..agents.true_rules import TrueRules
from ..data.episodes import Observation
from ..mcts.cache import Cache
from ..mcts.colored_noise import ColoredNoise
from ..mcts.core.records import Root, Stochastic
from ..mcts.forest import Forest
from ..mcts.tree.result import Result

_AFRESH = -1  # In place of a move, it drops the whole tree.


class Player:
    """Plays in `lanes` environments at once. A learner has one, and so has each Ray actor."""

    def __init__(self, agent: Agent, config: Any, lanes: int, rng: np.random.Generator) -> None:
        self.agent, self.config, self.rng = agent, config, rng
        agent.compile(config.compile, config.steps)
        self.cache, rules = None, agent.dynamics
        # A reused tree already holds most of what a cache would give.
        if isinstance(rules, TrueRules) and rules.game.key and not config.search.reuse:
            rules.gives_keys, self.cache = True, Cache()
        self.noise = None
        if config.noise_beta:
            sampler: Any = agent.search.sampler
            shape = (lanes, sampler.num_explore, agent.spaces.action_size)
            self.noise = ColoredNoise(shape, beta=config.noise_beta, seed=int(rng.integers(2**31)))
        self.forest: Any = None  # Row i searches for lane i.
        self._forests_search: Any = None
        self._tree: Any = None  # In place of the forest, where the trees are on a GPU.
        self._played = np.full(lanes, _AFRESH)  # With `search.reuse`, the last move's columns.
        self._last_actions: dict[int, Any] = {}  # By lane, with `sticky_exploration`.

    def explore(self, frames: Observation, env_steps: int) -> tuple[np.ndarray, Targets]:
        config, root = self.config, self.agent.root_of(frames)
        arguments: dict[str, Any] = {"action_noise": self.noise.sample()} if self.noise else {}
        if config.search.is_changed("temperature"):
            arguments["temperature"] = config.search.temperature
        result = self._search_on(root, arguments)
        if config.search.reuse:
            self._played = result.action_index.cpu().numpy().copy()
        actions = result.action.cpu().numpy()
        if config.sticky_exploration and actions[0].size >= config.sticky_dimensions:
            actions = self._stick(actions, frames, env_steps)
        return actions, self._targets(root, actions, lambda: result)

    def weights_changed(self) -> None:
        if self.cache:
            self.cache.clear()

    def episode_ended(self, lane: int) -> None:
        self._played[lane] = _AFRESH
        self._last_actions.pop(lane, None)
        if self.noise:
            self.noise.reset([lane])

    def reanalyze(self, steps: Observation) -> Targets:
        """Takes what `Replay.steps` gives."""
        agent = self.agent
        padded, count = agent.padded(steps)
        root = agent.root_of(padded)
        search = partial(agent.reanalysis_search, agent.model, root)
        targets = self._targets(root, padded["action"], search)
        return Targets(*(column[:count] for column in targets))

    def _search_on(self, root: Root, arguments: dict[str, Any]) -> Result:
        """Starts each lane's next search from what its last move kept."""
        search, model, lanes = self.agent.search, self.agent.model, np.arange(len(self._played))
        if search.tree_device == "cuda":  # Those trees are searched only as whole batches.
            tree, reuse = self._tree and self._tree.advance(self._played), self.config.search.reuse
            result = search(model, root, tree=tree, keep_tree=reuse, **arguments)
            self._tree = result.tree
            return result
        if search == self._forests_search:
            if isinstance(model, Stochastic):  # Such a tree is never reused.
                arguments = arguments | {"outcome_index": self._played}
            self.forest.advance(lanes, index=self._played, root=root, **arguments)
        else:  # The search changes with the rewards' unit.
            self.forest = Forest(search, model, rows=len(lanes), cache=self.cache)
            self._forests_search = search
            self.forest.add(root, **arguments)
        finished = 0
        while finished < len(lanes):
            finished += len(self.forest.step())
        return self.forest.result(lanes)

    def _stick(self, chosen: np.ndarray, frames: Observation, env_steps: int) -> np.ndarray:
        """Repeats some of the last actions. Short random steps cancel out, and so reach little."""
        chance = self.config.sticky_exploration * (1 - 2 * env_steps / self.config.steps)
        actions, legal = chosen.copy(), frames.get("legal")
        for lane, last in self._last_actions.items():
            if self.rng.random() < chance and (legal is None or legal[lane, -1, last]):
                actions[lane] = last
                self._played[lane] = _AFRESH  # The subtree is that of another move.
        self._last_actions = dict(enumerate(actions.copy()))
        return actions

    def _targets(self, root: Root, played: np.ndarray, search: Callable[[], Result]) -> Targets:
        agent = self.agent
        if self.config.search_targets:
            result = search()
        else:  # With no simulations, a search gives the bare policy.
            result = replace(agent.search, num_simulations=0)(agent.model, root, explore=False)
        # A named variant's own `value` is a mean over all simulations, the bad actions' too.
        weigh_q = bool(agent.search.variant) and self.config.search_value == "policy"
        columns = network_value(root) | result_columns(result)
        targets = to_targets(columns, agent.spaces, weigh_q=weigh_q)
        if not agent.spaces.discrete and self.config.uses_returns and result.visits.any():
            regrets = targets.search_value - self._q_values(root, played)
            targets = targets._replace(regrets=regrets.clip(min=0)[:, None])
        if result.values is None:
            return targets
        values = result.values.cpu().numpy().copy()
        values[np.arange(len(values)), root.player] = targets.search_value
        return targets._replace(network_value=root.value.cpu().numpy(), search_value=values)

    @torch.no_grad()
    def _q_values(self, root: Root, actions: np.ndarray) -> np.ndarray:
        """One step ahead in the model. A later search never draws a continuous action again."""
        agent = self.agent
        step = agent.model(root.state, torch.as_tensor(actions, device=agent.network.device))
        return (step.reward + self.config.discount * step.value).cpu().numpy()
