"""Search results, kept beside the replay's rows and refreshed in large batches.

They lag behind the network, and so take the place of a target network too.
"""

from collections.abc import Sequence

import numpy as np

from ...agents.targets import Targets
from ...data.replay import Replay, Window
from ...envs.spaces import Spaces
from ..player import Player

_ROOTS_PER_SEARCH = 1024  # Enough to hide the cost of a call, and small enough for images.
_NEVER = -1


def in_batches(rows: np.ndarray) -> list[np.ndarray]:
    return [rows[i : i + _ROOTS_PER_SEARCH] for i in range(0, len(rows), _ROOTS_PER_SEARCH)]


class KeptTargets:
    def __init__(self, replay: Replay, spaces: Spaces, value_shape: tuple[int, ...] = ()) -> None:
        self.replay = replay
        self.network_values = replay.add_column(value_shape, np.float32)
        self.search_values = replay.add_column(value_shape, np.float32)
        self.policies = replay.add_column((spaces.action_size,), np.float32)
        self.regrets = replay.add_column((spaces.num_actions or 1,), np.float32)
        self._searched_at = replay.add_column((), np.int64, _NEVER)
        self._clock = 0

    def store(self, rows: np.ndarray, targets: Targets) -> None:
        self.network_values[rows], self.search_values[rows] = targets[:2]
        self.policies[rows], self.regrets[rows] = targets[2:]
        self._touch(rows)

    def rescale(self, factor: float) -> None:
        self.network_values *= factor
        self.search_values *= factor
        self.regrets *= factor

    def search(self, rows: np.ndarray, player: Player) -> None:
        for batch in in_batches(rows):
            self.store(batch, player.reanalyze(self.replay.steps(batch)))

    def search_windows(self, windows: Sequence[Window], positions: int, player: Player) -> None:
        """Searches the first `positions` of each sequence, once however many share them."""
        rows = [window.rows[:, :positions][~window.terminal[:, :positions]] for window in windows]
        self.search(np.unique(np.concatenate(rows)), player)

    def fill_gaps(self, player: Player) -> None:
        """Gives targets to the positions that have none, such as those played at random."""
        rows = self.replay.positions()
        rows = rows[self._searched_at[rows] == _NEVER]
        is_head = np.isin(rows, self.replay.heads)
        self.search(rows[~is_head], player)
        # The next move will search these. Until then, returns need only a value to end on.
        for batch in in_batches(rows[is_head]):
            values = player.agent.root_of(self.replay.observations(batch)).value.cpu().numpy()
            self.network_values[batch] = self.search_values[batch] = values

    def claim_stalest(self, count: int) -> np.ndarray:
        """Rows to search again. They count as fresh from now, so that no two actors get one."""
        if not count:
            return np.zeros(0, np.int64)
        rows = self.replay.positions()
        rows = rows[self._searched_at[rows] != _NEVER]
        if count < len(rows):
            rows = rows[np.argpartition(self._searched_at[rows], count)[:count]]
        self._touch(rows)
        return rows

    def _touch(self, rows: np.ndarray) -> None:
        self._clock += 1
        self._searched_at[rows] = self._clock
