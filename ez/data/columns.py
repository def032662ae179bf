"""NumPy arrays [rows, ...] as Arrow columns, and back (docs/formats.md)."""

import json
import math

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

# Parquet decodes a list number by number. For a frame of this size one block of bytes is faster.
_SMALLEST_PACKED_FRAME = 64
_PACKED_DTYPES = {"uint8": "u1", "bool": "?", "float32": "<f4"}


def nested_column(values: np.ndarray) -> pa.Array:
    """Nests one list per axis, so that the file itself tells the shape."""
    array = pa.array(values.reshape(-1))
    for size in reversed(values.shape[1:]):
        array = pa.FixedSizeListArray.from_arrays(array, size)
    return array


def frame_column(name: str, frames: np.ndarray) -> tuple[pa.Field, pa.Array]:
    """Images become fixed-size binary, with their shape and dtype in the field's metadata."""
    shape, dtype = frames.shape[1:], frames.dtype.name
    if len(shape) < 2 or math.prod(shape) < _SMALLEST_PACKED_FRAME or dtype not in _PACKED_DTYPES:
        array = nested_column(frames)
        return pa.field(name, array.type), array
    frames = np.ascontiguousarray(frames, _PACKED_DTYPES[dtype])
    kind = pa.binary(math.prod(shape) * frames.itemsize)
    array = pa.Array.from_buffers(kind, len(frames), [None, pa.py_buffer(frames)])
    return pa.field(name, kind, metadata={"shape": json.dumps(shape), "dtype": dtype}), array


def is_packed(field: pa.Field) -> bool:
    return pa.types.is_fixed_size_binary(field.type) or field.type in (
        pa.binary(),
        pa.large_binary(),
    )


def column_values(table: pa.Table, name: str) -> np.ndarray:
    """[rows, ...], in the column's own dtype."""
    field, column = table.field(name), table[name]
    array = column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()
    if pa.types.is_dictionary(array.type):  # A categorical of pandas.
        array = array.dictionary_decode()
    if is_packed(field):
        return _unpacked(field, _complete(name, array))
    if isinstance(array, pa.FixedShapeTensorArray):
        _complete(name, _complete(name, array).storage.flatten())
        if len(array):
            return array.to_numpy_ndarray()
        array = array.storage

    shape = [len(array)]
    while hasattr(_complete(name, array), "value_lengths") and not pa.types.is_map(array.type):
        sizes = pc.unique(pc.list_value_length(array)).to_pylist()
        if len(sizes) > 1:
            raise ValueError(f"the lists in column '{name}' differ in length")
        shape.append(sizes[0] if sizes else 0)
        array = array.flatten()
    if pa.types.is_null(array.type):  # With no value to go by, Arrow gives a column no type.
        return np.zeros(shape)
    if not is_number(array.type):
        raise ValueError(f"column '{name}' holds {array.type}, not numbers")
    return array.to_numpy(zero_copy_only=False).reshape(shape)


def is_number(kind: pa.DataType) -> bool:
    return pa.types.is_boolean(kind) or pa.types.is_integer(kind) or pa.types.is_floating(kind)


def _complete(name: str, array: pa.Array) -> pa.Array:
    if array.null_count:
        raise ValueError(f"column '{name}' has a missing value")
    return array


def _unpacked(field: pa.Field, array: pa.Array) -> np.ndarray:
    try:
        metadata = field.metadata or {}
        shape = json.loads(metadata[b"shape"])
        dtype = np.dtype(_PACKED_DTYPES[metadata[b"dtype"].decode()])
        if not all(type(size) is int and size > 0 for size in shape):
            raise ValueError(shape)
        width = math.prod(shape) * dtype.itemsize
        array = array.cast(pa.binary(width))
    except (KeyError, ValueError, TypeError, OverflowError, RecursionError) as error:
        raise ValueError(
            f"column '{field.name}' holds bytes, so its field's metadata must give the shape that "
            f"they fill, and a dtype of {', '.join(_PACKED_DTYPES)}"
        ) from error
    stored = np.frombuffer(array.buffers()[1], np.uint8, len(array) * width, array.offset * width)
    # A bool that is stored as another byte than 1 would be true, yet unequal to true.
    return (stored != 0 if dtype.kind == "b" else stored.view(dtype)).reshape(len(array), *shape)
