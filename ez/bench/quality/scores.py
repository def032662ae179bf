"""Scores the contestants' answers against the exact ones, and sums the scores up."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from .contestants import BASELINE, Answer, Contestant
from .families import SPLITS
from .problems import Problem, make_world

BUDGETS = (16, 50, 200)
MEASURES = ("regret", "policy_regret", "value_error", "policy_value_error")


@dataclass(frozen=True, kw_only=True)
class Score:
    """One search on one problem."""

    family: str
    errors: str
    search: str
    budget: int
    rows: float
    samples: dict[str, np.ndarray]
    """For each of the `MEASURES` that the search has, a figure for each root."""

    @property
    def split(self) -> str:
        return next(name for name, families in SPLITS.items() if self.family in families)

    @property
    def chance(self) -> bool:
        return make_world(self.family).has_chance


def measures(problem: Problem, answer: Answer) -> dict[str, np.ndarray]:
    """Each in units of the problem's spread."""
    found = {
        "regret": problem.regrets[np.arange(len(answer.action)), answer.action],
        "policy_regret": (problem.regrets * answer.policy).sum(1),
    }
    for name, value in (("value", answer.value), ("policy_value", answer.policy_value)):
        if value is not None:
            found[f"{name}_error"] = np.abs(value - problem.exact_values) / problem.spread
    return found


def score(
    problem: Problem, contestants: Mapping[str, Contestant], budgets: Sequence[int] = BUDGETS
) -> list[Score]:
    return [
        Score(
            family=problem.family,
            errors=problem.errors,
            search=name,
            budget=budget,
            rows=answer.rows,
            samples=measures(problem, answer),
        )
        for budget in budgets
        for name, contestant in contestants.items()
        if (answer := contestant(problem, budget)) is not None
    ]


def standard_error(samples: np.ndarray) -> float:
    return float(samples.std(ddof=1) / len(samples) ** 0.5)


def _table(
    scores: Iterable[Score],
    by: Sequence[str],
    estimate: Callable[[list[Score], str], tuple[float, float]],
) -> list[dict[str, Any]]:
    """A row for each search and budget in each group, with each measure and its standard error."""
    names = (*by, "budget", "search")
    groups = defaultdict(list)
    for one in scores:
        groups[tuple(getattr(one, name) for name in names)].append(one)
    rows = []
    for key, group in groups.items():
        row = dict(zip(names, key, strict=True))
        row |= {"problems": len(group), "model_rows": float(np.mean([one.rows for one in group]))}
        for measure in MEASURES:
            found = estimate(group, measure) if measure in group[0].samples else (None, None)
            row[measure], row[f"{measure}_se"] = found
        rows.append(row)
    return rows


def means(scores: Iterable[Score], *by: str) -> list[dict[str, Any]]:
    """The mean over all the roots of each group."""

    def mean(group: list[Score], measure: str) -> tuple[float, float]:
        samples = np.concatenate([one.samples[measure] for one in group])
        return float(samples.mean()), standard_error(samples)

    return _table(scores, by, mean)


def ratios(scores: Sequence[Score], *by: str) -> list[dict[str, Any]]:
    """The geometric mean, over each group's problems, of the ratio to default Gumbel.

    Both values are held against Gumbel's `policy_value`.
    """
    baselines = {(s.family, s.errors, s.budget): s.samples for s in scores if s.search == BASELINE}

    def ratio(group: list[Score], measure: str) -> tuple[float, float]:
        against = "policy_value_error" if measure == "value_error" else measure
        logs, variances = [], []
        for one in group:
            ours, theirs = (
                one.samples[measure],
                baselines[one.family, one.errors, one.budget][against],
            )
            # As if one more root had cost each a whole unit, so that a mean of 0 has a ratio.
            our_mean, their_mean = (x.mean() + 1 / len(x) for x in (ours, theirs))
            logs.append(np.log(our_mean / their_mean))
            variances.append(standard_error(ours / our_mean - theirs / their_mean) ** 2)
        mean = float(np.exp(np.mean(logs)))
        return mean, mean * sum(variances) ** 0.5 / len(group)

    return _table(scores, by, ratio)
