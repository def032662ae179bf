"""The time of `tree.arrays()` for a million nodes.

python benchmarks/tree_arrays.py
"""

from dataclasses import replace
from typing import Any

from ez.bench import report
from ez.bench.cases import CASES, Workload
from ez.bench.measure import alternate, timed


def measure(name: str, roots: int, simulations: int) -> dict[str, Any]:
    case = replace(CASES[name], roots=roots, simulations=simulations)
    tree = Workload(case).searcher()(keep_tree=True).tree
    seconds = alternate({name: timed(tree.arrays)}, 5)[name]
    return {"search": case.shape, "nodes": len(tree.arrays().row), "ms": 1e3 * seconds}


if __name__ == "__main__":
    sizes = [("standard", 20_000, 49), ("standard", 1000, 999), ("puct", 20_000, 49)]
    print(report.table(measure(*size) for size in sizes), end="\n\n")
    print(report.machine_line())
