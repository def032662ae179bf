"""scripts/gpu_check.py: its steps on the stand-in device, and how it goes on past a failure."""

import json
import sys
from dataclasses import replace
from importlib.util import module_from_spec, spec_from_file_location
from pathlib import Path

import pytest
import torch


def load(name):
    spec = spec_from_file_location(name, Path(__file__).parents[2] / "scripts" / f"{name}.py")
    spec.loader.exec_module(module := module_from_spec(spec))
    return module


def once_each(turns, rounds):
    return {name: turn() for name, turn in turns.items()}


@pytest.fixture
def steps(device):
    """Made small."""
    module = load("gpu_steps")
    module.ROOTS, module.BENCHMARKS = 4, [(2, "mlp")]
    module.SEARCHES = [replace(module.SEARCHES[0], num_simulations=6)]
    module.RESUMED_STEPS, module.EPISODE_STEPS, module.SCREEN = 8, 2, (8, 8, 3)
    module.TRAINING += [
        "steps=6",
        "warmup_steps=4",
        "num_envs=2",
        "unroll_steps=1",
        "updates_per_round=1",
    ]
    module.TRAINING += ["batch_size=2", "reanalyze_per_round=2", "search.num_simulations=1"]
    module.TRAINING += ["eval_episodes=1"]
    module.TRAINING += [f"network.{part}_size=4" for part in ("latent", "lstm", "projection")]
    return module


@pytest.mark.parametrize(
    "names", ["host_trees", "device_trees", "graphs", "train resume reanalyze"]
)
def test_its_steps_pass(steps, names, tmp_path, monkeypatch):
    monkeypatch.setattr(torch.cuda, "memory_allocated", [0, 1].pop)
    for name in names.split():
        findings = json.loads(json.dumps(list(getattr(steps, name)(tmp_path))))
        assert findings and all(finding["passed"] for finding in findings), findings


def test_it_notices_a_device_that_computes_something_else(steps, tmp_path):
    steps.PATHS["host trees"]["discount"] = 0.5
    assert not next(steps.host_trees(tmp_path))["passed"]


def test_its_benchmark_times_every_path_and_names_what_it_skips(steps, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "mctx", None)
    monkeypatch.setattr("ez.bench.speed.peak_bytes", lambda run, device: None)
    monkeypatch.setattr("ez.bench.measure.take_turns", once_each)
    monkeypatch.setattr("ez.bench.measure.turn", lambda trial: trial())
    *rows, skipped = json.loads(json.dumps(list(steps.benchmark(tmp_path))))
    assert skipped["check"] == "beside mctx" and "needs mctx" in skipped["skipped"]
    assert [row["case"] for row in rows] == list(steps.PATHS)
    assert all(row["seconds"]["ez"] > 0 and row["share_outside_model"] < 1 for row in rows)


def test_it_goes_on_past_failures_and_reports_each(tmp_path):
    script = load("gpu_check")
    programs = {
        "crashes": "import os; print('last words', flush=True); os._exit(139)",
        "hangs": "import time; time.sleep(600)",
        "disagrees": "import sys; print('{\"passed\": false}', file=open(sys.argv[1], 'w'))",
        "works": "",
    }
    script.command = lambda step, work: [
        *(sys.executable, "-Sc", programs[step.name]),
        work / f"{step.name}.jsonl",
    ]
    steps = [script.Step(name, 0.1 if name == "hangs" else 60, after=None) for name in programs]
    steps += [script.Step("lacks", 60, "no_such_package"), script.Step("waits", 60, after="hangs")]
    assert not script.run_steps(steps, {}, tmp_path / "report.json", is_timed=True)

    report = json.loads((tmp_path / "report.json").read_text())["steps"]
    assert {name: (step["status"], step["reason"]) for name, step in report.items()} == {
        "crashes": ("failed", "exit code 139"),
        "hangs": ("failed", "not finished after 0 seconds"),
        "disagrees": ("failed", "1 of 1 checks"),
        "works": ("passed", None),
        "lacks": ("skipped", "cannot import no_such_package"),
        "waits": ("skipped", "needs the step hangs"),
    }
    assert "last words" in report["crashes"]["output"]


def test_without_a_gpu_it_says_that_nothing_was_checked(monkeypatch, capsys):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    assert load("gpu_check").main([]) == 2 and "nothing was checked" in capsys.readouterr().err
