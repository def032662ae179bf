"""Makes the runs of docs/results.md, then prints its table and draws its picture.

    python benchmarks/train_results.py [--runs DIR] [--picture FILE] [EXPERIMENT ...]

Finished runs are kept and stopped ones resumed, so it can be started again at any time. `ray`
starts Ray, so it runs only when named, or when its run is already there.
"""

import argparse
import json
import math
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from matplotlib.axes import Axes
from matplotlib.figure import Figure

import ez
from ez.train.config.loading import load_config
from ez.train.learners import make_learner
from ez.train.returns import mean_return
from ez.train.runs.evaluation import torch_settings
from ez.train.runs.folder import read_metrics


class Experiment(NamedTuple):
    config: str
    seeds: range = range(1)
    overrides: str = ""
    panel: str = ""  # Experiments with the same one are drawn together.
    teacher: str = ""  # The stock config whose run gives the episodes.
    actors: int | None = None


VARIANTS = "cartpole, variants"
ABLATION = "discount=0.98 sticky_exploration=0.3 search.c_scale=0.01"
EXPERIMENTS = {
    "cartpole": Experiment("cartpole", range(100, 132), "eval_envs=64"),
    "stored": Experiment("cartpole", range(100, 108), "eval_envs=64", VARIANTS, "dqn_cartpole"),
    "ray": Experiment("cartpole", range(100, 108), "eval_envs=64", VARIANTS, actors=2),
    "bare_targets": Experiment("cartpole", range(1), f"{ABLATION} search_targets=false", VARIANTS),
    "no_search": Experiment("cartpole", range(1), f"{ABLATION} search.num_simulations=0", VARIANTS),
    "pendulum": Experiment("pendulum", range(3)),
    "dmc": Experiment("dmc_cartpole_swingup"),
    "minatar": Experiment("minatar_breakout", range(3)),
    # The full network, with as little else as shows that it learns on a CPU.
    "atari": Experiment(
        "atari",
        overrides="steps=1200 warmup_steps=400 updates_per_round=1 batch_size=16 threads=1 "
        "reanalyze_per_round=8 eval_episodes=1 max_episode_steps=300",
    ),
    "alphazero_tic_tac_toe": Experiment("alphazero_tic_tac_toe", range(3)),
    "muzero_tic_tac_toe": Experiment("muzero_tic_tac_toe", range(3)),
    "alphazero_connect_four": Experiment("alphazero_connect_four", range(7, 8)),
}
ROW = (
    "| {name} | {seed} | {env_steps:,} | {eval_return:.4g} | {policy_return:.4g} "
    "| {cpu_seconds:.0f} |"
)


def finished_run(experiment: Experiment, seed: int, folder: Path) -> dict[str, Any]:
    if (folder / "summary.json").exists():
        return json.loads((folder / "summary.json").read_text())
    cluster = {"ray": "local", "actors": experiment.actors} if experiment.actors else {}
    if folder.exists():
        return ez.train.resume(folder, **cluster)
    overrides = [*experiment.overrides.split(), f"seed={seed}"]
    if experiment.teacher:
        episodes = folder.with_name(f"{experiment.teacher}-{seed}")
        finished_run(Experiment(experiment.teacher), seed, episodes)
        overrides.append(f"episodes={json.dumps(str(episodes))}")
    return ez.train.run(experiment.config, out=folder, overrides=overrides, **cluster)


def untrained_result(name: str, path: Path) -> dict[str, float]:
    """The final report of a network that has learned nothing: what search alone achieves."""
    if not path.exists():
        config = load_config(name)
        torch.manual_seed(0)
        with torch_settings(config), config.open(1, config.seed) as (env,):
            path.write_text(json.dumps(make_learner(config, env.spaces, 1).evaluate(0)))
    return json.loads(path.read_text())


def random_return(name: str) -> float:
    config, rng = load_config(name, ["eval_episodes=1000"]), np.random.default_rng(0)
    with config.open(1, config.seed) as (env,):
        count = env.spaces.num_actions
    return mean_return(config, lambda seen: rng.integers(count, size=len(seen["observation"])))


def draw(axes: Axes, folder: Path, key: str, label: str, style: str) -> None:
    rows = [row for row in read_metrics(folder) if key in row]
    axes.plot([row["env_steps"] for row in rows], [row[key] for row in rows], style, label=label)


def report(name: str, runs: Path, axes: Axes) -> None:
    experiment = EXPERIMENTS[name]
    for seed in experiment.seeds:
        folder = runs / f"{name}-{seed}"
        print(ROW.format(name=name, seed=seed, **finished_run(experiment, seed, folder)))
        if name == "atari":
            for loss in ("value", "reward", "policy", "consistency"):
                draw(axes, folder, f"{loss}_loss", loss, "-")
        elif experiment.config == "cartpole":  # Its seeds are too many for a colour each.
            label = name if seed == experiment.seeds[0] else ""
            draw(axes, folder, "eval_return", label, f"C{list(EXPERIMENTS).index(name)}.-")
        else:
            draw(axes, folder, "eval_return", f"seed {seed}", "o-")
    if name == "minatar":
        print(f"| minatar, random play | | | | {random_return(experiment.config):.2f} | |")
    if "zero" in name:
        results = untrained_result(experiment.config, runs / f"{name}-untrained.json")
        print("| untrained | | 0 | {eval_return:.4g} | {policy_return:.4g} | |".format(**results))
        axes.axhline(results["eval_return"], color="grey", linestyle=":", label="untrained")
    axes.set_ylabel("loss" if name == "atari" else "evaluation return")
    axes.locator_params("x", nbins=5)
    axes.legend(fontsize="small")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="EXPERIMENT", help=", ".join(EXPERIMENTS))
    parser.add_argument("--runs", type=Path, default=Path("runs/results"))
    parser.add_argument("--picture", type=Path, help="default: results.png among the runs")
    args = parser.parse_args()
    if unknown := set(args.names) - EXPERIMENTS.keys():
        parser.error(f"{', '.join(unknown)} is not one of {', '.join(EXPERIMENTS)}")
    names = args.names or [n for n in EXPERIMENTS if n != "ray" or (args.runs / "ray-100").exists()]

    titles = {name: EXPERIMENTS[name].panel or EXPERIMENTS[name].config for name in names}
    rows = math.ceil(len(set(titles.values())) / 3)
    figure = Figure(figsize=(13, 3.3 * rows), layout="constrained")
    panels = {
        title: figure.add_subplot(rows, 3, number, title=title, xlabel="steps")
        for number, title in enumerate(dict.fromkeys(titles.values()), 1)
    }
    print("| Experiment | Seed | Steps | With search | Bare policy | CPU s |")
    print("|---|--:|--:|--:|--:|--:|")
    for name, title in titles.items():
        report(name, args.runs, panels[title])
    figure.savefig(args.picture or args.runs / "results.png", dpi=80)


if __name__ == "__main__":
    main()
