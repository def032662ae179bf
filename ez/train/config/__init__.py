"""Configs: YAML files with `key=value` overrides, validated by pydantic."""

from .loading import (
    config_text,
    known_keys,
    load_config,
    make_config,
    open_checkpoint,
    stored_config,
)
from .reading import stock_configs
from .schema import RunConfig

__all__ = [
    "RunConfig",
    "config_text",
    "known_keys",
    "load_config",
    "make_config",
    "open_checkpoint",
    "stock_configs",
    "stored_config",
]
