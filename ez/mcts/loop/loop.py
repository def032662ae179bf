"""The story of a search: start, choose leaves, gather their parents' states, call the model, store
the new states, back up, and finish."""

from time import perf_counter

import torch

from ..core.limits import MemoryBudget, host_memory
from ..core.models import require_step
from ..core.plan import AFTERSTATE, DECISION, Plan
from ..core.records import Model, Options, Root
from ..core.seams import Forest, Link
from ..core.settings import Settings
from ..core.tensors import conform_cpu, device_memory
from ..host.forest import HostForest
from ..states.pool import Example, States
from ..tree.result import Result, result_of
from ..tree.reuse import Kept
from ..tree.search_tree import SearchTree
from .batches import fit_batch
from .links import link_to, summary_as_tensors


def simulate(
    forest: Forest,
    link: Link,
    states: States,
    models: tuple[Model, ...],
    settings: Settings,
    deadline: float | None = None,
) -> None:
    """The only search loop. `models` has the function that makes each kind of node."""
    limits_rows = settings.max_batch is not None or settings.batch_sizes is not None
    while (requests := forest.choose()) is not None:
        if limits_rows:
            requests = fit_batch(requests, settings)
        inputs = link.send(requests)
        parents = states.gather(requests, inputs)
        if deadline is not None and perf_counter() >= deadline:
            return
        step = models[requests.kind](parents, inputs.action)
        try:
            states.put(requests, require_step(step).state)
            forest.backup(requests, link.receive(step))
        except (TypeError, ValueError) as error:
            if len(models) == 1:
                raise
            function = "decision" if requests.kind == AFTERSTATE else "chance"
            raise type(error)(f"From Stochastic.{function}: {error}") from None
        del parents, step  # The next call can then have their memory.


def search_on_host(
    plan: Plan,
    models: tuple[Model, ...],
    root: Root,
    example: Example,
    options: Options,
    device: torch.device,
    kept: Kept | None,
    keep_tree: bool,
    deadline: float | None,
) -> Result:
    """One search with its trees on the host, and its states on `device` beside the model."""
    threads = plan.settings.threads or torch.get_num_threads()
    memory = MemoryBudget(host_memory())
    states = _store_roots(plan, example, kept, threads, memory, device)
    kept_forest = kept.forest if kept else None
    forest = HostForest(plan, memory, threads, kept_forest, conform_cpu)
    if deadline is not None:
        forest.storage.stop_after(deadline - perf_counter())

    forest.start(root, options, kept_forest)
    simulate(forest, link_to(device), states, models, plan.settings, deadline)
    summary = forest.finish()

    tree = None
    if keep_tree:
        forest.storage.withdraw()  # The time limit can leave leaves unanswered.
        played = summary.action_index.copy()
        tree = SearchTree(forest, states, device, plan.root_actions.width, played)
    return result_of(summary_as_tensors(summary, plan, device), tree)


def _store_roots(
    plan: Plan,
    example: Example,
    kept: Kept | None,
    threads: int,
    memory: MemoryBudget,
    device: torch.device,
) -> States:
    """The kept states stay in their slots, but for the roots', which are replaced."""
    rows = plan.num_roots
    in_use = [kept.forest.slots_used(kind) for kind in (DECISION, AFTERSTATE)] if kept else [rows]
    num_slots = plan.count_slots(max(in_use))
    on_device = memory if device.type == "cpu" else MemoryBudget(device_memory(device))
    states = States(plan.chance, threads, num_slots, memory, on_device)
    pool = states.add_pool(DECISION, example)
    if kept:
        states.take_over(kept.states, in_use)
    pool.put(example.state, 0, rows, rows)
    return states
