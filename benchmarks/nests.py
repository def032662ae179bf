"""Taking a state apart and putting it together, as every model call does: ours and torch's pytree.

python benchmarks/nests.py
"""

from functools import partial
from timeit import timeit
from typing import Any

import torch
from torch.utils._pytree import tree_flatten, tree_unflatten

from ez.bench import report
from ez.bench.measure import alternate
from ez.mcts.states.nests import split
from ez.mcts.value_prefix import PrefixState

LEAF = torch.zeros(1)
STATES = {
    "a pair": (LEAF, LEAF),
    "value prefixes with an LSTM": PrefixState(LEAF, (LEAF, LEAF), LEAF, LEAF),
    "a dict of four": dict.fromkeys("abcd", LEAF),
}
REPEATS = 1000


def microseconds(name: str) -> dict[str, Any]:
    state = STATES[name]
    structure, expected = split(state, "state")[0], tree_flatten(state)[1]

    def ours() -> None:
        leaves: list[Any] = []
        structure.flatten(state, "state", leaves)
        structure.build(iter(leaves))

    def torchs() -> None:
        leaves, found = tree_flatten(state)
        assert found == expected
        tree_unflatten(leaves, expected)

    seconds = alternate({run: partial(timeit, run, number=REPEATS) for run in (ours, torchs)}, 5)
    scale = 1e6 / REPEATS
    return {"state": name, "ours, µs": scale * seconds[ours], "torch, µs": scale * seconds[torchs]}


if __name__ == "__main__":
    print(report.table(map(microseconds, STATES)), end="\n\n")
    print(report.machine_line())
