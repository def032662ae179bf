"""A search with its trees on the device, run step by step or replayed as a graph."""

import threading
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any

import torch

from . import cuda_runtime
from .arrays import Fields
from .device_trees import DeviceTrees
from .limits import check_indices, check_memory
from .loop import PlainEvaluator, drive
from .nests import map_tensors, named_tensors
from .plan import Plan
from .records import Model, Root
from .searches import Options
from .state_pool import StatePool, bytes_per_row
from .tensors import device_memory
from .value_prefix import ValuePrefix


class _FixedSearch:
    """The model calls and the summing up: the part of a search that a graph can hold."""

    def __init__(
        self, trees: DeviceTrees, widths: list[int], model: Model, state: Any, device: torch.device
    ) -> None:
        plan = trees.plan
        slots_per_tree = 1 + sum(widths)  # Idle rows take slots too.
        check_indices(plan.num_roots, slots_per_tree, plan.root_width)
        state_bytes = sum(bytes_per_row(tensor) for _, tensor in named_tensors(state, "Root.state"))
        check_memory(plan.num_roots * slots_per_tree * state_bytes, device_memory(device))
        self._trees = trees
        self._widths = widths
        self.states = StatePool(state, plan.num_roots * slots_per_tree, threads=None)
        self._evaluator = PlainEvaluator(model, self.states, plan, device)

    def __call__(self) -> Fields:
        self._trees.begin(self._widths)
        drive(self._trees, self._evaluator)
        return self._trees.result()


def search_on_device(
    plan: Plan, model: Model, root: Root, options: Options, device: torch.device, state_bytes: int
) -> Fields:
    def make_trees() -> DeviceTrees:
        return DeviceTrees(plan, device, cuda_runtime.launcher(device), state_bytes)

    if plan.search.cuda_graph and plan.num_roots:
        captures = _captures_for(_graph_key(plan, model, root, device))
        with captures.lock:
            captures.trees = captures.trees or make_trees()
            return _replay(captures, captures.trees, model, root, options, device)

    trees = make_trees()
    widths = trees.call_widths(trees.start(root, options))
    search = _FixedSearch(trees, widths, model, root.state, device)
    search.states.store(root.state, 0, plan.num_roots)
    result = search()
    trees.check()
    return result


@dataclass
class _Captures:
    """The graphs of one model and shape. They share their trees, so they run one at a time."""

    lock: threading.Lock = field(default_factory=threading.Lock)
    trees: DeviceTrees | None = None
    graphs: dict[tuple[int, ...], tuple[_FixedSearch, Callable[[], Fields]]] = field(
        default_factory=dict
    )


@lru_cache(maxsize=8)  # Each holds a state pool and the model's activations on the device.
def _captures_for(key: Hashable) -> _Captures:
    return _Captures()


def _graph_key(plan: Plan, model: Model, root: Root, device: torch.device) -> Hashable:
    """Everything that a capture fixes and that we can see."""
    if not isinstance(model, Hashable):
        raise TypeError("With cuda_graph=True the model must be hashable, to find its graph again")
    state = map_tensors(lambda _, tensor: (tensor.shape, tensor.dtype), root.state, "Root.state")
    function = model.fn if isinstance(model, ValuePrefix) else model
    owner = getattr(function, "__self__", function)
    return (
        model,
        getattr(owner, "training", None),
        plan.search,
        tuple(plan.settings.items()),
        (plan.num_roots, plan.model_width, repr(state), device),
        torch.is_autocast_enabled(device.type) and torch.get_autocast_dtype(device.type),
        torch.is_inference_mode_enabled(),
    )


def _replay(
    captures: _Captures,
    trees: DeviceTrees,
    model: Model,
    root: Root,
    options: Options,
    device: torch.device,
) -> Fields:
    considered = trees.start(root, options)
    most = trees.plan.settings.get("num_top_actions", 1)
    if considered - {most}:
        # One graph that suits every mask, in place of one for each mix of masks.
        considered = set(range(1, most + 1))
    widths = trees.call_widths(considered)

    if tuple(widths) not in captures.graphs:
        search = _FixedSearch(trees, widths, model, root.state, device)
        search.states.store(root.state, 0, trees.plan.num_roots)
        search()  # Libraries set themselves up on first use, which a capture does not allow.
        trees.check()
        trees.start(root, options)
        captures.graphs[tuple(widths)] = search, cuda_runtime.capture(search, device)
        trees.start(root, options)

    search, replay = captures.graphs[tuple(widths)]
    search.states.store(root.state, 0, trees.plan.num_roots)
    result = {name: tensor.clone() for name, tensor in replay().items()}
    trees.check()
    return result
