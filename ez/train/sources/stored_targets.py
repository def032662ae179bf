"""Reading a target file of `ez reanalyze` beside the episode file that it was made from."""

from pathlib import Path

import numpy as np
import pyarrow as pa

from ...data.episodes import Episode
from ...models.searches import value_to_learn
from ...models.spaces import Spaces
from ...reanalyze.locations import Location
from ...reanalyze.target_files import fingerprint, read_targets
from ..acting.player import Targets


class TargetFile:
    def __init__(self, path: Path, episodes: Path, spaces: Spaces) -> None:
        if not path.is_file():
            raise FileNotFoundError(f"{path.parent} has no targets for {episodes}")
        origin, columns = read_targets(Location.parse(path))
        with pa.OSFile(str(episodes)) as source:
            if origin.source != fingerprint(source):
                raise ValueError(
                    f"the targets in {path} were made from other episodes than {episodes}"
                )
        try:
            self._targets = _targets(columns, spaces, origin.settings["search"]["kind"])
        except (ValueError, LookupError, TypeError) as error:
            raise ValueError(f"cannot learn from the targets in {path}: {error}") from error
        self._row = 0

    def next_episode(self, episode: Episode) -> Targets:
        """The two files have the same rows, in the same order."""
        start, self._row = self._row, self._row + len(episode) + 1
        return Targets(*(column[start : self._row] for column in self._targets))


def _targets(columns: dict[str, np.ndarray], spaces: Spaces, kind: str) -> Targets:
    """`kind` names the class of the search that made them."""
    policy, network_value = columns["policy"], columns["network_value"]
    rows = np.arange(len(policy))
    if not policy.size:  # The file has only terminal positions.
        return Targets(network_value, network_value, np.zeros((len(rows), spaces.action_size)))
    columns["policy_value"] = (policy * columns["q_values"]).sum(1)
    if (candidates := columns.get("candidates")) is not None:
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
    return Targets(network_value, columns[value_to_learn(kind)], policy)
