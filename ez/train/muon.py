"""Muon (Jordan et al., 2024): each hidden layer steps along its orthogonalised momentum.

torch's own takes only matrices, and so no convolution, and leaves the other weights to a second
optimiser.
"""

from collections import defaultdict
from typing import Any

import torch
from torch import Tensor

_MOMENTUM = 0.95
_LEAST_WIDTH = 16  # A narrower layer is an input or an output, where AdamW does better.
_ADAM_SIZE = 0.2  # The root mean square of a step of AdamW (Liu et al., 2025), so one rate serves.
_QUINTIC = (3.4445, -4.7750, 2.0315)


class Muon(torch.optim.AdamW):
    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        # A fused AdamW offers to skip an overflow itself, but the layers would still take its NaN.
        self._step_supports_amp_scaling = False

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        (group,) = self.param_groups
        by_shape = defaultdict(list)  # Small layers cost less in one batch.
        for weight in group["params"]:
            is_layer = weight.ndim > 1 and min(weight.shape[:2]) >= _LEAST_WIDTH
            if is_layer and weight.grad is not None:
                by_shape[weight.shape].append(weight)
        for weights in by_shape.values():
            directions = orthogonalized(torch.stack(list(map(self._ahead, weights))).flatten(2))
            size = group["lr"] * _ADAM_SIZE * max(directions.shape[1:]) ** 0.5
            for weight, direction in zip(weights, directions, strict=True):
                weight.mul_(1 - group["lr"] * group["weight_decay"])
                weight.sub_(direction.reshape(weight.shape), alpha=size)
        return super().step()

    def _ahead(self, weight: Any) -> Tensor:
        """Takes the weight's gradient into its momentum, and gives Nesterov's look ahead."""
        # AdamW skips a weight without a gradient, but wants a step in each state that it loads.
        gradient, weight.grad, state = weight.grad, None, self.state[weight]
        if not state:
            state.update(step=torch.zeros(()), momentum=torch.zeros_like(weight))
        return gradient.lerp(state["momentum"].lerp_(gradient, 1 - _MOMENTUM), _MOMENTUM)


def orthogonalized(matrices: Tensor) -> Tensor:
    """For [N, rows, columns]: the same singular vectors, with singular values near 1, by a
    Newton–Schulz iteration."""
    if matrices.shape[1] > matrices.shape[2]:
        return orthogonalized(matrices.mT).mT
    first, second, third = _QUINTIC
    matrices = matrices / (matrices.norm(dim=(1, 2), keepdim=True) + 1e-12)
    for _ in range(5):
        square = matrices @ matrices.mT
        factor = torch.baddbmm(square, square, square, beta=second, alpha=third)
        matrices = torch.baddbmm(matrices, factor, matrices, beta=first)
    return matrices
