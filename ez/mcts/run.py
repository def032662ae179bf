"""One call of a search: checks it, sets up the trees and the state pool, and runs the loop."""

from typing import Any

import torch

from .device_search import search_on_device
from .drivers import CpuDriver, TransferDriver
from .limits import check_memory
from .loop import ChanceEvaluator, PlainEvaluator, drive
from .nests import named_tensors
from .plan import Plan, make_plan
from .records import Model, Result, Root, Stochastic
from .search_tree import SearchTree, check_reuse, keep
from .searches import Options, Search
from .state_pool import StatePool, bytes_per_row
from .tensors import conform_cpu, device_memory, draw_seed
from .trees import HostTrees
from .value_prefix import PrefixState

_CPU = torch.device("cpu")


def run_search(
    search: Search,
    model: Model | Stochastic,
    root: Root,
    options: Options,
    keep_tree: bool,
    tree: SearchTree | None,
) -> Result:
    if not isinstance(root, Root):
        raise TypeError(f"root must be an ez.Root, not {type(root).__name__}")
    plan = make_plan(search, root, options)
    if isinstance(model, Stochastic):
        if search.sampler is not None or isinstance(root.state, PrefixState):
            raise ValueError("A Stochastic model cannot be used with a sampler or value prefixes")
        plan.settings["chance"] = True
    elif not callable(model):
        raise TypeError(f"model must be callable or an ez.Stochastic, not {type(model).__name__}")
    device, state_bytes = _inspect_state(root, plan.num_roots)
    if options.seed is None:
        is_random = options.explore or search.sampler is not None
        options.seed = draw_seed() if is_random else 0

    try:
        with torch.no_grad():
            if search.tree_device != "cuda":
                return _search_on_host(
                    plan, model, root, options, device, state_bytes, keep_tree, tree
                )
            if isinstance(model, Stochastic) or keep_tree or tree is not None:
                raise ValueError(
                    "Stochastic models, keep_tree and tree= need the host's trees: "
                    'use tree_device="auto" or "cpu"'
                )
            return Result(**search_on_device(plan, model, root, options, device, state_bytes))
    finally:
        # Weights that autocast cached without autograd would get no gradient in a later loss.
        torch.clear_autocast_cache()


def _inspect_state(root: Root, num_roots: int) -> tuple[torch.device, int]:
    """The root's device, and the bytes in one row of its state."""
    tensors = named_tensors(root.state, "Root.state")
    if not tensors:
        predictions = (root.logits, *(root.proposal or ()), root.value)
        return next((x.device for x in predictions if isinstance(x, torch.Tensor)), _CPU), 0
    device = tensors[0][1].device
    size = 0
    for path, tensor in tensors:
        if tensor.ndim == 0 or tensor.shape[0] != num_roots:
            raise ValueError(f"{path} must have {num_roots} rows, not shape {list(tensor.shape)}")
        if tensor.device != device:
            raise ValueError(f"{path} is on {tensor.device}, but {tensors[0][0]} is on {device}")
        size += bytes_per_row(tensor)
    return device, size


def _needs_transfers(device: torch.device) -> bool:
    return device != _CPU


def _search_on_host(
    plan: Plan,
    model: Model | Stochastic,
    root: Root,
    options: Options,
    device: torch.device,
    state_bytes: int,
    keep_tree: bool,
    tree: SearchTree | None,
) -> Result:
    kept = None if tree is None else check_reuse(tree, plan, root)
    transfers = _needs_transfers(device)
    if transfers:
        check_memory(plan.num_roots * plan.max_nodes * state_bytes, device_memory(device))
    trees = HostTrees(
        plan,
        root,
        options,
        threads=plan.search.threads or torch.get_num_threads(),
        conform=conform_cpu,
        kept=kept.forest if kept else None,
        kept_slots=kept.num_slots if kept else 0,
        host_bytes_per_slot=0 if transfers else state_bytes,
    )

    def make_pool(example: Any) -> StatePool:
        return StatePool(example, trees.num_slots, None if transfers else trees.threads)

    states = make_pool(root.state)
    if kept:
        states.store(kept.states, 0, kept.num_slots)
    states.store(root.state, 0, plan.num_roots)

    driver = TransferDriver(trees, device) if transfers else CpuDriver(trees)
    afterstates, num_outcomes = None, 0
    if isinstance(model, Stochastic):
        evaluator = ChanceEvaluator(model, trees, device, states, make_pool)
        if kept and kept.num_outcomes:
            evaluator.num_outcomes = kept.num_outcomes
            evaluator.afterstates = make_pool(kept.afterstates)
            evaluator.afterstates.store(kept.afterstates, 0, kept.num_slots)
        drive(driver, evaluator)
        afterstates, num_outcomes = evaluator.afterstates, evaluator.num_outcomes
    else:
        drive(driver, PlainEvaluator(model, states, plan, device))

    fields = driver.result()
    if keep_tree:
        fields["tree"] = keep(trees, states, afterstates, num_outcomes, fields, kept)
    return Result(**fields)
