import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from ez.data.episodes import Episode, read_episodes, write_episodes
from ez.data.files import atomic_path


def foreign_columns():
    """Two episodes as a user might write them: one terminated after 2 steps, one cut after 1."""
    return {
        "episode": [7, 7, 7, 3, 3],
        "step": [0, 1, 2, 0, 1],
        "observation": [[0.0, 1.0], [2.0, 3.0], [4.0, 5.0], [6.0, 7.0], [8.0, 9.0]],
        "action": [1, 0, None, 1, None],
        "reward": [0.5, -1.0, None, 2.0, None],
        "terminated": [False, False, True, False, False],
        "truncated": [False, False, False, False, True],
    }


def read_columns(tmp_path, columns, **options):
    pq.write_table(pa.table(columns), tmp_path / "a.parquet", **options)
    return list(read_episodes(tmp_path / "a.parquet"))


@pytest.mark.parametrize("steps", [1, 2500])
@pytest.mark.parametrize("continuous", [False, True])
def test_episodes_come_back_as_written(tmp_path, steps, continuous):
    rng = np.random.default_rng(0)
    written = [
        Episode(
            id=2**40 + number,
            observations={
                "observation.grey": rng.integers(256, size=(steps + 1, 3, 2, 1), dtype=np.uint8),
                "observation.speed": rng.random((steps + 1, 2), np.float32),
                "legal": rng.random((steps + 1, 4)) < 0.5,
            },
            actions=rng.random((steps, 1), "f4") if continuous else rng.integers(4, size=steps),
            rewards=rng.random(steps, np.float32),
            terminated=terminated,
            truncated=truncated,
        )
        for number, (terminated, truncated) in enumerate(
            [(True, False), (False, True), (True, True)]
        )
    ]
    write_episodes(tmp_path / "a.parquet", written)
    for found, expected in zip(read_episodes(tmp_path / "a.parquet"), written, strict=True):
        np.testing.assert_equal(vars(found), vars(expected))
        assert found.observations["observation.grey"].dtype == np.uint8
        assert found.actions.dtype == expected.actions.dtype


VARIATIONS = {
    "as is": {},
    "extra column": {"note": list("abcde")},
    "narrow integers": {
        "episode": pa.array([7, 7, 7, 3, 3], pa.uint8()),
        "step": pa.array([0, 1, 2, 0, 1], pa.int16()),
        "action": pa.array([1, 0, None, 1, None], pa.int8()),
    },
    "NaN for null, as from pandas": {
        "action": [1.0, 0.0, np.nan, 1.0, np.nan],
        "reward": [0.5, -1.0, np.nan, 2.0, np.nan],
    },
    "flags as numbers on the last step": {
        "terminated": [0, 1, None, 0, None],
        "truncated": [0, 0, None, 1, None],
    },
    "large lists": {
        "observation": pa.array(foreign_columns()["observation"], pa.large_list(pa.float32()))
    },
    "tensors": {
        "observation": pa.FixedShapeTensorArray.from_numpy_ndarray(np.arange(10.0).reshape(5, 2))
    },
}


@pytest.mark.parametrize("variation", VARIATIONS)
def test_ordinary_variations_read_alike(tmp_path, variation):
    columns = dict(reversed((foreign_columns() | VARIATIONS[variation]).items()))
    first, second = read_columns(tmp_path, columns, row_group_size=2)
    assert (first.id, first.terminated, first.truncated) == (7, True, False)
    assert (second.id, second.terminated, second.truncated) == (3, False, True)
    assert first.actions.tolist() == [1, 0]
    assert first.actions.dtype == np.int64
    assert first.rewards.tolist() == [0.5, -1.0]
    assert second.observations["observation"].tolist() == [[6, 7], [8, 9]]
    assert second.observations["observation"].dtype == np.float32


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"step": [0, 2, 1, 0, 1]}, "episode 7: .* in order"),
        ({"reward": [0.5, -1.0, 0.0, 2.0, None]}, "episode 7: .* last observation"),
        ({"reward": [0.5, np.inf, None, 2.0, None]}, "'reward' has a NaN or an infinity"),
        ({"action": [1, None, None, 1, None]}, "'action' has a missing value"),
        ({"action": [0.5, 1, None, 1, None]}, "'action' must hold only whole numbers"),
        ({"observation": [[0], [1, 2], [3], [4], [5]]}, "'observation' differ in length"),
        ({"episode": list("aaabb")}, "'episode' holds string"),
        ({"terminated": [True, False, False, False, False]}, "'terminated' is set at step 0"),
    ],
)
def test_bad_episodes_are_named(tmp_path, change, message):
    with pytest.raises(ValueError, match=f"a.parquet: .*{message}"):
        read_columns(tmp_path, foreign_columns() | change)


def test_missing_columns_are_named(tmp_path):
    with pytest.raises(ValueError, match="no column named action, reward, terminated, observation"):
        read_columns(tmp_path, {"episode": [0], "step": [0]})


def test_a_later_format_is_refused(tmp_path):
    table = pa.table(foreign_columns()).replace_schema_metadata({"ez.episodes": "3"})
    with pytest.raises(ValueError, match="format version is 3"):
        read_columns(tmp_path, table)


def test_stacks_repeat_the_first_frame(tmp_path):
    episode = read_columns(tmp_path, foreign_columns())[0]
    stacks = episode.stacked(np.array([0, 1, 2]), frame_stack=2)["observation"]
    assert stacks[..., 0].tolist() == [[0, 0], [0, 2], [2, 4]]


def test_a_failed_write_leaves_the_old_file(tmp_path):
    (tmp_path / "file").write_text("old")
    with pytest.raises(OSError, match="disk full"), atomic_path(tmp_path / "file") as partial:
        partial.write_text("ne")
        raise OSError("disk full")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]
