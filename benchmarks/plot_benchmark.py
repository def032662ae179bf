"""Draws the gains over the peers: ez bench --json | python benchmarks/plot_benchmark.py FILE.png"""

import json
import sys

from matplotlib.figure import Figure


def main(path: str) -> None:
    bars = []
    for case in json.load(sys.stdin)["cases"]:
        seconds = case["seconds"]
        peer = "lightzero" if "lightzero" in seconds else "mctx"
        if peer in seconds:
            model = "lookup table" if case["model"] in ("table", "masked") else "network"
            against = ", against LightZero" if peer == "lightzero" else ""
            name = f"{case['case']} ({model}{against})"
            one_leaf = seconds.get("one_leaf", seconds["ez"])
            bars.append((name, seconds[peer] / seconds["ez"], seconds[peer] / one_leaf))
    names, defaults, one_leaves = zip(*reversed(bars), strict=True)

    figure = Figure(figsize=(8.5, 5.5), layout="constrained")
    axes = figure.subplots()
    for shift, gains, label in (
        (0.2, defaults, "default"),
        (-0.2, one_leaves, "leaves_per_call=1"),
    ):
        drawn = axes.barh([row + shift for row in range(len(names))], gains, 0.4, label=label)
        axes.bar_label(drawn, [f"{gain:.3g}×" for gain in gains], padding=3, fontsize=8)
    axes.set_yticks(range(len(names)), names)
    axes.set(xscale="log", xlabel="Times as fast as mctx", xlim=(0.1, 2.5 * max(defaults)))
    axes.axvline(1, color="black", linewidth=0.8)
    axes.legend(loc="upper right")
    figure.savefig(path, dpi=110)


if __name__ == "__main__":
    main(sys.argv[1])
