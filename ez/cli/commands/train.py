"""Train an agent on a Gymnasium environment.

ez train cartpole seed=1 search.num_simulations=32
ez train my-config.yaml --out runs/mine
ez train --resume runs/mine steps=50000
"""

import argparse
from contextlib import nullcontext
from pathlib import Path

from ..display import print_results


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "config", nargs="?", metavar="CONFIG", help="a YAML file, or a stock config's name"
    )
    parser.add_argument("overrides", nargs="*", metavar="key=value", help="changes to the config")
    folder = parser.add_mutually_exclusive_group()
    folder.add_argument("--out", type=Path, metavar="DIR", help="default: runs/CONFIG-N")
    folder.add_argument("--resume", type=Path, metavar="DIR", help="go on with a stopped run")
    parser.add_argument("--json", action="store_true", help="print the results as JSON")


def run(args: argparse.Namespace) -> None:
    from ez.train.config import load_config, stock_configs
    from ez.train.runs.folder import numbered_folder
    from ez.train.runs.loop import resume, train

    if args.resume:
        folder = args.resume
        summary = resume(folder, [args.config, *args.overrides] if args.config else [])
    elif args.config:
        config = load_config(args.config, args.overrides)
        name = Path(args.config).stem
        with nullcontext(args.out) if args.out else numbered_folder(Path("runs"), name) as folder:
            summary = train(config, folder)
    else:
        raise ValueError(f"give a YAML file or one of: {', '.join(stock_configs())}")
    print_results({**summary, "folder": str(folder)}, args.json)
