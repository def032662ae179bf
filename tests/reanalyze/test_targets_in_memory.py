"""`ez.reanalyze.targets`, and the settings that it shares with the job."""

import json
from dataclasses import replace

import numpy as np
import own_networks
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import torch
from reanalysis_jobs import NAMES, episode, make_job

import ez
from ez.reanalyze import Planner, run, targets

TABLE = pa.table(
    {
        "episode": [7, 7, 7],
        "step": [0, 1, 2],
        "observation": [[0.0, 1.0, 2.0], [4.0, 0.0, 0.0], [9.0, 9.0, 9.0]],
        "action": [0, 0, None],
        "reward": [0.0, 0.0, None],
        "terminated": [False, False, True],
    }
)


@pytest.fixture
def bandit(tmp_path):
    return own_networks.bandit(make_job(tmp_path / "bandit")["checkpoint"], "cpu")


def test_a_table_gets_the_targets_worked_out_by_hand(bandit):
    found = targets(bandit, TABLE).to_pydict()
    assert found["q_values"] == [[0, 2, 4], [8, 0, 0], [0, 0, 0]]
    assert (found["step"], found["network_value"]) == ([0, 1, 2], [3, 4, 0])


@pytest.mark.parametrize("model", ["touchy", "sampled"])
def test_a_table_gets_the_very_numbers_of_the_job(tmp_path, model):
    job = make_job(tmp_path, model)
    run(**job, seed=3, num_simulations=5)
    with torch.random.fork_rng():
        torch.manual_seed(3)  # As the job does for the factory.
        planner = getattr(own_networks, model)(job["checkpoint"], "cpu")
    for name in NAMES:
        table = pq.read_table(job["episodes"] / name)
        found = targets(planner, table, seed=3, num_simulations=5, batch_size=5)
        assert found.to_pydict() == pq.read_table(job["out"] / name).to_pydict()


def test_an_empty_table_has_the_same_columns(bandit):
    found = targets(bandit, TABLE[:0])
    assert (len(found), found.schema) == (0, targets(bandit, TABLE).schema)


@pytest.mark.parametrize("dtype", ["int8", "uint8", "uint16", "uint32", "int64", "uint64", "bool"])
def test_the_root_gets_integers_as_they_are_stored(bandit, dtype):
    seen = []

    def root(observation):
        seen.append(observation["observation"].numpy())
        return bandit.root(observation)

    frames = np.eye(3, dtype=dtype)
    table = TABLE.set_column(2, "observation", pa.array(list(frames)))
    targets(replace(bandit, root=root), table)
    np.testing.assert_array_equal(seen[0], frames[:2], strict=True)


@pytest.mark.parametrize(
    ("change", "kind", "message"),
    [
        ({"planner": print}, TypeError, "planner must be an ez.reanalyze.Planner"),
        ({"episodes": TABLE.to_pydict()}, TypeError, "must be a pyarrow.Table, not dict"),
        ({"episodes": TABLE[:2]}, ValueError, "episode 7: its last row must"),
        ({"episodes": TABLE.drop(["step"])}, ValueError, "no column named step"),
        ({"num_simulations": -1}, ValueError, "num_simulations must be"),
        ({"threads": 100_000}, ValueError, "threads must be between 1 and 1024"),
        ({"precision": "half"}, ValueError, "precision must be one of"),
        ({"device": "cuda:99"}, ValueError, "no such GPU"),
    ],
)
def test_a_mistake_is_named(bandit, change, kind, message):
    with pytest.raises(kind, match=message):
        targets(**{"planner": bandit, "episodes": TABLE} | change)


def identity(checkpoint, device):
    """Its value is the observation, after a product that autocast rounds."""

    def root(observation):
        value = observation["observation"] @ torch.ones(1, 1)
        return ez.Root(state=value, value=value, logits=value.repeat(1, 2))

    def model(state, action):
        return ez.Step(state=state, reward=0 * state, value=state, logits=state.repeat(1, 2))

    return Planner(root=root, model=model, search=ez.GumbelSearch(num_simulations=2, discount=1))


@pytest.mark.parametrize(
    ("precision", "rounded"),
    [("float32", 1 + 2**-9 + 2**-13), ("float16", 1 + 2**-9), ("bfloat16", 1)],
)
def test_precision_rounds_the_model_and_is_recorded(tmp_path, precision, rounded):
    job = make_job(tmp_path, files=[[episode(0, [[1 + 2**-9 + 2**-13]])]]) | {"model": identity}
    run(**job, precision=precision)
    stored = pq.read_table(job["out"] / "0.parquet")
    assert stored["network_value"].to_pylist() == stored["value"].to_pylist() == [rounded]
    assert json.loads(stored.schema.metadata[b"settings"]).get("precision", "float32") == precision
    other = "float16" if precision == "float32" else "float32"
    with pytest.raises(ValueError, match=f"made with precision {precision}, not {other}"):
        run(**job, precision=other)
