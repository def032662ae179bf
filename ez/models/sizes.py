"""Refusing a network that cannot fit, before any of it is allocated."""

from collections.abc import Callable
from typing import TypeVar

import torch
from torch import nn

from ..data.memory import require_memory

_Network = TypeVar("_Network", bound=nn.Module)
_BYTES_PER_PARAMETER = 20  # With its gradient, Adam's two moments and a copy.


def built_if_it_fits(build: Callable[[], _Network]) -> _Network:
    with torch.device("meta"):
        count = sum(parameter.numel() for parameter in build().parameters())
    require_memory(f"a network of {count:,} parameters", count * _BYTES_PER_PARAMETER)
    return build()
