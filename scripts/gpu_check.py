"""Checks both CUDA paths against the CPU's results on a real GPU, and prints their benchmark.

It builds the extension in place, offline, and needs only torch, NumPy, Cython, setuptools and
cuda-bindings. The exit code is 0 if all agree, 1 if not, and 2 without a GPU. To look for bad
memory accesses, run it as `compute-sanitizer python scripts/gpu_check.py --no-bench`.
"""

import argparse
import os
import subprocess
import sys
import time
from collections.abc import Iterator
from dataclasses import replace
from itertools import product
from pathlib import Path
from typing import Any

import torch

CHECKOUT = Path(__file__).resolve().parents[1]
PATHS: dict[str, dict[str, Any]] = {
    "host trees": {"tree_device": "cpu"},
    "device trees": {"tree_device": "cuda"},
    "graph": {"tree_device": "cuda", "cuda_graph": True},
}
BENCH_SECONDS = 300  # No new row is started after this, so that the whole takes under 8 minutes.


def problems(device: str) -> Iterator[tuple[str, Any, Any, dict[str, Any]]]:
    """Models whose arithmetic is exact, so that only the trees can make the devices differ."""
    import ez
    from ez.bench.models import Table

    torch.manual_seed(0)
    table = Table(18, device)
    legal = (torch.rand(table.logits.shape) < 0.6).to(device)
    legal[1] = False

    def game(state: Any, action: Any) -> ez.Step:
        step = table.recurrent_inference(state, action)
        discount = torch.where(action % 2 == 0, -1.0, 0.5)
        return replace(step, legal=legal[step.state], done=step.state % 7 == 0, discount=discount)

    def prefixed(state: Any, action: Any) -> ez.Step:
        step = table.recurrent_inference(state[0], action)
        total = state[1] + step.reward
        return replace(step, state=(step.state, total), reward=total)

    def continuous(state: Any, action: Any) -> ez.Step:
        proposal = (action / 2, torch.ones_like(action))
        return ez.Step(state=state, reward=action[:, 0], value=action[:, 1], proposal=proposal)

    root = table.root(256)
    yield "table", table.recurrent_inference, root, {}
    yield "masks, endings, players", game, replace(root, legal=legal[:256]), {"max_depth": 4}
    model = ez.ValuePrefix(prefixed, horizon=2)
    yield "value prefixes", model, model.root(replace(root, state=(root.state, root.value))), {}
    proposal = (root.logits[:, :3] / 4, root.logits[:, 3:6].abs())
    gaussian_root = replace(root, logits=None, proposal=proposal)
    yield "Gaussian", continuous, gaussian_root, {"sampler": ez.GaussianSampler()}


def agreeing_share(expected: Any, found: Any) -> float:
    """A GPU thread sums in another order than eight lanes do, which can turn a near tie."""
    same = (expected.visits == found.visits.cpu()).all(1)
    same &= expected.action_index == found.action_index.cpu()
    same &= (expected.value - found.value.cpu()).abs() < 1e-4
    same &= (expected.policy - found.policy.cpu()).abs().amax(1) < 1e-3
    return float(same.float().mean())


def check(device: str) -> bool:
    import ez

    passed = True
    for (name, model, root, extra), (_, on_device, device_root, _) in zip(
        list(problems("cpu")), list(problems(device)), strict=True
    ):
        for kind, variant in product((ez.GumbelSearch, ez.PUCTSearch), ("mctx", "efficientzero")):
            search = kind(num_simulations=40, discount=0.99, variant=variant, **extra)
            for path, settings in PATHS.items():
                share = min(
                    agreeing_share(
                        search(model, root, seed=seed),
                        replace(search, **settings)(on_device, device_root, seed=seed),
                    )
                    for seed in (0, 1)
                )
                fine = share >= (1 if path == "host trees" else 0.98)
                passed &= fine
                verdict = "ok" if fine else "FAILED"
                print(f"{verdict}: {name}, {kind.__name__}, {variant}, {path}: {share:.1%} agree")
    return passed and check_bad_values(device)


def check_bad_values(device: str) -> bool:
    import ez

    _, model, root, _ = next(problems(device))

    def broken(state: Any, action: Any) -> ez.Step:
        step = model(state, action)
        return replace(step, logits=step.logits * torch.nan)

    for path, settings in PATHS.items():
        try:
            ez.GumbelSearch(num_simulations=8, discount=1, **settings)(broken, root)
        except ValueError as error:
            print(f"ok: {path}: {error}")
        else:
            print(f"FAILED: {path}: NaN logits went unnoticed")
            return False
    return True


def model_seconds_in_graph(case: Any, device: str) -> float:
    """A graph of just the model calls that one search makes."""
    from ez.bench.cases import Workload
    from ez.bench.measure import alternate, timed
    from ez.mcts.cuda import runtime as cuda_runtime

    workload, calls = Workload(case, device), []
    model = workload.network.recurrent_inference

    def recorded(state: Any, action: Any) -> Any:
        calls.append((state, action))
        return model(state, action)

    def all_calls() -> dict[str, Any]:
        for call in calls:
            model(*call)
        return {}

    workload.searcher(recorded, tree_device="cuda")()
    with torch.no_grad():
        replay = cuda_runtime.capture(all_calls, workload.device)
        return alternate({"model": timed(replay, workload.device)}, rounds=3)["model"]


def benchmark(device: str, sizes: tuple[int, ...] = (8, 256, 4096)) -> None:
    from ez.bench import report
    from ez.bench.cases import Case
    from ez.bench.speed import time_case

    rows, deadline = [], time.monotonic() + BENCH_SECONDS
    for roots, model, (path, settings) in product(sizes, ("mlp", "conv"), PATHS.items()):
        if time.monotonic() > deadline:
            print(f"Out of time: {model} with {roots} roots and {path} was not measured")
            continue
        case = Case(path, model, roots, 18, 16, 4)
        row = time_case(case, rounds=3, peers=path == "graph", device=device, **settings)
        if path == "graph":
            inside = model_seconds_in_graph(case, device)
            row["share_outside_model"] = 1 - inside / row["seconds"]["ez"]
        rows.append(report.speed_row(row))
    print(report.table(rows))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--no-bench", action="store_true", help="only compare the results")
    args = parser.parse_args()
    if not torch.cuda.is_available():
        print("There is no CUDA GPU that torch can use, so nothing was checked.", file=sys.stderr)
        return 2

    build = [sys.executable, "setup.py", "--quiet", "build_ext", "--inplace"]
    subprocess.run(build, cwd=CHECKOUT, check=True)
    sys.path.insert(0, str(CHECKOUT))
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")  # Or JAX takes the memory.
    print(torch.cuda.get_device_name(), "with torch", torch.__version__)
    passed = check("cuda")
    if not args.no_bench:
        benchmark("cuda")
    return 0 if passed else 1


if __name__ == "__main__":
    sys.exit(main())
