"""Factories for `--model`. The checkpoint is JSON, and each observation a vector of numbers."""

import json
import os
import signal
import time
from dataclasses import replace
from pathlib import Path

import torch

import ez
from ez.reanalyze import Planner


def bandit(checkpoint, device):
    """Action a pays observation[a] times the checkpoint's scale, and ends the episode."""
    scale = json.loads(checkpoint.read_text())["scale"]

    def root(observation):
        state = observation["observation"].float()
        return ez.Root(state=state, value=state.sum(1), logits=torch.zeros_like(state))

    def model(state, action):
        reward = scale * state.gather(1, action[:, None])
        done = torch.ones_like(action, dtype=torch.bool)
        return ez.Step(state=state, reward=reward, value=reward, logits=0 * state, done=done)

    return Planner(root=root, model=model, search=ez.GumbelSearch(num_simulations=3, discount=1))


def sampled(checkpoint, device):
    planner = bandit(checkpoint, device)
    sampler = ez.CategoricalSampler(num_samples=2)
    return replace(planner, search=replace(planner.search, sampler=sampler))


def touchy(checkpoint, device):
    """Magnifies all that could differ between two runs: the batch around a row, the thread count,
    torch's generator and the search's noise."""
    planner = bandit(checkpoint, device)
    bias = torch.rand(())

    def model(state, action):
        step = planner.model(state, action)
        step.reward += state.mean() + len(state) + torch.get_num_threads() + torch.rand(()) + bias
        return step

    return replace(planner, model=model, search=ez.PUCTSearch(num_simulations=8, discount=1))


def perilous(checkpoint, device):
    """`touchy`, in a process that logs its loading and obeys marks in the checkpoint's folder.

    The mark `ACT-N` applies to a batch with N in an observation. `die` kills the process once,
    `doom` every time, and `hang` leaves `hanging` behind and waits. With the mark `meet`, no
    batch is searched until two nodes have one. With `NODE.broken`, every batch fails there.
    """
    folder = Path(json.loads(checkpoint.read_text())["marks"])
    node = os.environ.get("NODE_NAME", "driver")
    with (folder / "loads").open("a") as log:
        print(node, file=log)
    planner = touchy(checkpoint, device)

    def root(observation):
        if (folder / f"{node}.broken").exists():
            (folder / "broke").touch()
            raise getattr(torch, "AcceleratorError", RuntimeError)("CUDA error: launch failure")
        while [*folder.glob("*.broken")] and node != "driver" and not (folder / "broke").exists():
            time.sleep(0.05)  # Or a quick node could finish before the broken one has a file.
        if (folder / "meet").exists():
            (folder / f"{node}.working").touch()
            deadline = time.monotonic() + 120
            while len(list(folder.glob("*.working"))) < 2:
                assert time.monotonic() < deadline, "no other node is working"
                time.sleep(0.05)
        for mark in folder.glob("*-*"):
            act, number = mark.name.split("-")
            if not (observation["observation"] == int(number)).any():
                continue
            if act != "doom":
                mark.unlink()
            if act == "hang":
                (folder / "hanging").touch()
                time.sleep(600)
            os.kill(os.getpid(), signal.SIGKILL)
        return planner.root(observation)

    return replace(planner, root=root)


def not_a_planner(checkpoint, device):
    return torch.nn.Identity()
