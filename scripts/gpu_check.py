"""Checks the whole job on a real GPU, offline and in under 8 minutes, and writes a JSON report.

It builds the extension in place. Each step has a process of its own, so one that crashes or hangs
does not stop the others, and one that lacks a package is skipped. The exit code is 0 if none
failed, 1 if any did, and 2 without a GPU.
"""

import argparse
import json
import os
import platform
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from importlib.metadata import distributions
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import torch

CHECKOUT = Path(__file__).resolve().parents[1]
SECONDS = 460


@dataclass(frozen=True)
class Step:
    name: str
    seconds: float
    """Its own limit. The last step gets what the others leave."""
    packages: str = ""
    after: str | None = "build"


_TRAINING = "gymnasium pydantic ruamel colorednoise psutil pyarrow safetensors tqdm"
STEPS = (
    Step("build", 120, "Cython setuptools", after=None),
    Step("host_trees", 40),
    Step("device_trees", 120, "cuda"),
    Step("graphs", 80, "cuda"),
    Step("train", 60, _TRAINING),
    Step("resume", 40, after="train"),
    Step("reanalyze", 40, after="train"),
    Step("benchmark", SECONDS, "cuda"),
)


def command(step: Step, work: Path) -> list[str]:
    if step.name == "build":
        return [sys.executable, "setup.py", "--quiet", "build_ext", "--inplace"]
    return [sys.executable, "scripts/gpu_steps.py", step.name, str(work)]


def run_step(step: Step, work: Path, seconds: float | None) -> dict[str, Any]:
    """A step appends its findings to a file as it goes, so they outlast its process."""
    log, findings = work / f"{step.name}.log", work / f"{step.name}.jsonl"
    findings.touch()
    settings = {
        "PYTHONPATH": os.pathsep.join([str(CHECKOUT), os.environ.get("PYTHONPATH", "")]),
        "SECONDS_LEFT": "inf" if seconds is None else str(seconds),
        "XLA_PYTHON_CLIENT_PREALLOCATE": "false",  # Or JAX takes most of the card's memory.
    }
    start, reason = time.monotonic(), None
    with log.open("w") as output:
        try:
            subprocess.run(
                command(step, work),
                cwd=CHECKOUT,
                env=os.environ | settings,
                stdout=output,
                stderr=subprocess.STDOUT,
                timeout=seconds,
                check=True,
            )
        except subprocess.TimeoutExpired:
            reason = f"not finished after {seconds:.0f} seconds"
        except subprocess.CalledProcessError as error:
            reason = f"exit code {error.returncode}"
    rows = [json.loads(line) for line in findings.read_text().splitlines()]
    if wrong := sum(row.get("passed") is False for row in rows):
        reason = reason or f"{wrong} of {len(rows)} checks"
    return {
        "status": "failed" if reason else "passed",
        "reason": reason,
        "seconds": round(time.monotonic() - start, 1),
        "findings": rows,
        "output": log.read_text(errors="replace")[-4000:],
    }


def run_steps(steps: list[Step], report: dict[str, Any], path: Path, is_timed: bool) -> bool:
    """Writes the report after every step. Returns whether none failed."""
    done, deadline = report.setdefault("steps", {}), time.monotonic() + SECONDS
    with tempfile.TemporaryDirectory() as work:
        for step in steps:
            if missing := [name for name in step.packages.split() if not find_spec(name)]:
                outcome = {"status": "skipped", "reason": f"cannot import {', '.join(missing)}"}
            elif step.after and done[step.after]["status"] != "passed":
                outcome = {"status": "skipped", "reason": f"needs the step {step.after}"}
            else:
                seconds = max(0, min(step.seconds, deadline - time.monotonic()))
                outcome = run_step(step, Path(work), seconds if is_timed else None)
            done[step.name] = outcome
            path.write_text(json.dumps(report, indent=1) + "\n")
            reason = f" ({outcome['reason']})" if outcome["reason"] else ""
            print(f"{step.name}: {outcome['status']}{reason}", flush=True)
    return all(outcome["status"] != "failed" for outcome in done.values())


def machine() -> dict[str, Any]:
    return {
        "gpu": torch.cuda.get_device_name(),
        "capability": torch.cuda.get_device_capability(),
        "cuda": torch.version.cuda,
        "system": platform.platform(),
        "python": platform.python_version(),
        "packages": sorted({f"{each.name} {each.version}" for each in distributions()}),
    }


def main(argv: list[str] | None = None) -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--report", type=Path, default=Path("gpu-report.json"), metavar="FILE")
    parser.add_argument("--no-bench", action="store_true", help="leave out the benchmark")
    parser.add_argument("--no-limit", action="store_true", help="let slow steps finish")
    args = parser.parse_args(argv)
    if not torch.cuda.is_available():
        print("There is no CUDA GPU that torch can use, so nothing was checked.", file=sys.stderr)
        return 2
    steps = [step for step in STEPS if not (args.no_bench and step.name == "benchmark")]
    passed = run_steps(steps, {"machine": machine()}, args.report, not args.no_limit)
    print(f"The report is in {args.report}.")
    return 0 if passed else 1


if __name__ == "__main__":
    sys.exit(main())
