import io
import runpy
import sys
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
import pytest
from small_problems import output_always
from toy_tasks import QUICK, quick_config

import ez
from ez.cli import main
from ez.data.episodes import read_folder
from ez.data.history import history_file, read_history, thin_history
from ez.envs.games.game import BOARD, MOVES, movers
from ez.envs.games.open_spiel import OpenSpielGame
from ez.envs.opponents import Minimax, make_opponent
from ez.train.learners import make_learner
from ez.train.returns import evaluation, mean_return
from ez.train.runs.evaluation import evaluate_checkpoint
from ez.train.runs.loop import Launch, resume, train

pyspiel = pytest.importorskip("pyspiel")

EXAMPLE = Path(__file__).parents[2] / "examples" / "09_self_play.py"
TIC_TAC_TOE = "env=open_spiel:tic_tac_toe"
# Two boxes. Whoever closes one moves again.
BOXES = ["env=open_spiel:dots_and_boxes", "env_kwargs={num_rows: 1, num_cols: 2}"]
# Taking 2 of 3 leaves the last to the other player, who then loses.
NIM = ["env=open_spiel:nim", "env_kwargs.pile_sizes='1;3'"]


def untrained(*keys):
    config = quick_config("num_envs=1", *keys)
    with config.open(1, config.seed) as (env,):
        return make_learner(config, env.spaces, capacity=50), env


def after(game, moves):
    state = game.initial_state()
    for move in moves:
        if move >= 0:
            state.apply_action(int(move))
    return state


def search(learner, *moves):
    return learner.agent.plan(learner.agent.game.frames([after(learner.agent.game, moves)]))


def test_a_target_is_the_result_for_whoever_moves_even_twice_in_a_row():
    keys = ["unroll_steps=7", "search_value_weight=0"]
    learner, env = untrained("learner=muzero", *BOXES, *keys)
    env.reset(0)
    for move in (0, 2, 4, 1, 3, 5, 6):  # The second player closes both boxes.
        env.step(move)
    learner.replay.add_episode(env.episode(0))
    assert movers(env.episode(0).observations[BOARD])[:7].tolist() == [0, 1, 0, 1, 0, 1, 1]
    batch = learner.targets(learner.replay.window(np.array([0]), 27), learner.rng)
    assert batch["values"].tolist() == [[-1, 1, -1, 1, -1, 1, 1, 0]]
    # The turn passes five times and is kept once, and then the game ends.
    output_always(learner.network.turn_head.layers, np.log([0.5, 0.3, 0.2]))
    window = learner.replay.window(np.array([0]), 27)
    loss = learner.measure(window, learner.gather(window))[0]["turn_loss"]
    assert loss.item() == pytest.approx(-np.log([0.5] * 5 + [0.3, 0.2]).mean())
    assert not batch["policies"][0, 3, [0, 2, 4]].any()


def test_an_unfinished_game_ends_on_the_value_of_the_player_then_to_move():
    learner, env = untrained("learner=alphazero", TIC_TAC_TOE, "search_value_weight=0")
    env.reset(0)
    for move in range(3):
        env.step(move)
    learner.replay.add_episode(env.episode(0))
    learner.kept.search_values[3] = 0.5
    targets = learner.targets.values(learner.replay.window(np.arange(3), 20))
    assert targets.tolist() == [[-0.5], [0.5], [-0.5]]


def test_the_true_rules_let_an_untrained_network_win_block_and_move_twice():
    learner, _ = untrained("learner=alphazero", TIC_TAC_TOE, "search.num_simulations=100")
    assert search(learner, 0, 3, 1, 4).action == 2
    assert search(learner, 0, 4, 1).action == 2
    learner, _ = untrained("learner=alphazero", *BOXES, "search.num_simulations=8")
    assert search(learner, 0, 2, 4, 1, 3).q_values[0, 5] > 0.5


def test_the_rules_overrule_a_stored_mask_and_refuse_a_finished_game():
    agent = untrained("learner=alphazero", TIC_TAC_TOE)[0].agent
    seen = {BOARD: np.zeros((1, 1, 3, 3, 4), np.float32), "legal": np.ones((1, 1, 9), bool)}
    seen[MOVES] = np.array([[[0, 3, 1, 4, -1]]])
    assert agent.root_of(seen).legal[0].nonzero().flatten().tolist() == [2, 5, 6, 7, 8]
    with pytest.raises(ValueError, match="ends the game, but its row is not terminated"):
        agent.root_of(seen | {MOVES: np.array([[[0, 3, 1, 4, 2]]])})


def test_the_value_to_learn_leaves_out_the_moves_found_to_be_bad():
    """One of five moves wins, and Gumbel tries them all."""
    keys = ["search.num_simulations=10", "search.variant=efficientzero"]
    learner, _ = untrained("learner=alphazero", TIC_TAC_TOE, *keys)
    seen = learner.agent.game.frames([after(learner.agent.game, [0, 3, 1, 4])])
    assert learner.agent.plan(seen).value < 0.6
    assert learner.player.reanalyze(seen | {"action": np.array([2])}).search_value > 0.75


@pytest.mark.parametrize("learner", ["alphazero", "muzero"])
def test_it_learns_a_small_game_against_perfect_play(tmp_path, learner):
    keys = "num_envs=32 train_every=32 steps=960 warmup_steps=256 updates_per_round=6 batch_size=32"
    keys += " learning_rate=1e-2 opponent=perfect eval_episodes=20 checkpoint_every=999"
    keys += " unroll_steps=2 reanalyze_per_round=64" * (learner == "muzero")
    network = "network={latent_size: 32, hidden_size: 32, bins: 3, value_limit: 1, reward_limit: 1}"
    summary = train(quick_config(f"learner={learner}", *NIM, *keys.split(), network), tmp_path)
    assert summary["eval_return"] == 0  # It wins whatever can be won.
    game = OpenSpielGame("open_spiel:nim", {"pile_sizes": "1;3"})
    logits, value = ez.load_policy(tmp_path)(start := game.initial_state())
    assert value > 0.5
    assert [max(game.legal_actions(start), key=logits.__getitem__)] == [*Minimax(game)(start, 0)]


@pytest.mark.parametrize(
    "keys",
    [
        "learner=alphazero opponent=mcts opponent_simulations=5 opening_moves=4",
        "learner=alphazero search.solver=true search.reuse=true search.speculate=2",
        "learner=alphazero network.factory=own_modules:Small max_episode_steps=4",
        "learner=alphazero network.kind=resnet",
        "learner=muzero network.kind=resnet env=open_spiel:gomoku(size=4,connect=3)",
        "learner=alphazero env=open_spiel:python_tic_tac_toe",
        "learner=muzero network.kind=resnet env=open_spiel:connect_four",
        "learner=muzero network.factory=own_modules:Small opponent=own_modules:first_legal",
    ],
)
def test_a_run_resumes_is_reanalysed_and_teaches_another(tmp_path, keys):
    run, targets, keys = tmp_path / "run", tmp_path / "targets", [TIC_TAC_TOE, *keys.split()]
    train(config := quick_config(*keys), run)
    resumed = resume(run, ["steps=80"], Launch(trust_code=True))
    assert resumed["eval_return"] == evaluate_checkpoint(run, trust_code=True)["eval_return"]
    game, episodes = OpenSpielGame(config.env, {}), list(read_folder(run / "episodes"))
    for episode in episodes:
        last = after(game, episode.observations[MOVES][-1])
        assert last.history()[-len(episode) :] == episode.actions.tolist()
        assert last.is_terminal() == episode.terminated

    ez.reanalyze.run(checkpoint=run, episodes=run / "episodes", out=targets, trust_code=True)
    legal = np.concatenate([episode.observations["legal"] for episode in episodes])
    policy = np.array(pq.read_table(targets)["policy"].to_pylist())
    assert policy[legal].any() and not policy[~legal].any()
    offline = quick_config(*keys, f"episodes={run}", f"targets={targets}", "steps=20")
    assert train(offline, tmp_path / "offline")["env_steps"] == 20


def test_perfect_play_knows_tic_tac_toe():
    game = OpenSpielGame("open_spiel:tic_tac_toe", {})
    perfect = Minimax(game)
    assert len(perfect(after(game, []), 0)) == 9
    assert perfect(after(game, [0]), 1) == {4: 1}
    assert perfect(after(game, [4]), 1) == dict.fromkeys([0, 2, 6, 8], 0.25)


@pytest.mark.parametrize(("games", "expected"), [(1, 1), (2, 0), (3, 1 / 3)])
def test_a_match_alternates_colours(games, expected):
    """Whoever starts wins, if both take the first free square."""
    keys = ["opponent=own_modules:first_legal", f"eval_episodes={games}"]
    config = quick_config("learner=alphazero", TIC_TAC_TOE, *keys)
    assert mean_return(config, lambda seen: seen["legal"][:, 0].argmax(1)) == expected


def test_games_against_an_opponent_without_noise_are_distinct():
    keys = ["opponent=own_modules:first_legal", "eval_episodes=300"]
    config = quick_config("learner=alphazero", TIC_TAC_TOE, *keys)
    figures = evaluation(config, lambda seen: seen["legal"][:, 0].argmax(1), 0)
    # Both play alike, so each opening is won from one seat as it is lost from the other.
    assert figures == {"eval_return": 0, "distinct_games": 300}


def test_perfect_play_keeps_its_result_where_the_number_of_moves_ends_a_game():
    game = OpenSpielGame("open_spiel:quoridor(board_size=3,wall_count=0)", {})
    perfect, rng = Minimax(game), np.random.default_rng(0)
    for number in range(100):
        state = game.initial_state()
        while not state.is_terminal():  # The second player can force a win from the start.
            moves = perfect(state, 1) if game.player(state) else state.legal_actions()
            state.apply_action(rng.choice(list(moves)))
        assert state.returns() == [-1, 1], number


@pytest.mark.parametrize("name", ["mcts", "perfect"])
def test_the_stock_opponents_play_a_game_that_is_written_in_python(name):
    game = OpenSpielGame("open_spiel:python_tic_tac_toe", {})
    assert make_opponent(name, game, 100)(after(game, [0, 3, 1, 4]), 0) == {2: 1}


def test_a_board_that_is_stored_flat_reaches_a_resnet_as_planes():
    keys = ["learner=alphazero", "env=open_spiel:gomoku(size=7)", "network.kind=resnet"]
    agent = untrained(*keys)[0].agent
    boards = agent.network.inputs(agent.game.frames([after(agent.game, [2 * 7 + 5])]))
    planes = agent.network.trunk.encoder[0](boards[BOARD])[0]
    assert planes.shape == (4, 7, 7) and planes[3].all()
    assert [[2, 5]] in [plane.nonzero().tolist() for plane in planes]


@pytest.mark.parametrize(
    ("keys", "variant"),
    [
        ("learner=alphazero search.rule=puct", "alphazero"),
        ("learner=alphazero search.rule=puct search.variant=null", None),
        ("learner=alphazero", None),
    ],
)
def test_alphazero_searches_with_its_own_puct(keys, variant):
    assert untrained(TIC_TAC_TOE, *keys.split())[0].agent.search.variant == variant


def test_each_evaluation_leaves_a_checkpoint_and_a_resume_drops_those_of_a_lost_future(tmp_path):
    train(quick_config("learner=alphazero", TIC_TAC_TOE, "steps=40", "eval_every=20"), tmp_path)
    history_file(tmp_path, 50).write_bytes(b"as a killed run leaves one after its checkpoint")
    resume(tmp_path, ["steps=60"])
    assert list(read_history(tmp_path)) == [20, 40, 60]
    assert evaluate_checkpoint(history_file(tmp_path, 20))["distinct_games"] > 0


def test_a_large_history_is_thinned_evenly(tmp_path, monkeypatch):
    monkeypatch.setattr("ez.data.history._MOST_BYTES", 10)
    (tmp_path / "history").mkdir()
    for step in range(1, 101):
        history_file(tmp_path, step).write_bytes(b"x")
        thin_history(tmp_path)
    steps = list(read_history(tmp_path))
    assert (len(steps), steps[0], steps[-1]) == (10, 1, 100) and np.diff(steps).max() <= 20


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ("env=open_spiel:kuhn_poker", "hidden information"),
        ("env=open_spiel:backgammon learner=muzero", "no chance moves"),
        ("env=open_spiel:matrix_rps", "do not take turns"),
        ("env=open_spiel:breakthrough opponent=perfect", "cannot solve a game as large"),
        ("env=open_spiel:nim network.kind=resnet", "resnet needs a board"),
        ("opponent=magnus", "choose from random, mcts, perfect"),
        ("frame_stack=2", "frame_stack does not apply"),
        ("unroll_steps=5", "alphazero learns no model"),
        ("cuda_graph=true", "true rules run on the host"),
        ("learner=muzero search.solver=true", "solver needs true rules"),
        ("learner=efficientzero", "set learner=alphazero or muzero"),
    ],
)
def test_what_self_play_cannot_do_is_refused_by_name(tmp_path, keys, message):
    overrides = [*QUICK, "learner=alphazero", TIC_TAC_TOE, *keys.split()]
    with pytest.raises(ValueError, match=message):
        ez.train.run({}, out=tmp_path, overrides=overrides)
    assert not (tmp_path / "config.yaml").exists()


@pytest.fixture(scope="module")
def solver_run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("run")
    train(quick_config("learner=alphazero", TIC_TAC_TOE, "search.solver=true", "steps=10"), folder)
    return folder


def play(monkeypatch, capsys, typed, *arguments):
    monkeypatch.setattr(sys, "stdin", io.StringIO(typed))
    assert main(["play", *map(str, arguments)]) == 0
    return capsys.readouterr().out


def test_a_person_is_asked_again_and_sees_the_value_and_the_line(solver_run, monkeypatch, capsys):
    typed = "x(0,0)\n0\nnine\n" + "".join(f"{square}\n" for square in range(1, 9))
    deep = ["search.eval_simulations=3000", "search.speculate=64"]
    shown = play(monkeypatch, capsys, typed, solver_run, *deep)
    assert "'0' is not a legal move" in shown and "'nine' is not a legal move" in shown
    # After 0 4 1 2 3, the diagonal wins.
    assert "ez plays o(2,0). Its value: +1.00. Its line: o(2,0)\n" in shown
    assert shown.endswith("You lose.\n")


def test_a_person_may_move_second_and_quit(solver_run, monkeypatch, capsys):
    assert play(monkeypatch, capsys, "", solver_run, "--second").startswith("ez plays x(")
    assert "ez plays" not in play(monkeypatch, capsys, "q\n0\n", solver_run)


def test_the_person_starts_in_chess_too_where_player_1_does(tmp_path, monkeypatch, capsys):
    keys = ["env=open_spiel:chess", "steps=10", "max_episode_steps=2", "replay_capacity=40"]
    train(quick_config("learner=alphazero", *keys), tmp_path)
    capsys.readouterr()
    assert "ez plays" not in play(monkeypatch, capsys, "q\n", tmp_path)
    assert play(monkeypatch, capsys, "", tmp_path, "--second").startswith("ez plays")


def test_only_a_game_can_be_played(tmp_path, capsys):
    train(quick_config("steps=10"), tmp_path)
    assert main(["play", str(tmp_path)]) == 2
    assert "not of alphazero or muzero" in capsys.readouterr().err


def test_the_example_runs(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "argv", ["", "steps=512", "eval_episodes=2", "opponent=random"])
    runpy.run_path(str(EXAMPLE))
    assert "xx.\noo.\n...\nIt plays x(" in capsys.readouterr().out
