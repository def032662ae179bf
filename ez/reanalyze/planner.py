"""What a job searches with: a run's agent, or a network from the user's factory."""

import math
import pkgutil
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from ..agents.agent import Agent, agent_of
from ..agents.stored import open_checkpoint, trusting
from ..data.checkpoint import understanding
from ..data.own_code import allow_module
from ..data.values import as_exactly
from ..envs.spaces import Spaces
from ..mcts.core.records import KnownDynamics, Model, Root, Stochastic
from ..mcts.core.validation import optional_integer
from ..mcts.searches import Search


@dataclass(frozen=True, kw_only=True)
class Planner:
    """A network and a search of your own, for reanalysis.

    The job calls `search(model, root(observation))` for each batch of B positions.
    """

    root: Callable[[dict[str, Tensor]], Root]
    """Makes the `Root` from the observation columns, a dict of tensors [B, ...] on the device."""
    model: Model | Stochastic | KnownDynamics
    """The model that the search calls on its leaves."""
    search: Search
    """The search, such as a `GumbelSearch`."""
    frame_stack: int | None = None
    """If it is set, `root` gets that many observations [B, frame_stack, ...], the oldest first."""

    def __post_init__(self) -> None:
        if not callable(self.root):
            raise TypeError(f"Planner.root must be callable, not {type(self.root).__name__}")
        if not (callable(self.model) or isinstance(self.model, Stochastic | KnownDynamics)):
            raise TypeError(f"Planner.model must be callable, not {type(self.model).__name__}")
        if not isinstance(self.search, Search):
            raise TypeError(f"Planner.search must be one of ez's searches, not {self.search!r}")
        optional_integer("Planner.frame_stack", self.frame_stack, 1)


Factory = Callable[[Path, torch.device], Planner]


def with_search_settings(planner: Planner, settings: Mapping[str, Any]) -> Planner:
    """A setting that is None stays the search's own."""
    given = {name: value for name, value in settings.items() if value is not None}
    return replace(planner, search=replace(planner.search, **given)) if given else planner


def factory_name(model: str | Factory) -> str:
    """The name under which target files record the factory."""
    if isinstance(model, str):
        return model
    name = getattr(model, "__qualname__", "<unnamed>")
    if "<" in name:  # Two closures or partials may differ in ways that no name tells.
        raise TypeError(
            "model must be 'package.module:factory' or a function at the top level of a module, "
            f"not {model!r}"
        )
    return f"{model.__module__}:{name}"


def find_factory(model: str | Factory) -> Factory:
    if not isinstance(model, str):
        return model
    if ":" not in model:
        raise ValueError(f"model must look like package.module:factory, not {model!r}")
    allow_module(model)
    try:
        factory = pkgutil.resolve_name(model)
    except (ImportError, AttributeError, ValueError) as error:
        raise ImportError(f"cannot import model {model}: {error}") from error
    if not callable(factory):
        raise ValueError(f"model {model} must be a function, not {type(factory).__name__}")
    return factory


def reference_planner(
    path: Path, device: torch.device, trust_code: bool, compile: bool | None = False
) -> tuple[Planner, dict[str, Any]]:
    """Of a checkpoint that `ez train` saved, with that run's config.

    With `compile=None` the run's key decides.
    """
    with trusting(trust_code), understanding(path):
        checkpoint = open_checkpoint(path)
        agent = agent_of(checkpoint, device)
    wanted = agent.settings.compile if compile is None else compile
    agent.compile(wanted, checkpoint.config.get("steps", 0))
    return planner_of(replace(agent, search=agent.reanalysis_search)), checkpoint.config


def planner_of(agent: Agent) -> Planner:
    return Planner(
        root=lambda observation: agent.root_of(_conformed(observation, agent.spaces)),
        model=agent.model,
        search=agent.search,
        frame_stack=agent.settings.frame_stack,
    )


def _conformed(observation: dict[str, Tensor], spaces: Spaces) -> dict[str, Any]:
    """Checks the columns against the network's inputs, and unflattens those stored flat."""
    conformed = dict(observation)
    for name, stream in spaces.observations.items():
        if name not in observation:
            raise ValueError(f"the checkpoint's network needs a column named '{name}'")
        frames = observation[name]
        shape = tuple(frames.shape[2:])
        is_flat = len(shape) <= 1 and math.prod(shape) == math.prod(stream.shape)
        if shape != stream.shape and not is_flat:
            raise ValueError(
                f"column '{name}' has shape {list(shape)}, "
                f"but the checkpoint's network takes {list(stream.shape)}"
            )
        if stream.dtype in ("uint8", "bool") and frames.dtype != getattr(torch, stream.dtype):
            # Pixels that were scaled to [0, 1] would be scaled again.
            exact = as_exactly(f"column '{name}'", frames.cpu().numpy(), stream.dtype)
            frames = torch.from_numpy(exact).to(frames.device)
        conformed[name] = frames.reshape(*frames.shape[:2], *stream.shape)
    return conformed
