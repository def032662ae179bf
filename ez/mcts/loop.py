"""The one search loop, and how it answers the trees: gather the parents' states, call the model,
store the new states."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from torch import Tensor

from .arrays import Fields, fields_as_step, read_step, require_step, shape_of
from .drivers import Call, Driver
from .nests import named_tensors
from .plan import Plan
from .records import Model, Step, Stochastic
from .state_pool import StatePool
from .tensors import conform_on
from .trees import HostTrees

Evaluator = Callable[[Call], Step]


def drive(driver: Driver, evaluate: Evaluator) -> None:
    while (call := driver.traverse()) is not None:
        driver.backup(evaluate(call))


class _Merger:
    """Joins the answers of several model calls. It copies each at once, as models reuse buffers."""

    def __init__(self, plan: Plan, rows: int, device: torch.device) -> None:
        self._plan = plan
        self._rows = rows
        self._device = device
        self._fields: Fields = {}

    def add(
        self, step: Step, where: slice | Tensor, count: int, width: int, discount: float
    ) -> None:
        part = read_step(step, conform_on(self._device), count, width, self._plan.gaussian)
        if "discount" not in part and discount != self._plan.search.discount:
            part["discount"] = torch.full_like(part["reward"], discount)
        for name, tensor in part.items():
            if name not in self._fields:
                self._fields[name] = self._blank(name, tensor)
            merged = self._fields[name]
            if merged.dtype != tensor.dtype:  # A mask, given now as bools and now as numbers.
                merged = self._fields[name] = merged.float()
            (merged[:, :width] if merged.ndim == 2 else merged)[where] = tensor.to(merged.dtype)

    def _blank(self, name: str, like: Tensor) -> Tensor:
        """What a field means for the rows, or the columns, that do not give it."""
        absent = {"logits": -torch.inf, "legal": 1, "discount": self._plan.search.discount}
        shape = (self._rows, self._plan.model_width)[: like.ndim]
        return like.new_full(shape, absent.get(name, 0))

    def step(self) -> Step:
        return fields_as_step(self._fields)


class PlainEvaluator:
    def __init__(self, model: Model, states: StatePool, plan: Plan, device: torch.device) -> None:
        self._model = model
        self._states = states
        self._plan = plan
        self._device = device
        self._max_batch = plan.search.max_batch

    def __call__(self, call: Call) -> Step:
        parent, action, first_slot, _ = call
        rows = len(parent)
        if self._max_batch is not None and rows > self._max_batch:
            return self._in_parts(call, self._max_batch)
        step = require_step(self._model(self._states.gather(parent), action))
        self._states.store(step.state, first_slot, rows)
        return step

    def _in_parts(self, call: Call, size: int) -> Step:
        parent, action, first_slot, _ = call
        plan = self._plan
        merger = _Merger(plan, len(parent), self._device)
        for start in range(0, len(parent), size):
            part = slice(start, start + size)
            step = self((parent[part], action[part], first_slot + start, None))
            merger.add(step, part, len(parent[part]), plan.model_width, plan.search.discount)
        return merger.step()


@contextmanager
def _blaming(function: str) -> Iterator[None]:
    try:
        yield
    except (TypeError, ValueError) as error:
        raise type(error)(f"From Stochastic.{function}: {error}") from None


class ChanceEvaluator:
    """Gives each function of a `Stochastic` model its own rows. Afterstates have their own pool."""

    def __init__(
        self,
        model: Stochastic,
        trees: HostTrees,
        device: torch.device,
        states: StatePool,
        make_pool: Callable[[Any], StatePool],
    ) -> None:
        self._model = model
        self._trees = trees
        self._device = device
        self._states = states
        self._make_pool = make_pool
        self.afterstates: StatePool | None = None
        self.num_outcomes = 0

    def __call__(self, call: Call) -> Step:
        parent, action, first_slot, depth = call
        assert depth is not None
        plan = self._trees.plan
        merger = _Merger(plan, len(parent), self._device)
        size = plan.search.max_batch or len(parent)
        for deciding in (True, False):
            rows = np.flatnonzero(depth % 2 == deciding)
            for start in range(0, len(rows), size):
                part = torch.from_numpy(rows[start : start + size]).to(self._device)
                parents = torch.as_tensor(parent)[part]
                if deciding:
                    self._decide(parents, action[part], first_slot, part, merger)
                else:
                    self._resolve(parents, action[part], first_slot, part, merger)
        return merger.step()

    def _decide(
        self, parents: Tensor, action: Tensor, first_slot: int, rows: Tensor, merger: _Merger
    ) -> None:
        step = self._model.decision(self._states.gather(parents), action)
        with _blaming("decision"):
            require_step(step)
            if self.afterstates is None:
                self.afterstates = self._learn_shapes(step)
            self.afterstates.scatter(step.state, first_slot + rows)
            merger.add(step, rows, len(rows), self.num_outcomes, discount=1.0)

    def _resolve(
        self, parents: Tensor, outcome: Tensor, first_slot: int, rows: Tensor, merger: _Merger
    ) -> None:
        assert self.afterstates is not None
        plan = self._trees.plan
        step = self._model.chance(self.afterstates.gather(parents), outcome)
        with _blaming("chance"):
            self._states.scatter(require_step(step).state, first_slot + rows)
            merger.add(step, rows, len(rows), plan.root_width, plan.search.discount)

    def _learn_shapes(self, step: Step) -> StatePool:
        """Only the first answer can tell the number of outcomes and the form of an afterstate."""
        shape = shape_of("Step.logits", step.logits)
        if len(shape) != 2 or shape[1] == 0:
            raise ValueError(f"Step.logits must have shape [rows, outcomes], not {list(shape)}")
        named_tensors(step.state, "Step.state")  # For its error, which names the bad part.
        self.num_outcomes = shape[1]
        if self.num_outcomes > self._trees.plan.leaf_width:
            self._trees.widen(self.num_outcomes)
        return self._make_pool(step.state)
