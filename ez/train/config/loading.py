"""From a config's values to its learner's validated settings."""

import difflib
import math
import reprlib
import textwrap
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ValidationError

from ...data.checkpoint import Checkpoint, load_checkpoint, understanding
from ...data.files import one_line
from ...models.settings import upgraded
from ...models.spaces import Spaces
from ..learners import learner_module
from .reading import read_values, with_overrides, yaml_text
from .schema import RunConfig

_MOST_PROBLEMS = 5
_LONGEST_VALUE = 80
_LARGEST_SPACE = 2**31  # Up to here, the size of a layer fits torch's 64 bits.
# Every version stored these. Their defaults would give the weights another meaning.
_NEEDED_TO_PLAY = ("learner", "frame_stack", "action_repeat", "discount", "network", "search")


def load_config(source: str | Path, overrides: Sequence[str] = ()) -> RunConfig:
    """Reads a YAML file, or the stock config of that name."""
    return make_config(read_values(source), overrides)


def make_config(values: Mapping[str, Any], overrides: Sequence[str] = ()) -> RunConfig:
    values = with_overrides(values, overrides)
    try:
        schema = learner_module(values.get("learner", "efficientzero")).Config
    except ValueError as error:  # It quotes the value, however long that is.
        raise ValueError(one_line(error)) from error
    try:
        return schema.model_validate(_without_empty_sections(values, schema))
    except ValidationError as error:
        problems = (_describe(problem, schema) for problem in error.errors()[:_MOST_PROBLEMS])
        raise ValueError(one_line("; ".join(problems))) from error


def stored_config(values: Mapping[str, Any], overrides: Sequence[str] = ()) -> RunConfig:
    """The config of a checkpoint or a run's folder, whichever version wrote it."""
    return make_config(upgraded(values), overrides)


def open_checkpoint(path: str | Path) -> Checkpoint:
    """A checkpoint whose config and spaces are known to be sound."""
    checkpoint = load_checkpoint(path)
    with understanding(path):
        spaces = Spaces(**checkpoint.spaces)
        sizes = [math.prod(stream.shape) for stream in spaces.observations.values()]
        if max(spaces.num_actions, *sizes) > _LARGEST_SPACE:
            raise ValueError(f"checkpoint {path} is damaged: no run has spaces so large")
        try:
            config = stored_config(checkpoint.config)
        except ValueError as error:
            raise ValueError(f"the config in checkpoint {path}: {error}") from error
    for key in _NEEDED_TO_PLAY:
        if hasattr(config, key) and key not in checkpoint.config:
            raise ValueError(f"checkpoint {path} is damaged: its config lacks the key {key}")
    return checkpoint


def config_text(config: RunConfig) -> str:
    return yaml_text(config.model_dump(mode="json"))


def known_keys(schema: type[BaseModel], prefix: str = "") -> Iterator[str]:
    for name, field in schema.model_fields.items():
        yield prefix + name
        if isinstance(field.default, BaseModel):
            yield from known_keys(type(field.default), f"{prefix}{name}.")


def _without_empty_sections(values: Mapping[str, Any], schema: type[BaseModel]) -> dict[str, Any]:
    """YAML reads a section as null once all of its keys are commented out."""
    values = dict(values)
    for name, field in schema.model_fields.items():
        is_section = isinstance(field.default, BaseModel)
        if values.get(name) is None and (is_section or field.default_factory is dict):
            values.pop(name, None)
        elif is_section and isinstance(values[name], dict):
            values[name] = _without_empty_sections(values[name], type(field.default))
    return values


def _describe(problem: Mapping[str, Any], schema: type[BaseModel]) -> str:
    key = ".".join(map(str, problem["loc"]))
    if problem["type"] == "missing":
        return f"the config lacks the key {key}"
    if problem["type"] == "extra_forbidden":
        known = list(known_keys(schema))
        if key in known:
            return f"in a file, write {key} as nested keys, without the dot"
        misplaced = [name for name in known if name.split(".")[-1] == problem["loc"][-1]]
        nearest = misplaced or difflib.get_close_matches(key, known, n=1, cutoff=0)
        return f"unknown key {key}; the nearest known one is {nearest[0]}"
    message = problem["msg"].removeprefix("Value error, ")
    if problem["type"] == "model_type":
        message = "this is a section, which holds keys"
    given = textwrap.shorten(reprlib.repr(problem["input"]), _LONGEST_VALUE, placeholder=" …")
    return f"{key}={given}: {message}" if key else message
