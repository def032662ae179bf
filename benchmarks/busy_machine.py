"""Default threads against one thread, on an idle machine and with half of its cores kept busy.

python benchmarks/busy_machine.py [CASE]
"""

import subprocess
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import numpy as np
import torch

from ez.bench import report
from ez.bench.cases import CASES, Workload
from ez.bench.measure import timed

# Short turns, so that both settings see the same drift in the machine's speed.
ROUNDS = 60
SEARCHES_IN_A_TURN = 5
# It ends by itself if this script is killed.
SPIN = "import os\nparent = os.getppid()\nprint(flush=True)\nwhile os.getppid() == parent: pass"


@contextmanager
def busy_cores(count: int) -> Iterator[None]:
    with ExitStack() as stack:
        for _ in range(count):
            spinner = subprocess.Popen([sys.executable, "-c", SPIN], stdout=subprocess.PIPE)
            stack.enter_context(spinner)
            stack.callback(spinner.kill)
            assert spinner.stdout is not None
            spinner.stdout.readline()
        yield


def measure(workload: Workload, busy: int) -> dict[str, Any]:
    trials = {threads: timed(workload.searcher(threads=threads)) for threads in (None, 1)}
    samples: dict[int | None, list[float]] = {threads: [] for threads in trials}
    with busy_cores(busy):
        for _ in range(ROUNDS):
            for threads, trial in trials.items():
                trial()
                samples[threads] += [trial() for _ in range(SEARCHES_IN_A_TURN)]
    default, one = (1e3 * np.percentile(samples[threads], [50, 95]) for threads in trials)
    return {
        "busy cores": busy,
        "one thread, ms": one[0],
        "default threads, ms": default[0],
        "ratio of medians": default[0] / one[0],
        "ratio at the 95th percentile": default[1] / one[1],
    }


if __name__ == "__main__":
    workload = Workload(CASES[sys.argv[1] if sys.argv[1:] else "puct"])
    half = max(1, torch.get_num_threads() // 2)
    print(report.table(measure(workload, busy) for busy in (0, half)), end="\n\n")
    print(report.machine_line())
