import importlib.util

import numpy as np
import pytest
import torch
from toy_tasks import quick_config

from ez.agents.targets import to_targets
from ez.data.checkpoint import load_checkpoint
from ez.data.episodes import Episode
from ez.envs.spaces import Spaces, Stream
from ez.train.config.loading import load_config, make_config
from ez.train.learners import make_learner
from ez.train.learners.augment import augment
from ez.train.runs.evaluation import evaluate_checkpoint
from ez.train.runs.folder import read_metrics
from ez.train.runs.loop import train

TOY = {"steps": 800, "warmup_steps": 200, "batch_size": 32, "learning_rate": 5e-3}
TOY |= {"unroll_steps": 3, "reanalyze_per_round": 128, "updates_per_round": 12}
TOY |= {"network": {"bins": 3, "value_limit": 3, "reward_limit": 3}}


@pytest.mark.parametrize("value_prefix", [False, True])
def test_it_learns_to_open_a_lock(tmp_path, value_prefix):
    config = make_config(TOY, ["env=Lock-v0", "steps=1280", f"network.value_prefix={value_prefix}"])
    summary = train(config, tmp_path)
    assert summary["eval_return"] == summary["policy_return"] == 1


def test_the_policy_learns_nothing_without_the_searchs_targets(tmp_path):
    train(make_config(TOY, ["env=Lock-v0", "search_targets=false", "steps=256"]), tmp_path)
    weights = load_checkpoint(tmp_path).tensors  # Both layers started at 0.
    assert weights["network.value_head.1.2.weight"].any()
    assert not weights["network.policy_head.1.2.weight"].any()


def test_it_learns_to_aim_within_uneven_bounds(tmp_path):
    summary = train(make_config(TOY, ["env=Aim-v0", "unroll_steps=1"]), tmp_path)
    assert summary["eval_return"] > -0.3  # Any one action earns −1 or less.
    assert summary["policy_return"] > -0.3


@pytest.mark.parametrize(
    "switches",
    [
        "network.bins=1 consistency_weight=0 reanalyze_per_round=0 clip_rewards=true",
        "priority_exponent=1 search_value_age=0 replay_capacity=9 frame_stack=3",
        "env_kwargs.masked=true search.variant=efficientzero",
        "env_kwargs.actions=box noise_beta=1 network.value_prefix=true network.prefix_horizon=2",
        "env_kwargs.actions=box search.num_simulations=0 search_targets=false",
        "search.rule=puct search.leaves_per_call=2 search.reuse=true precision=bfloat16",
        "search.reuse=true search.speculate=3 network.value_prefix=true env_kwargs.actions=box",
        "search.rule=belief search.reuse=true env_kwargs.masked=true",
        "search.rule=belief env_kwargs.actions=box",
        "precision=float16 priority_exponent=1 search.eval_simulations=0",
        "env_kwargs.observations=dict augment=true frame_stack=2",
        "env_kwargs.observations=image network.kind=resnet network.value_prefix=true",
        "env_kwargs.observations=screen network.kind=resnet augment=true env_kwargs.actions=box",
        "policy_loss=value_gradient env_kwargs.actions=box precision=float16 priority_exponent=1",
        "policy_loss=value_gradient env_kwargs.actions=box env_kwargs.observations=image "
        "network.kind=resnet network.extra_layers=1 consistency_loss=squared",
        "reconstruction_weight=1 consistency_weight=0 env_kwargs.observations=dict frame_stack=2",
        "network.angles=[observation.gear] env_kwargs.observations=dict frame_stack=2",
        "curiosity=1 consistency_loss=squared recency=2 priority_exponent=1 precision=bfloat16 "
        "env_kwargs.observations=image network.kind=resnet network.activation=silu",
        "sticky_exploration=0.9 reanalyze_batches=true search.reuse=true env_kwargs.masked=true",
    ],
)
def test_every_switch_trains_and_its_checkpoint_plays(tmp_path, switches):
    train(quick_config(*switches.split()), tmp_path)
    assert 0 < read_metrics(tmp_path)[-1]["value_loss"] < 10
    assert evaluate_checkpoint(tmp_path)["eval_return"] == 7


@pytest.mark.parametrize(
    ("name", "module", "observations"),
    [
        ("pendulum", "gymnasium", {"observation": [3]}),
        ("minatar_breakout", "minatar", {"observation": [10, 10, 4]}),
        ("atari", "ale_py", {"observation": [96, 96, 3]}),
        (
            "dmc_cartpole_swingup",
            "dm_control",
            {"observation.position": [3], "observation.velocity": [2]},
        ),
    ],
)
def test_stock_configs_run_on_their_environments(tmp_path, name, module, observations):
    if importlib.util.find_spec(module) is None:
        pytest.skip(f"needs {module}")
    brief = "steps=4 num_envs=1 warmup_steps=3 train_every=4 updates_per_round=1 batch_size=2"
    brief += " eval_episodes=1 max_episode_steps=2 network.projection_size=8"
    train(load_config(name, brief.split()), tmp_path)
    streams = load_checkpoint(tmp_path).spaces["observations"]
    assert {name: shape for name, (shape, _) in streams.items()} == observations
    assert read_metrics(tmp_path)[-1]["reward_loss"] > 0


def learner_after(rewards, terminated, *overrides):
    """A learner whose replay holds one episode, with step t in row t."""
    spaces = Spaces(observations={"observation": Stream((1,), "float32")}, num_actions=1)
    learner = make_learner(quick_config("num_envs=1", *overrides), spaces, capacity=50)
    learner.replay.add_episode(
        Episode(
            id=0,
            observations={"observation": np.ones((len(rewards) + 1, 1), np.float32)},
            actions=np.zeros(len(rewards), np.int64),
            rewards=np.array(rewards, np.float32),
            terminated=terminated,
            truncated=not terminated,
        )
    )
    return learner


def test_value_targets_of_old_steps_mix_in_the_search():
    settings = "discount=0.5 td_steps=1 unroll_steps=3 search_value_age=3 search_value_weight=0.25"
    learner = learner_after([1, 2, 4], True, *settings.split())
    learner.kept.network_values[:3], learner.kept.search_values[:3] = 10, 22
    targets = learner.targets.values(learner.replay.window(np.array([0]), 4))
    assert targets.tolist() == [[0.75 * (1 + 5) + 0.25 * 22, 2 + 5, 4, 0]]


@pytest.mark.parametrize(
    ("regrets", "expected"),
    [
        ([0, 0, 0], [3, 2, 1]),  # An ending that the search did not foresee counts in full.
        ([0, 0, 5], [8, 7, 6]),  # The last action threw 5 away.
        ([0, 2, 5], [10, 9, 6]),
        ([0, 0, 50], [12, 11, 10]),  # No position is lifted past the search's value.
    ],
)
def test_a_return_gets_back_what_worse_actions_threw_away(regrets, expected):
    learner = learner_after([1, 1, 1], True, "discount=1", "td_steps=3", "unroll_steps=3")
    learner.kept.search_values[:3], learner.kept.regrets[:3, 0] = 10, regrets
    targets = learner.targets.values(learner.replay.window(np.array([0]), 6))
    assert targets.tolist() == [[*expected, 0]]


def test_regrets_go_by_action_also_where_a_search_sampled_its_candidates():
    spaces = Spaces(observations={"observation": Stream((1,), "float32")}, num_actions=3)
    found = {"policy": [[0.8, 0.2, 0]], "q_values": [[5, 1, 0]], "value": [4], "network_value": [0]}
    columns = {name: np.array(values, np.float32) for name, values in found.items()}
    assert to_targets(columns, spaces, weigh_q=False).regrets.tolist() == [[0, 3, 4]]
    columns["candidates"] = np.array([[1, 2, -1]])
    assert to_targets(columns, spaces, weigh_q=False).regrets.tolist() == [[0, 0, 3]]


@pytest.mark.parametrize(("terminated", "share"), [(True, 1), (False, 2 / 5)])
def test_rewards_are_learned_past_a_termination_but_not_a_truncation(terminated, share):
    learner = learner_after([1, 1], terminated)
    window = learner.replay.window(np.array([0]), 10)
    losses, _ = learner.measure(window, learner.gather(window))
    assert losses["reward_loss"].item() == pytest.approx(share * np.log(5))  # 5 equal bins.


def test_a_support_too_narrow_for_the_task_is_reported_once(caplog):
    learner = learner_after([50], True, "network.reward_limit=10", "updates_per_round=3")
    learner.learn(0)
    assert caplog.messages == ["A target of size 50 is clipped to 10; raise network.reward_limit."]


def test_the_search_recovers_rewards_from_trained_prefixes():
    """Training and search must reset the LSTM at the same depths."""
    torch.manual_seed(0)
    network = "network={value_prefix: true, prefix_horizon: 2, bins: 1}"
    settings = "discount=1 value_weight=0 updates_per_round=120 learning_rate=5e-3"
    settings += " search.variant=efficientzero"  # Its value is the mean over all simulations.
    learner = learner_after([1] * 30, False, network, *settings.split())
    learner.learn(0)
    agent = learner.agent
    result = agent.search(agent.model, agent.root_of(learner.replay.observations(np.array([0]))))
    assert result.value.item() == pytest.approx((0 + 1 + 2 + 3 + 4) / 5, abs=0.15)


@pytest.mark.parametrize("shape", [(9, 9), (9, 9, 1), (1, 9, 9)])
def test_augmentation_moves_a_stack_as_one_in_every_direction(shape):
    images = np.zeros((200, 2, 9, 9), np.uint8)
    images[:, :, 4, 4] = 100
    spaces = Spaces(observations={"observation": Stream(shape, "uint8")}, num_actions=1)
    torch.manual_seed(0)
    seen = augment({"observation": torch.from_numpy(images).view(200, 2, *shape)}, spaces)
    moved = seen["observation"].reshape(200, 2, 81).numpy()
    assert (moved[:, 0] == moved[:, 1]).all()
    assert {divmod(i, 9) for i in moved[:, 0].argmax(1)} == {
        (y, x) for y in (3, 4, 5) for x in (3, 4, 5)
    }
    assert 89 < moved.max(2).min() < 100 < moved.max() < 111


@pytest.mark.parametrize(
    ("keys", "kind", "settings"),
    [
        ("rule: gumbel, variant: mctx, rescale_values: false", "Gumbel", {"rescale_values": False}),
        ("rule: puct, variant: alphazero, fpu_reduction: 0.5", "PUCT", {"fpu_reduction": 0.5}),
        ("rule: puct, c_init: 2, dirichlet_alpha: 1", "PUCT", {"c_init": 2, "dirichlet_alpha": 1}),
        ("c_visit: 7, max_depth: 3", "Gumbel", {"c_visit": 7, "max_depth": 3}),
        ("rule: puct, c_base: 9, batch_sizes: [4]", "PUCT", {"c_base": 9, "batch_sizes": (4,)}),
        ("rule: belief, leaves_per_call: 3", "Belief", {"leaves_per_call": 3}),
    ],
)
def test_the_config_reaches_the_search(keys, kind, settings):
    learner = learner_after([1], True, f"search={{{keys}, speculate: 2}}", "tree_device=cpu")
    search = learner.agent.search
    assert type(search).__name__ == f"{kind}Search"
    for name, value in (settings | {"speculate": 2, "tree_device": "cpu"}).items():
        assert getattr(search, name) == value


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ("rule: puct, c_scale: 1", "c_scale is for rule=gumbel, not puct"),
        ("rule: belief, variant: mctx", "variant is for rule=gumbel, not belief"),
        ("dirichlet_alpha: 1", "dirichlet_alpha is for rule=puct, not gumbel"),
        ("variant: alphazero", "search.variant must be"),
        ("rule: puct, fpu_reduction: 1", 'search.fpu_reduction applies to variant="alphazero"'),
        ("temperature: 0.5", "temperature is for rule=puct, not gumbel"),
        ("c_visits: 3", "nearest known one is search.c_visit"),
        ("discount: 0.5", "nearest known one is discount"),
        ("c_visit: true", "search.c_visit must be"),
    ],
)
def test_a_key_that_the_rule_would_ignore_is_refused(keys, message):
    with pytest.raises(ValueError, match=message):
        quick_config(f"search={{{keys}}}")


def test_reuse_carries_a_tree_to_the_next_move_but_not_the_next_episode():
    learner = learner_after([1], True, "search.reuse=true")
    seen, visits = learner.replay.observations(np.array([0])), []
    for ends in (False, True, False):
        learner.explore(seen, 0)
        visits.append(len(learner.player.forest.tree([0]).arrays().depth))
        if ends:
            learner.episode_ended(0)
    assert visits == [1 + 4, 4 + 4, 1 + 4]


@pytest.mark.parametrize(("temperature", "varies"), [(0, False), (1, True)])
def test_the_temperature_decides_whether_training_plays_the_most_visited(temperature, varies):
    keys = ["num_envs=50", "search={rule: puct, num_simulations: 9}"]
    config = quick_config(*keys, f"search.temperature={temperature}")
    spaces = Spaces(observations={"observation": Stream((1,), "float32")}, num_actions=2)
    torch.manual_seed(0)
    player = make_learner(config, spaces, capacity=50).player
    actions, targets = player.explore({"observation": np.ones((50, 1, 1), np.float32)}, 0)
    assert (actions != targets.policy.argmax(1)).any() == varies
