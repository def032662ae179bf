"""Feeds a reader damaged and odd files, under a cap on memory. Linux only, and not part of CI.

    python scripts/fuzz episodes --minutes 20

A reader must give the right result, or refuse in one line. Anything else is a finding: a wrong
result, another exception, a crash, or a case that is too slow or too large. Each kind of finding is
printed once, with the number that `--case` repeats it by.
"""

import argparse
import importlib
import multiprocessing
import os
import random
import re
import resource
import signal
import sys
import tempfile
import time
import traceback
import warnings
from collections import Counter
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

import psutil

from ez.cli import explains_itself

READERS = ("checkpoints", "configs", "episodes")
CPU_SECONDS = 5
LONGEST_LINE = 1500
CASES_PER_PROCESS = 500  # So that what one case leaks is not blamed on a much later one.


def run_case(reader: Any, number: int, folder: Path) -> str:
    """Gives "read", "refused", or a finding."""
    read, verify = reader.make_case(random.Random(number), folder)
    signal.setitimer(signal.ITIMER_PROF, CPU_SECONDS)  # It ends the process, even in native code.
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("error")  # A warning would be a second line.
            result = read()
    except Exception as error:
        message = str(error)
        if explains_itself(error) and "\n" not in message and 0 < len(message) <= LONGEST_LINE:
            return "refused"
        place = traceback.extract_tb(error.__traceback__)[-1]
        return f"{type(error).__name__} in {place.name}: {message[:200]!r}"
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)
    try:
        verify(result)
    except Exception as error:
        return f"wrong result: {' '.join(str(error).split())[:200]}"
    return "read"


def run_cases(reader: Any, numbers: range, folder: Path, mebibytes: int, out: Connection) -> None:
    cap = psutil.Process().memory_info().vms + mebibytes * 2**20
    resource.setrlimit(resource.RLIMIT_AS, (cap, cap))
    for number in numbers:
        out.send(run_case(reader, number, folder))


def outcomes(reader: Any, numbers: range, folder: Path, mebibytes: int) -> list[str]:
    """Of the cases up to the first that ends its process."""
    context = multiprocessing.get_context("fork")
    receiver, sender = context.Pipe(duplex=False)
    process = context.Process(target=run_cases, args=(reader, numbers, folder, mebibytes, sender))
    process.start()
    sender.close()
    found = []
    try:
        while len(found) < len(numbers):
            found.append(receiver.recv())
    except EOFError:
        process.join()
        is_slow = process.exitcode == -signal.SIGPROF
        found.append("too slow" if is_slow else f"crash, with exit code {process.exitcode}")
    process.join()
    return found


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("reader", choices=READERS)
    parser.add_argument("--minutes", type=float, default=20)
    parser.add_argument("--first", type=int, default=0, help="the first case's number")
    parser.add_argument("--mebibytes", type=int, default=500, help="on top of the imports")
    parser.add_argument("--case", type=int, help="runs only this one, and keeps its files")
    args = parser.parse_args()
    reader = importlib.import_module(args.reader)
    if args.case is not None:
        folder = Path(tempfile.mkdtemp())
        print(folder, *outcomes(reader, range(args.case, args.case + 1), folder, args.mebibytes))
        return 0

    counts: Counter[str] = Counter()
    deadline = time.monotonic() + 60 * args.minutes
    with tempfile.TemporaryDirectory() as scratch:
        while time.monotonic() < deadline:
            first = args.first + counts.total()
            numbers = range(first, first + CASES_PER_PROCESS)
            found = outcomes(reader, numbers, Path(scratch), args.mebibytes)
            for number, outcome in enumerate(found, first):
                kind = re.sub(r"\d+", "N", outcome)[:40]
                if kind not in (*counts, "read", "refused"):
                    print(f"case {number}: {outcome}", flush=True)
                counts[kind] += 1
    times, findings = os.times(), counts.total() - counts["read"] - counts["refused"]
    print(
        f"{counts.total():,} cases in {times.children_user + times.children_system:.0f} CPU "
        f"seconds: {counts['read']:,} read, {counts['refused']:,} refused, {findings:,} findings"
    )
    return int(findings > 0)


if __name__ == "__main__":
    sys.exit(main())
