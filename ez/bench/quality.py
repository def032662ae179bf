"""The regret of the chosen action, on random MDPs whose exact action values are known."""

from typing import Any

import torch

import ez

from .models import Table

DISCOUNT = 0.9  # Low enough for a search to see a good part of the horizon.
NUM_ACTIONS = 18
VALUE_NOISE = 0.5
PRIOR_NOISE = 0.5


def noisy_mdp() -> tuple[Table, torch.Tensor]:
    """A table with imperfect values and priors, and its exact Q [states, actions]."""
    table = Table(NUM_ACTIONS)
    values = torch.zeros(table.NUM_STATES)
    for _ in range(150):  # Value iteration; 0.9**150 is below float32's precision.
        q = (table.rewards + DISCOUNT * values[table.successors]).view(-1, NUM_ACTIONS)
        values = q.amax(1)
    table.values = values + VALUE_NOISE * torch.randn_like(values)
    table.logits = 2 * (q - values[:, None] + PRIOR_NOISE * torch.randn_like(q))
    return table, q


def _standard_error(samples: torch.Tensor) -> float:
    return float(samples.std() / len(samples) ** 0.5)


def measure_quality(num_mdps: int = 8) -> list[dict[str, Any]]:
    """Compares several leaves in a call with one at a time, on the same roots, without noise."""
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(0)
        mdps = [noisy_mdp() for _ in range(num_mdps)]

    def regrets(search: Any) -> torch.Tensor:
        parts = []
        for table, q in mdps:
            action = search(table.recurrent_inference, table.root(len(q)), explore=False).action
            parts.append(q.amax(1) - q[torch.arange(len(q)), action])
        return torch.cat(parts)

    prior = float(regrets(ez.GumbelSearch(num_simulations=0, discount=DISCOUNT)).mean())
    rows = []
    contests: list[tuple[Any, dict[str, int], int | None]] = [
        (ez.GumbelSearch, {"num_simulations": 16, "num_top_actions": 4}, None),
        (ez.GumbelSearch, {"num_simulations": 50}, None),
        (ez.GumbelSearch, {"num_simulations": 200}, None),
        (ez.PUCTSearch, {"num_simulations": 50}, 4),
        (ez.PUCTSearch, {"num_simulations": 50}, 16),
        (ez.PUCTSearch, {"num_simulations": 800}, 16),
    ]
    for kind, sizes, leaves in contests:
        for variant in ("mctx", "efficientzero"):
            single, several = (
                regrets(kind(discount=DISCOUNT, variant=variant, leaves_per_call=count, **sizes))
                for count in (1, leaves)
            )
            rows.append(
                {
                    "search": kind.__name__,
                    "variant": variant,
                    "simulations": sizes["num_simulations"],
                    "leaves_per_call": leaves or "round",
                    "regret": float(several.mean()),
                    "one_leaf_regret": float(single.mean()),
                    "standard_error": _standard_error(single),
                    "change": float(several.mean() / single.mean() - 1),
                    "prior_regret": prior,
                }
            )
    return rows
