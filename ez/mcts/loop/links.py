"""Between the NumPy arrays of the host's trees and the tensors of a model."""

import torch

from ..core.plan import Plan
from ..core.records import Step
from ..core.seams import Inputs, Link, Requests, Summary
from ..core.settings import ActionSet
from ..core.tensors import actions_as_tensor, to_device
from ..cuda.transfers import TransferLink


class _SharedMemory:
    """For a model on the CPU, whose tensors share memory with the trees' arrays."""

    def send(self, requests: Requests) -> Inputs:
        if requests.actions.action_set is ActionSet.GIVEN:
            return Inputs(requests.parent, actions_as_tensor(requests.action, requests.actions))
        return Inputs(requests.parent, torch.from_numpy(requests.action))

    def receive(self, step: Step) -> Step:
        return step


def link_to(device: torch.device) -> Link:
    return _SharedMemory() if device.type == "cpu" else TransferLink(device)


def summary_as_tensors(summary: Summary, plan: Plan, device: torch.device) -> Summary:
    action, *numbers, candidates = summary
    tensors = [actions_as_tensor(action, plan.root_actions), *map(torch.from_numpy, numbers)]
    if candidates is not None:
        tensors.append(actions_as_tensor(candidates, plan.root_actions))
    if device.type != "cpu":
        tensors = [to_device(tensor, device) for tensor in tensors]
    return Summary(*tensors)
