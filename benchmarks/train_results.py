"""Makes the runs of docs/results.md, then prints its table and draws its picture.

    python benchmarks/train_results.py [--runs DIR] [--picture FILE] [EXPERIMENT ...]

Finished runs are kept and stopped ones resumed, so it can be started again at any time.
"""

import argparse
import json
from pathlib import Path
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from ez.train.config import load_config
from ez.train.runs.evaluation import mean_return, open_environments
from ez.train.runs.folder import read_metrics
from ez.train.runs.loop import resume, train


class Experiment(NamedTuple):
    config: str
    seeds: int = 1
    overrides: str = ""


EXPERIMENTS = {
    "cartpole": Experiment("cartpole", seeds=5),
    "bare_targets": Experiment("cartpole", overrides="search_targets=false"),
    "no_search": Experiment("cartpole", overrides="search.num_simulations=0"),
    "pendulum": Experiment("pendulum", seeds=3),
    "dmc": Experiment("dmc_cartpole_swingup", seeds=2),
    "minatar": Experiment("minatar_breakout"),
    # The full network, with as little else as shows that it learns on a CPU.
    "atari": Experiment(
        "atari",
        overrides="steps=1200 warmup_steps=400 updates_per_round=1 batch_size=16 threads=1 "
        "reanalyze_per_round=8 eval_episodes=1 max_episode_steps=300",
    ),
}
TARGETS = {"cartpole": 475, "pendulum": -200, "dmc_cartpole_swingup": 750, "minatar_breakout": 10}
ABLATIONS = ("bare_targets", "no_search")
ROW = (
    "| {name} | {seed} | {env_steps:,} | {eval_return:.1f} | {policy_return:.1f} "
    "| {cpu_seconds:.0f} | {seconds:.0f} |"
)


def finished_run(experiment: Experiment, seed: int, folder: Path) -> dict[str, float]:
    if (folder / "summary.json").exists():
        return json.loads((folder / "summary.json").read_text())
    if folder.exists():
        return resume(folder)
    overrides = [*experiment.overrides.split(), f"seed={seed}"]
    return train(load_config(experiment.config, overrides), folder)


def random_return(name: str) -> float:
    config, rng = load_config(name, ["eval_episodes=1000"]), np.random.default_rng(0)
    with open_environments(config, 1) as (env,):
        count = env.spaces.num_actions
    return mean_return(config, lambda seen: rng.integers(count, size=len(seen["observation"])))


def draw(axes: Axes, folder: Path, key: str, label: str, style: str) -> None:
    rows = [row for row in read_metrics(folder) if key in row]
    axes.plot([row["env_steps"] for row in rows], [row[key] for row in rows], style, label=label)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="EXPERIMENT", help=", ".join(EXPERIMENTS))
    parser.add_argument("--runs", type=Path, default=Path("runs/results"))
    parser.add_argument("--picture", type=Path, help="default: results.png among the runs")
    args = parser.parse_args()
    if unknown := set(args.names) - EXPERIMENTS.keys():
        parser.error(f"{', '.join(unknown)} is not one of {', '.join(EXPERIMENTS)}")

    figure = Figure(figsize=(13, 7), layout="constrained")
    panels: dict[str, Axes] = {}
    print("| Experiment | Seed | Steps | With search | Bare policy | CPU s | Wall s |")
    print("|---|--:|--:|--:|--:|--:|--:|")
    for name in args.names or EXPERIMENTS:
        experiment = EXPERIMENTS[name]
        title = f"{experiment.config}, ablations" if name in ABLATIONS else experiment.config
        if title not in panels:
            panels[title] = figure.add_subplot(2, 3, len(panels) + 1, title=title, xlabel="steps")
        axes = panels[title]
        for seed in range(experiment.seeds):
            folder = args.runs / f"{name}-{seed}"
            summary = finished_run(experiment, seed, folder)
            print(ROW.format(name=name, seed=seed, **summary))
            if name == "atari":
                for loss in ("value", "reward", "policy", "consistency"):
                    draw(axes, folder, f"{loss}_loss", loss, "-")
            else:
                label = experiment.overrides or f"seed {seed}"
                draw(axes, folder, "eval_return", label, "o-")
        if name == "atari":
            axes.set_ylabel("loss")
        else:
            axes.set_ylabel("evaluation return")
            axes.axhline(TARGETS[experiment.config], color="grey", linestyle=":")
        axes.locator_params("x", nbins=5)
        axes.legend()
        if name == "minatar":
            print(f"| minatar, random play | | | | {random_return(experiment.config):.2f} | | |")
    figure.savefig(args.picture or args.runs / "results.png", dpi=80)


if __name__ == "__main__":
    main()
