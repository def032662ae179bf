"""Lets a model that predicts value prefixes (Ye et al., "Mastering Atari games with limited data",
2021) be searched as one that predicts rewards."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import torch

from .arrays import FLOAT, require_step, shape_of
from .nests import map_tensors, named_tensors
from .records import Model, Root, Step
from .tensors import conform_on
from .validation import integer, settle


class PrefixState(NamedTuple):
    latent: Any
    memory: Any
    prefix: torch.Tensor  # [M], the sum of rewards since the memory was zeroed.
    age: torch.Tensor  # [M], the steps since then.


def _pair(name: str, state: Any) -> tuple[Any, Any]:
    if not isinstance(state, (tuple, list)) or len(state) != 2:
        raise TypeError(
            f"With ValuePrefix, {name} must be a pair (latent, memory), not {type(state).__name__}"
        )
    return state[0], state[1]


@dataclass(frozen=True)
class ValuePrefix:
    """Wraps `fn`, a model whose state is a pair (latent, memory) and whose reward is the sum of the
    rewards since its memory was last zeroed. That happens at the root and every `horizon` steps."""

    fn: Model
    horizon: int = 5

    def __post_init__(self) -> None:
        if not callable(self.fn):
            raise TypeError(f"ValuePrefix needs a callable model, not {type(self.fn).__name__}")
        settle(self, horizon=integer("horizon", self.horizon, 1, 2**31 - 1))

    def root(self, root: Root) -> Root:
        """The root to search from. Its memory only gives the shapes, and starts at zero."""
        if not isinstance(root, Root):
            raise TypeError(f"root must be an ez.Root, not {type(root).__name__}")
        latent, memory = _pair("Root.state", root.state)
        tensors = named_tensors(root.state, "Root.state")
        device = tensors[0][1].device if tensors else None
        rows = shape_of("Root.value", root.value)[:1]
        state = PrefixState(
            latent,
            map_tensors(lambda _, tensor: torch.zeros_like(tensor), memory, "Root.state[1]"),
            prefix=torch.zeros(rows, dtype=torch.float32, device=device),
            age=torch.zeros(rows, dtype=torch.int32, device=device),
        )
        return replace(root, state=state)

    def __call__(self, state: PrefixState, action: torch.Tensor) -> Step:
        if not isinstance(state, PrefixState):
            raise TypeError("A ValuePrefix model must be searched from model.root(root)")
        step = require_step(self.fn((state.latent, state.memory), action))
        latent, memory = _pair("Step.state", step.state)
        rows = len(state.age)
        prefix = conform_on(state.age.device)("Step.reward", step.reward, FLOAT, (rows,))
        age = state.age + 1
        expired = age == self.horizon

        def forget(path: str, tensor: torch.Tensor) -> torch.Tensor:
            if tensor.shape[:1] != (rows,):
                raise ValueError(f"{path} must have {rows} rows, not shape {list(tensor.shape)}")
            return tensor.masked_fill(expired.view(rows, *[1] * (tensor.ndim - 1)), 0)

        following = PrefixState(
            latent,
            map_tensors(forget, memory, "Step.state[1]"),
            prefix.masked_fill(expired, 0),
            age.masked_fill(expired, 0),
        )
        return replace(step, state=following, reward=prefix - state.prefix)
