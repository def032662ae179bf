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
    def __init__(self, path: Path, episodes: Path, spaces: Spaces, search_value: str) -> None:
        if not path.is_file():
            raise FileNotFoundError(f"{path.parent} has no targets for {episodes}")
        origin, columns = read_targets(Location.parse(path))
        with pa.OSFile(str(episodes)) as source:
            if origin.source != fingerprint(source):
                raise ValueError(
                    f"the targets in {path} were made from other episodes than {episodes}"
                )
        try:
            value = value_to_learn(origin.settings["search"]["kind"], search_value)
            self._targets = _targets(columns, spaces, value)
        except (ValueError, LookupError, TypeError) as error:
            raise ValueError(f"cannot learn from the targets in {path}: {error}") from error
        self._path, self._row = path, 0
        self._episodes, self._steps = columns["episode"], columns["step"]

    def next_episode(self, episode: Episode) -> Targets:
        """The two files must have the same rows, in the same order."""
        rows = slice(self._row, self._row + len(episode) + 1)
        self._row = rows.stop
        in_order = np.array_equal(self._steps[rows], np.arange(len(episode) + 1))
        if not (in_order and (self._episodes[rows] == episode.id).all()):
            raise ValueError(f"the rows of {self._path} do not follow episode {episode.id}")
        return Targets(*(column[rows] for column in self._targets))


def _targets(columns: dict[str, np.ndarray], spaces: Spaces, value: str) -> Targets:
    """`value` names the result's value that is to be learned."""
    policy, network_value = columns["policy"], columns["network_value"]
    rows = np.arange(len(policy))
    if policy.ndim != 2 or policy.shape != columns["q_values"].shape:
        raise ValueError("its policy and q_values must be lists of one length")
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
    return Targets(network_value, columns[value], policy)
