"""Importing what only an extra installs."""

import importlib
from types import ModuleType


def import_extra(module: str, extra: str, needed_by: str) -> ModuleType:
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise ImportError(f"{needed_by} needs: pip install 'ez-mcts[{extra}]' ({error})") from error
