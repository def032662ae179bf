"""Reading a target file of `ez reanalyze` beside the episode file that it was made from."""

from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from ...data.episodes import Episode
from ...models.searches import value_to_learn
from ...models.spaces import Spaces
from ...reanalyze.locations import Location
from ...reanalyze.target_files import fingerprint, read_origin
from ..acting.player import Targets


class TargetFile:
    def __init__(self, path: Path, episodes: Path, spaces: Spaces) -> None:
        if not path.is_file():
            raise FileNotFoundError(f"{path.parent} has no targets for {episodes}")
        origin = read_origin(Location.parse(path))
        with pa.OSFile(str(episodes)) as source:
            if origin.source != fingerprint(source):
                raise ValueError(
                    f"the targets in {path} were made from other episodes than {episodes}"
                )
        try:
            table = pq.read_table(path, page_checksum_verification=True)
            self._targets = _targets(table, spaces, origin.settings["search"]["kind"])
        except (ValueError, LookupError, OSError, pa.ArrowException) as error:
            raise ValueError(f"cannot learn from the targets in {path}: {error}") from error
        self._row = 0

    def next_episode(self, episode: Episode) -> Targets:
        """The two files have the same rows, in the same order."""
        start, self._row = self._row, self._row + len(episode) + 1
        return Targets(*(column[start : self._row] for column in self._targets))


def _targets(table: pa.Table, spaces: Spaces, kind: str) -> Targets:
    policy, rows = _matrix(table["policy"]), np.arange(len(table))
    network_value = table["network_value"].to_numpy()
    if not policy.size:  # The file has only terminal positions.
        return Targets(network_value, network_value, np.zeros((len(rows), spaces.action_size)))
    search_value = table["value"].to_numpy()
    if value_to_learn(kind) == "policy_value":
        search_value = (policy * _matrix(table["q_values"])).sum(1)
    if "candidates" in table.column_names:
        candidates = _matrix(table["candidates"])
        if not spaces.discrete:
            policy = candidates.reshape(*policy.shape, -1)[rows, policy.argmax(1)]
        elif candidates.dtype.kind == "i" and candidates.max() < spaces.num_actions:
            weights, policy = policy, np.zeros((len(rows), spaces.num_actions), np.float32)
            np.add.at(policy, (rows[:, None], candidates), weights)
        else:
            raise ValueError("its candidates are not actions of the environment")
    elif not spaces.discrete:
        raise ValueError("it has no candidates, which continuous actions need")
    if policy.shape[1] != spaces.action_size:
        raise ValueError(f"its actions have size {policy.shape[1]}, not {spaces.action_size}")
    return Targets(network_value, search_value, policy)


def _matrix(column: pa.ChunkedArray) -> np.ndarray:
    """Lists of one length, however nested, as one flat row each."""
    values = column.combine_chunks()
    while pa.types.is_list(values.type):
        values = values.flatten()
    return values.to_numpy().reshape(len(column), -1)
