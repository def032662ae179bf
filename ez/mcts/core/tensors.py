"""Brings arrays into the forms that the kernels read, as tensors on a given device."""

from functools import partial
from typing import Any

import numpy as np
import torch

from .arrays import FLAG, FLOAT, INDEX, Conform, check_shape, conform_numpy
from .limits import host_memory
from .plan import Actions
from .records import Array

CPU = torch.device("cpu")
TORCH_DTYPES = {FLOAT: torch.float32, FLAG: torch.bool, INDEX: torch.int64}


def _conform_tensor(
    device: torch.device, name: str, given: Any, dtype: np.dtype, shape: tuple[int, ...]
) -> torch.Tensor:
    if not isinstance(given, torch.Tensor):
        return torch.from_numpy(conform_numpy(name, given, dtype, shape).copy()).to(device)
    check_shape(name, tuple(given.shape), shape)
    if given.is_complex() or (dtype is INDEX and given.is_floating_point()):
        wanted = "integers" if dtype is INDEX else "real numbers"
        raise TypeError(f"{name} must be an array of {wanted}, not {given.dtype}")
    # Whether numbers are a proper mask cannot be seen without reading them, so they stay numbers.
    if dtype is FLAG and given.dtype is not torch.bool:
        dtype = FLOAT
    tensor = given.detach().to(device, TORCH_DTYPES[dtype]).reshape(shape)
    has_contiguous_rows = len(shape) == 1 or (len(shape) == 2 and tensor.stride(1) == 1)
    return tensor if has_contiguous_rows else tensor.contiguous()


def conform_cpu(name: str, given: Any, dtype: np.dtype, shape: tuple[int, ...]) -> Array:
    """`conform_numpy`, but the usual tensor is passed as it is: `.numpy()` costs a microsecond."""
    if (
        type(given) is torch.Tensor
        and given.dtype is torch.float32
        and dtype is FLOAT
        and given.shape == shape
        and given.is_cpu
        and (len(shape) == 1 or given.is_contiguous() or given.stride()[1:] == (1,))
        and not given.is_neg()
    ):
        return given
    return conform_numpy(name, given, dtype, shape)


def actions_as_tensor(array: np.ndarray, actions: Actions) -> Array:
    """Candidates of a dtype that torch lacks, such as strings, stay a NumPy array."""
    if array.dtype.kind not in "biufc":
        return array
    tensor = torch.from_numpy(array)
    return tensor if actions.torch_dtype is None else tensor.to(actions.torch_dtype)


def to_device(array: Array, device: torch.device) -> Array:
    return array.to(device) if isinstance(array, torch.Tensor) else array


def conform_on(device: torch.device) -> Conform:
    return partial(_conform_tensor, device)


def device_memory(device: torch.device) -> int:
    if device.type == "cuda":
        return torch.cuda.get_device_properties(device).total_memory
    return host_memory()


def draw_seed() -> int:
    """From torch's CPU generator, so that `torch.manual_seed` decides it."""
    return torch.randint(2**63 - 1, (1,), device=CPU).tolist()[0]  # `int` takes a third longer.
