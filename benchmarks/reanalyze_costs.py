"""Measures the memory of `ez reanalyze`, and the share of its time in the model and the search.

    python benchmarks/reanalyze_costs.py runs/cartpole-1 --positions 100000

It repeats a run's episodes under new ids, to that many positions and to ten times as many. Each
job is a process of its own. Options that are not known here go to `ez reanalyze`. Linux only.
"""

import argparse
import itertools
import json
import multiprocessing
import os
import subprocess
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
sys.path.insert(0, str(ROOT))

# The number of files, and how many times --positions each holds.
CASES = {"1x": (1, 1), "10x-files": (10, 1), "10x-one-file": (1, 10), "10x-one-group": (1, 10)}


def write_data(run: Path, folder: Path, case: str, positions: int) -> None:
    import pyarrow.parquet as pq

    from ez.data.episodes import read_folder, write_episodes

    stored = itertools.cycle(read_folder(run / "episodes"))
    supply = (replace(episode, id=number) for number, episode in enumerate(stored))
    files, times = CASES[case]
    folder.mkdir()
    for number in range(files):
        episodes, rows = [], 0
        while rows < times * positions:
            episodes.append(next(supply))
            rows += len(episodes[-1]) + 1
        path = folder / f"{number}.parquet"
        write_episodes(path, episodes)
        if case == "10x-one-group":  # As other writers do: a reader cannot go group by group.
            pq.write_table(pq.read_table(path), path, row_group_size=rows)


def measure(run: Path, case: str, positions: int, options: list[str]) -> dict[str, float]:
    with tempfile.TemporaryDirectory() as scratch:
        episodes, out = Path(scratch, "episodes"), Path(scratch, "targets")
        # Written elsewhere, because a child's peak memory starts at that of its parent.
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as writer:
            writer.submit(write_data, run, episodes, case, positions).result()
        paths = ["--checkpoint", str(run), "--episodes", str(episodes), "--out", str(out)]
        command = [sys.executable, "-m", "ez", "reanalyze", "--json", *paths, *options]
        with subprocess.Popen(command, cwd=ROOT, stdout=subprocess.PIPE) as job:
            _, status, usage = os.wait4(job.pid, 0)
            if status:
                sys.exit("ez reanalyze failed")
            summary = json.loads(job.communicate()[0])
    seconds = usage.ru_utime + usage.ru_stime
    return summary | {"cpu_seconds": seconds, "mebibytes": usage.ru_maxrss / 1024}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run", type=Path, help="the folder of an ez train run")
    parser.add_argument("--positions", type=int, default=100_000)
    parser.add_argument("--cases", nargs="+", choices=CASES, default=list(CASES))
    args, options = parser.parse_known_args()

    print("| Data | Positions | CPU seconds | Peak MiB | In the search |\n|---|---|---|---|---|")
    for case in args.cases:
        found = measure(args.run.resolve(), case, args.positions, options)
        print(
            f"| {case} | {found['positions']:,} | {found['cpu_seconds']:.1f} | "
            f"{found['mebibytes']:.0f} | {found['search_seconds'] / found['seconds']:.0%} |",
            flush=True,
        )


if __name__ == "__main__":
    main()
