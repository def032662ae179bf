"""Trains the `dmc` config on DeepMind Control, and prints the tables of docs/results.md.

    python benchmarks/control_suite.py suite [--seeds N ...] [--picture FILE] [TASK ...]
    python benchmarks/control_suite.py search [--seeds N ...] [TASK ...]

`suite` plays the twenty tasks of EfficientZero V2's paper. `search` compares the config with
itself without any search. Finished runs are kept in --runs, and stopped ones are resumed. To use
more cores, start it several times with different tasks, and at last with all of them.
"""

import argparse
import math
from pathlib import Path
from statistics import mean
from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from train_results import Experiment, finished_run

from ez.train.config.loading import load_config
from ez.train.runs.folder import read_metrics

EASY = """ball_in_cup-catch cartpole-balance cartpole-balance_sparse cartpole-swingup finger-spin
pendulum-swingup reacher-easy reacher-hard walker-stand walker-walk"""
HARD = """acrobot-swingup cartpole-swingup_sparse cheetah-run finger-turn_easy finger-turn_hard
hopper-hop hopper-stand quadruped-run quadruped-walk walker-run"""
FRAMES = dict.fromkeys(EASY.split(), 100_000) | dict.fromkeys(HARD.split(), 200_000)
COMPARED = ["finger-spin", "cheetah-run", "walker-walk"]
# No search gives the values a reward then, so they learn from three steps of real play instead.
NO_SEARCH = (
    "search.num_simulations=0 search.reanalyze_simulations=0 search_value_weight=0 td_steps=3"
)
REPEAT = load_config("dmc").action_repeat
PANELS_IN_A_ROW = 5


def trained(task: str, frames: int, seed: int, runs: Path, search: bool = True) -> dict[str, Any]:
    overrides = f"env=dm_control/{task}-v0 steps={frames // REPEAT} {'' if search else NO_SEARCH}"
    folder = runs / f"{task}-{frames}-{seed}{'' if search else '-no-search'}"
    return finished_run(Experiment("dmc", overrides=overrides), seed, folder) | {"folder": folder}


def listed(summaries: list[dict[str, Any]], key: str) -> str:
    return ", ".join(f"{summary[key]:,.0f}" for summary in summaries)


def draw(axes: Axes, task: str, summaries: list[dict[str, Any]]) -> None:
    """The episodes played in training as a line, and the final return as a dot."""
    for number, summary in enumerate(summaries):
        rows = [row for row in read_metrics(summary["folder"]) if "train_return" in row]
        frames = [row["env_steps"] * REPEAT for row in rows]
        axes.plot(frames, [row["train_return"] for row in rows], f"C{number}-", alpha=0.5)
        axes.plot(FRAMES[task], summary["eval_return"], f"C{number}o")
    axes.set(title=task, xlabel="frames", ylim=(0, 1020))
    axes.locator_params("x", nbins=3)


def suite(tasks: list[str], seeds: list[int], runs: Path, picture: Path) -> None:
    rows, every = math.ceil(len(tasks) / PANELS_IN_A_ROW), []
    figure = Figure(figsize=(13, 2.4 * rows), layout="constrained")
    print("| Task | Frames | With search | Bare policy | CPU s |\n|---|--:|--:|--:|--:|")
    for number, task in enumerate(tasks, 1):
        every += (summaries := [trained(task, FRAMES[task], seed, runs) for seed in seeds])
        cells = [listed(summaries, key) for key in ("eval_return", "policy_return", "cpu_seconds")]
        print(f"| `{task}` | {FRAMES[task]:,} | {' | '.join(cells)} |", flush=True)
        draw(figure.add_subplot(rows, PANELS_IN_A_ROW, number), task, summaries)
    searched, bare = (mean(run[key] for run in every) for key in ("eval_return", "policy_return"))
    print(f"| Mean | | {searched:.0f} | {bare:.0f} | |")
    figure.savefig(picture, dpi=80)


def compare(tasks: list[str], seeds: list[int], runs: Path) -> None:
    """Without a search, the policy's mean does the playing."""
    print("| Task | With search | Its bare policy | Trained without search | Gain |")
    print("|---|--:|--:|--:|--:|")
    for task in tasks:
        searched = [trained(task, 100_000, seed, runs) for seed in seeds]
        plain = [trained(task, 100_000, seed, runs, search=False) for seed in seeds]
        columns = [(searched, "eval_return"), (searched, "policy_return"), (plain, "policy_return")]
        means = [mean(run[key] for run in summaries) for summaries, key in columns]
        cells = [f"{m:.0f} ({listed(*column)})" for m, column in zip(means, columns, strict=True)]
        print(f"| `{task}` | {' | '.join(cells)} | {means[0] / means[2] - 1:+.0%} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("table", choices=["suite", "search"])
    parser.add_argument("tasks", nargs="*", metavar="TASK")
    parser.add_argument("--seeds", nargs="+", type=int, help="default: 31, or 31 to 36 for search")
    parser.add_argument("--runs", type=Path, default=Path("runs/control"))
    parser.add_argument("--picture", type=Path, help="default: control.png among the runs")
    args = parser.parse_intermixed_args()
    if unknown := set(args.tasks) - FRAMES.keys():
        parser.error(f"{', '.join(unknown)} is not one of {', '.join(FRAMES)}")
    if args.table == "search":
        compare(args.tasks or COMPARED, args.seeds or [*range(31, 37)], args.runs)
    else:
        picture = args.picture or args.runs / "control.png"
        suite(args.tasks or list(FRAMES), args.seeds or [31], args.runs, picture)


if __name__ == "__main__":
    main()
