"""Builds the C++ example against `ez.get_include()`, and searches with it."""

import runpy
import sys
from pathlib import Path

import numpy as np
import pytest

EXAMPLE = Path(__file__).resolve().parents[2] / "examples/04_connect_four/play.py"


@pytest.fixture(scope="module")
def connect_four():
    return runpy.run_path(str(EXAMPLE))["build"]()


def test_its_rules_are_those_of_open_spiel(connect_four):
    rules = pytest.importorskip("pyspiel").load_game("connect_four")
    rng = np.random.default_rng(0)
    for _ in range(300):
        state, game = rules.new_initial_state(), connect_four.Game()
        while not state.is_terminal():
            visits = connect_four.search(game, num_simulations=7, seed=0).visits
            assert np.flatnonzero(visits).tolist() == state.legal_actions()
            mover, column = state.current_player(), int(rng.choice(state.legal_actions()))
            state.apply_action(column)
            assert game.play(column) == state.player_return(mover)
            assert game.done == state.is_terminal()


def test_it_sees_a_forced_win_without_entering_python(connect_four):
    game = connect_four.Game()
    for column in (2, 2, 3, 3):  # Three in the bottom row with both ends open cannot be stopped.
        game.play(column)
    events = []
    sys.setprofile(lambda frame, event, argument: events.append(event))
    try:
        result = connect_four.search(game, num_simulations=20_000, seed=0)
    finally:
        sys.setprofile(None)
    assert result.action in (1, 4) and sum(result.visits) == 20_000
    assert "call" not in events


def test_bad_input_is_a_value_error(connect_four):
    with pytest.raises(ValueError, match="num_simulations"):
        connect_four.search(connect_four.Game(), num_simulations=-1, seed=0)
    with pytest.raises(ValueError, match="column 7"):
        connect_four.Game().play(7)
