"""Episodes as Parquet: one row per position, the last observation included (docs/formats.md)."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, pairwise
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from .files import check_version

FORMAT_VERSION = 1
_VERSION_KEY = b"ez.episodes"
_REQUIRED = ("episode", "step", "action", "reward", "terminated")
_ROWS_PER_GROUP = 1024  # Bounds the memory that reading takes, even for images.

# Arrays by column name: "observation", or "observation.NAME" for each entry of a dict, and
# "legal", the mask of actions, where the environment gives one.
Observation = dict[str, np.ndarray]


@dataclass(frozen=True, kw_only=True)
class Episode:
    """T steps. Position t is `observations[name][t]`, and t is its `step` in the file."""

    id: int
    observations: Observation  # [T + 1, ...], single frames
    actions: np.ndarray  # int64 [T], or float32 [T, D] in the environment's units
    rewards: np.ndarray  # float32 [T]
    terminated: bool  # The last observation is terminal, so nothing follows it.
    truncated: bool  # The episode was cut short, so the last observation still has a value.

    def __len__(self) -> int:
        return len(self.rewards)

    def stacked(self, steps: np.ndarray, frame_stack: int) -> Observation:
        """What a network sees at `steps`: [N, frame_stack, ...], oldest first."""
        frames = np.maximum(steps[:, None] + np.arange(1 - frame_stack, 1), 0)
        return {name: values[frames] for name, values in self.observations.items()}


def write_episodes(destination: Any, episodes: Sequence[Episode]) -> None:
    """Writes at least one episode to a path or an open binary file."""
    table = pa.concat_tables(_to_table(episode) for episode in episodes)
    table = table.replace_schema_metadata({_VERSION_KEY: str(FORMAT_VERSION)})
    pq.write_table(
        table,
        destination,
        compression="zstd",
        row_group_size=_ROWS_PER_GROUP,
        write_page_checksum=True,
    )


def read_episodes(source: Any, name: str | None = None) -> Iterator[Episode]:
    """Streams the episodes of a path or an open binary file, which errors call `name`."""
    try:
        # By default pyarrow holds a whole row group, or all of them, in memory.
        with pq.ParquetFile(
            source, page_checksum_verification=True, pre_buffer=False, buffer_size=2**20
        ) as file:
            if version := (file.schema_arrow.metadata or {}).get(_VERSION_KEY):
                check_version(version.decode(), FORMAT_VERSION)
            seen = set()
            for episode in chain.from_iterable(map(_episodes_in, _whole_episodes(file))):
                if episode.id in seen:
                    raise ValueError(f"episode {episode.id} appears twice")
                seen.add(episode.id)
                yield episode
    except (ValueError, OSError, pa.ArrowException) as error:
        reason = " ".join(str(error).split())
        raise ValueError(f"cannot read episodes from {name or source}: {reason}") from error


def read_folder(folder: Path) -> Iterator[Episode]:
    """Streams the episodes of every Parquet file in a folder, in order of name."""
    paths = sorted(folder.glob("*.parquet"))
    if not paths:
        raise FileNotFoundError(f"there are no .parquet files in {folder}")
    for path in paths:
        yield from read_episodes(path)


def _to_table(episode: Episode) -> pa.Table:
    step = np.arange(len(episode) + 1, dtype=np.int32)
    last = step == len(episode)
    action = _to_arrow(episode.actions)
    if episode.actions.ndim > 1:  # Not every Parquet reader takes a null in a fixed-size list.
        action = action.cast(pa.list_(pa.float32()))
    columns = {
        "episode": np.full(len(step), episode.id, np.int64),
        "step": step,
        **{name: _to_arrow(values) for name, values in episode.observations.items()},
        "action": pa.concat_arrays([action, pa.nulls(1, action.type)]),
        "reward": pa.array(np.append(episode.rewards, 0).astype(np.float32), mask=last),
        "terminated": last & episode.terminated,
        "truncated": last & episode.truncated,
    }
    return pa.table(columns)


def _to_arrow(values: np.ndarray) -> pa.Array:
    """Nests one list per axis, so that the file itself tells the shape."""
    array = pa.array(values.reshape(-1))
    for size in reversed(values.shape[1:]):
        array = pa.FixedSizeListArray.from_arrays(array, size)
    return array


def _to_numpy(table: pa.Table, name: str) -> np.ndarray:
    array = table[name].combine_chunks()
    shape = [len(array)]
    if isinstance(array, pa.FixedShapeTensorArray):
        values = array.to_numpy_ndarray()
    else:
        while not array.null_count and hasattr(array, "value_lengths"):
            sizes = pc.unique(pc.list_value_length(array)).to_pylist()
            if len(sizes) > 1:
                raise ValueError(f"the lists in column '{name}' differ in length")
            shape.append(sizes[0] if sizes else 0)
            array = array.flatten()
        if array.null_count:
            raise ValueError(f"column '{name}' has a missing value")
        values = array.to_numpy(zero_copy_only=False).reshape(shape)
    if values.dtype.kind not in "biuf":
        raise ValueError(f"column '{name}' holds {array.type}, not numbers")
    if values.dtype.kind == "f" and not np.isfinite(values).all():
        raise ValueError(f"column '{name}' has a NaN or an infinity")
    return values


def _to_integers(table: pa.Table, name: str) -> np.ndarray:
    values = _to_numpy(table, name)
    if values.ndim != 1 or (values.dtype.kind == "f" and (values % 1).any()):
        raise ValueError(f"column '{name}' must hold one whole number per row")
    return values.astype(np.int64)


def _is_observation(column: str) -> bool:
    return column == "observation" or column.startswith("observation.")


def _whole_episodes(file: pq.ParquetFile) -> Iterator[pa.Table]:
    """Tables that each hold one or more episodes, none of them cut."""
    names = file.schema_arrow.names
    missing = [name for name in _REQUIRED if name not in names]
    if not any(map(_is_observation, names)):
        missing.append("observation")
    if missing:
        raise ValueError(f"it has no column named {', '.join(missing)}")
    known = (*_REQUIRED, "truncated", "legal")
    columns = [name for name in names if name in known or _is_observation(name)]

    pieces: list[pa.Table] = []
    current = None
    for batch in file.iter_batches(_ROWS_PER_GROUP, columns=columns, use_threads=False):
        table = pa.table(batch).flatten()  # A struct of observations becomes "observation.NAME".
        ids = _to_integers(table, "episode")
        # The batch's last episode may go on in the next one, so it is held back.
        last_start = _bounds(ids)[-1][0]
        if last_start or (pieces and ids[0] != current):
            yield pa.concat_tables([*pieces, table.slice(0, last_start)])
            pieces = []
        current = ids[-1]
        pieces.append(table.slice(last_start))
    if pieces:
        yield pa.concat_tables(pieces)


def _bounds(ids: np.ndarray) -> list[tuple[int, int]]:
    """The start and stop of each run of equal ids."""
    changes = np.flatnonzero(ids[1:] != ids[:-1]) + 1
    return list(pairwise([0, *changes.tolist(), len(ids)]))


def _episodes_in(rows: pa.Table) -> Iterator[Episode]:
    """Converts all at once, since a short episode costs more to convert alone than to search."""
    ids = _to_integers(rows, "episode")
    bounds = _bounds(ids)
    try:
        yield from _from_table(rows, ids, bounds)
    except ValueError as error:
        if len(bounds) == 1:
            raise ValueError(f"episode {ids[0]}: {error}") from error
        for start, stop in bounds:  # One by one, to name the episode at fault.
            yield from _episodes_in(rows.slice(start, stop - start))


def _from_table(rows: pa.Table, ids: np.ndarray, bounds: list[tuple[int, int]]) -> list[Episode]:
    starts, stops = np.array(bounds).T
    step = np.arange(len(rows)) - np.repeat(starts, stops - starts)
    steps_left = np.repeat(stops - starts - 1, stops - starts) - step
    if not np.array_equal(_to_integers(rows, "step"), step):
        raise ValueError("its rows must be together, with steps 0, 1, 2, … in order")
    if not pc.is_null(rows["reward"], nan_is_null=True).to_numpy()[stops - 1].all():
        raise ValueError("its last row must hold the last observation, with a null reward")

    played = rows.select(["action", "reward"]).filter(steps_left > 0)
    actions = _to_numpy(played, "action")
    actions = actions.astype(np.float32) if actions.ndim > 1 else _to_integers(played, "action")
    rewards = _to_numpy(played, "reward").astype(np.float32).reshape(len(played))
    observations = {}
    for name in filter(_is_observation, rows.column_names):
        values = _to_numpy(rows, name)
        observations[name] = values.astype(np.float32) if values.dtype.kind == "f" else values
    if "legal" in rows.column_names:
        observations["legal"] = _to_numpy(rows, "legal").astype(bool)

    def ends_with(flag: str) -> np.ndarray:
        """Loggers put a flag either on the last observation or on the step that led to it."""
        values = rows[flag].cast(pa.bool_()).fill_null(False).to_numpy()
        if (early := values & (steps_left > 1)).any():
            raise ValueError(f"'{flag}' is set at step {step[early.argmax()]}, before its end")
        return np.logical_or.reduceat(values, starts)

    terminated = ends_with("terminated")
    truncated = ends_with("truncated") if "truncated" in rows.column_names else ~terminated
    return [
        Episode(
            id=int(ids[start]),
            observations={name: values[start:stop] for name, values in observations.items()},
            # Each earlier episode has one row without an action.
            actions=actions[start - number : stop - number - 1],
            rewards=rewards[start - number : stop - number - 1],
            terminated=bool(terminated[number]),
            truncated=bool(truncated[number]),
        )
        for number, (start, stop) in enumerate(bounds)
    ]
