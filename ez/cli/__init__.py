"""The `ez` command. Each module in `commands` is a subcommand."""

import argparse
import importlib
import os
import pkgutil
import sys
from collections.abc import Sequence
from typing import NoReturn

from ..data.files import one_line
from . import commands

# Torch tells that memory ran out by a RuntimeError with one of these in its message.
_OUT_OF_MEMORY = ("can't allocate memory", "out of memory", "Storage size calculation overflowed")


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"{self.prog}: {message} (see {self.prog} --help)\n")


def main(argv: Sequence[str] | None = None) -> int:
    argv = sys.argv[1:] if argv is None else list(argv)
    parser = _Parser(prog="ez", description="Batched Monte Carlo tree search for learned models.")
    subparsers = parser.add_subparsers(metavar="COMMAND", required=True)
    for found in pkgutil.iter_modules(commands.__path__):
        module = importlib.import_module(f"{commands.__name__}.{found.name}")
        description = (module.__doc__ or "").strip()
        command = subparsers.add_parser(
            found.name.replace("_", "-"),
            help=description.partition("\n")[0],
            description=description,
            formatter_class=argparse.RawDescriptionHelpFormatter,
        )
        module.add_arguments(command)
        command.set_defaults(run=module.run)

    if argv and argv[0] in subparsers.choices:  # Lets key=value come before or after an option.
        args = subparsers.choices[argv[0]].parse_intermixed_args(argv[1:])
    else:
        args = parser.parse_args(argv)
    if os.getcwd() not in sys.path:  # For the user's environments and models, as `python -m` does.
        sys.path.append(os.getcwd())
    try:
        return args.run(args) or 0
    except KeyboardInterrupt as interrupt:
        print(f"ez {argv[0]}: {str(interrupt) or 'interrupted'}", file=sys.stderr)
        return 130
    except Exception as error:
        if sys.flags.dev_mode or not explains_itself(error):  # PYTHONDEVMODE=1 shows all.
            raise
        print(f"ez {argv[0]}: {one_line(error)}", file=sys.stderr)
        return 2


def explains_itself(error: Exception) -> bool:
    if isinstance(error, RuntimeError):
        return any(words in str(error) for words in _OUT_OF_MEMORY)
    return isinstance(error, ValueError | OSError | ImportError | MemoryError)
