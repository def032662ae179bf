"""States: tuples, named tuples, lists, dicts and None around tensors."""

from collections.abc import Callable
from typing import Any

import torch


def rebuild(kind: type, parts: list[Any]) -> Any:
    """A tuple, named tuple or list of that type."""
    return kind(*parts) if hasattr(kind, "_fields") else kind(parts)


def part_names(path: str, nest: tuple | list) -> list[str]:
    if hasattr(nest, "_fields"):
        return [f"{path}.{field}" for field in nest._fields]
    return [f"{path}[{index}]" for index in range(len(nest))]


def map_tensors(function: Callable[[str, torch.Tensor], Any], nest: Any, path: str) -> Any:
    """The same nest with `function(path, tensor)` in place of each tensor."""
    if isinstance(nest, torch.Tensor):
        return function(path, nest)
    if nest is None:
        return None
    if isinstance(nest, (tuple, list)):
        parts = zip(part_names(path, nest), nest, strict=True)
        return rebuild(type(nest), [map_tensors(function, part, name) for name, part in parts])
    if isinstance(nest, dict):
        return {key: map_tensors(function, part, f"{path}[{key!r}]") for key, part in nest.items()}
    raise TypeError(
        f"{path} must be a tensor, or tuples, lists, dicts and None around tensors, "
        f"not {type(nest).__name__}"
    )


def named_tensors(nest: Any, path: str) -> list[tuple[str, torch.Tensor]]:
    found: list[tuple[str, torch.Tensor]] = []
    map_tensors(lambda name, tensor: found.append((name, tensor)), nest, path)
    return found


def pair_tensors(
    function: Callable[[Any, Any], None], template: Any, nest: Any, path: str = "Step.state"
) -> None:
    """Calls `function(leaf of template, part of nest)`, and refuses a nest of another structure."""
    if isinstance(template, (tuple, list)):
        if type(nest) is not type(template) or len(nest) != len(template):
            raise _changed(path, f"a {type(template).__name__} of {len(template)}", nest)
        for index, part in enumerate(template):
            pair_tensors(function, part, nest[index], f"{path}[{index}]")
    elif isinstance(template, dict):
        if not isinstance(nest, dict) or nest.keys() != template.keys():
            raise _changed(path, f"a dict with keys {list(template)}", nest)
        for key, part in template.items():
            pair_tensors(function, part, nest[key], f"{path}[{key!r}]")
    elif template is None:
        if nest is not None:
            raise _changed(path, "None", nest)
    elif isinstance(nest, torch.Tensor):
        function(template, nest)
    else:
        raise _changed(path, "a tensor", nest)


def map_leaves(function: Callable[[Any], Any], template: Any) -> Any:
    """Like `map_tensors`, for a nest that is known to be sound and may hold any leaves."""
    if isinstance(template, (tuple, list)):
        return rebuild(type(template), [map_leaves(function, part) for part in template])
    if isinstance(template, dict):
        return {key: map_leaves(function, part) for key, part in template.items()}
    return None if template is None else function(template)


def _changed(path: str, expected: str, nest: Any) -> TypeError:
    found = type(nest).__name__
    if isinstance(nest, dict):
        found += f" with keys {list(nest)}"
    elif isinstance(nest, (tuple, list)):
        found += f" of {len(nest)}"
    return TypeError(f"{path} must keep the state's structure: expected {expected}, not {found}")
