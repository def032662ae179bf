"""Time whole searches, beside mctx and LightZero where they are installed.

ez bench                                          every standard case
ez bench standard go                              some of them
ez bench --roots 512 --actions 6 --model mlp      your own shape
ez bench --quality                                the regret of the chosen actions
ez bench --scaling                                threads, more roots, more simulations
"""

import argparse
import json
import sys
from dataclasses import replace
from typing import Any

_SHAPE_FLAGS = ("model", "roots", "actions", "simulations", "top", "leaves_per_call")


def _positive(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"must be a whole number of at least 1, not {text!r}")
    return int(text)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("cases", nargs="*", metavar="CASE", help="default: all")
    shape = parser.add_argument_group('your own shape, as changes to a CASE or to "standard"')
    shape.add_argument(
        "--model", choices=["table", "masked", "mlp", "continuous", "conv", "resnet", "control"]
    )
    shape.add_argument("--roots", type=_positive, metavar="N")
    shape.add_argument("--actions", type=_positive, metavar="N", help="or action dimensions")
    shape.add_argument("--simulations", type=_positive, metavar="N")
    shape.add_argument("--top", type=_positive, metavar="N", help="Gumbel's top actions")
    shape.add_argument("--leaves-per-call", type=_positive, metavar="N")
    instead = parser.add_mutually_exclusive_group()
    instead.add_argument("--quality", action="store_true", help="measure regret, not speed")
    instead.add_argument("--scaling", action="store_true", help="measure how the time grows")
    parser.add_argument("--rounds", type=_positive, default=7, metavar="N", help="turns each (7)")
    parser.add_argument("--no-peers", action="store_true", help="time only ez")
    parser.add_argument("--json", action="store_true", help="print the results as JSON")


def run(args: argparse.Namespace) -> None:
    from ez.bench import quality, report, scaling

    changes = {name: getattr(args, name) for name in _SHAPE_FLAGS if getattr(args, name)}
    if (args.quality or args.scaling) and (args.cases or changes):
        raise ValueError("--quality and --scaling have their own shapes, and take no others")
    if args.quality:
        sections = {"quality": quality.measure_quality()}
    elif args.scaling:
        sections = scaling.measure_scaling(args.rounds)
    else:
        sections = {"cases": _time_cases(args, changes)}

    if args.json:
        print(json.dumps({"machine": report.machine(), **sections}))
        return
    for name, rows in sections.items():
        print(report.table(map(report.speed_row, rows) if name == "cases" else rows), end="\n\n")
    print(report.machine_line())


def _time_cases(args: argparse.Namespace, changes: dict[str, Any]) -> list[dict[str, Any]]:
    from ez.bench.cases import CASES
    from ez.bench.speed import time_case

    names = args.cases or (["standard"] if changes else list(CASES))
    for name in names:
        if name not in CASES:
            raise ValueError(f"There is no case {name!r}. The cases are {', '.join(CASES)}.")
    cases = [
        replace(CASES[name], name="custom", **changes) if changes else CASES[name] for name in names
    ]
    rows = []
    for case in cases:
        print(f"Timing {case.name}: {case.shape}", file=sys.stderr)
        rows.append(time_case(case, args.rounds, peers=not args.no_peers))
    return rows
