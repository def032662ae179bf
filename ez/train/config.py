"""Configs: YAML files with `key=value` overrides, validated by pydantic."""

import difflib
import io
from collections.abc import Iterator, Mapping, Sequence
from copy import deepcopy
from pathlib import Path
from typing import Any

from pydantic import BaseModel, Field, NonNegativeInt, PositiveInt, ValidationError
from ruamel.yaml import YAML, YAMLError

from ..models.settings import Settings
from .learners import learner_module


class RunConfig(Settings):
    """The keys of every learner. A step is one action in one environment."""

    learner: str = "efficientzero"
    seed: int = Field(default=0, ge=0, lt=2**63)
    device: str = Field(default="cpu", pattern=r"^(cpu|cuda(:\d+)?)$")
    threads: PositiveInt = 1  # Of torch. Small networks run slower on more.

    env: str  # A Gymnasium id.
    env_kwargs: dict[str, Any] = Field(default_factory=dict)
    num_envs: PositiveInt = 8
    action_repeat: PositiveInt = 1
    frame_stack: PositiveInt = 1
    max_episode_steps: PositiveInt = 27_000  # Some environments have no limit of their own.

    steps: PositiveInt = 30_000
    warmup_steps: NonNegativeInt = 500  # Played at random, before any learning.
    train_every: PositiveInt = 32  # Steps between rounds of learning.
    replay_capacity: PositiveInt = 100_000
    discount: float = Field(default=0.99, gt=0, le=1)

    eval_every: PositiveInt = 5_000
    eval_episodes: PositiveInt = 20
    stop_return: float | None = None  # Training ends once an evaluation reaches this.
    checkpoint_every: PositiveInt = 5_000
    tensorboard: bool = False


def stock_configs() -> dict[str, Path]:
    package = Path(__file__).parent.parent
    installed = package / "configs"
    folder = installed if installed.is_dir() else package.parent / "configs"
    return {path.stem: path for path in sorted(folder.glob("*.yaml"))}


def load_config(source: str | Path, overrides: Sequence[str] = ()) -> RunConfig:
    """Reads a YAML file, or the stock config of that name."""
    path, stock = Path(source), stock_configs()
    if not path.is_file():
        name = str(source).removesuffix(".yaml")
        if name not in stock and (path / "config.yaml").is_file():
            raise ValueError(f"{path} is a run; use --resume, or repeat it from its config.yaml")
        if name not in stock:
            raise FileNotFoundError(f"{source} is no file, nor one of: {', '.join(stock)}")
        path = stock[name]
    values = _parse_yaml(path.read_bytes(), str(path))
    if not isinstance(values, dict):
        raise ValueError(f"{path} must hold lines of the form 'key: value'")
    return make_config(values, overrides)


def make_config(values: Mapping[str, Any], overrides: Sequence[str] = ()) -> RunConfig:
    values = deepcopy(dict(values))
    for override in overrides:
        _apply(override, values)
    schema = learner_module(values.get("learner", "efficientzero")).Config
    try:
        return schema.model_validate(values)
    except ValidationError as error:
        problems = (_describe(problem, schema) for problem in error.errors())
        raise ValueError("; ".join(problems)) from error


def config_text(config: RunConfig) -> str:
    yaml, text = YAML(), io.StringIO()
    yaml.dump(config.model_dump(mode="json"), text)
    return text.getvalue()


def _parse_yaml(text: str | bytes, origin: str) -> Any:
    try:
        return YAML(typ="safe", pure=True).load(text)  # YAML 1.2, in which 1e-4 is a number.
    except YAMLError as error:
        mark = getattr(error, "problem_mark", None)
        place = f"{origin}, line {mark.line + 1}" if mark and isinstance(text, bytes) else origin
        problem = getattr(error, "problem", error)
        raise ValueError(f"{place} is not valid YAML: {problem}") from error


def _apply(override: str, values: dict[str, Any]) -> None:
    key, equals, text = override.partition("=")
    if not equals:
        raise ValueError(f"expected key=value, not {override!r}")
    *sections, last = key.strip().split(".")
    for section in sections:
        values = values.setdefault(section, {})
        if not isinstance(values, dict):
            raise ValueError(f"cannot set {key}: {section} has no keys")
    values[last] = _parse_yaml(text, override)


def known_keys(schema: type[BaseModel], prefix: str = "") -> Iterator[str]:
    for name, field in schema.model_fields.items():
        yield prefix + name
        if isinstance(field.default, BaseModel):
            yield from known_keys(type(field.default), f"{prefix}{name}.")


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
    return f"{key}={problem['input']!r}: {message}" if key else message
