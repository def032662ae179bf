"""The belief rule's tree work against Gumbel's, without the model and the states.

python benchmarks/belief_work.py
"""

import ez
from ez.bench import report
from ez.bench.cases import CASES, DISCOUNT, Workload
from ez.bench.measure import alternate
from ez.bench.scaling import tree_work

if __name__ == "__main__":
    workload = Workload(CASES["standard"])
    shared = {"num_simulations": workload.case.simulations, "discount": DISCOUNT, "threads": 1}
    searches = {
        "Gumbel": ez.GumbelSearch(**shared),
        "Belief, 4 leaves a call": ez.BeliefSearch(leaves_per_call=4, **shared),
        "Belief": ez.BeliefSearch(**shared),
    }
    seconds = alternate({name: tree_work(workload, s) for name, s in searches.items()}, rounds=21)
    rows = [
        {"search": name, "ms": 1e3 * time, "against Gumbel": time / seconds["Gumbel"]}
        for name, time in seconds.items()
    ]
    print(report.table(rows), report.machine_line(), sep="\n\n")
