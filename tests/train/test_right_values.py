"""Values are means in the environment's units, whatever the masks and the order of the rewards."""

import numpy as np
import odd_tasks  # noqa: F401 (registers the tasks)
import pytest
import torch
from pytest import approx
from small_problems import episode, output_always, untrained
from toy_tasks import quick_config

import ez
from ez.agents.targets import to_targets
from ez.data.checkpoint import load_checkpoint
from ez.envs.spaces import Spaces
from ez.train.config.loading import make_config
from ez.train.learners import make_learner
from ez.train.runs.folder import RunFolder
from ez.train.runs.loop import train

DQN = {"learner": "dqn", "hidden_size": 16, "td_steps": 1, "target_period": 10}
SEARCH = {"unroll_steps": 1, "consistency_weight": 0, "search": {"num_simulations": 2}}


@pytest.fixture(autouse=True)
def no_curve(monkeypatch):
    monkeypatch.setattr(RunFolder, "draw_curve", lambda *_: None)  # It takes longer than the run.


def learner_of(config, capacity=1000):
    torch.manual_seed(0)
    with config.open(1, config.seed) as (env,):
        return make_learner(config, env.spaces, capacity)


# Masks


def test_a_mask_changes_no_legal_actions_q():
    learner = untrained("dqn", "Corridor-v0")
    output_always(learner.q.online.head, [10, 0, -7, -9])
    masks = torch.tensor([[1, 1, 1], [0, 1, 1], [0, 0, 1], [0, 0, 0]], dtype=torch.bool)
    seen = {"observation": torch.zeros(4, 1, 4), "legal": masks[:, None]}
    assert learner.q.online.q_values(seen)[:, 2].tolist() == [1, 1, 1, 1]
    assert learner.q.online(seen)[1].tolist() == [10, 3, 1, 10]  # An empty mask restricts nothing.


def test_a_stored_network_keeps_its_value_as_that_of_the_best_legal_action():
    learner = untrained("dqn", "Corridor-v0")
    learner.q.online.legal_maximum.fill_(1)
    output_always(learner.q.online.head, [10, 0, -7, -9])
    seen = {"observation": torch.zeros(1, 1, 4), "legal": torch.tensor([[[False, True, True]]])}
    assert learner.q.online.q_values(seen)[0, 1:].tolist() == [10, 8]


def test_dqn_values_one_observation_under_each_of_its_masks(tmp_path):
    keys = {"env": "TwoMasks-v0", "discount": 1, "steps": 2000, "learning_rate": 5e-3}
    keys |= {"updates_per_round": 8, "eval_episodes": 200}
    assert train(make_config(DQN | keys), tmp_path)["eval_return"] == approx(8, abs=0.8)
    policy = ez.load_policy(tmp_path)  # Without a mask it gives the mean over the masks.
    assert [policy(0)[1], policy(1)[1]] == approx([8, 8], abs=1)


def test_an_action_that_is_never_legal_adds_nothing_to_a_value_without_a_mask():
    learner = untrained("dqn", "Corridor-v0", batch_size=4)
    with torch.no_grad():
        learner.q.online.head[-1].bias[3] += 3
    legal = np.array([[1, 1, 0]] * 2, bool)
    for action in (0, 1):
        learner.replay.add_episode(episode([0, 1], [action], [1], terminated=True, legal=legal))
    for _ in range(200):
        learner.update()
    assert learner.network({"observation": torch.eye(4)[:1, None]})[1].item() == approx(1, abs=0.1)


# The unit of reward


@pytest.mark.parametrize(
    "keys",
    [
        DQN | {"updates_per_round": 30, "batch_size": 64},
        {"learner": "actor_critic", "train_every": 8, "warmup_steps": 0, "steps": 2400},
        SEARCH | {"batch_size": 32},
        SEARCH | {"batch_size": 32, "network": {"bins": 1}},
        SEARCH | {"batch_size": 32, "network": {"bins": 11}},
    ],
)
def test_a_prize_after_tiny_costs_is_worth_the_prize(tmp_path, keys):
    task = {"env": "LatePrize-v0", "env_kwargs": {"length": 9}, "discount": 1, "eval_episodes": 1}
    task |= {"steps": 600, "warmup_steps": 32, "learning_rate": 5e-3}
    train(make_config(task | keys), tmp_path)
    assert ez.load_policy(tmp_path)(8)[1] == approx(2, rel=0.1)


@pytest.mark.parametrize(("first", "later"), [(1e-5, 2), (1000, 1)])
def test_the_unit_follows_the_rewards_and_q_keeps_its_value(first, later):
    learner = untrained("dqn", "Corridor-v0", learning_rate=1e-30, updates_per_round=1)
    seen = {"observation": torch.eye(4)[:, None]}
    learner.replay.add_episode(episode([0, 1], [0], [first], terminated=True))
    learner.learn(0)
    before = learner.network(seen)[1].tolist()
    assert learner.reward_unit == approx(first)
    learner.replay.add_episode(episode([0] * 50, [0] * 49, [later] * 49, terminated=True))
    learner.learn(0)
    assert learner.reward_unit == approx((first + 49 * later) / 50)
    assert learner.network(seen)[1].tolist() == approx(before, rel=1e-4)


def test_sacs_critics_keep_their_values_in_a_new_unit():
    learner = untrained("sac", "Dial-v0", learning_rate=1e-30, updates_per_round=1)
    seen, values = {"observation": torch.eye(3)[:, None]}, []
    for reward in (1e-5, 2):
        learner.replay.add_episode(episode([0, 1], [[2.0]], [reward], terminated=True, size=3))
        learner.learn(0)
        values.append(learner.target(seen, torch.zeros(3, 1)) * learner.reward_unit)
    assert learner.reward_unit == approx(1, rel=1e-4)
    torch.testing.assert_close(*values, rtol=1e-4, atol=0)


def test_a_value_beyond_the_bins_gets_a_larger_unit():
    config = quick_config("env=Corridor-v0", "num_envs=1", "discount=1", "td_steps=2000")
    learner = learner_of(config.model_copy(update={"search_value_weight": 0}), capacity=2001)
    learner.replay.add_episode(episode([0] * 2001, [0] * 2000, [1] * 2000, terminated=True))
    learner.set_unit(1)  # Five bins then reach 900.
    assert learner.better_unit() is None
    window = learner.replay.window(np.array([0]), 2005)
    learner.measure(window, learner.gather(window))
    assert learner.better_unit() * 900 > 2000


def test_a_student_takes_a_unit_that_holds_its_teachers_values(tmp_path):
    task = {"env": "LatePrize-v0", "env_kwargs": {"length": 9}, "warmup_steps": 0}
    train(make_config(DQN | task | {"steps": 96}), tmp_path / "teacher")
    keys = {"learner": "distill", "teacher": str(tmp_path / "teacher"), "steps": 32}
    train(make_config(task | keys), tmp_path / "student")  # It ends before any prize.
    assert load_checkpoint(tmp_path / "student").tensors["measured_unit"] > 0.1


# Gambles


@pytest.mark.parametrize("priority_exponent", [0, 0.6])
def test_q_is_the_mean_of_a_rare_prize(priority_exponent):
    keys = {"priority_exponent": priority_exponent, "batch_size": 1024, "hidden_size": 8}
    learner = learner_of(make_config(DQN | keys | {"env": "Corridor-v0", "num_envs": 1}))
    for number in range(200):
        for action, reward in enumerate([1, 1000 * (number == 0)]):
            learner.replay.add_episode(episode([0, 1], [action], [reward], terminated=True))
    for _ in range(100):
        learner.learn(0)
    q_values = learner.q.online.q_values({"observation": torch.eye(4)[:1, None]})[0, :2]
    assert (q_values * learner.reward_unit).tolist() == approx([1, 5], abs=0.7)


def test_a_batch_with_a_rare_prize_outweighs_the_many_without():
    """Action 0 pays 1, and action 1 pays 1,000 in one batch of 20, and else nothing."""
    learner = untrained("actor_critic", "Corridor-v0", train_every=2, learning_rate=1e-3)
    for batch in range(200):
        for action, reward in enumerate([1, 1000 * (batch % 20 == 0)]):
            learner.replay.add_episode(episode([0, 1], [action], [reward], terminated=True))
        learner.learn(0)
    logits, _ = learner.network({"observation": torch.eye(4)[:1, None]})
    assert logits[0, 1] > logits[0, 0]


def test_the_search_learner_undoes_its_priorities_in_full():
    learner = learner_of(quick_config("env=Corridor-v0", "priority_exponent=1", "batch_size=9999"))
    learner.replay.add_episode(episode([0, 1, 2], [0, 0], [0, 100], terminated=True))
    learner.replay.set_priorities(learner.replay.latest(2), np.array([1.0, 9.0]), 1)
    window, weights = learner.sample_window()
    assert np.average(window.rewards[:, 0], weights=weights) == approx(50, abs=3)


# Continuous actions


@pytest.mark.parametrize("rule", ["gumbel", "puct", "belief"])
def test_a_continuous_target_is_the_best_candidate_and_not_the_one_played(rule):
    """The model pays most for an action of 4, and 16 candidates cover the range 1 to 5."""
    keys = ["env=Aim-v0", f"search.rule={rule}", "search.num_simulations=200", "num_envs=64"]
    player = learner_of(quick_config(*keys)).player

    def model(state, action):
        ones = torch.ones(len(action))
        reward = -(action[:, 0] - 4).abs()
        proposal = (0 * action, 1 + 0 * action)
        return ez.Step(state=state, reward=reward, value=0 * ones, done=ones > 0, proposal=proposal)

    player.agent.model = model
    seen = {"observation": np.ones((64, 1, 1), np.float32)}
    for targets in (
        player.explore(seen, 0)[1],
        player.reanalyze(seen | {"action": np.ones((64, 1))}),
    ):
        assert np.abs(targets.policy - 4).mean() < 0.25


def test_among_candidates_with_equal_visits_q_decides():
    columns = {"policy": np.array([[0.4, 0.4, 0.2]]), "q_values": np.array([[1.0, 2, 3]])}
    columns |= {"candidates": np.array([[[7], [8], [9]]]), "value": [0], "network_value": [0]}
    spaces = Spaces(observations={"observation": ((1,), "float32")}, low=(0,), high=(9,))
    assert to_targets(columns, spaces, weigh_q=False).policy.tolist() == [[8]]
