"""What a node of the tree stands for: one state, or where steps draw dice, a list of actions."""

from typing import NamedTuple, Protocol

import numpy as np

from . import _uct
from .rollouts import Outcome, Position, Task

_ROOT = 0


class Nodes(Protocol):
    def task(self, node: int, parent: int, action: int, seed: int) -> Task:
        """For a new `node`, or with a `parent` of −1, for another rollout from an old one."""

    def record(self, tree: _uct.Tree, node: int, outcome: Outcome) -> None: ...


class States:
    """Each node keeps a snapshot, so a simulation makes one step before its rollout."""

    def __init__(self, root: Position) -> None:
        self._positions = {_ROOT: root}

    def task(self, node: int, parent: int, action: int, seed: int) -> Task:
        if parent < 0:
            return Task(self._positions[node], (), seed)
        return Task(self._positions[parent], (action,), seed)

    def record(self, tree: _uct.Tree, node: int, outcome: Outcome) -> None:
        if outcome.leaf is not None:
            self._positions[node] = outcome.leaf
            tree.expand(node, outcome.reward, outcome.discount, outcome.leaf.prediction.logits)
        elif node not in self._positions:
            tree.expand_ending(node, outcome.reward)
        tree.finish(node, outcome.value)


class _Path(NamedTuple):
    actions: tuple[int, ...]
    sign: float  # −1 where the opponent of the root's player moves.


class Paths:
    """Open-loop search: each simulation plays its node's actions from the root, with new dice.

    A snapshot would fix an edge to its first outcome. Rewards differ from one play to the next,
    so edges have none, and every node on the path is given the whole return.
    """

    def __init__(self, root: Position) -> None:
        self._root = root
        self._paths = {_ROOT: _Path((), 1.0)}
        self._begun: dict[int, _Path] = {}  # New nodes, with their parent's sign.

    def task(self, node: int, parent: int, action: int, seed: int) -> Task:
        if parent < 0:
            return Task(self._root, self._paths[node].actions, seed, replays=True)
        actions, sign = self._paths[parent]
        self._begun[node] = _Path((*actions, action), sign)
        return Task(self._root, self._begun[node].actions, seed, replays=True)

    def record(self, tree: _uct.Tree, node: int, outcome: Outcome) -> None:
        if begun := self._begun.pop(node, None):
            turn = -1.0 if outcome.discount < 0 else 1.0
            self._paths[node] = _Path(begun.actions, begun.sign * turn)
            # An ending is none for good: with other dice, any action may follow.
            logits = np.zeros_like(self._root.prediction.logits)
            if outcome.leaf is not None and outcome.leaf.prediction.logits.max() > -np.inf:
                logits = outcome.leaf.prediction.logits
            tree.expand(node, 0.0, turn, logits)
        tree.finish(node, self._paths[node].sign * outcome.value)
