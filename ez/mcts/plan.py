"""Turns a search, its roots and the call's options into what the kernels need to start."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ._engine import Forest
from .arrays import FLOAT, INDEX, Conform, Fields, proposal_pair, read_predictions, shape_of
from .limits import MAX_NODES, check_indices
from .records import Root
from .samplers import CategoricalSampler, GaussianSampler
from .searches import Options, Search
from .validation import flag, integer

_EVERY_ACTION, _GAUSSIAN, _CATEGORICAL = range(3)  # SamplerId in csrc/ez/forest.h.


@dataclass(slots=True)
class Plan:
    """The sizes and settings of one search. Nothing large is allocated yet."""

    search: Search
    settings: dict[str, Any]
    num_roots: int
    model_width: int
    """Logits, or action dimensions, in a row from the model."""
    root_width: int
    leaf_width: int
    max_nodes: int
    max_contenders: int
    gaussian: bool

    def forest(self) -> Forest:
        check_indices(self.num_roots, self.max_nodes, max(self.model_width, self.root_width))
        return Forest(
            self.settings,
            self.num_roots,
            self.model_width,
            self.root_width,
            self.leaf_width,
            self.max_nodes,
            self.max_contenders,
        )

    def bounds(self) -> np.ndarray | None:
        sampler = self.search.sampler
        return sampler._bounds(self.model_width) if isinstance(sampler, GaussianSampler) else None

    def action_spec(self, *leading: int) -> tuple[tuple[int, ...], np.dtype]:
        return ((*leading, self.model_width), FLOAT) if self.gaussian else (leading, INDEX)

    def result_specs(self) -> dict[str, tuple[tuple[int, ...], np.dtype]]:
        """The shape and dtype of each array in a `Result`."""
        table = (self.num_roots, self.root_width)
        specs = {
            "action": self.action_spec(self.num_roots),
            "policy": (table, FLOAT),
            "value": ((self.num_roots,), FLOAT),
            "visits": (table, INDEX),
            "q_values": (table, FLOAT),
            "action_index": ((self.num_roots,), INDEX),
        }
        if self.search.sampler is not None:
            specs["candidates"] = self.action_spec(*table)
        return specs


def _model_shape(root: Root, gaussian: bool) -> tuple[int, ...]:
    if gaussian:
        name, array = "Root.proposal's mean", proposal_pair("Root", root.proposal)[0]
    elif root.logits is None:
        raise ValueError("Root needs logits, or a proposal and a search with a GaussianSampler")
    else:
        name, array = "Root.logits", root.logits
    shape = shape_of(name, array)
    if len(shape) != 2 or shape[1] == 0:
        raise ValueError(f"{name} must have shape [roots, at least 1], not {list(shape)}")
    return shape


def make_plan(search: Search, root: Root, options: Options) -> Plan:
    sampler = search.sampler
    gaussian = isinstance(sampler, GaussianSampler)
    num_roots, model_width = _model_shape(root, gaussian)

    settings: dict[str, Any] = {
        "num_simulations": search.num_simulations,
        "max_depth": min(search.max_depth or MAX_NODES, MAX_NODES),
        "discount": search.discount,
        "min_max_delta": search.min_max_delta,
        "explore": flag("explore", options.explore),
        "sampler": _EVERY_ACTION,
    }
    root_width = leaf_width = model_width
    if isinstance(sampler, GaussianSampler):
        root_width, leaf_width = sampler.num_policy + sampler.num_explore, sampler.num_leaf
        check_indices(0, 0, max(root_width, leaf_width) * model_width)
        settings["sampler"] = _GAUSSIAN
        settings["num_policy"] = sampler.num_policy
        settings["explore_scale"] = sampler.explore_scale
    elif isinstance(sampler, CategoricalSampler):
        root_width = leaf_width = sampler.num_samples
        settings["sampler"] = _CATEGORICAL
    settings.update(search._rule_settings(root_width, options.temperature))

    return Plan(
        search,
        settings,
        num_roots,
        model_width,
        root_width,
        leaf_width,
        max_nodes=search.num_simulations + 1,
        max_contenders=settings.get("num_top_actions", 0),
        gaussian=gaussian,
    )


def read_roots(plan: Plan, root: Root, options: Options, conform: Conform) -> Fields:
    rows = plan.num_roots
    width = plan.root_width if plan.search.sampler is None else plan.model_width
    fields = read_predictions("Root", root, conform, rows, width, plan.gaussian)

    seed = integer("seed", options.seed, -(2**63), 2**64 - 1)
    signed_seed = (seed + 2**63) % 2**64 - 2**63
    fields["seed"] = conform("seed", np.array([signed_seed], INDEX), INDEX, (1,))
    if options.root_ids is not None:
        fields["ids"] = conform("root_ids", options.root_ids, INDEX, (rows,))
    if options.noise is not None:
        fields["noise"] = conform("noise", options.noise, FLOAT, (rows, plan.root_width))

    if options.action_noise is None and options.candidates is None:
        return fields
    if not plan.gaussian:
        raise TypeError("action_noise and candidates apply only with a GaussianSampler")
    if options.candidates is None:
        shape = (rows, plan.root_width - plan.settings["num_policy"], width)
        fields["action_noise"] = conform("action_noise", options.action_noise, FLOAT, shape)
    elif options.action_noise is None:
        shape = (rows, plan.root_width, width)
        fields["candidates"] = conform("candidates", options.candidates, FLOAT, shape)
    else:
        raise TypeError("action_noise does not apply when the candidates are given")
    return fields
