"""Self-play on OpenSpiel's own states."""

import runpy
from functools import cache
from pathlib import Path

import pytest

import ez

pyspiel = pytest.importorskip("pyspiel")
example = runpy.run_path(str(Path(__file__).parents[2] / "examples" / "05_open_spiel.py"))
Model, load, self_play = example["Model"], example["load"], example["self_play"]


def minimax(state):
    """The first player's return."""

    @cache
    def value(history):
        here = state.clone()
        for action in history:
            here.apply_action(action)
        if here.is_terminal():
            return here.player_return(0)
        best = max if here.current_player() == 0 else min
        return best(value((*history, action)) for action in here.legal_actions())

    return value(())


def test_it_runs(capsys):
    example["main"]("tic_tac_toe", "2")
    assert "moves gave a target" in capsys.readouterr().out


def test_only_full_searches_give_targets_and_short_ones_cost_less():
    class Counting(Model):
        rows = 0

        def __call__(self, parents, actions):
            self.rows += len(parents)
            return super().__call__(parents, actions)

    rows, shares = [], []
    for share in (0, 0.5, 1):
        model = Counting(load("tic_tac_toe"))
        ends, targets = self_play(model, 6, short=5, full_share=share, seconds=1000)
        rows.append(model.rows)
        shares.append(len(targets) / sum(end.move_number() for end in ends))
        for state, policy in targets:
            assert policy[state.legal_actions()].sum() == pytest.approx(1)
    assert rows[0] <= 6 * 9 * 5 < rows[1] < rows[2]
    assert shares[0] == 0 < shares[1] < shares[2] == 1


def test_with_no_time_it_plays_legal_moves_without_the_model():
    class Unused(Model):
        def __call__(self, parents, actions):
            raise AssertionError("a call started after the time limit")

    game = load("connect_four")
    for end in self_play(Unused(game), 3, seconds=0)[0]:
        state = game.new_initial_state()
        for action in end.history():
            assert action in state.legal_actions()
            state.apply_action(action)
        assert state.is_terminal()


@pytest.mark.parametrize("name", ["tic_tac_toe", "dots_and_boxes(num_rows=1,num_cols=3)"])
def test_its_proofs_are_those_of_minimax_even_where_a_player_moves_twice(name):
    model, states = Model(load(name)), []
    while len(states) < 12:
        state = model.game.new_initial_state()
        while len(state.legal_actions()) > 5:
            state.apply_action(model.random.choice(state.legal_actions()))
        states += [] if state.is_terminal() else [state]
    result = example["SEARCH"](
        model, ez.Root(**model.predict(states)), num_simulations=2000, seed=0
    )
    exact = [minimax(state) * (1 - 2 * state.current_player()) for state in states]
    assert result.value.tolist() == exact and len(set(exact)) > 1


def test_an_unsuitable_game_is_refused_with_the_reason():
    with pytest.raises(SystemExit, match="kuhn_poker must have no chance and hide nothing"):
        load("kuhn_poker")
