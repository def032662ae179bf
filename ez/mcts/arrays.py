"""Brings the caller's arrays into the forms that the kernels read, or says why it cannot."""

from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np

from .records import Array, Step

FLOAT = np.dtype(np.float32)
FLAG = np.dtype(np.bool_)
INDEX = np.dtype(np.int64)

# (name, array, dtype, shape) gives an array of that dtype and shape, whose rows are contiguous.
Conform: TypeAlias = Callable[[str, Any, np.dtype, tuple[int, ...]], Array]

# Conformed arrays, under the names of the fields in csrc/ez/batch.h.
Fields: TypeAlias = dict[str, Array]


def to_numpy(name: str, array: Any) -> np.ndarray:
    if hasattr(array, "detach"):  # A torch tensor, without importing torch.
        try:
            return array.numpy()
        except (TypeError, RuntimeError):  # It needs grad, is on a device, or is bfloat16.
            return (array.float() if array.is_floating_point() else array).numpy(force=True)
    try:
        return np.asarray(array)
    except ValueError as error:
        raise ValueError(f"{name} is not an array: {error}") from None


def shape_of(name: str, array: Any) -> tuple[int, ...]:
    return tuple(array.shape if hasattr(array, "shape") else to_numpy(name, array).shape)


def check_shape(name: str, found: tuple[int, ...], wanted: tuple[int, ...]) -> None:
    """A column [M, 1] may stand for [M]."""
    if found != wanted and not (len(wanted) == 1 and found == (*wanted, 1)):
        raise ValueError(f"{name} must have shape {list(wanted)}, not {list(found)}")


def conform_numpy(name: str, given: Any, dtype: np.dtype, shape: tuple[int, ...]) -> np.ndarray:
    array = given if type(given) is np.ndarray else to_numpy(name, given)
    if array.dtype is not dtype:
        array = _cast(name, array, dtype)
    if array.shape != shape:
        check_shape(name, array.shape, shape)
        array = array[:, 0]
    flags = array.flags
    if flags.aligned and (flags.c_contiguous or len(shape) == 1):
        return array
    if flags.aligned and len(shape) == 2 and array.strides[1] == dtype.itemsize:
        return array  # Columns cut from a wider output need no copy.
    return array.copy()


def _cast(name: str, array: np.ndarray, dtype: np.dtype) -> np.ndarray:
    kinds = "iu" if dtype is INDEX else "biuf"
    if array.size and array.dtype.kind not in kinds and not np.can_cast(array.dtype, dtype):
        wanted = "integers" if dtype is INDEX else "real numbers"
        found = "None" if array.ndim == 0 and array.item() is None else array.dtype
        raise TypeError(f"{name} must be an array of {wanted}, not {found}")
    if dtype is FLAG and (wrong := (array != 0) & (array != 1)).any():
        place = tuple(np.argwhere(wrong)[0])
        raise ValueError(
            f"{name} must hold only True and False, or 1 and 0, "
            f"not {array[place]} at index {list(map(int, place))}"
        )
    with np.errstate(over="ignore"):  # The kernels report the infinity, with its row.
        return array.astype(dtype)


def proposal_pair(record: str, proposal: Any) -> tuple[Array, Array]:
    if not isinstance(proposal, (tuple, list)) or len(proposal) != 2:
        raise TypeError(
            f"With a GaussianSampler, {record}.proposal must be a pair (mean, std), "
            f"not {type(proposal).__name__}"
        )
    return proposal[0], proposal[1]


def read_predictions(
    name: str, record: Any, conform: Conform, rows: int, width: int, gaussian: bool
) -> Fields:
    """Reads the fields that a `Root` and a `Step` share."""
    fields = {"value": conform(f"{name}.value", record.value, FLOAT, (rows,))}
    shape = (rows, width)
    if gaussian:
        mean, deviation = proposal_pair(name, record.proposal)
        if record.logits is not None or record.legal is not None:
            raise ValueError(f"{name}.logits and {name}.legal do not apply to a GaussianSampler")
        fields["mean"] = conform(f"{name}.proposal's mean", mean, FLOAT, shape)
        fields["deviation"] = conform(f"{name}.proposal's std", deviation, FLOAT, shape)
        return fields
    if record.proposal is not None:
        raise ValueError(f"{name}.proposal needs a search with a GaussianSampler")
    fields["logits"] = conform(f"{name}.logits", record.logits, FLOAT, shape)
    if record.legal is not None:
        fields["legal"] = conform(f"{name}.legal", record.legal, FLAG, shape)
    return fields


def read_step(step: Step, conform: Conform, rows: int, width: int, gaussian: bool) -> Fields:
    fields = read_predictions("Step", step, conform, rows, width, gaussian)
    fields["reward"] = conform("Step.reward", step.reward, FLOAT, (rows,))
    if step.discount is not None:
        fields["discount"] = conform("Step.discount", step.discount, FLOAT, (rows,))
    if step.done is not None:
        fields["done"] = conform("Step.done", step.done, FLAG, (rows,))
    return fields


def fields_as_step(fields: Fields) -> Step:
    """The reverse of `read_step`, without the state."""
    proposal = (fields["mean"], fields["deviation"]) if "mean" in fields else None
    plain = {name: array for name, array in fields.items() if name not in ("mean", "deviation")}
    return Step(state=None, proposal=proposal, **plain)


def require_step(step: Any) -> Step:
    if not isinstance(step, Step):
        raise TypeError(f"The model must return an ez.Step, not {type(step).__name__}")
    return step
