"""One call of a search: checks its arguments, and runs it where its trees are to live."""

from typing import Any

import numpy as np
import torch

from ..core.fields import check_options
from ..core.models import functions_by_kind
from ..core.plan import make_plan, root_shape
from ..core.records import Options, Root
from ..core.settings import Settings
from ..core.tensors import CPU, draw_seed
from ..states.pool import Example
from ..tree.result import Result, result_of
from ..tree.reuse import open_tree
from ..tree.search_tree import SearchTree
from .batches import deadline_after
from .device import search_on_device
from .loop import search_on_host


def run_search(
    settings: Settings,
    model: Any,
    root: Root,
    options: Options,
    keep_tree: bool,
    tree: SearchTree | None,
    time_limit: float | None,
) -> Result:
    deadline = deadline_after(time_limit)
    if not isinstance(root, Root):
        raise TypeError(f"root must be an ez.Root, not {type(root).__name__}")
    models = functions_by_kind(model)
    shape = root_shape(settings, root)
    check_options(options, settings, shape[0])
    plan = make_plan(settings, root, shape, options, chance=len(models) > 1)
    example = Example(root.state, "Root.state", plan.num_roots)
    device = example.device("Root.state") or _device_of_predictions(root)
    if options.seed is None:
        explores = options.explore is True or np.any(options.explore)
        is_random = explores or settings.sampling is not None or plan.chance
        options.seed = draw_seed() if is_random else 0

    try:
        with torch.set_grad_enabled(False):  # As `no_grad`, in half the time.
            if settings.on_device:
                needs_host = {
                    "Stochastic models": plan.chance,
                    "keep_tree and tree=": keep_tree or tree is not None,
                    "Calls with a time_limit": deadline is not None,
                    "Root.candidates": root.candidates is not None,
                    "States with Objects or NumPy arrays": not all(
                        map(torch.is_tensor, example.leaves.values())
                    ),
                }
                _refuse_on_device(needs_host)
                return result_of(search_on_device(plan, model, root, example, options, device))
            kept, plan = (None, plan) if tree is None else open_tree(tree, plan, root.state)
            return search_on_host(
                plan, models, root, example, options, device, kept, keep_tree, deadline
            )
    finally:
        # Weights that autocast cached without autograd would get no gradient in a later loss.
        torch.clear_autocast_cache()


def _device_of_predictions(root: Root) -> torch.device:
    proposal = root.proposal if isinstance(root.proposal, (tuple, list)) else ()
    predictions = (root.logits, *proposal, root.value)
    return next((each.device for each in predictions if isinstance(each, torch.Tensor)), CPU)


def _refuse_on_device(needs_host: dict[str, bool]) -> None:
    for feature, is_used in needs_host.items():
        if is_used:
            raise ValueError(f'{feature} need the host\'s trees: use tree_device="auto" or "cpu"')
