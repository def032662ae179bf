"""Reading the target files of `ez reanalyze` beside the episode files that they were made from."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from ...agents.targets import Targets, to_targets
from ...data.episodes import Episode
from ...data.task import difference, task_of
from ...envs.spaces import Spaces
from ...reanalyze.locations import Location
from ...reanalyze.origin import Origin, settings_difference
from ...reanalyze.target_files import read_targets

# What every file of a folder shares. The seed and the machine change no meaning.
_OF_THE_FOLDER = ("checkpoint", "model", "search", "frame_stack")


class TargetFolder:
    """Gives only targets that one network made, and that mean what the run's own would."""

    def __init__(self, config: Any, spaces: Spaces, is_resumed: bool) -> None:
        self._config, self._spaces, self._is_resumed = config, spaces, is_resumed
        self._first: tuple[Path, Origin] | None = None

    def beside(self, file: Path, episodes: Iterable[Episode]) -> Iterator[tuple[Episode, Targets]]:
        """Each episode of that file with its targets. The two files must have the same rows."""
        path = Path(self._config.targets, file.name)
        if not path.is_file():
            raise FileNotFoundError(f"{path.parent} has no targets for {file}")
        origin, columns = read_targets(Location.parse(path))
        with pa.OSFile(str(file)) as source:
            if not origin.was_made_from(source):
                raise ValueError(f"the targets in {path} were made from other episodes than {file}")
        try:
            # The releases that wrote version 1 did not check, and their runs go on as they were.
            if not (self._is_resumed and origin.version == 1):
                self._require_meaning(path, origin)
            targets = self._converted(columns, origin.settings["search"])
        except (ValueError, LookupError, TypeError) as error:
            raise ValueError(f"cannot learn from the targets in {path}: {error}") from error
        rows = slice(0)
        for episode in episodes:
            rows = slice(rows.stop, rows.stop + len(episode) + 1)
            in_order = np.array_equal(columns["step"][rows], np.arange(len(episode) + 1))
            if not (in_order and (columns["episode"][rows] == episode.id).all()):
                raise ValueError(f"the rows of {path} do not follow episode {episode.id}")
            yield episode, Targets(*(column[rows] for column in targets))

    def _require_meaning(self, path: Path, origin: Origin) -> None:
        self._first = first, other = self._first or (path, origin)
        shared = {key: other.settings[key] for key in _OF_THE_FOLDER}
        if found := settings_difference(origin.settings, shared):
            raise ValueError(f"unlike {first.name} beside them, they were made with {found}")
        config, discount = self._config, origin.settings["search"]["discount"]
        if config.plays_game:
            discount = abs(discount)  # A model of a game may leave the change of turn to this sign.
        wanted = task_of(config.model_dump(mode="json"))
        wanted |= {"discount": config.discount, "clip_rewards": config.clip_rewards}
        if found := difference(origin.settings | {"discount": discount}, wanted):
            raise ValueError(f"they were made with {found} as this run has")

    def _converted(self, columns: dict[str, Any], search: dict[str, Any]) -> Targets:
        spaces, wants_mean = self._spaces, self._config.search_value == "mean"
        has_one_value = search["kind"] == "BeliefSearch"
        if wants_mean and not (has_one_value or search["variant"]):
            raise ValueError("search_value=mean needs targets from a search with a named variant")
        policy, values = columns["policy"], columns["network_value"]
        if policy.ndim != 2 or policy.shape != columns["q_values"].shape:
            raise ValueError("its policy and q_values must be lists of one length")
        if not policy.size:  # The file has only terminal positions.
            empty = np.zeros((len(policy), spaces.action_size))
            return Targets(values, values, empty, empty[:, : spaces.num_actions or 1])
        if "candidates" not in columns and not spaces.discrete:
            raise ValueError("it has no candidates, which continuous actions need")
        if "candidates" in columns and not spaces.are_actions(columns["candidates"][policy > 0]):
            raise ValueError("its candidates are not actions of the environment")
        weigh_q = not (has_one_value or wants_mean) and search["variant"] is not None
        targets = to_targets(columns, spaces, weigh_q=weigh_q)
        if (size := targets.policy.shape[1]) != spaces.action_size:
            raise ValueError(f"its actions have size {size}, not {spaces.action_size}")
        return targets
