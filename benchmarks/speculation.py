"""What `speculate` saves: model calls and rows on the table model, and time on networks.

python benchmarks/speculation.py [calls] [speed]
"""

import sys
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from statistics import mean
from typing import Any

from ez.bench import report, speculation
from ez.bench.cases import CASES, Case, Workload
from ez.bench.measure import ModelMeter

ROOTS = 16  # Each is searched alone, and the counts are their means.
TIMED = (
    (Case("PUCT, efficientzero", "mlp", 1, 18, 200, None), {"variant": "efficientzero"}),
    (replace(CASES["resnet"], name="adapter", adapter=True), {}),
    (replace(CASES["control"], name="adapter", adapter=True), {}),
)


def single_searches(case: Case, meter: ModelMeter, **settings: Any) -> Iterator[Any]:
    workload = Workload(case)
    roots, model = workload.network.root(ROOTS), meter.watch(workload.network.recurrent_inference)
    for row in range(ROOTS):
        one = slice(row, row + 1)
        workload.root = replace(
            roots, state=roots.state[one], value=roots.value[one], logits=roots.logits[one]
        )
        yield partial(workload.searcher(model, **settings), seed=row)


def mean_counts(case: Case, **settings: Any) -> str:
    meter = ModelMeter()
    counts = map(meter.calls_and_rows, single_searches(case, meter, **settings))
    calls, rows = map(mean, zip(*counts, strict=True))
    return f"{calls:.1f} / {rows:,.0f}"


def mean_depth(case: Case, **settings: Any) -> str:
    """No guess can make fewer calls than the tree is deep."""
    trees = (run(keep_tree=True).tree for run in single_searches(case, ModelMeter(), **settings))
    return f"{mean(int(tree.arrays().depth.max()) for tree in trees):.1f}"


def calls() -> None:
    table = []
    for top in (None, 16):
        for variant in ("efficientzero", "mctx"):
            for simulations in (50, 800):
                case = Case("", "table", 1, 18, simulations, top)
                row = {"search": "Gumbel" if top else "PUCT", "variant": variant}
                row["simulations"] = str(simulations)
                row["depth"] = mean_depth(case, variant=variant, leaves_per_call=1)
                row["whole rounds"] = mean_counts(case, variant=variant) if top else ""
                for speculate in (0, 4, 8, 16, 32, 64):
                    row[f"speculate={speculate}"] = mean_counts(
                        case, variant=variant, leaves_per_call=1, speculate=speculate
                    )
                table.append(row)
    print(f"Calls / rows at one root, with one leaf a call\n\n{report.table(table)}\n")


def searcher(
    workload: Workload, settings: dict[str, Any], speculate: int, meter: ModelMeter | None
) -> Any:
    model = workload.network.recurrent_inference
    return workload.searcher(meter and meter.watch(model), speculate=speculate, **settings)


def speed() -> None:
    for case, settings in TIMED:
        table = speculation.sweep(partial(searcher, Workload(case), settings), rounds=5)
        print(f"{case.name}, {case.model}, {case.shape}\n\n{report.table(table)}\n")
    print(report.machine_line())


if __name__ == "__main__":
    parts = {"calls": calls, "speed": speed}
    if not set(sys.argv[1:]) <= set(parts):
        sys.exit(__doc__)
    for name in sys.argv[1:] or parts:
        parts[name]()
