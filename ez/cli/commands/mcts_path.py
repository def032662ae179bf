"""Print the engine's folder, to link or copy in place of EfficientZero V2's ez/mcts."""

import argparse
from pathlib import Path

import ez.mcts


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """There are none."""


def run(args: argparse.Namespace) -> None:
    print(Path(ez.mcts.__file__).resolve().parent)
