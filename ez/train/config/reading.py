"""Reading YAML files and `key=value` overrides into a dict, and writing one back."""

import io
from collections.abc import Mapping, Sequence
from copy import deepcopy
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML, YAMLError


def stock_configs() -> dict[str, Path]:
    package = Path(__file__).parents[2]
    installed = package / "configs"
    folder = installed if installed.is_dir() else package.parent / "configs"
    return {path.stem: path for path in sorted(folder.glob("*.yaml"))}


def read_values(source: str | Path) -> dict[str, Any]:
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
    return values


def with_overrides(values: Mapping[str, Any], overrides: Sequence[str]) -> dict[str, Any]:
    values = deepcopy(dict(values))
    for override in overrides:
        _apply(override, values)
    return values


def yaml_text(values: Mapping[str, Any]) -> str:
    yaml, text = YAML(), io.StringIO()
    yaml.dump(values, text)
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
