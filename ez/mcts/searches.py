"""The two searches: their settings, and the call that runs them. docs/rules.md has the formulas."""

from dataclasses import dataclass
from functools import cache
from types import ModuleType
from typing import TYPE_CHECKING, Any

from .limits import MAX_NODES
from .records import Array, Model, Result, Root, Stochastic
from .samplers import CategoricalSampler, GaussianSampler
from .validation import choice, flag, integer, number, optional_integer, settle

if TYPE_CHECKING:
    from .search_tree import SearchTree


@dataclass(slots=True, kw_only=True)
class Options:
    """The arguments of one call that shape its roots."""

    seed: int | None
    root_ids: Array | None
    explore: bool
    noise: Array | None
    temperature: float | None
    action_noise: Array | None
    candidates: Array | None


@cache
def _runner() -> ModuleType:
    """Loaded late, because it imports torch and `Trees` must work without."""
    from . import run

    return run


@dataclass(frozen=True, kw_only=True)
class Search:
    """What both searches share."""

    num_simulations: int
    """New nodes for each root, not counting the root."""
    discount: float
    """For edges whose `Step` gives none. Use −1 for two players who take turns."""
    variant: str = "mctx"
    """"mctx" scales values within each node, "efficientzero" over the whole tree."""
    min_max_delta: float = 0.01
    """The least range that "efficientzero" scales by, so that noise is not magnified."""
    max_depth: int | None = None
    """Nodes at this depth get no children."""
    sampler: GaussianSampler | CategoricalSampler | None = None
    """Searches over drawn candidates in place of every action."""
    max_batch: int | None = None
    """Larger model calls are split. No result changes."""
    threads: int | None = None
    """The most threads for tree work. None follows torch, or for `Trees`, OpenMP."""
    tree_device: str = "auto"
    """Where the trees live: "cpu", or "cuda" beside the model. "auto" is "cpu" for now."""
    cuda_graph: bool = False
    """Captures the search and the model once per shape. It needs tree_device="cuda"."""

    def __post_init__(self) -> None:
        settle(
            self,
            num_simulations=integer("num_simulations", self.num_simulations, 0, MAX_NODES - 1),
            discount=number("discount", self.discount, -1, 1),
            variant=choice("variant", self.variant, "mctx", "efficientzero"),
            min_max_delta=number("min_max_delta", self.min_max_delta, 0),
            max_depth=optional_integer("max_depth", self.max_depth, 1),
            max_batch=optional_integer("max_batch", self.max_batch, 1),
            threads=optional_integer("threads", self.threads, 1),
            tree_device=choice("tree_device", self.tree_device, "auto", "cpu", "cuda"),
            cuda_graph=flag("cuda_graph", self.cuda_graph),
        )
        if not isinstance(self.sampler, GaussianSampler | CategoricalSampler | None):
            raise TypeError(
                f"sampler must be a GaussianSampler or a CategoricalSampler, not {self.sampler!r}"
            )
        if self.cuda_graph and self.tree_device != "cuda":
            raise ValueError(
                'cuda_graph=True needs tree_device="cuda": with trees on the host, the size of '
                "each model call depends on values that must be read from the device"
            )

    def __call__(
        self,
        model: Model | Stochastic,
        root: Root,
        *,
        seed: int | None = None,
        root_ids: Array | None = None,
        explore: bool = True,
        noise: Array | None = None,
        keep_tree: bool = False,
        tree: "SearchTree | None" = None,
        temperature: float | None = None,
        action_noise: Array | None = None,
        candidates: Array | None = None,
    ) -> Result:
        """Searches from every row of `root`, calling `model(state, action)` on batches of leaves.

        Args:
            seed: With a root's id, it decides all of that root's random numbers. None draws one
                from torch's generator. One fixed seed repeats the same noise at every step.
            root_ids: Integers [B], by default 0 to B − 1.
            explore: False adds no root noise and plays the best action.
            noise: [B, A], in place of the drawn Gumbel or Dirichlet noise, exploring or not.
            keep_tree: Sets `Result.tree`.
            tree: A kept tree to go on from.
            temperature: PUCT draws the action in proportion to visits**(1 / temperature).
                The default is 1.
            action_noise: [B, num_explore, D], in place of the exploring candidates' normal draws.
            candidates: [B, K, D], in place of a `GaussianSampler`'s root candidates.
        """
        options = Options(
            seed=seed,
            root_ids=root_ids,
            explore=explore,
            noise=noise,
            temperature=temperature,
            action_noise=action_noise,
            candidates=candidates,
        )
        return _runner().run_search(self, model, root, options, flag("keep_tree", keep_tree), tree)

    def _rule_settings(self, root_width: int, temperature: float | None) -> dict[str, Any]:
        """This rule's part of `Settings` in csrc/ez/forest.h."""
        raise NotImplementedError


@dataclass(frozen=True, kw_only=True)
class GumbelSearch(Search):
    """Gumbel MuZero's search. It improves the policy even with very few simulations."""

    num_top_actions: int = 16
    """Root actions that enter sequential halving."""
    c_visit: float = 50
    """With `c_scale`, how far values can outweigh logits. The defaults are mctx's."""
    c_scale: float = 0.1
    leaves_per_call: int | None = None
    """The most simulations of one root in a model call. None is a whole round."""

    def __post_init__(self) -> None:
        super().__post_init__()
        settle(
            self,
            num_top_actions=integer("num_top_actions", self.num_top_actions, 1),
            c_visit=number("c_visit", self.c_visit, 0),
            c_scale=number("c_scale", self.c_scale, 0),
            leaves_per_call=optional_integer("leaves_per_call", self.leaves_per_call, 1),
        )
        if isinstance(self.sampler, GaussianSampler):
            count = self.sampler.num_policy + self.sampler.num_explore
            if self.num_top_actions < count:
                raise ValueError(
                    f"num_top_actions is {self.num_top_actions}, but must be at least the "
                    f"sampler's {count} root candidates, or the last would never be visited"
                )

    def _rule_settings(self, root_width: int, temperature: float | None) -> dict[str, Any]:
        if temperature is not None:
            raise TypeError("temperature applies to PUCTSearch only")
        considered = min(self.num_top_actions, root_width)
        return {
            "rule": 0 if self.variant == "mctx" else 1,
            "leaves_per_call": min(self.leaves_per_call or considered, considered),
            "num_top_actions": considered,
            "c_visit": self.c_visit,
            "c_scale": self.c_scale,
        }


@dataclass(frozen=True, kw_only=True)
class PUCTSearch(Search):
    """AlphaZero's and MuZero's search. The defaults are MuZero's."""

    c_init: float = 1.25
    """The weight of the prior against the values."""
    c_base: float = 19652
    """The number of visits at which that weight starts to grow."""
    dirichlet_alpha: float = 0.3
    """The concentration of the root's noise. Use less with more actions."""
    dirichlet_fraction: float = 0.25
    """The share of the root's prior that is noise."""
    leaves_per_call: int = 1
    """Simulations of one root in a model call. More is faster for few roots, and less exact."""

    def __post_init__(self) -> None:
        super().__post_init__()
        settle(
            self,
            c_init=number("c_init", self.c_init, 0),
            c_base=number("c_base", self.c_base, 1e-6),
            dirichlet_alpha=number("dirichlet_alpha", self.dirichlet_alpha, 1e-6, 1e6),
            dirichlet_fraction=number("dirichlet_fraction", self.dirichlet_fraction, 0, 1),
            leaves_per_call=integer("leaves_per_call", self.leaves_per_call, 1),
        )
        if self.tree_device == "cuda" and self.leaves_per_call > 1:
            raise ValueError(
                'PUCTSearch with leaves_per_call above 1 cannot use tree_device="cuda": its '
                "number of model calls depends on the values, so shapes cannot be fixed"
            )

    def _rule_settings(self, root_width: int, temperature: float | None) -> dict[str, Any]:
        return {
            "rule": 2 if self.variant == "mctx" else 3,
            "leaves_per_call": min(self.leaves_per_call, max(self.num_simulations, 1)),
            "c_init": self.c_init,
            "c_base": self.c_base,
            "dirichlet_alpha": self.dirichlet_alpha,
            "dirichlet_fraction": self.dirichlet_fraction,
            "temperature": 1.0 if temperature is None else number("temperature", temperature, 0),
        }
