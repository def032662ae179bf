import copy

import pytest
import torch
from torch import nn

from ez.train.learners.base import FUSED
from ez.train.muon import Muon, orthogonalized
from ez.train.scaler import Scaler


@pytest.mark.parametrize("shape", [(20, 50), (50, 20)])
def test_every_direction_of_a_step_is_about_as_long(shape):
    torch.manual_seed(0)
    left, _, right = torch.linalg.svd(torch.randn(shape), full_matrices=False)
    lopsided = left * torch.logspace(0, -2, 20) @ right
    lengths = left.T @ orthogonalized(torch.stack([lopsided, 1e3 * left @ right]))[0] @ right.T
    assert torch.allclose(lengths, lengths.diag().diag(), atol=1e-3)
    assert lengths.diag().min() > 0.6 and lengths.diag().max() < 1.3


def test_it_fits_a_convolution_and_goes_on_alike_from_its_stored_state():
    torch.manual_seed(0)
    teacher, student, twin = (nn.Conv2d(16, 16, 3) for _ in range(3))
    boards = torch.randn(64, 16, 5, 5)

    def descend(layer, optimizer, steps):
        for _ in range(steps):
            optimizer.zero_grad()
            (loss := (layer(boards) - teacher(boards).detach()).square().mean()).backward()
            optimizer.step()
        return loss.item()

    optimizer, restored = (
        Muon(student.parameters(), weight_decay=0),
        Muon(twin.parameters(), weight_decay=0),
    )
    optimizer.param_groups[0]["lr"] = 0.02
    first = descend(student, optimizer, 1)
    twin.load_state_dict(student.state_dict())
    restored.load_state_dict(copy.deepcopy(optimizer.state_dict()))
    assert descend(student, optimizer, 40) == descend(twin, restored, 40) < first / 10


@pytest.mark.skipif(not hasattr(torch.amp, "GradScaler"), reason="this torch scales only on a GPU")
def test_a_step_that_overflows_in_float16_changes_nothing():
    layer = nn.Linear(32, 32)
    before = copy.deepcopy(layer.state_dict())
    optimizer = Muon(layer.parameters(), fused=FUSED)
    scaler = Scaler(torch.device("cpu"), "float16")
    scaler.descend(1e35 * layer(torch.ones(32)).sum(), optimizer, 1.0)
    torch.testing.assert_close(layer.state_dict(), before, rtol=0, atol=0)
    scaler.descend(layer(torch.ones(32)).sum(), optimizer, 1.0)
    assert (layer.weight < before["weight"]).all()
