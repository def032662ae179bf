"""Reading a Parquet file piece by piece, in bounded memory whatever its rows hold."""

from collections.abc import Collection
from typing import Any

import pyarrow.parquet as pq

_MOST_ROWS = 1024
_MOST_BYTES = 2**23
_BYTES_BY_TYPE = {
    **dict.fromkeys(["BOOLEAN", "INT_8", "UINT_8"], 1),
    **dict.fromkeys(["INT_16", "UINT_16"], 2),
    **dict.fromkeys(["INT32", "FLOAT"], 4),
}


def open_parquet(source: Any) -> pq.ParquetFile:
    # By default pyarrow holds a whole row group, or all of them, in memory.
    return pq.ParquetFile(
        source, page_checksum_verification=True, pre_buffer=False, buffer_size=2**20
    )


def rows_at_once(bytes_per_row: float) -> int:
    return max(1, min(_MOST_ROWS, int(_MOST_BYTES / max(bytes_per_row, 1))))


def decoded_row_bytes(file: pq.ParquetFile, columns: Collection[str]) -> float:
    """The size of a row of those columns, from the footer: the mean in the widest row group.

    The file's own size tells nothing, as a gigabyte of equal numbers takes a few hundred bytes.
    """
    prefixes = tuple(f"{name}." for name in columns)
    leaves = [file.schema.column(index) for index in range(len(file.schema))]
    widths = {
        index: _value_bytes(leaf)
        for index, leaf in enumerate(leaves)
        if f"{leaf.path}.".startswith(prefixes)
    }
    widest = 0.0
    for number in range(file.num_row_groups):
        group = _row_group(file, number, list(widths))
        chunks = [(group.column(index), width) for index, width in widths.items()]
        size = sum(
            chunk.num_values * width if width else chunk.total_uncompressed_size
            for chunk, width in chunks
        )
        widest = max(widest, size / max(group.num_rows, 1))
    return widest


def require_same_names(file: pq.ParquetFile) -> None:
    """No checksum covers the footer, and a column whose name is damaged would just go unread.
    But each name stands there twice, and pyarrow spells both alike."""
    if file.num_row_groups:
        leaves = range(len(file.schema))
        group = _row_group(file, 0, list(leaves))
        if any(group.column(leaf).path_in_schema != file.schema[leaf].path for leaf in leaves):
            raise ValueError("the names of its columns are damaged")


def _row_group(file: pq.ParquetFile, number: int, leaves: list[int]) -> pq.RowGroupMetaData:
    # Reads no row, but raises for a damaged entry of the footer. `column` would abort the process.
    next(file.reader.iter_batches(0, [number], leaves, use_threads=False), None)
    return file.metadata.row_group(number)


def _value_bytes(leaf: pq.ColumnSchema) -> int | None:
    """None where the values differ in size."""
    if leaf.physical_type == "BYTE_ARRAY":
        return None
    if leaf.physical_type == "FIXED_LEN_BYTE_ARRAY":
        return leaf.length
    return _BYTES_BY_TYPE.get(leaf.converted_type) or _BYTES_BY_TYPE.get(leaf.physical_type, 8)
