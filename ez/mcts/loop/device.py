"""A search with its trees on the device, run step by step or replayed as a graph."""

from typing import Any

import torch

from ..core.limits import MemoryBudget, check_indices
from ..core.plan import DECISION, Plan
from ..core.records import Model, Options, Root
from ..core.seams import Summary
from ..core.tensors import device_memory
from ..cuda import graphs, runtime
from ..cuda.forest import DeviceForest
from ..states.pool import Example, States
from .loop import simulate


class _FixedSearch:
    """The model calls and the summing up: the part of a search that a graph can hold."""

    def __init__(
        self,
        forest: DeviceForest,
        widths: list[int],
        model: Model,
        example: Example,
        memory: MemoryBudget,
    ) -> None:
        self._forest = forest
        self._widths = widths
        self._model = model
        self._rows = forest.plan.num_roots
        slots_per_tree = 1 + sum(widths)  # Idle rows take slots too.
        check_indices(self._rows, slots_per_tree)
        self._states = States(False, None, self._rows * slots_per_tree, memory, memory)
        self._pool = self._states.add_pool(DECISION, example)

    def load(self, root_state: Any) -> None:
        self._pool.put(root_state, 0, self._rows, self._rows)

    def __call__(self) -> Summary:
        forest = self._forest
        forest.begin(self._widths)
        simulate(forest, forest, self._states, (self._model,), forest.plan.settings)
        return forest.finish()


def search_on_device(
    plan: Plan, model: Model, root: Root, example: Example, options: Options, device: torch.device
) -> Summary:
    check_indices(plan.num_roots, plan.max_nodes)
    memory = MemoryBudget(device_memory(device))

    def make_forest() -> DeviceForest:
        return DeviceForest(plan, device, runtime.launcher(plan.settings.rule.name, device), memory)

    def make_search(forest: DeviceForest, widths: list[int]) -> _FixedSearch:
        return _FixedSearch(forest, widths, model, example, memory)

    if plan.settings.cuda_graph and plan.num_roots:
        key = graphs.graph_key(plan, model, example, device)
        return graphs.replay(key, make_forest, make_search, root, options, device)

    forest = make_forest()
    forest.start(root, options)
    search = make_search(forest, forest.call_widths(forest.legal_counts))
    search.load(root.state)
    summary = search()
    forest.check()
    return summary
