"""Targets as Parquet, one row for each row of an episode file (docs/reanalyze.md)."""

import hashlib
import json
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, fields
from itertools import chain, islice
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from ..data.columns import column_values
from ..data.files import check_version, one_line
from ..data.memory import require_memory
from ..data.parquet import decoded_row_bytes, open_parquet, parquet_writer
from ..data.values import as_float32
from ..mcts.samplers import GaussianSampler
from ..mcts.searches import Search
from .batches import Batch
from .locations import Location

FORMAT_VERSION = 1
_VERSION_KEY = b"ez.targets"
_FLOATS = pa.list_(pa.float32())
_COLUMNS = {
    "episode": pa.int64(),
    "step": pa.int32(),
    "policy": _FLOATS,
    "value": pa.float32(),
    "q_values": _FLOATS,
    "network_value": pa.float32(),
}
_COPIES_WHILE_READING = 3  # As decoded, joined, and cast.
_FINGERPRINT_BYTES = 2**16
_SETTINGS_OF_SPEED_ONLY = ("threads", "cuda_graph", "speculate", "batch_sizes")
# Recorded only where they differ from this, which is how version 0.1 made its folders.
_LATER_SETTINGS = {"precision": "float32", "tree_device": "cpu"}


@dataclass(frozen=True, kw_only=True)
class Origin:
    """What a target file was made from."""

    settings: dict[str, Any]  # Everything that shapes the targets. One folder has one set.
    source: str  # The episode file's fingerprint.


def fingerprint(file: pa.NativeFile) -> str:
    """Tells a rewritten Parquet file by its size and footer, without reading all of it."""
    size = file.size()
    count = min(size, _FINGERPRINT_BYTES)
    return f"{size}:{hashlib.sha256(file.read_at(count, size - count)).hexdigest()}"


def describe_search(search: Any) -> dict[str, Any]:
    """A search or sampler as plain data, without defaults, so that a later release with one more
    setting can finish this one's folders."""
    described: dict[str, Any] = {"kind": type(search).__name__}
    for field in fields(search):
        value = getattr(search, field.name)
        is_recorded = field.name not in (*_SETTINGS_OF_SPEED_ONLY, *_LATER_SETTINGS)
        if is_recorded and value != field.default:
            described[field.name] = describe_search(value) if field.name == "sampler" else value
    return json.loads(json.dumps(described))  # As it will be read back, with lists for tuples.


def read_origin(location: Location) -> Origin:
    """From the footer alone."""
    with _reading(location) as file:
        return _origin(pq.read_schema(file))


def read_targets(location: Location) -> tuple[Origin, dict[str, np.ndarray]]:
    """Arrays [rows, ...] by column name, with the file's checksum verified."""
    with _reading(location) as stream, open_parquet(stream) as file:
        origin, names = _origin(file.schema_arrow), file.schema_arrow.names
        if missing := [name for name in _COLUMNS if names.count(name) != 1]:
            raise ValueError(f"it must have one column named {missing[0]}")
        names = [name for name in (*_COLUMNS, "candidates") if name in names]
        size = file.metadata.num_rows * decoded_row_bytes(file, names)
        require_memory("it", _COPIES_WHILE_READING * size)
        table = file.read(names, use_threads=False)
        table.validate(full=True)
        columns = {name: column_values(table, name) for name in names}
        return origin, {
            name: as_float32(f"column '{name}'", values) if values.dtype.kind == "f" else values
            for name, values in columns.items()
        }


@contextmanager
def _reading(location: Location) -> Iterator[pa.NativeFile]:
    try:
        with location.open() as file:
            yield file
    except (ValueError, OSError, pa.ArrowException) as error:
        raise ValueError(f"cannot read targets from {location}: {one_line(error)}") from error


def _origin(schema: pa.Schema) -> Origin:
    metadata = schema.metadata or {}
    if not {_VERSION_KEY, b"settings", b"source"} <= metadata.keys():
        raise ValueError("ez reanalyze did not write it")
    check_version(metadata[_VERSION_KEY].decode(), FORMAT_VERSION)
    if not isinstance(settings := json.loads(metadata[b"settings"]), dict):
        raise ValueError("its settings are damaged")
    return Origin(settings=_LATER_SETTINGS | settings, source=metadata[b"source"].decode())


def source_of(targets: Location, settings: Mapping[str, Any]) -> str:
    """Refuses any file that this job would not have written, so that none is lost or mixed in."""
    try:
        origin = read_origin(targets)
    except ValueError as error:
        # No advice to remove it: it may be an episode file, or anything else of the user's.
        raise ValueError(f"{error} (choose another output folder, or move it away)") from error
    for key, wanted in settings.items():
        if (found := origin.settings.get(key)) != wanted:
            other = "another checkpoint" if key == "checkpoint" else f"{key} {found}, not {wanted}"
            raise ValueError(f"{targets} was made with {other}; choose another output folder")
    return origin.source


def write_targets(
    location: Location, origin: Origin, search: Search, rows: Iterable[pa.RecordBatch]
) -> None:
    settings = {
        key: value
        for key, value in origin.settings.items()
        if key not in _LATER_SETTINGS or value != _LATER_SETTINGS[key]
    }
    metadata = {
        _VERSION_KEY: str(FORMAT_VERSION),
        b"settings": json.dumps(settings),
        b"source": origin.source,
    }
    rows = iter(rows)
    first = list(islice(rows, 1))  # Only a result tells the type of a model's own candidates.
    schema = first[0].schema if first else target_schema(search)
    with location.create_atomically() as stream:
        # A dictionary or statistics of floats would cost time and gain nothing.
        with parquet_writer(
            stream,
            schema.with_metadata(metadata),
            compression="zstd",
            use_dictionary=False,
            write_statistics=["episode"],
        ) as writer:
            for batch in chain(first, rows):
                writer.write_batch(batch)
        # An object store has no lock, so another job may have been here since this one looked.
        if location.is_file() and source_of(location, origin.settings) != origin.source:
            raise ValueError(f"another job has made {location} from another episode file")


def target_rows(batch: Batch, targets: Mapping[str, np.ndarray], search: Search) -> pa.RecordBatch:
    """`targets` has arrays [B, ...] by column name, or nothing if the batch has no root."""
    schema = target_schema(search, targets.get("candidates"))
    columns = [pa.array(batch.episode), pa.array(batch.step)]
    for field in list(schema)[len(columns) :]:
        columns.append(_column(targets.get(field.name), batch.is_root, field.type))
    return pa.record_batch(columns, schema=schema)


def target_schema(search: Search, candidates: np.ndarray | None = None) -> pa.Schema:
    columns = dict(_COLUMNS)
    if candidates is not None:
        columns["candidates"] = pa.from_numpy_dtype(candidates.dtype)
        for _ in candidates.shape[1:]:
            columns["candidates"] = pa.list_(columns["candidates"])
    elif search.sampler is not None:
        is_continuous = isinstance(search.sampler, GaussianSampler)
        columns["candidates"] = pa.list_(_FLOATS if is_continuous else pa.int64())
    return pa.schema(columns)


def _column(of_roots: np.ndarray | None, is_root: np.ndarray, kind: pa.DataType) -> pa.Array:
    """Terminal rows get zeros. If nothing was searched no width is known, so lists are empty."""
    if of_roots is None:
        return pa.array([[] if pa.types.is_list(kind) else 0] * len(is_root), kind)
    values = np.zeros((len(is_root), *of_roots.shape[1:]), of_roots.dtype)
    values[is_root] = of_roots
    array = pa.array(values.reshape(-1))
    for width in reversed(values.shape[1:]):
        offsets = np.arange(0, len(array) + 1, width, dtype=np.int32)
        array = pa.ListArray.from_arrays(offsets, array)
    return array
