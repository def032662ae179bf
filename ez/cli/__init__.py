"""The `ez` command. Each module in `commands` is a subcommand."""

import argparse
import importlib
import pkgutil
import sys
from collections.abc import Sequence
from typing import NoReturn

from . import commands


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
    try:
        return args.run(args) or 0
    except KeyboardInterrupt as interrupt:
        print(f"ez {argv[0]}: {str(interrupt) or 'interrupted'}", file=sys.stderr)
        return 130
    except (ValueError, OSError, ImportError, MemoryError) as error:
        if sys.flags.dev_mode:  # PYTHONDEVMODE=1 shows the traceback.
            raise
        print(f"ez {argv[0]}: {' '.join(str(error).split())}", file=sys.stderr)
        return 2
