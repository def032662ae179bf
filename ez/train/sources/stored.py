"""Stored episodes in place of play, with or without the targets that `ez reanalyze` gave them."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from ...data.episodes import Episode, Observation, episode_files, read_episodes
from ...data.values import as_stored
from ...models.spaces import Spaces
from ..envs.environment import Environment
from .base import Source
from .stored_targets import TargetFile


class Stored(Source):
    """Fills the replay once. Steps then only pace the updates."""

    def __init__(self, config: Any, learner: Any, env: Environment) -> None:
        super().__init__(config, learner)
        env.reset(0)
        path, replay = Path(config.episodes), self.replay
        targets = getattr(config, "targets", None)
        for file in _episode_files(path):
            found = targets and TargetFile(
                Path(targets) / file.name, file, learner.spaces, config.search_value
            )
            for episode in read_episodes(file):
                try:
                    rows = replay.add_episode(_fitted(episode, env.frames[0], learner.spaces))
                except ValueError as error:
                    raise ValueError(f"episode {episode.id} of {file} {error}") from error
                if found:
                    learner.targets.store(rows, found.next_episode(episode))
        if targets:
            learner.reanalyze_per_round = 0
        if not replay.steps_added:
            raise ValueError(f"the episodes of {path} have no steps")
        if len(replay.latest(replay.steps_added)) < replay.steps_added:
            count = replay.steps_added
            raise ValueError(f"the {count} steps of {path} need a larger replay_capacity")

    def advance(self, env_steps: int) -> int:
        return min(self.config.num_envs, self.config.steps - env_steps)


def _episode_files(path: Path) -> list[Path]:
    """`path` is a run, a folder of episode files or one file."""
    if (path / "episodes").is_dir():
        path /= "episodes"
    return [path] if path.is_file() else episode_files(path)


def _fitted(episode: Episode, example: Observation, spaces: Spaces) -> Episode:
    """The episode with just the columns of the environment's frame `example`, in their dtypes."""
    observations = {}
    for name, frame in example.items():
        values = episode.observations.get(name)
        if values is None or (values.shape[1:] or (1,)) != frame.shape:
            raise ValueError(f"has no column {name} of the environment's shape {frame.shape}")
        observations[name] = as_stored(f"has a column {name} that", values, frame.dtype).reshape(
            -1, *frame.shape
        )
    actions = episode.actions
    if not spaces.discrete:
        if len(actions) and actions.shape[1:] != spaces.action_shape:
            raise ValueError(f"has actions that are not lists of {spaces.action_size} numbers")
    elif actions.ndim > 1 or not np.isin(actions, range(spaces.num_actions)).all():
        raise ValueError(f"has an action other than 0 to {spaces.num_actions - 1}")
    if "legal" in observations and not observations["legal"][range(len(actions)), actions].all():
        raise ValueError("has an action that is not legal")
    return replace(episode, observations=observations)
