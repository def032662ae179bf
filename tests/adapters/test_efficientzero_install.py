"""The command that puts the engine into an EfficientZero V2 checkout.

A copy of the built engine stands for the build, which scripts/check_environments.sh really runs.
"""

import os
import shutil
import subprocess
import sys
from importlib.util import module_from_spec, spec_from_file_location
from pathlib import Path

import pytest

import ez.mcts
from ez.cli import main

HERE = Path(__file__).parent
ENGINE = Path(ez.mcts.__file__).parent


@pytest.fixture
def checkout(tmp_path):
    return shutil.copytree(HERE / "mock_checkout", tmp_path / "their checkout")


@pytest.fixture
def script(monkeypatch):
    spec = spec_from_file_location("it", HERE.parents[1] / "scripts/install_into_efficientzero.py")
    spec.loader.exec_module(module := module_from_spec(spec))
    module.build_engine = lambda work: shutil.copytree(ENGINE, work / "mcts")
    module.find_spec = lambda name: None
    return module


@pytest.fixture
def quick_script(script):
    """Its engine is an empty stand-in, which loads without torch."""

    def build_engine(work):
        (work / "mcts" / "adapters").mkdir(parents=True)
        for name in ("cy_mcts.py", "adapters/efficientzero.py"):
            (work / "mcts" / name).touch()
        return work / "mcts"

    script.build_engine = build_engine
    return script


def contents(folder):
    paths = (path for path in folder.rglob("*") if "__pycache__" not in path.parts)
    return {path.relative_to(folder): path.is_file() and path.read_bytes() for path in paths}


def train(checkout):
    """Without `site`, no hook of an editable install brings in our own `ez`."""
    packages = [path for path in sys.path if path.endswith("site-packages")]
    done = subprocess.run(
        [sys.executable, "-S", "ez/train.py"],
        cwd=checkout,
        env=os.environ | {"PYTHONPATH": os.pathsep.join([str(HERE), *packages])},
        capture_output=True,
        text=True,
    )
    return done.stdout.strip() or done.stderr


def test_their_entry_point_searches_on_the_engine(script, checkout):
    script.main([str(checkout)])
    assert train(checkout) == "them 10 searches"


def test_their_folder_survives_an_update_and_is_brought_back(quick_script, checkout):
    before, theirs = contents(checkout), contents(checkout / "ez/mcts")
    for _ in range(2):
        quick_script.main([str(checkout)])
        assert contents(checkout / "ez/mcts.original") == theirs != contents(checkout / "ez/mcts")
    quick_script.main([str(checkout), "--undo"])
    assert contents(checkout) == before
    with pytest.raises(SystemExit, match="nothing to undo"):
        quick_script.main([str(checkout), "--undo"])


@pytest.mark.parametrize("flags", [[], ["--undo"]])
def test_a_link_to_mcts_path_is_replaced_and_not_followed(quick_script, checkout, flags, capsys):
    main(["mcts-path"])
    assert Path(capsys.readouterr().out.strip()) == ENGINE.resolve()
    linked = shutil.copytree(ENGINE / "adapters", checkout.parent / "linked")
    before = contents(linked)
    (checkout / "ez/mcts").rename(checkout / "ez/mcts.original")
    (checkout / "ez/mcts").symlink_to(linked)
    quick_script.main([str(checkout), *flags])
    assert not (checkout / "ez/mcts").is_symlink() and contents(linked) == before


def test_what_is_no_checkout_is_refused(script, tmp_path):
    for folder in (tmp_path, tmp_path / "missing", HERE.parents[1]):
        with pytest.raises(
            SystemExit, match=r"no EfficientZero V2 checkout: .*train\.py is missing"
        ):
            script.main([str(folder)])
    assert not contents(tmp_path)


@pytest.mark.parametrize("flags", [[], ["--undo"]])
def test_a_folder_that_is_not_ours_is_never_deleted(quick_script, checkout, flags):
    shutil.copytree(checkout / "ez/mcts", checkout / "ez/mcts.original")
    before = contents(checkout)
    with pytest.raises(SystemExit, match="Move one of them away"):
        quick_script.main([str(checkout), *flags])
    assert contents(checkout) == before


def test_an_installed_ez_is_named(script, checkout):
    script.find_spec = lambda name: ez.__spec__
    with pytest.raises(SystemExit, match="pip uninstall ez-mcts"):
        script.main([str(checkout)])


def test_an_engine_that_does_not_load_changes_nothing(script, checkout):
    script.build_engine = lambda work: work / "mcts"
    before = contents(checkout)
    with pytest.raises(SystemExit, match="does not load"):
        script.main([str(checkout)])
    assert contents(checkout) == before
