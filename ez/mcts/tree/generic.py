"""The type of a record's arrays: tensors from a search, and NumPy arrays from `Trees`."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from torch import Tensor
    from typing_extensions import TypeVar

    ArrayType = TypeVar("ArrayType", default=Tensor)
else:
    from typing import TypeVar

    ArrayType = TypeVar("ArrayType")
