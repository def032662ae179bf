"""Puts this engine in place of ez/mcts in an EfficientZero V2 checkout.

Run it with the Python that runs that checkout. Nothing is installed in its environment, and their
folder is kept as ez/mcts.original. Running it again updates the engine.
"""

from __future__ import annotations  # Their Python 3.8 must get as far as the advice in main.

import argparse
import shutil
import subprocess
import sys
import tempfile
from importlib.util import find_spec
from pathlib import Path

PROJECT = Path(__file__).resolve().parents[1]
SOURCES = ("ez", "csrc", "configs", "pyproject.toml", "setup.py", "README.md")
OLDEST_PYTHON = (3, 10)


def is_ours(folder: Path) -> bool:
    """Links and copies of release 0.1 count too."""
    marks = ("adapters/efficientzero.py", "cy_mcts_models.py")
    return folder.is_symlink() or any((folder / mark).exists() for mark in marks)


def find_folders(checkout: Path) -> tuple[Path, Path]:
    """The folder that is imported, and where theirs is kept."""
    mcts, original = checkout / "ez" / "mcts", checkout / "ez" / "mcts.original"
    theirs = original if original.exists() else mcts
    for needed in (checkout / "ez" / "train.py", checkout / "ez" / "agents", theirs / "cy_mcts.py"):
        if not needed.exists():
            raise ValueError(f"{checkout} is no EfficientZero V2 checkout: {needed} is missing")
    if original.exists() and mcts.exists() and not is_ours(mcts):
        raise ValueError(f"Both {mcts} and {original} hold their search. Move one of them away")
    return mcts, original


def refuse_another_ez(checkout: Path) -> None:
    """Their scripts put the checkout last on sys.path, so any other `ez` is imported first."""
    found = find_spec("ez")
    if found and found.origin and checkout not in Path(found.origin).resolve().parents:
        raise ValueError(
            f"This Python finds another package named ez, at {found.origin}, which would hide the "
            f"checkout's. If it is ours, run: {sys.executable} -m pip uninstall ez-mcts"
        )


def build_engine(work: Path) -> Path:
    """Builds a copy of the sources, so that no file of an earlier build gets in."""
    source, built = work / "source", work / "built"
    source.mkdir()
    for name in SOURCES:
        if (PROJECT / name).is_dir():
            shutil.copytree(PROJECT / name, source / name, ignore=shutil.ignore_patterns("*.so"))
        else:
            shutil.copy(PROJECT / name, source)
    print("Building the engine, which takes about a minute.", flush=True)
    pip = [sys.executable, "-m", "pip", "install", "--quiet", "--no-deps"]
    if subprocess.run([*pip, "--target", str(built), str(source)]).returncode:
        raise ValueError("The build failed, and nothing was changed")
    return built / "ez" / "mcts"


def install(checkout: Path) -> str:
    mcts, original = find_folders(checkout)
    refuse_another_ez(checkout)
    # Inside the checkout, so that the folders are swapped by renaming them.
    with tempfile.TemporaryDirectory(prefix=".building-", dir=checkout) as work:
        engine = build_engine(Path(work))
        if subprocess.run(
            [sys.executable, "-c", "import mcts.cy_mcts"], cwd=engine.parent
        ).returncode:
            raise ValueError("The engine does not load in this Python, and nothing was changed")
        if mcts.is_symlink() or mcts.exists():
            is_only_theirs = not original.exists() and not is_ours(mcts.resolve())
            mcts.rename(original if is_only_theirs else Path(work, "replaced"))
        engine.rename(mcts)
    return f"The engine is in {mcts}. To bring theirs back, add --undo."


def undo(checkout: Path) -> str:
    mcts, original = find_folders(checkout)
    if not original.exists():
        raise ValueError(f"There is nothing to undo: {original} does not exist")
    if mcts.is_symlink():
        mcts.unlink()
    elif mcts.exists():
        shutil.rmtree(mcts)
    original.rename(mcts)
    return f"Their search is back in {mcts}."


def main(argv: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checkout", type=Path, help="the folder that holds ez/train.py")
    parser.add_argument("--undo", action="store_true", help="bring their folder back")
    args = parser.parse_args(argv)
    if sys.version_info < OLDEST_PYTHON and not args.undo:
        sys.exit("The engine needs Python 3.10 or later. EfficientZero V2 also runs on 3.11.")
    try:
        print((undo if args.undo else install)(args.checkout.resolve()))
    except (ValueError, OSError) as error:
        sys.exit(str(error))


if __name__ == "__main__":
    main()
