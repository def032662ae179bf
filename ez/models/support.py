"""Scalars predicted as distributions over bins (MuZero, appendix F)."""

import torch
from torch import Tensor, nn
from torch.nn import functional


def compress(x: Tensor) -> Tensor:
    return x.sign() * ((x.abs() + 1).sqrt() - 1)


def expand(y: Tensor) -> Tensor:
    """The inverse of `compress`."""
    return y * (y.abs() + 2)


class Support(nn.Module):
    """Bins spaced evenly over compress(±limit). A single bin regresses the compressed scalar."""

    centres: Tensor

    def __init__(self, bins: int, limit: float) -> None:
        super().__init__()
        self.bins = bins
        self.edge = float(compress(torch.tensor(limit)))
        self.register_buffer("centres", torch.linspace(-self.edge, self.edge, bins), False)

    def scalar(self, logits: Tensor) -> Tensor:
        """[..., bins] to [...]."""
        return expand(logits[..., 0] if self.bins == 1 else logits.softmax(-1) @ self.centres)

    def loss(self, logits: Tensor, target: Tensor) -> Tensor:
        """Cross-entropy with the two bins around `target` [...], weighted to have it as mean."""
        if self.bins == 1:
            return functional.smooth_l1_loss(logits[..., 0], compress(target), reduction="none")
        place = (compress(target) / self.edge + 1).clamp(0, 2) * ((self.bins - 1) / 2)
        below = place.floor().clamp(max=self.bins - 2)
        pair = logits.log_softmax(-1).gather(-1, torch.stack([below, below + 1], -1).long())
        return -torch.lerp(pair[..., 0], pair[..., 1], place - below)
