"""Targets as Parquet, one row for each row of an episode file (docs/reanalyze.md)."""

import hashlib
import json
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, fields
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from ..data.files import check_version
from ..mcts.samplers import GaussianSampler
from ..mcts.searches import Search
from .batches import Batch
from .locations import Location

FORMAT_VERSION = 1
_VERSION_KEY = b"ez.targets"
_FINGERPRINT_BYTES = 2**16
_SETTINGS_OF_SPEED_ONLY = ("threads", "tree_device", "cuda_graph")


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
        if field.name not in _SETTINGS_OF_SPEED_ONLY and value != field.default:
            described[field.name] = describe_search(value) if field.name == "sampler" else value
    return json.loads(json.dumps(described))  # As it will be read back, with lists for tuples.


def read_origin(location: Location) -> Origin:
    try:
        with location.open() as file:
            metadata = pq.read_schema(file).metadata or {}
        if not {_VERSION_KEY, b"settings", b"source"} <= metadata.keys():
            raise ValueError("ez reanalyze did not write it")
        check_version(metadata[_VERSION_KEY].decode(), FORMAT_VERSION)
        return Origin(
            settings=json.loads(metadata[b"settings"]), source=metadata[b"source"].decode()
        )
    except (ValueError, OSError, pa.ArrowException) as error:
        raise ValueError(f"cannot read targets from {location}: {error}") from error


@contextmanager
def target_writer(
    location: Location, origin: Origin, search: Search
) -> Iterator[Callable[[Batch, Mapping[str, np.ndarray]], None]]:
    """Yields `write(batch, targets)`, for arrays [B, ...] by column name."""
    schema = _schema(origin, search)
    with (
        location.create_atomically() as stream,
        # A dictionary or statistics of floats would cost time and gain nothing.
        pq.ParquetWriter(
            stream,
            schema,
            compression="zstd",
            use_dictionary=False,
            write_statistics=["episode"],
            write_page_checksum=True,
        ) as writer,
    ):

        def write(batch: Batch, targets: Mapping[str, np.ndarray]) -> None:
            columns = [pa.array(batch.episode), pa.array(batch.step)]
            for field in list(schema)[len(columns) :]:
                columns.append(_column(targets.get(field.name), batch.is_root, field.type))
            writer.write_batch(pa.record_batch(columns, schema=schema))

        yield write


def _schema(origin: Origin, search: Search) -> pa.Schema:
    floats = pa.list_(pa.float32())
    columns = {
        "episode": pa.int64(),
        "step": pa.int32(),
        "policy": floats,
        "value": pa.float32(),
        "q_values": floats,
        "network_value": pa.float32(),
    }
    if search.sampler is not None:
        is_continuous = isinstance(search.sampler, GaussianSampler)
        columns["candidates"] = pa.list_(floats if is_continuous else pa.int64())
    metadata = {
        _VERSION_KEY: str(FORMAT_VERSION),
        b"settings": json.dumps(origin.settings),
        b"source": origin.source,
    }
    return pa.schema(columns, metadata)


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
