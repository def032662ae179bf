"""Builds the C++ Connect Four beside this file, and has the search play a game against itself.

python examples/04_connect_four/play.py
"""

import importlib.util
import os
import shlex
import subprocess
import sys
import sysconfig
import tempfile
from pathlib import Path
from types import ModuleType

import pybind11

import ez


def build() -> ModuleType:
    """Compiles binding.cpp and imports it. A real project would do this in its setup.py."""
    includes = [ez.get_include(), pybind11.get_include(), sysconfig.get_path("include")]
    with tempfile.TemporaryDirectory() as folder:
        library = Path(folder, "connect_four" + sysconfig.get_config_var("EXT_SUFFIX"))
        command = [
            *shlex.split(os.environ.get("CXX", "c++")),
            *("-std=c++17", "-O2", "-shared", "-fPIC", "-fvisibility=hidden"),
            "-Wno-psabi",  # The headers' vectors never cross a library's boundary.
            *(("-undefined", "dynamic_lookup") if sys.platform == "darwin" else ()),
            *(f"-I{include}" for include in includes),
            *(str(Path(__file__).with_name("binding.cpp")), "-o", str(library)),
        ]
        subprocess.run(command, check=True)
        spec = importlib.util.spec_from_file_location("connect_four", library)
        assert spec is not None and spec.loader is not None
        module = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(module)
    return module


def main() -> None:
    connect_four = build()
    game, move, reward = connect_four.Game(), 0, 0.0
    while not game.done:
        result = connect_four.search(game, num_simulations=100_000, seed=move)
        expected = result.q_values[result.action]
        print(f"{'XO'[move % 2]} plays column {result.action} and expects {expected:+.2f}")
        reward = game.play(result.action)
        move += 1
    print(f"{'OX'[move % 2]} wins" if reward else "A draw")


if __name__ == "__main__":
    main()
