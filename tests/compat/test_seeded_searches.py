"""Release 0.1's seeded results and pickles, as seeded_searches.py recorded them."""

import json
import pickle

import numpy as np
import pytest
from seeded_searches import FOLDER, digest, searches

import ez

RECORDED = json.loads((FOLDER / "searches.json").read_text())
SEARCHES = dict(searches())


@pytest.fixture(scope="module")
def pickled():
    return pickle.loads((FOLDER / "searches.pickle").read_bytes())


@pytest.mark.parametrize("name", RECORDED)
def test_a_pickled_search_is_the_same_search_and_gives_the_same_bits(pickled, name):
    assert pickled[name] == SEARCHES[name] and hash(pickled[name]) == hash(SEARCHES[name])
    assert digest(pickled[name]).split() == RECORDED[name].split()


@pytest.mark.skipif(np.__version__ < "2", reason="the noise holds NumPy 2's generators")
def test_pickled_models_and_noise_load():
    others = pickle.loads((FOLDER / "others.pickle").read_bytes())
    assert others["prefix"] == ez.ValuePrefix(max, horizon=4)
    assert others["stochastic"] == ez.Stochastic(decision=min, chance=max)
    assert others["noise"].sample().tolist() == others["next_noise"]
