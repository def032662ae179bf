"""Whole searches with `ez.compile`, against eager torch and jitted mctx, and what following costs.

OMP_NUM_THREADS=1 taskset -c 0 python benchmarks/compiled.py [WORD]

WORD keeps the cases whose names hold it. It takes the CPU time of the process, and starts with an
empty cache of graphs.
"""

import os
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from timeit import timeit
from typing import Any

import torch

import ez
from ez.agents.agent import Agent, make_agent
from ez.bench import report
from ez.bench.cases import CASES, Workload
from ez.bench.measure import alternate
from ez.bench.peers import mctx_searcher
from ez.envs.spaces import Spaces
from ez.train.config.loading import load_config

ROUNDS = 7
WALKER = Spaces(observations={"observation": ((24,), "float32")}, low=(-1,) * 6, high=(1,) * 6)
PONG = Spaces(observations={"observation": ((96, 96, 3), "uint8")}, num_actions=18)

Runs = dict[str, Callable[[], Any]]


def of_the_bench(case: str, **changes: Any) -> Runs:
    workload = Workload(replace(CASES[case], **changes))
    compiled = workload.searcher(ez.compile(workload.network.recurrent_inference))
    runs = {"compiled": compiled, "eager": workload.searcher()}
    return runs | ({"mctx": peer} if (peer := mctx_searcher(workload)) else {})


def agent_for(name: str) -> Agent:
    torch.manual_seed(0)
    agent = make_agent(load_config(name), WALKER if name == "dmc" else PONG)
    for parameter in agent.network.parameters():  # Heads that start at zero would tie every action.
        parameter.data += 0.01 * torch.randn_like(parameter)
    return agent


def observe(agent: Agent, roots: int) -> dict[str, torch.Tensor]:
    shape, dtype = agent.spaces.observations["observation"]
    frames = 100 * torch.rand(roots, agent.settings.frame_stack, *shape)
    return {"observation": frames.to(getattr(torch, dtype))}


def both(agent: Agent, run: Callable[[Any], Any]) -> Runs:
    return {"compiled": partial(run, ez.compile(agent.model)), "eager": partial(run, agent.model)}


def of_a_config(name: str, roots: int, search: ez.Search | None = None) -> Runs:
    agent = agent_for(name)
    root = agent.root_of(observe(agent, roots))
    return both(agent, lambda model: (search or agent.search)(model, root))


def while_learning(name: str, played: list[int], stored: Sequence[int] = ()) -> Runs:
    """The weights change, and then batches of these sizes are encoded and searched."""
    agent = agent_for(name)
    batches = [(agent.search, observe(agent, roots)) for roots in played]
    batches += [(agent.reanalysis_search, observe(agent, roots)) for roots in stored]
    parameters = list(agent.network.parameters())

    def run(model: Any) -> None:
        with torch.no_grad():
            torch._foreach_add_(parameters, 1e-7)
        for search, observation in batches:
            search(model, agent.root_of(observation))

    return both(agent, run)


def cases() -> Iterator[tuple[str, Callable[[], Runs]]]:
    gumbel = ez.GumbelSearch(num_simulations=50, discount=0.997)
    puct = ez.PUCTSearch(num_simulations=50, discount=0.997, leaves_per_call=1)
    one_puct = {"roots": 1, "top": None, "simulations": 50, "leaves_per_call": 1}
    yield "MLP, 4 roots, Gumbel", partial(of_the_bench, "self-play")
    yield "MLP, 1 root, PUCT", partial(of_the_bench, "self-play", **one_puct)
    yield "MLP, 256 roots, Gumbel", partial(of_the_bench, "self-play", roots=256)
    yield "dmc, 4 roots", partial(of_a_config, "dmc", 4)
    yield "dmc, 256 roots", partial(of_a_config, "dmc", 256)
    yield "dmc, new weights for each search of 4", partial(while_learning, "dmc", [4])
    # A round of the config: 16 steps of acting, and then 4,096 stored positions.
    yield "dmc, acting and reanalysis", partial(while_learning, "dmc", [4] * 16, [1024] * 4)
    yield "atari, 4 roots, Gumbel", partial(of_a_config, "atari", 4, gumbel)
    yield "atari, 1 root, PUCT", partial(of_a_config, "atari", 1, puct)
    yield "atari, 256 roots", partial(of_a_config, "atari", 256)
    yield "atari, new weights for each search of 4", partial(while_learning, "atari", [4])
    yield "resnet, 4 roots, Gumbel", partial(of_the_bench, "resnet")
    yield "resnet, 1 root, PUCT", partial(of_the_bench, "resnet", **one_puct)
    yield "resnet, 256 roots, Gumbel", partial(of_the_bench, "resnet", roots=256)


def measure(name: str, runs: Runs) -> dict[str, Any]:
    first = timeit(runs["compiled"], timer=time.process_time, number=1)
    rounds = ROUNDS if "256" not in name else 5
    trials = {
        who: partial(timeit, run, timer=time.process_time, number=1) for who, run in runs.items()
    }
    seconds = alternate(trials, rounds)
    return {
        "case": name,
        "first call, s": first,
        "compiled, ms": 1e3 * seconds["compiled"],
        "vs eager": seconds["eager"] / seconds["compiled"],
        "vs mctx": seconds["mctx"] / seconds["compiled"] if "mctx" in seconds else None,
    }


if __name__ == "__main__":
    word = "".join(sys.argv[1:])
    with tempfile.TemporaryDirectory() as folder:
        os.environ["XDG_CACHE_HOME"] = folder
        print(report.table(measure(name, make()) for name, make in cases() if word in name))
    print(report.machine_line())
