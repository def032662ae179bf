"""Puts the fault codes of csrc/ez/checks.h into words."""

import numpy as np

# Columns of a forest's statuses, as in csrc/ez/forest.h.
NUM_LEGAL, FAULT, FAULT_SIMULATION = 0, 5, 6

_FIELDS = (
    "{record}.value",
    "{record}.logits",
    "{record}.proposal's mean",
    "{record}.proposal's std",
    "Step.reward",
    "Step.discount",
    "noise",
    "action_noise",
    "candidates",
)
_FLAWS = (
    "",
    "is NaN",
    "is infinite",
    "is negative",
    "is zero on every legal action",
)


def raise_first_fault(statuses: np.ndarray) -> None:
    faulty = np.flatnonzero(statuses[:, FAULT])
    if faulty.size == 0:
        return
    row = faulty[0]
    field, flaw = divmod(statuses[row, FAULT], 8)
    if field == len(_FIELDS):
        raise ValueError(f"The rewards and values of root {row} are too large for float32")
    simulation = statuses[row, FAULT_SIMULATION]
    name = _FIELDS[field].format(record="Step" if simulation else "Root")
    when = f" (simulation {simulation})" if simulation else ""
    raise ValueError(f"{name} {_FLAWS[flaw]} for root {row}{when}")
