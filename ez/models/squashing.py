"""What the tanh does to the density of a Gaussian action."""

import math

from torch import Tensor
from torch.nn import functional


def log_tanh_slope(raw: Tensor) -> Tensor:
    """log(1 − tanh²), in a form that stays finite where the tanh rounds to ±1."""
    return 2 * (math.log(2) - raw - functional.softplus(-2 * raw))
