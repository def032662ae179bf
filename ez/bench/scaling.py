"""How time and memory grow with threads, roots and simulations."""

import time
from dataclasses import replace
from typing import Any

import numpy as np
import torch

import ez

from .cases import CASES, DISCOUNT, Case, Workload
from .measure import Trial, alternate, timed
from .memory import peak_bytes


def tree_work(workload: Workload, search: ez.Search) -> Trial:
    """The time inside `ez.Trees` alone, without the model and the states."""
    case = workload.case
    root: Any = workload.root

    def trial() -> float:
        start = time.perf_counter()
        trees = ez.Trees(search, value=root.value, logits=root.logits)
        pool = np.empty(trees.num_slots, np.int64)
        pool[: case.roots] = root.state
        while (leaves := trees.traverse()) is not None:
            paused = time.perf_counter()
            state, action = torch.from_numpy(pool[leaves.parent]), torch.from_numpy(leaves.action)
            step = workload.network.recurrent_inference(state, action)
            pool[leaves.child] = step.state.numpy()
            start += time.perf_counter() - paused
            trees.backup(reward=step.reward, value=step.value, logits=step.logits)
        trees.result()
        return time.perf_counter() - start

    return trial


def _path_length(workload: Workload) -> int:
    """The sum of all leaves' depths."""
    root: Any = workload.root
    depths = []

    def model(state: Any, action: torch.Tensor) -> ez.Step:
        step = workload.network.recurrent_inference(state[0], action)
        depths.append(int((state[1] + 1).sum()))
        return replace(step, state=(step.state, state[1] + 1))

    search = ez.GumbelSearch(num_simulations=workload.case.simulations, discount=DISCOUNT)
    search(model, replace(root, state=(root.state, torch.zeros_like(root.state))), seed=0)
    return sum(depths)


def _growth(small: Case, large: Case, rounds: int) -> dict[str, Any]:
    workloads = {"small": Workload(small), "large": Workload(large)}
    cpu = torch.device("cpu")
    seconds = alternate({name: timed(w.searcher(), cpu) for name, w in workloads.items()}, rounds)
    before, after = (peak_bytes(w.searcher(), cpu) for w in workloads.values())
    return {
        "change": f"{small.shape} to {large.shape}",
        "time": seconds["large"] / seconds["small"],
        "memory": after / before if after and before else None,
        "path_length": _path_length(workloads["large"]) / _path_length(workloads["small"]),
    }


def measure_scaling(rounds: int) -> dict[str, list[dict[str, Any]]]:
    """Gains from a second thread of ours, with torch's left alone; and tenfold sizes."""
    reanalyze = Workload(CASES["reanalyze"])
    search = ez.GumbelSearch(num_simulations=reanalyze.case.simulations, discount=DISCOUNT)
    pairs = {
        "reanalyze, tree work": [tree_work(reanalyze, replace(search, threads=n)) for n in (1, 2)]
    }
    for case in CASES.values():
        if not case.adapter:
            workload = Workload(case)
            pairs[case.name] = [
                timed(workload.searcher(threads=n), workload.device) for n in (1, 2)
            ]

    threads = []
    for name, (one, two) in pairs.items():
        seconds = alternate({"one": one, "two": two}, rounds)
        threads.append({"case": name, "two_threads_gain": seconds["one"] / seconds["two"]})

    standard = CASES["standard"]
    growth = [
        _growth(replace(standard, roots=1024), replace(standard, roots=10240), rounds),
        _growth(standard, replace(standard, simulations=500), rounds),
    ]
    return {"threads": threads, "growth": growth}
