"""Filling a replay from stored episodes, for a learner that does not play."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from ...data.episodes import Episode, Observation, read_episodes, read_folder
from ...data.replay import Replay


def fill_replay(replay: Replay, path: Path, example: Observation, num_actions: int) -> None:
    """`path` is a run, a folder of episode files or one file. `example` is the env's frame."""
    if (path / "episodes").is_dir():
        path /= "episodes"
    for episode in read_episodes(path) if path.is_file() else read_folder(path):
        try:
            replay.add_episode(_fitted(episode, example, num_actions))
        except ValueError as error:
            raise ValueError(f"episode {episode.id} of {path} {error}") from error
    if not replay.steps_added:
        raise ValueError(f"the episodes of {path} have no steps")
    if len(replay.latest(replay.steps_added)) < replay.steps_added:
        raise ValueError(f"the {replay.steps_added} steps of {path} need a larger replay_capacity")


def _fitted(episode: Episode, example: Observation, num_actions: int) -> Episode:
    """The episode with just the environment's columns, in their dtypes."""
    observations = {}
    for name, frame in example.items():
        values = episode.observations.get(name)
        if values is None or (values.shape[1:] or (1,)) != frame.shape:
            raise ValueError(f"has no column {name} of the environment's shape {frame.shape}")
        observations[name] = values.reshape(-1, *frame.shape).astype(frame.dtype)
    actions = episode.actions
    if actions.ndim > 1 or not np.isin(actions, range(num_actions)).all():
        raise ValueError(f"has an action other than 0 to {num_actions - 1}")
    if "legal" in observations and not observations["legal"][range(len(actions)), actions].all():
        raise ValueError("has an action that is not legal")
    return replace(episode, observations=observations)
