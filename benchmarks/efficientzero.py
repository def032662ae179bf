"""What `speculate` and whole rounds gain in the EfficientZero V2 adapter, on networks of its sizes.

    python benchmarks/efficientzero.py

It takes the CPU time of one thread, which other work on the machine disturbs least.
"""

from dataclasses import replace
from functools import partial
from time import process_time
from timeit import timeit

import torch

from ez.bench import report
from ez.bench.cases import CASES, Workload
from ez.bench.measure import ModelMeter, alternate

ROWS = (("resnet", 1), ("resnet", 4), ("resnet", 32), ("control", 4), ("control", 256))
KEYS = {
    "default": {},
    **{f"speculate={count}": {"speculate": count} for count in (1, 3, 7, 15)},
    "whole rounds": {"leaves_per_call": None},
}


def measure(name: str, roots: int) -> dict[str, str]:
    workload, meter = Workload(replace(CASES[name], roots=roots, adapter=True)), ModelMeter()
    watched = meter.watch(workload.network.recurrent_inference)
    searches = {label: workload.searcher(**keys) for label, keys in KEYS.items()}
    clock = partial(timeit, timer=process_time, number=1)
    seconds = alternate({label: partial(clock, run) for label, run in searches.items()}, rounds=7)

    row = {"network": name, "roots": str(roots), "ms": f"{1000 * seconds['default']:.1f}"}
    for label, keys in KEYS.items():
        calls, rows = meter.calls_and_rows(workload.searcher(watched, **keys))
        row[label] = f"{seconds['default'] / seconds[label]:.2f}× ({calls} calls, {rows} rows)"
    return row


if __name__ == "__main__":
    torch.set_num_threads(1)
    print(report.table(measure(*row) for row in ROWS), end="\n\n")
    print(report.machine_line())
