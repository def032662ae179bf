"""What optional fields of a `Step` cost, and how the time grows with `num_top_actions`.

python benchmarks/overheads.py
"""

from dataclasses import replace
from functools import partial
from typing import Any

import torch

import ez
from ez.bench import report
from ez.bench.cases import CASES, DISCOUNT, Workload
from ez.bench.measure import alternate, timed

ROUNDS = 15


def optional_fields(name: str, **changes: Any) -> dict[str, Any]:
    """The fields allow everything and are made beforehand, so only the engine's work differs."""
    workload = Workload(replace(CASES[name], roots=1, **changes))
    case = workload.case
    neutral = [
        (
            torch.ones(rows, case.actions, dtype=torch.bool),
            torch.zeros(rows, dtype=torch.bool),
            torch.full((rows,), DISCOUNT),
        )
        for rows in range(case.simulations + 1)
    ]

    def model(state: torch.Tensor, action: torch.Tensor, full: bool) -> ez.Step:
        step = workload.network.recurrent_inference(state, action)
        fields = neutral[action.shape[0]]
        if full:
            step.legal, step.done, step.discount = fields
        return step

    trials = {full: timed(workload.searcher(partial(model, full=full))) for full in (False, True)}
    seconds = alternate(trials, ROUNDS)
    return {
        "search": case.shape + (", one leaf a call" if case.leaves_per_call == 1 else ""),
        "plain, ms": 1e3 * seconds[False],
        "with legal, done and discount, ms": 1e3 * seconds[True],
        "ratio": seconds[True] / seconds[False],
    }


def top_actions(variant: str) -> dict[str, Any]:
    """One root whose every action is a top action, with 16 simulations."""

    def searcher(actions: int) -> Any:
        logits = torch.randn(17, actions, generator=torch.Generator().manual_seed(0))

        def model(state: torch.Tensor, action: torch.Tensor) -> ez.Step:
            value = (action % 7) / 7
            return ez.Step(state=state, reward=value, value=value, logits=logits[: len(action)])

        root = ez.Root(state=torch.zeros(1), value=torch.zeros(1), logits=logits[16:])
        search = ez.GumbelSearch(
            num_simulations=16, discount=DISCOUNT, num_top_actions=actions, variant=variant
        )
        return partial(search, model, root)

    seconds = alternate({actions: timed(searcher(actions)) for actions in (4000, 40000)}, 5)
    return {
        "variant": variant,
        "4,000 top actions, ms": 1e3 * seconds[4000],
        "40,000, ms": 1e3 * seconds[40000],
        "ratio": seconds[40000] / seconds[4000],
    }


if __name__ == "__main__":
    fields = [
        optional_fields("single"),
        optional_fields("single", leaves_per_call=1),
        optional_fields("puct"),
    ]
    print(report.table(fields), end="\n\n")
    print(report.table(map(top_actions, ("mctx", "efficientzero"))), end="\n\n")
    print(report.machine_line())
