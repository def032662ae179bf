"""How well searches decide, on problems whose exact answers are known.

families.py has the worlds, problems.py their imperfect models, and contestants.py the searches.
docs/choosing.md gives the method and the figures.
"""

import sys
from collections.abc import Sequence
from typing import Any

from . import scores
from .contestants import BASELINE, OURS, peers_installed
from .families import FAMILIES
from .leaves import compare_leaves
from .problems import ERRORS, Problem

NUM_ROOTS = 512
_PEER_SIMULATIONS = 25_600  # Over all roots, as mctx's time grows with the budget's square.


def measure_quality(
    families: Sequence[str] = (),
    budgets: Sequence[int] = scores.BUDGETS,
    num_roots: int = NUM_ROOTS,
    peers: bool = True,
) -> dict[str, list[dict[str, Any]]]:
    """The report's tables by name. No families means all of them."""
    if unknown := set(families) - set(FAMILIES):
        raise ValueError(
            f"There is no family {min(unknown)!r}. The families are {', '.join(FAMILIES)}."
        )
    if num_roots < 2:
        raise ValueError("A standard error needs at least 2 roots")
    families = list(dict.fromkeys(families or FAMILIES))
    others = peers_installed() if peers else {}
    twins = {name: OURS[name] for name in (BASELINE, "PUCT", "Belief")}

    ours, beside_peers = [], []
    for family in families:
        print(f"Searching {family}", file=sys.stderr)
        for errors in ERRORS:
            ours += scores.score(Problem(family, errors, num_roots), OURS, budgets)
        for budget in budgets if others else ():
            problem = Problem(family, "even", min(num_roots, max(2, _PEER_SIMULATIONS // budget)))
            beside_peers += scores.score(problem, twins | others, [budget])

    tables = {
        "problems": scores.means(ours, "family", "errors"),
        "families": scores.means(ours, "split", "family"),
        "ratios_by_family": scores.ratios(ours, "split", "family"),
        "ratios_by_errors": scores.ratios(ours, "split", "errors"),
        "ratios": scores.ratios(ours, "split"),
        "peers": scores.means(beside_peers, "family"),
        "peer_ratios": scores.ratios(beside_peers, "chance"),
        "quality": compare_leaves(Problem(families[0], "even", num_roots)),
    }
    return {name: rows for name, rows in tables.items() if rows}
