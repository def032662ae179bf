"""Puts the fault codes of csrc/ez/steps/checks.h into words."""

import numpy as np

# Status in csrc/ez/storage/forest.h.
STATUS = np.dtype(
    [
        ("num_legal", np.intc),
        ("counters", np.intc, 6),
        ("fault", np.intc),
        ("fault_simulation", np.intc),
    ]
)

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
    "must be 0 until the game ends with solver=True, but is not",
    "must be between -1 and 1 with solver=True, but is not",
)


def raise_first_fault(statuses: np.ndarray) -> None:
    faulty = np.flatnonzero(statuses["fault"])
    if faulty.size == 0:
        return
    row = faulty[0]
    field, flaw = divmod(statuses["fault"][row], 8)
    if field == len(_FIELDS):
        raise ValueError(f"The rewards and values of root {row} are too large for float32")
    simulation = statuses["fault_simulation"][row]
    name = _FIELDS[field].format(record="Step" if simulation else "Root")
    when = f" (simulation {simulation})" if simulation else ""
    raise ValueError(f"{name} {_FLAWS[flaw]} for root {row}{when}")
