"""What is timed: a model, the sizes and a search."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch

import ez
from ez.mcts.records import Model, Result, Root

from .models import MLP, Convolutional, Table

DISCOUNT = 0.997


@dataclass(frozen=True)
class Case:
    name: str
    model: str
    """"table", "mlp", "continuous" (the MLP, with `actions` dimensions) or "conv"."""
    roots: int
    actions: int
    simulations: int
    top: int | None
    """Gumbel's top actions. None is PUCT."""
    leaves_per_call: int | None = None

    @property
    def shape(self) -> str:
        sizes = f"{self.roots} × {self.actions} × {self.simulations}"
        return f"{sizes} ({self.top or 'PUCT'})"


CASES = {
    case.name: case
    for case in (
        Case("atari", "table", 256, 18, 16, 4),
        Case("standard", "table", 256, 18, 50, 16),
        Case("reanalyze", "table", 4096, 18, 50, 16),
        Case("go", "table", 64, 362, 200, 16),
        Case("deep", "table", 16, 18, 800, 16),
        Case("single", "table", 1, 18, 50, 16),
        Case("self-play", "mlp", 4, 16, 32, 16),
        Case("learner", "mlp", 256, 18, 16, 4),
        Case("puct", "table", 256, 18, 50, None),
        Case("puct-leaves", "mlp", 1, 18, 800, None, leaves_per_call=16),
        Case("continuous", "continuous", 256, 6, 32, 16),
        Case("large-state", "conv", 64, 18, 16, 4),
        Case("adapter", "table", 256, 18, 16, 4, leaves_per_call=1),
    )
}


class Workload:
    """A case's network and roots, shared by all who are timed on it."""

    def __init__(self, case: Case, device: str = "cpu") -> None:
        self.case = case
        self.device = torch.device(device)
        with torch.random.fork_rng(devices=[]), torch.no_grad():
            torch.manual_seed(0)
            self.network: Table | MLP | Convolutional
            if case.model == "table":
                self.network = Table(case.actions, device)
            elif case.model == "conv":
                self.network = Convolutional(case.actions).to(device)
            else:
                self.network = MLP(case.actions, device, continuous=case.model == "continuous")
            self.root: Root = self.network.root(case.roots)

    def searcher(self, model: Model | None = None, **settings: Any) -> Callable[[], Result]:
        """One whole search through the public interface, by default with default settings."""
        case, root = self.case, self.root
        settings = {"num_simulations": case.simulations, "discount": DISCOUNT} | settings
        if case.leaves_per_call is not None:
            settings.setdefault("leaves_per_call", case.leaves_per_call)
        if case.model == "continuous":
            count = case.top or 16
            num_policy = max(1, count // 4)
            settings["sampler"] = ez.GaussianSampler(
                num_policy=num_policy, num_explore=count - num_policy
            )
        model = model or self.network.recurrent_inference
        if case.model == "conv":
            model = ez.ValuePrefix(model)
            root = model.root(root)
        if case.top is None:
            return partial(ez.PUCTSearch(**settings), model, root)
        return partial(ez.GumbelSearch(num_top_actions=case.top, **settings), model, root)
