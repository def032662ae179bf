"""The random generators within an environment, wherever it and its wrappers keep them."""

import io
import pickle
import random
import sys
from typing import Any

import cloudpickle
import numpy as np


def find_generators(holder: Any) -> list[Any]:
    """All that pickling `holder` meets, which are all that a snapshot would carry along."""
    kinds: tuple[type, ...] = (np.random.Generator, np.random.RandomState, random.Random)
    if "torch" in sys.modules:
        kinds += (sys.modules["torch"].Generator,)
    found: dict[int, Any] = {}

    class Finder(cloudpickle.Pickler):
        def persistent_id(self, part: Any) -> int | None:
            if not isinstance(part, kinds):
                return None
            found[id(part)] = part
            return id(part)

    Finder(io.BytesIO()).dump(holder)
    return list(found.values())


def reseed(generators: list[Any], seed: int) -> None:
    """In place, as several parts of an environment may share one."""
    seeds = random.Random(seed)
    for generator in generators:
        own = seeds.getrandbits(32)
        if isinstance(generator, np.random.Generator):
            generator.bit_generator.state = type(generator.bit_generator)(own).state
        elif isinstance(generator, np.random.RandomState | random.Random):
            generator.seed(own)
        else:
            generator.manual_seed(own)


def states(generators: list[Any]) -> bytes:
    """Equal until one of them draws a number."""
    return pickle.dumps([_state(generator) for generator in generators])


def _state(generator: Any) -> Any:
    if isinstance(generator, np.random.Generator):
        return generator.bit_generator.state
    if isinstance(generator, random.Random):
        return generator.getstate()
    if isinstance(generator, np.random.RandomState):
        return generator.get_state(legacy=False)
    return generator.get_state().numpy()
