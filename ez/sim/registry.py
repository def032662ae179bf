"""Making a Gymnasium environment from its id, also where an extra has to register it first."""

import os
from typing import Any

import gymnasium as gym

from .extras import import_extra

# By the namespace of an id: the module that registers it, and the extra that installs that.
_FAMILIES = {
    "ALE": ("ale_py", "atari"),
    "MinAtar": ("minatar.gym", "minatar"),
    "dm_control": ("shimmy.dm_control_compatibility", "dmc"),
}
ATARI_NAMES = "give an Atari game by an id such as ALE/Pong-v5"


def _register(family: str) -> None:
    if family == "dm_control":
        os.environ.setdefault("MUJOCO_GL", "disable")  # State tasks need no display.
    module = import_extra(*_FAMILIES[family], needed_by=family)
    if family == "MinAtar" and "MinAtar/Breakout-v1" not in gym.registry:
        module.register_envs()
    if family == "ALE":
        module.ALEInterface.setLoggerMode(module.LoggerMode.Error)


def make_gymnasium(name: str, options: dict[str, Any]) -> gym.Env:
    family = name.partition("/")[0]
    if family in _FAMILIES:
        _register(family)
    try:
        return gym.make(name, **{"disable_env_checker": True, **options})
    except (gym.error.Error, TypeError) as error:
        is_old_atari_id = isinstance(error, gym.error.NameNotFound) and "NoFrameskip" in name
        reason = ATARI_NAMES if is_old_atari_id else error
        raise ValueError(f"cannot make the environment {name}: {reason}") from error
