"""Host trees as the search loop sees them: with tensors, wherever the model lives."""

from typing import Protocol

import numpy as np
import torch

from .arrays import Fields, fields_as_step, read_step
from .records import Step
from .state_pool import Slots
from .tensors import conform_on
from .trees import HostTrees

# The parents' slots, the actions, the first new slot, and for chance nodes the new nodes' depths.
Call = tuple[Slots, torch.Tensor, int, np.ndarray | None]


class Driver(Protocol):
    def traverse(self) -> Call | None: ...
    def backup(self, step: Step) -> None: ...
    def result(self) -> Fields: ...


class CpuDriver:
    """For a model on the CPU, whose tensors share memory with the trees' arrays."""

    def __init__(self, trees: HostTrees) -> None:
        self.trees = trees

    def traverse(self) -> Call | None:
        arrays = self.trees.traverse()
        if arrays is None:
            return None
        _, action, parent, _, depth = arrays
        return parent, torch.from_numpy(action), self.trees.forest.first_slot, depth

    def backup(self, step: Step) -> None:
        trees = self.trees
        if not trees.forest.back_up_usual(step, torch.Tensor, torch.float32, trees.threads):
            trees.backup(step)

    def result(self) -> Fields:
        return {name: torch.from_numpy(array) for name, array in self.trees.result().items()}


class _Staging:
    """A host buffer for transfers, pinned if they go to or from CUDA."""

    def __init__(self, device: torch.device) -> None:
        self._pinned = device.type == "cuda"
        self._buffer = torch.empty(0, dtype=torch.uint8, device="cpu")

    def take(self, size: int) -> torch.Tensor:
        if size > len(self._buffer):
            self._buffer = torch.empty(
                size, dtype=torch.uint8, device="cpu", pin_memory=self._pinned
            )
        return self._buffer[:size]


class TransferDriver:
    """For a model on a device. States stay there, and each call costs one transfer each way."""

    def __init__(self, trees: HostTrees, device: torch.device) -> None:
        self.trees = trees
        self._device = device
        self._conform = conform_on(device)
        self._outgoing = _Staging(device)
        self._incoming = _Staging(device)

    def traverse(self) -> Call | None:
        arrays = self.trees.traverse()
        if arrays is None:
            return None
        _, action, parent, _, depth = arrays

        # The last call's transfer from this buffer is over: backup() has waited for the device.
        staged = self._outgoing.take(parent.nbytes + action.nbytes)
        np.concatenate([parent.view(np.uint8), action.ravel().view(np.uint8)], out=staged.numpy())
        sent = staged.to(self._device, non_blocking=True, copy=True)
        action_dtype = torch.float32 if self.trees.plan.gaussian else torch.int64
        actions = sent[parent.nbytes :].view(action_dtype).view(action.shape)
        return sent[: parent.nbytes].view(torch.int64), actions, self.trees.forest.first_slot, depth

    def backup(self, step: Step) -> None:
        plan, rows = self.trees.plan, self.trees.forest.rows_awaited
        fields = read_step(step, self._conform, rows, plan.model_width, plan.gaussian)
        packed = torch.cat([tensor.float().flatten() for tensor in fields.values()])
        staged = self._incoming.take(4 * len(packed)).view(torch.float32)
        received = staged.copy_(packed).numpy()
        start = 0
        for name, tensor in fields.items():
            fields[name] = received[start : start + tensor.numel()].reshape(tensor.shape)
            start += tensor.numel()
        self.trees.backup(fields_as_step(fields))

    def result(self) -> Fields:
        arrays = self.trees.result()
        return {name: torch.from_numpy(array).to(self._device) for name, array in arrays.items()}
