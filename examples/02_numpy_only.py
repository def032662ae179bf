"""`ez.Trees` with NumPy alone: you own the loop, the states and the model.

The world is a corridor. Action 0 steps left and action 1 right, and reaching cell 0 pays.
"""

import numpy as np

import ez

starts = np.array([-3, -1, 2, 3])
search = ez.GumbelSearch(num_simulations=64, discount=0.9)
trees = ez.Trees(search, value=np.zeros(4), logits=np.zeros((4, 2)), explore=False)

cells = np.empty(trees.num_slots, dtype=int)  # The state pool. Its first slots are the roots.
cells[:4] = starts
while (leaves := trees.traverse()) is not None:
    after = cells[leaves.parent] + 2 * leaves.action - 1
    cells[leaves.child] = after
    rows = len(after)
    trees.backup(
        reward=after == 0, done=after == 0, value=np.zeros(rows), logits=np.zeros((rows, 2))
    )

for start, action in zip(starts, trees.result().action, strict=True):
    print(f"from {start} go {['left', 'right'][action]}")
