"""Measures what a refusal costs, and what ten times the work costs. Linux only.

    python benchmarks/limits.py refusals
    python benchmarks/limits.py growth

Each command runs in a fork of this process, after a short run has imported all that it needs. The
figures are the fork's CPU seconds, and its peak resident memory above this process's.
"""

import argparse
import io
import os
import resource
import sys
import tempfile
from collections.abc import Callable
from contextlib import redirect_stderr, redirect_stdout
from pathlib import Path
from typing import NamedTuple

import numpy as np
import psutil
import pyarrow as pa
import pyarrow.parquet as pq

from ez import cli

LIGHT = "warmup_steps=16 eval_episodes=1 eval_every=1000000 updates_per_round=1 batch_size=16"
REANALYZE = "reanalyze --checkpoint run --out targets --episodes"
# With the MiB of address space that the command may add, if that is capped.
REFUSALS = {
    "A config of nested aliases": ("train aliases.yaml", None),
    "A config nested 600 deep": ("train deep.yaml", None),
    "`num_envs=100000000`": ("train cartpole num_envs=100000000", None),
    "`threads=100000`": ("train cartpole threads=100000", None),
    "`network.hidden_size=1000000000`": ("train cartpole network.hidden_size=1000000000", None),
    "A network of 4 billion parameters": ("train dqn_cartpole hidden_size=65536", 500),
    "`replay_capacity=1e12`": ("train cartpole replay_capacity=1e12", None),
    "A 2 GiB checkpoint, with 500 MiB left": ("eval large.safetensors", 500),
    "A small file with an episode of 800 MiB, likewise": (f"{REANALYZE} vast", 500),
}
# With the smaller number.
GROWTH = {
    "`ez train cartpole`, steps": (f"train cartpole {LIGHT} stop_return=null steps={{}}", 1000),
    "`ez train dqn_cartpole`, steps": (
        f"train dqn_cartpole {LIGHT} stop_return=null steps={{}}",
        5000,
    ),
    "`ez eval`, episodes": ("eval run eval_episodes={}", 320),
    "`ez plan`, episodes": ("plan CartPole-v1 --simulations 0 --episodes {}", 100),
    "`ez plan --video`, steps": (
        "plan MountainCar-v0 --simulations 0 --video a.gif --max-steps {}",
        20,
    ),
}


class Cost(NamedTuple):
    exit_code: int
    seconds: float
    mebibytes: float


def forked(work: Callable[[], int | None], cap: int | None = None) -> Cost:
    before = psutil.Process().memory_info()
    if not (child := os.fork()):
        exit_code = 1
        try:
            if cap:
                resource.setrlimit(resource.RLIMIT_AS, (before.vms + cap * 2**20,) * 2)
            exit_code = work() or 0
        finally:
            os._exit(exit_code)
    _, status, usage = os.wait4(child, 0)
    # A fork shares its parent's libraries, whose pages count only once it touches them.
    added = usage.ru_maxrss / 1024 - (before.rss - before.shared) / 2**20
    return Cost(os.waitstatus_to_exitcode(status), usage.ru_utime + usage.ru_stime, added)


def ez(command: str) -> int:
    with open("stderr", "w") as log, redirect_stderr(log), redirect_stdout(io.StringIO()):
        return cli.main(command.split())


def write_inputs() -> None:
    levels = (f"  a{i + 1}: &a{i + 1} [{f'*a{i},' * 9}]\n" for i in range(8))
    Path("aliases.yaml").write_text("env: A\nenv_kwargs:\n  a0: &a0 x\n" + "".join(levels))
    Path("deep.yaml").write_text("env: " + "[" * 600 + "]" * 600)
    with open("large.safetensors", "wb") as file:
        file.truncate(2**31)
    rows, frame = 800, pa.array(np.zeros(2**18, np.float32))
    cells = pa.chunked_array([pa.ListArray.from_arrays([0, len(frame)], frame)] * rows)
    columns = dict.fromkeys(["episode", "action", "reward", "terminated"], [0] * rows)
    Path("vast").mkdir()
    table = pa.table(columns | {"step": range(rows), "observation": cells})
    pq.write_table(table, "vast/0.parquet", row_group_size=50)


def refusals() -> None:
    assert forked(write_inputs).exit_code == 0
    print("| Input | CPU seconds | MiB |\n|---|---|---|")
    for name, (command, cap) in REFUSALS.items():
        cost = forked(lambda command=command: ez(command), cap)
        print(Path("stderr").read_text().splitlines()[-1], file=sys.stderr)
        assert cost.exit_code == 2
        print(f"| {name} | {cost.seconds:.2f} | {cost.mebibytes:.0f} |", flush=True)


def growth() -> None:
    print("| Work | From, to | CPU seconds | MiB |\n|---|---|---|---|")
    for name, (command, count) in GROWTH.items():
        small, large = (
            forked(lambda given=command.format(size): ez(given))  # noqa: B008
            for size in (count, 10 * count)
        )
        assert small.exit_code == large.exit_code == 0, Path("stderr").read_text()
        print(
            f"| {name} | {count:,}, {10 * count:,} | {small.seconds:.1f}, {large.seconds:.1f} | "
            f"{small.mebibytes:.0f}, {large.mebibytes:.0f} |",
            flush=True,
        )


def main() -> None:
    tables = {"refusals": refusals, "growth": growth}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("table", choices=tables)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)
        assert ez(f"train cartpole {LIGHT} steps=200 --out run") == 0
        tables[args.table]()


if __name__ == "__main__":
    main()
