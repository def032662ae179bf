"""The stand-in device notices the mistakes that the other tests here rely on it to notice."""

import copy
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch


@pytest.mark.parametrize(
    "mistake",
    [
        lambda x: x + torch.ones(3),
        lambda x: torch.cat([x, torch.ones(3)]),
        lambda x: x.index_select(0, torch.tensor([0])),
        lambda x: torch.ones(3)[x.long()],
        lambda x: torch.nn.Linear(3, 1)(x),
        lambda x: x * torch.zeros_like(x, device="cpu"),
        lambda x: x.numpy(),
        lambda x: np.asarray(x[1:].exp()),
    ],
)
def test_mixing_devices_is_an_error(device, mistake):
    with pytest.raises((RuntimeError, TypeError), match="cuda:0"):
        mistake(torch.ones(3, device="cuda"))


@pytest.mark.parametrize(
    ("work", "sends", "reads"),
    [
        (lambda x: (x * torch.tensor(2.0)).to("cuda").double() + x.new_zeros(3), 0, 0),
        (lambda x: torch.ones(3).to(x.device, non_blocking=True), 1, 0),
        (lambda x: torch.as_tensor(np.ones(3), device="cuda"), 1, 0),
        (lambda x: x.copy_(torch.ones(3)), 1, 0),
        (lambda x: x[[0, 1]], 1, 0),
        (lambda x: x[np.arange(2)], 1, 0),
        (lambda x: torch.ones(3).copy_(x), 0, 1),
        (lambda x: x.cpu().numpy(), 0, 1),
        (lambda x: x.numpy(force=True), 0, 1),
        (lambda x: x.tolist(), 0, 1),
        (lambda x: float(x.sum()), 0, 1),
        (lambda x: bool(x.any()), 0, 1),
        (lambda x: x[x > 0], 0, 1),
    ],
)
def test_crossings_are_counted(device, work, sends, reads):
    x = torch.ones(3, device="cuda")
    with device.counting() as crossings:
        work(x)
    assert (len(crossings.sends), len(crossings.reads)) == (sends, reads)


def test_an_update_stays_on_the_device(device):
    network = copy.deepcopy(torch.nn.LSTMCell(3, 2).cuda())
    optimizer = torch.optim.Adam(network.parameters())
    with device.counting() as crossings, torch.autocast("cuda", enabled=False):
        network(torch.ones(4, 3, device="cuda"))[0].sum().backward()
        torch.nn.utils.clip_grad_norm_(network.parameters(), 1)
        optimizer.step()
    assert not crossings.reads and not crossings.sends
    assert all(weight.is_cuda and weight.grad.is_cuda for weight in network.parameters())


def test_other_threads_see_it(device):
    with ThreadPoolExecutor() as pool, device.counting() as crossings:
        assert pool.submit(lambda: torch.ones(2).cuda()).result().is_cuda
    assert crossings.bytes_sent == 8


def test_a_graph_replays_old_memory_and_refuses_reads(device):
    weight, graph = torch.ones(1, device="cuda"), torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        doubled = 2 * weight
        with pytest.raises(RuntimeError, match="capturing"):
            doubled.item()
    weight += 1
    weight.data = weight + 10
    graph.replay()
    assert doubled.item() == 4
