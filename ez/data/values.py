"""Casts numbers from environments and files to their stored types, and checks what comes out.

Each function takes `name`, the subject of its error, such as "column 'reward'". Rounding to
float32 is the only change that a value may undergo.
"""

from typing import Any

import numpy as np
from numpy.typing import DTypeLike

LARGEST_FLOAT = float(np.finfo(np.float32).max)


def as_numbers(name: str, given: Any) -> np.ndarray:
    if type(given) is np.ndarray and given.dtype.kind in "biuf":
        return given
    if np.ma.is_masked(given):
        raise ValueError(f"{name} has a missing value")
    try:
        values = np.asarray(given)
        if values.dtype.kind == "O" and not any(
            item is None or isinstance(item, str | bytes) for item in values.flat
        ):
            values = values.astype(np.float64)  # Fractions, decimals and very long integers.
    except (ValueError, TypeError, OverflowError, RuntimeError) as error:
        raise ValueError(f"{name} must be numbers, not {type(given).__name__}: {error}") from error
    if values.dtype.kind not in "biuf":
        found = "None" if given is None else type(given).__name__
        if isinstance(given, np.ndarray):
            found = f"an array of {given.dtype}"
        raise ValueError(f"{name} must be numbers, not {found}")
    return values


def as_stored(name: str, given: Any, dtype: DTypeLike) -> np.ndarray:
    return as_float32(name, given) if dtype == np.float32 else as_exactly(name, given, dtype)


def as_float32(name: str, given: Any) -> np.ndarray:
    stored = values = as_numbers(name, given)
    if values.dtype != np.float32:
        with np.errstate(over="ignore", invalid="ignore"):
            stored = values.astype(np.float32)
    if not (finite := np.isfinite(stored)).all():
        if not np.isfinite(culprit := values[~finite][0]):
            raise ValueError(f"{name} has a NaN or an infinity")
        raise ValueError(f"{name} has the value {culprit:g}, which is too large for float32")
    return stored


def as_exactly(name: str, given: Any, dtype: DTypeLike) -> np.ndarray:
    """For integers and booleans, where NumPy would wrap 256 to 0 and take 0.5 or NaN for true."""
    values = as_numbers(name, given)
    if values.dtype == dtype:
        return values
    with np.errstate(over="ignore", invalid="ignore"):
        stored = values.astype(dtype)
    if (changed := stored != values).any():
        wanted = "true and false, or 1 and 0"
        if stored.dtype.kind != "b":
            wanted = f"whole numbers that fit {stored.dtype}"
        raise ValueError(f"{name} must hold only {wanted}, not {values[changed][0]}")
    return stored
