"""A user's typed program passes `mypy --strict`, and its mistakes do not."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

PROGRAM = """
import numpy as np
import torch

import ez


def model(games: ez.Objects[str], action: torch.Tensor) -> ez.Step:
    following = ez.Objects(game.upper() for game in games)
    zeros = torch.zeros(len(games))
    return ez.Step(state=following, reward=zeros, value=zeros, logits=zeros[:, None])


def move(search: ez.Search, tree: ez.SearchTree | None) -> tuple[torch.Tensor, ez.SearchTree]:
    root = ez.Root(state=ez.Objects(["a"]), value=torch.zeros(1), logits=torch.zeros(1, 1))
    result: ez.Result = search(model, root, keep_tree=True, tree=tree, time_limit=0.1)
    assert result.tree is not None
    deepest: torch.Tensor = result.tree.arrays().depth.max()
    return result.policy_value + deepest, result.tree.advance(result.action)


search = ez.PUCTSearch(num_simulations=4, discount=1, variant="alphazero", speculate=2)
value, tree = move(search, None)
policy: np.ndarray = ez.Trees(search, value=[0], logits=[[0]]).result().policy
version: str = ez.__version__

ez.GumbelSearch(num_simulations=4, discount=1, top_actions=4)  # wrong
search(model, ez.Root(state=None, value=0), time_limt=1)  # wrong
text: str = search(model, ez.Root(state=None, value=0)).policy  # wrong
ez.Serach  # wrong
"""


def test_mypy_strict_finds_the_mistakes_and_nothing_else(tmp_path):
    pytest.importorskip("mypy")
    (tmp_path / "program.py").write_text(PROGRAM)
    checkout = Path(__file__).parents[2]
    flags = ["--strict", "--follow-imports=silent", f"--cache-dir={checkout / '.mypy_cache/user'}"]
    command = [sys.executable, "-m", "mypy", "--config-file=", *flags, tmp_path / "program.py"]
    output = subprocess.run(command, cwd=checkout, capture_output=True, text=True).stdout
    wrong = [n for n, line in enumerate(PROGRAM.splitlines(), 1) if line.endswith("# wrong")]
    assert list(map(int, re.findall(r"program\.py:(\d+): error", output))) == wrong, output
