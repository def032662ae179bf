"""Times one case against its peers."""

from collections.abc import Callable
from functools import partial
from typing import Any

from .cases import Case, Workload
from .measure import ModelClock, alternate, peak_bytes, timed
from .peers import adapter_searcher, lightzero_searcher, mctx_searcher


def time_case(
    case: Case, rounds: int, peers: bool = True, device: str = "cpu", **settings: Any
) -> dict[str, Any]:
    workload = Workload(case, device)
    searcher: Callable[..., Any] = partial(workload.searcher, **settings)
    others: dict[str, Any] = {}
    if case.name == "adapter":
        others["native"] = searcher(variant="efficientzero")
        searcher = partial(adapter_searcher, workload)
    elif case.top is not None or case.leaves_per_call is not None:
        others["one_leaf"] = searcher(leaves_per_call=1)
    if peers and case.name not in ("adapter", "puct-leaves"):  # They have no such search.
        others["mctx"] = mctx_searcher(workload)
        others["lightzero"] = lightzero_searcher(workload)

    ours = searcher()
    runs = {"ez": ours} | {name: run for name, run in others.items() if run is not None}
    trials = {name: timed(run, workload.device) for name, run in runs.items()}
    if not settings.get("cuda_graph"):  # A clock inside a graph would not tick.
        clock = ModelClock(workload.network.recurrent_inference, workload.device)
        trials["outside"] = clock.share_outside(searcher(clock))
    medians = alternate(trials, rounds)

    seconds = {name: medians[name] for name in runs}
    return {
        "case": case.name,
        "model": case.model,
        "shape": case.shape,
        "seconds": seconds,
        "simulations_per_second": case.roots * case.simulations / seconds["ez"],
        "share_outside_model": medians.get("outside"),
        "peak_bytes": peak_bytes(ours, workload.device),
        "speedup": {name: seconds[name] / seconds["ez"] for name in runs if name != "ez"},
    }
