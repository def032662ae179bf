"""A user's network as a world model, and the check of its contract (docs/own-network.md)."""

import importlib
import math
from collections.abc import Callable, Mapping
from typing import Any

import torch
from torch import Tensor, nn

from .encoders import Batch
from .settings import AgentSettings
from .shapes import Shapes
from .spaces import Spaces
from .world_model import Memory, WorldModel


def find_function(name: str) -> Callable[..., Any]:
    """Imports `package.module:function`."""
    module, _, attribute = name.partition(":")
    try:
        function = getattr(importlib.import_module(module), attribute, None)
    except ImportError as error:
        raise ImportError(f"cannot import {name}: {error}") from error
    if not callable(function):
        raise ValueError(f"the module {module} has no function {attribute}")
    return function


class OwnModel(WorldModel):
    own: Any

    def __init__(self, spaces: Spaces, settings: AgentSettings, *, has_dynamics: bool) -> None:
        super().__init__(spaces, settings)
        name, streams = str(settings.network.factory), spaces.observations
        shapes = Shapes(
            observations={key: (settings.frame_stack, *s.shape) for key, s in streams.items()},
            action=spaces.action_size,
            policy=spaces.policy_size,
            bins=settings.network.bins,
        )
        factory = find_function(name)
        try:
            self.own = factory(shapes, **settings.network.kwargs)
        except Exception as error:
            raise ValueError(f"{name}(shapes, **network.kwargs) raised {error!r}") from error
        if not isinstance(self.own, nn.Module):
            raise ValueError(f"{name} must return a torch.nn.Module, not {_described(self.own)}")
        self.flat_size = math.prod(_Trial(name, self.own, shapes).run(has_dynamics))
        self.reward_head = nn.Identity()
        self.add_projector(settings.network.projection_size)

    def represent(self, observation: Batch) -> Tensor:
        floats = {
            name: observation[name] / 255 if stream.dtype == "uint8" else observation[name].float()
            for name, stream in self.spaces.observations.items()
        }
        return self.own.represent(floats)

    def advance(
        self, latent: Tensor, memory: Memory, action: Tensor
    ) -> tuple[Tensor, Memory, Tensor]:
        latent, reward = self.own.dynamics(latent, self.encode_action(action))
        return latent, None, reward

    def predict(self, latent: Tensor) -> tuple[Tensor, Tensor]:
        return self.own.predict(latent)


class _Trial:
    """Calls each method before training does, so that a mistake is named where it was made."""

    def __init__(self, factory: str, network: nn.Module, shapes: Shapes) -> None:
        self.factory, self.network, self.shapes = factory, network.eval(), shapes

    @torch.no_grad()
    def run(self, has_dynamics: bool) -> tuple[int, ...]:
        """Gives the shape of one latent state."""
        shapes = self.shapes
        for rows in (3, 1):  # A stray squeeze() shows only with one row.
            frames = {key: torch.zeros(rows, *shape) for key, shape in shapes.observations.items()}
            latent = self._call("represent", frames)
            if not (_is_float(latent) and latent.ndim > 1 and len(latent) == rows):
                raise self._error("represent", f"a float tensor [{rows}, ...]", latent)
            heads = {"policy": (rows, shapes.policy), "value": (rows, shapes.bins)}
            self._require("predict", heads, latent)
            if has_dynamics:
                step = {"latent": tuple(latent.shape), "reward": (rows, shapes.bins)}
                self._require("dynamics", step, latent, torch.zeros(rows, shapes.action))
        return tuple(latent.shape[1:])

    def _require(self, method: str, expected: Mapping[str, tuple[int, ...]], *inputs: Any) -> None:
        given = self._call(method, *inputs)
        parts = given if isinstance(given, tuple | list) else []
        if [_is_float(part) and part.shape for part in parts] != list(expected.values()):
            wanted = ", ".join(f"{name} {list(shape)}" for name, shape in expected.items())
            raise self._error(method, f"the float tensors ({wanted})", given)

    def _call(self, method: str, *inputs: Any) -> Any:
        if not callable(getattr(self.network, method, None)):
            raise ValueError(f"the network of {self.factory} has no method {method}")
        try:
            return getattr(self.network, method)(*inputs)
        except Exception as error:
            call = f"{method}{_described(inputs)}"
            raise ValueError(f"the network of {self.factory}: {call} raised {error!r}") from error

    def _error(self, method: str, wanted: str, given: Any) -> ValueError:
        return ValueError(
            f"the network of {self.factory}: {method} must return {wanted}, not {_described(given)}"
        )


def _is_float(value: Any) -> bool:
    return isinstance(value, Tensor) and value.is_floating_point()


def _described(value: Any) -> str:
    if isinstance(value, Tensor):
        return f"{'' if _is_float(value) else f'{value.dtype} '}{list(value.shape)}"
    if isinstance(value, tuple | list):
        return f"({', '.join(map(_described, value))})"
    if isinstance(value, dict):
        return "{" + ", ".join(f"{key}: {_described(part)}" for key, part in value.items()) + "}"
    return type(value).__name__
