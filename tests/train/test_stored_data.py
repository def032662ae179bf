"""Learning from stored episodes, and from the targets that `ez reanalyze` gave them."""

import shutil
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
import pytest
from toy_tasks import quick_config

import ez
from ez.train.config import make_config
from ez.train.runs.evaluation import open_environments
from ez.train.runs.folder import RunFolder
from ez.train.runs.loop import IN_PROCESS, Run, resume, train

STORED = Path(__file__).parents[1] / "compat" / "release-0.1" / "runs"
OFFLINE = {"warmup_steps": 0, "batch_size": 32, "learning_rate": 1e-2, "unroll_steps": 3}
OFFLINE |= {"env": "Lock-v0", "episodes": str(STORED / "lock"), "search": {"num_simulations": 4}}


@pytest.fixture(scope="module")
def targets(tmp_path_factory):
    folder = tmp_path_factory.mktemp("targets")
    for name in ("lock", "aim"):
        run = STORED / name
        ez.reanalyze.run(checkpoint=run, episodes=run / "episodes", out=folder / name)
    return folder


def test_it_learns_from_episodes_alone_and_resumes(tmp_path):
    train(make_config(OFFLINE | {"steps": 256}), tmp_path)
    summary = resume(tmp_path, ["steps=1024"])
    assert summary["eval_return"] == summary["policy_return"] == 1
    assert not list((tmp_path / "episodes").iterdir())


def test_given_targets_teach_a_policy_that_its_own_search_could_not(tmp_path, targets):
    keys = {"steps": 192, "targets": str(targets / "lock"), "search": {"num_simulations": 0}}
    assert train(make_config(OFFLINE | keys), tmp_path)["policy_return"] == 1


@pytest.mark.parametrize("search_value", ["policy", "mean"])
def test_continuous_targets_are_the_best_candidates_and_stay(tmp_path, targets, search_value):
    keys = f"env=Aim-v0 num_envs=1 episodes={STORED / 'aim'} targets={targets / 'aim'}"
    config = quick_config(*keys.split(), f"search_value={search_value}")
    with open_environments(config, 1) as environments:
        run = Run(config, RunFolder(tmp_path), environments, None)
        with run.open_source(IN_PROCESS):
            run.learner.learn(0)
    rows, kept = pq.read_table(targets / "aim").to_pylist()[:200], run.learner.targets
    best = [row["candidates"][np.argmax(row["policy"])] for row in rows]
    assert kept.policies[:200].tolist() == best
    values = [np.dot(row["policy"], row["q_values"]) for row in rows]
    if search_value == "mean":
        values = [row["value"] for row in rows]
    assert kept.search_values[:200] == pytest.approx(values, abs=1e-5)


def test_targets_of_other_episodes_are_refused(tmp_path, targets):
    with pytest.raises(ValueError, match="made from other episodes"):
        train(make_config(OFFLINE | {"targets": str(targets / "aim")}), tmp_path / "run")
    more = shutil.copytree(STORED / "lock" / "episodes", tmp_path / "more")
    shutil.copy(more / "000000.parquet", more / "new.parquet")
    keys = {"episodes": str(more), "targets": str(targets / "lock")}
    with pytest.raises(FileNotFoundError, match=r"no targets for .*new.parquet"):
        train(make_config(OFFLINE | keys), tmp_path / "run")
    with pytest.raises(ValueError, match="targets needs episodes"):
        quick_config(f"targets={targets}")


def test_targets_whose_rows_were_moved_are_refused(tmp_path, targets):
    table = pq.read_table(targets / "lock" / "000000.parquet")
    pq.write_table(table.sort_by("step"), tmp_path / "000000.parquet")
    with pytest.raises(ValueError, match="do not follow episode 0"):
        train(make_config(OFFLINE | {"targets": str(tmp_path)}), tmp_path / "run")


def test_the_belief_rule_gives_its_own_value_to_learn(tmp_path):
    train(quick_config("search.rule=belief", "num_envs=1"), run := tmp_path / "run")
    ez.reanalyze.run(checkpoint=run, episodes=run / "episodes", out=tmp_path / "targets")
    file = run / "episodes" / "000000.parquet"
    (run / "episodes" / "._000000.parquet").touch()  # As macOS leaves them.
    keys = ["search.rule=belief", f"episodes={run}", f"targets={tmp_path / 'targets'}"]
    config = quick_config(*keys, "num_envs=1")
    with open_environments(config, 1) as environments:
        offline = Run(config, RunFolder(tmp_path / "offline"), environments, None)
        with offline.open_source(IN_PROCESS):
            learner = offline.learner
    values = pq.read_table(tmp_path / "targets" / file.name)["value"].to_pylist()
    assert learner.targets.search_values[: len(values)].tolist() == values
    result = learner.player.best(learner.replay.observations(np.arange(4)))
    assert learner.player.value(result) is result.value
