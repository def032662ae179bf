"""The keys that rebuild an agent, and the search that they describe."""

import difflib
from dataclasses import fields
from typing import Any, Literal

from pydantic import Field, NonNegativeFloat, model_validator

from ..data.settings import Settings, Simulations, Width
from ..envs.settings import SelfPlaySettings
from ..envs.spaces import Spaces
from ..mcts.samplers import GaussianSampler
from ..mcts.searches import BeliefSearch, GumbelSearch, PUCTSearch, Search
from ..models.settings import ModelSettings

RuleName = Literal["gumbel", "puct", "belief"]
RULES: dict[str, type[Search]] = {
    "gumbel": GumbelSearch,
    "puct": PUCTSearch,
    "belief": BeliefSearch,
}
_SET_BY_THE_RUN = ("discount", "sampler", "tree_device", "cuda_graph")
_OF_EVALUATION = ("eval_rule", "eval_simulations", "eval_top_actions")
_OF_CONTINUOUS_ACTIONS = ("num_leaf", "explore_scale", "leaf_scale")
_LARGEST_SETTING = 1e15  # That a search takes.


def rule_defaults(rule: Any) -> dict[str, Any]:
    """The settings of a rule's class that `search` passes through."""
    taken = {*_SET_BY_THE_RUN, *SearchSettings.model_fields}
    every = fields(RULES[rule]) if isinstance(rule, str) and rule in RULES else ()
    return {field.name: field.default for field in every if field.init and field.name not in taken}


class SearchSettings(Settings, extra="allow"):
    """Any other key is a setting of the rule's class, which also checks it."""

    rule: RuleName = "gumbel"
    eval_rule: RuleName | None = None  # In its place, when playing for the result.
    num_simulations: Simulations = 16
    eval_simulations: Simulations | None = None  # In their place, when playing for the result.
    num_top_actions: Width = Field(default=16, ge=2)  # For continuous actions, the candidates.
    eval_top_actions: Width | None = Field(default=None, ge=2)
    # In place of the two sizes, when searching stored positions again.
    reanalyze_simulations: Simulations | None = None
    reanalyze_top_actions: Width | None = Field(default=None, ge=2)
    # Of continuous actions, as in `ez.GaussianSampler`.
    num_leaf: Width = 2
    explore_scale: NonNegativeFloat = 3.0
    leaf_scale: NonNegativeFloat = 1.0  # Times the policy's spread, below the root.
    temperature: NonNegativeFloat = 1.0  # Training plays in proportion to visits**(1 / this).
    reuse: bool = False  # Training plays on in the subtree of its last move.

    @property
    def of_the_rule(self) -> dict[str, Any]:
        return self.model_extra or {}

    @model_validator(mode="after")
    def _complete(self) -> "SearchSettings":
        """Adds the rule's defaults, so that a run stores them: a release may change one."""
        if self.rule != "puct" and self.is_changed("temperature"):
            raise ValueError(f"search.temperature is for rule=puct, not {self.rule}")
        defaults, given = rule_defaults(self.rule), self.of_the_rule
        for key in given.keys() - defaults.keys():
            self._require_idle(key, given[key])
        given = {key: given[key] for key in defaults if given.get(key) is not None}
        try:
            search = RULES[self.rule](num_simulations=0, discount=1, **given)
        except (TypeError, ValueError) as error:
            raise ValueError(f"search.{error}") from error
        object.__setattr__(self, "__pydantic_extra__", {k: getattr(search, k) for k in defaults})
        return self

    def _require_idle(self, key: str, value: Any) -> None:
        """Another rule's setting may stand at its default, where it asks for nothing."""
        for rule in RULES:
            if key in (defaults := rule_defaults(rule)):
                if value == defaults[key]:
                    return
                raise ValueError(f"search.{key} is for rule={rule}, not {self.rule}")
        known = [*type(self).model_fields, *rule_defaults(self.rule)]
        nearest = f"search.{difflib.get_close_matches(key, known, n=1, cutoff=0)[0]}"
        nearest = key if key in AgentSettings.model_fields else nearest
        raise ValueError(f"unknown key search.{key}; the nearest known one is {nearest}")

    def for_evaluation(self) -> "SearchSettings":
        """These settings, with the evaluation's rule and sizes moved into the usual keys."""
        if self.eval_rule not in (None, self.rule):
            of_all_rules = {field.name for field in fields(Search)} - {"variant", "min_max_delta"}
            kept = of_all_rules | {*_OF_EVALUATION, *_OF_CONTINUOUS_ACTIONS}
            other = {key: value for key, value in self if key in kept} | {"rule": self.eval_rule}
            return SearchSettings.model_validate(other).for_evaluation()
        keys = self._resized(self.eval_simulations, self.eval_top_actions)
        return keys.model_copy(update=dict.fromkeys(_OF_EVALUATION))

    def for_reanalysis(self) -> "SearchSettings":
        return self._resized(self.reanalyze_simulations, self.reanalyze_top_actions)

    def _resized(self, simulations: int | None, top_actions: int | None) -> "SearchSettings":
        sizes = {"num_simulations": simulations, "num_top_actions": top_actions}
        return self.model_copy(update={key: n for key, n in sizes.items() if n is not None})

    def require_effect(self, spaces: Spaces) -> None:
        """Refuses the keys that these actions would leave without effect."""
        if spaces.discrete:
            needs = dict.fromkeys(_OF_CONTINUOUS_ACTIONS, "continuous actions")
            if self.rule != "gumbel":
                sizes = ["num_top_actions", "eval_top_actions", "reanalyze_top_actions"]
                needs |= dict.fromkeys(sizes, "rule=gumbel or continuous actions")
        else:
            noise = ["dirichlet_alpha", "dirichlet_fraction"]
            needs = dict.fromkeys(noise, "discrete actions; use search.explore_scale")
        plain = SearchSettings(rule=self.rule)
        for key, need in needs.items():
            if getattr(self, key, None) != getattr(plain, key, None):
                raise ValueError(f"search.{key} needs {need}")


class AgentSettings(ModelSettings):
    learner: str = "efficientzero"
    tree_device: Literal["auto", "cpu", "cuda"] = "auto"
    cuda_graph: bool = False
    compile: bool | None = None  # Searches use `ez.compile`. None does so where it works and pays.
    search: SearchSettings = SearchSettings()

    def make_search(self, keys: SearchSettings, spaces: Spaces, reward_unit: float) -> Search:
        """`keys` is `search`, or what evaluation makes of it."""
        options: dict[str, Any] = keys.of_the_rule | {"num_simulations": keys.num_simulations}
        if "min_max_delta" in options:
            options["min_max_delta"] = min(options["min_max_delta"] * reward_unit, _LARGEST_SETTING)
        if keys.rule == "gumbel":
            options["num_top_actions"] = keys.num_top_actions
        if not spaces.discrete:
            from_policy = max(1, keys.num_top_actions // 4)
            options["sampler"] = GaussianSampler(
                num_policy=from_policy,
                num_explore=keys.num_top_actions - from_policy,
                num_leaf=keys.num_leaf,
                explore_scale=keys.explore_scale,
                low=spaces.low,
                high=spaces.high,
            )
        options |= {"tree_device": self.tree_device, "cuda_graph": self.cuda_graph}
        return RULES[keys.rule](discount=self.discount, **options)


class GameAgentSettings(AgentSettings, SelfPlaySettings):
    pass


# By learner. The others do not search.
AGENT_SETTINGS: dict[str, type[AgentSettings]] = {
    "efficientzero": AgentSettings,
    "muzero": GameAgentSettings,
    "alphazero": GameAgentSettings,
}
