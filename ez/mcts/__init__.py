"""The search engine. It imports nothing from the rest of `ez`, so this folder also works alone,
in place of EfficientZero V2's `ez/mcts`."""

from typing import Any


def __getattr__(name: str) -> Any:
    """`names` is EfficientZero V2's table of searches. It loads torch, so it is made on demand."""
    if name != "names":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from .cy_mcts import CyMCTS

    globals()["names"] = {"cython": CyMCTS, "python": CyMCTS}
    return globals()["names"]
