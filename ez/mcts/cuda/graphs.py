"""Searches on a device that are captured once and then replayed."""

import threading
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any, Protocol

import torch

from ..core.models import Wrapper
from ..core.plan import Plan
from ..core.records import Model, Options, Root
from ..core.seams import Summary
from ..states.pool import Example
from . import runtime
from .forest import DeviceForest


class FixedSearch(Protocol):
    """The model calls and the summing up: the part of a search that a graph can hold."""

    def load(self, root_state: Any) -> None: ...
    def __call__(self) -> Summary: ...


@dataclass
class _Captures:
    """The graphs of one model and shape. They share their trees, so they run one at a time."""

    lock: threading.Lock = field(default_factory=threading.Lock)
    forest: DeviceForest | None = None
    graphs: dict[tuple[int, ...], tuple[FixedSearch, Callable[[], Summary]]] = field(
        default_factory=dict
    )


@lru_cache(maxsize=8)  # Each holds a state pool and the model's activations on the device.
def _captures_for(key: Hashable) -> _Captures:
    return _Captures()


def graph_key(plan: Plan, model: Model, example: Example, device: torch.device) -> Hashable:
    """Everything that a capture fixes and that we can see."""
    if not isinstance(model, Hashable):
        raise TypeError("With cuda_graph=True the model must be hashable, to find its graph again")
    state = tuple((path, leaf.shape, leaf.dtype) for path, leaf in example.leaves.items())
    function = model.fn if isinstance(model, Wrapper) else model
    owner = getattr(function, "__self__", function)
    key: Any = (
        model,
        getattr(owner, "training", None),
        plan,
        (type(example.state), state, device),
        torch.is_autocast_enabled(device.type) and torch.get_autocast_dtype(device.type),
        torch.is_inference_mode_enabled(),
    )
    return key


def replay(
    key: Hashable,
    make_forest: Callable[[], DeviceForest],
    make_search: Callable[[DeviceForest, list[int]], FixedSearch],
    root: Root,
    options: Options,
    device: torch.device,
) -> Summary:
    captures = _captures_for(key)
    with captures.lock:
        forest = captures.forest = captures.forest or make_forest()
        forest.start(root, options)
        widths = _widths_to_capture(forest)

        if tuple(widths) not in captures.graphs:
            search = make_search(forest, widths)
            search.load(root.state)
            search()  # Libraries set themselves up on first use, which a capture does not allow.
            forest.check()
            forest.start(root, options)
            captures.graphs[tuple(widths)] = search, runtime.capture(search, device)
            forest.start(root, options)

        search, run_graph = captures.graphs[tuple(widths)]
        search.load(root.state)
        summary = Summary._make(None if each is None else each.clone() for each in run_graph())
        forest.check()
        return summary


def _widths_to_capture(forest: DeviceForest) -> list[int]:
    widths = forest.call_widths(forest.legal_counts)
    most = forest.plan.root_actions.width
    if not widths or widths == forest.call_widths([most]):
        return widths
    # One graph that suits every mask, in place of one for each mix of masks.
    return forest.call_widths(range(1, most + 1))
