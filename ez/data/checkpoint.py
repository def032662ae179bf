"""Checkpoints: one safetensors file, with the run's config in its header (docs/formats.md)."""

import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save

from .files import atomic_path, check_version

FORMAT_VERSION = 1
FILE_NAME = "checkpoint.safetensors"
_SECTIONS = ("config", "spaces", "progress")


@dataclass(frozen=True, kw_only=True)
class Checkpoint:
    config: dict[str, Any]  # Every key of the run's config, defaults included.
    spaces: dict[str, Any]  # The shapes of observations and actions.
    tensors: dict[str, torch.Tensor]  # "network.*" is enough to play; the rest is to resume.
    progress: dict[str, Any] = field(default_factory=dict)  # The run loop's counters.


def save_checkpoint(path: Path, checkpoint: Checkpoint) -> None:
    metadata = {name: json.dumps(getattr(checkpoint, name)) for name in _SECTIONS}
    metadata["ez.checkpoint"] = str(FORMAT_VERSION)
    # Copies, because safetensors refuses tensors that share memory, as tied weights do.
    tensors = {
        name: tensor.detach().cpu().clone(memory_format=torch.contiguous_format)
        for name, tensor in checkpoint.tensors.items()
    }
    with atomic_path(path) as partial:
        partial.write_bytes(save(tensors, metadata))  # `save_file` would hide it from other users.


def load_checkpoint(path: str | Path) -> Checkpoint:
    """Reads a checkpoint file, or the one in a run's folder."""
    path = Path(path)
    if path.is_dir():
        path /= FILE_NAME
    if not path.is_file():
        raise FileNotFoundError(f"there is no checkpoint at {path}")
    try:
        with safe_open(path, framework="pt") as file:
            metadata = file.metadata() or {}
            if not {"ez.checkpoint", *_SECTIONS} <= metadata.keys():
                raise ValueError("it was not written by ez")
            check_version(metadata["ez.checkpoint"], FORMAT_VERSION)
            tensors = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
        return Checkpoint(tensors=tensors, **{key: json.loads(metadata[key]) for key in _SECTIONS})
    except SafetensorError as error:
        raise ValueError(f"checkpoint {path} is truncated or damaged: {error}") from error
    except ValueError as error:
        raise ValueError(f"cannot read checkpoint {path}: {error}") from error
