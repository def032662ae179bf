"""Small simulators with known answers. Workers import this module, so it stays light."""

import ctypes
import os
import random
import signal
import time
from pathlib import Path

from ez.sim import Transition


class Paths:
    """The state is the tuple of the actions so far. It raises when it is misused."""

    def __init__(self, num_actions=2, length=3, pays=None, legal=None, two_players=False):
        self.num_actions, self.length = num_actions, length
        self.pays, self.legal, self.two_players = pays or {}, legal, two_players
        self.reset(0)

    def reset(self, seed):
        self.current = Transition(observation=(), reward=0.0, done=False, legal=self.legal)
        return self.current

    def step(self, action):
        assert not self.current.done, "stepped after the end"
        assert type(action) is int and 0 <= action < self.num_actions
        assert self.legal is None or self.legal[action], "an illegal action"
        path = (*self.current.observation, action)
        self.current = Transition(
            observation=path,
            reward=self.reward(path),
            done=self.ends(path),
            legal=self.legal,
            switch_player=self.two_players,
        )
        return self.current

    def reward(self, path):
        return self.pays.get(path, 0.0)

    def ends(self, path):
        return len(path) == self.length

    def snapshot(self):
        return self.current

    def restore(self, snapshot):
        self.current = snapshot


class Wages(Paths):
    """Every step pays 1."""

    def reward(self, path):
        return 1.0


class QuickOrSlow(Paths):
    """Action 0 ends at once with 0.1. After action 1 it takes a while, and pays 1."""

    def reward(self, path):
        if path == (0,):
            return 0.1
        if path == (1,):
            time.sleep(0.1)
        return float(self.ends(path))

    def ends(self, path):
        return path == (0,) or super().ends(path)


class Crashing(Wages):
    """Its process is killed when it first plays action 1, or without a `marker` file every time."""

    def __init__(self, marker=None):
        self.marker = marker
        super().__init__(num_actions=3, length=4)

    def step(self, action):
        if action == 1 and not (self.marker and self.marker.exists()):
            if self.marker:
                self.marker.touch()
            os.kill(os.getpid(), signal.SIGKILL)
        return super().step(action)


class Stuck(Paths):
    """A step writes a file named for its process, and never returns."""

    def __init__(self, folder):
        self.folder = folder
        super().__init__()

    def step(self, action):
        Path(self.folder, f"{os.getpid()}.pid").touch()
        time.sleep(600)


class HoldingTheGil(Stuck):
    def step(self, action):
        Path(self.folder, f"{os.getpid()}.pid").touch()
        ctypes.PyDLL(None).sleep(600)


class Gamble(Paths):
    """Action 0 pays 0.5, and action 1 pays 1 with some chance. The choice may be the opponent's,
    after a first move that changes nothing."""

    def __init__(self, chance, opponents_choice=False):
        self.chance = chance
        super().__init__(length=1 + opponents_choice, two_players=opponents_choice)

    def reseed(self, seed):
        self.rng = random.Random(seed)

    def reward(self, path):
        if not self.ends(path):
            return 0.0
        return float(self.rng.random() < self.chance) if path[-1] else 0.5
