"""The switches of which the `dmc` config is made."""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from toy_tasks import quick_config

import ez
from ez.data.checkpoint import load_checkpoint
from ez.data.episodes import Episode
from ez.data.replay import Replay
from ez.envs.spaces import Spaces, Stream
from ez.models.world_model import StockModel
from ez.reanalyze.planner import reference_planner
from ez.train.config.loading import load_config
from ez.train.learners import make_learner
from ez.train.learners.control_losses import ValueGradient, curiosity_bonus
from ez.train.runs.evaluation import restored
from ez.train.runs.folder import read_metrics
from ez.train.runs.loop import resume, train

VECTOR = {"observation": Stream((1,), "float32")}
BOX = Spaces(observations=VECTOR, low=(1.0,), high=(5.0,))
CHOICE = Spaces(observations=VECTOR, num_actions=50)


def learner_of(spaces, *overrides, steps=6):
    """Its replay holds one terminated episode, which observes t in row t."""
    torch.manual_seed(0)
    learner = make_learner(quick_config("num_envs=1", *overrides), spaces, capacity=50)
    learner.replay.add_episode(
        Episode(
            id=0,
            observations={"observation": np.arange(steps + 1, dtype=np.float32)[:, None]},
            actions=np.zeros(steps, np.int64) if spaces.discrete else np.ones((steps, 1), "f4"),
            rewards=np.ones(steps, np.float32),
            terminated=True,
            truncated=False,
        )
    )
    return learner


def test_the_config_plays_100_000_frames():
    config = load_config("dmc")
    assert config.steps * config.action_repeat == 100_000


def test_the_config_learns_to_aim_and_resumes(tmp_path):
    brief = "env=Aim-v0 steps=576 warmup_steps=192 batch_size=32 unroll_steps=1 learning_rate=1e-2"
    brief += " search.max_depth=1 train_every=32 updates_per_round=24 network.hidden_size=32"
    train(load_config("dmc", brief.split()), tmp_path)
    updates = load_checkpoint(tmp_path).tensors["heads.policy_loss.count"]
    summary = resume(tmp_path, ["steps=896"])
    assert summary["eval_return"] > -0.3  # Any one action earns −1 or less.
    assert summary["policy_return"] > -0.3
    assert read_metrics(tmp_path)[-1]["reconstruction_loss"] < 0.1
    assert load_checkpoint(tmp_path).tensors["heads.policy_loss.count"] > 1.5 * updates


class Delayed(StockModel):
    """The state is the last action. It costs 1 at once, and pays `later` a step after."""

    later = 0.0

    def advance(self, latent, memory, action):
        return action, None, self.later * latent - action

    def policy(self, latent):
        return self.outputs.expand(len(latent), 2)

    def value(self, latent):
        return self.later * latent


def policy_gradient(later, *overrides):
    """The way that the mean and the spread would move, in `Delayed`."""
    config = quick_config("policy_loss=value_gradient", "discount=0.5", *overrides)
    network = Delayed(BOX, config)
    network.later, network.reward_head = later, torch.nn.Identity()
    network.outputs = torch.tensor([0.0, -2.0], requires_grad=True)
    network.value_support.scalar = network.reward_support.scalar = lambda output: output[:, 0]
    torch.manual_seed(0)
    latents = torch.zeros(4000, 1, 1)
    unroll = SimpleNamespace(network=network, latents=latents, targets={"played": latents})
    ValueGradient(config)(unroll)[0].mean().backward()
    return -network.outputs.grad


@pytest.mark.parametrize("unroll_steps", [1, 3])
@pytest.mark.parametrize(("later", "way"), [(1.9, -1), (2.1, 1), (2000, 1)])
def test_the_policy_follows_the_discounted_return_at_one_pace(unroll_steps, later, way):
    mean, _ = policy_gradient(later, f"unroll_steps={unroll_steps}")
    assert mean.item() == pytest.approx(way, abs=0.06)


def test_entropy_widens_a_narrow_policy():
    assert abs(policy_gradient(0, "entropy_weight=0")[1]) < 0.01
    assert policy_gradient(0, "entropy_weight=1")[1] > 0.4


def test_dynamics_without_a_gradient_are_named(monkeypatch):
    learner = learner_of(BOX, "policy_loss=value_gradient")
    monkeypatch.setattr(learner.network, "encode_action", torch.Tensor.detach)
    with pytest.raises(ValueError, match="differentiable in the action"):
        learner.learn(0)


def test_the_value_gradient_trains_nothing_but_the_policy():
    learner = learner_of(BOX, "policy_loss=value_gradient")
    learner.learn(0)  # Heads start at 0, and would pass no gradient back.
    learner.zero_grad()
    window, _ = learner.sample_window()
    learner.measure(window, learner.gather(window))[0]["policy_loss"].sum().backward()
    trained = {name for name, weight in learner.named_parameters() if weight.grad is not None}
    assert {name.split(".")[1] for name in trained} == {"policy_head"}


def test_squared_consistency_is_the_distance_to_the_next_observations_state():
    learner = learner_of(CHOICE, "consistency_loss=squared", "unroll_steps=1")
    window, network = learner.replay.window(np.array([2]), 6), learner.network
    loss = learner.measure(window, learner.gather(window))[0]["consistency_loss"]
    now, then = network.represent({"observation": torch.tensor([[[2.0]], [[3.0]]])})
    predicted = network.advance(now[None], None, torch.tensor([0]))[0]
    assert loss.item() == pytest.approx((predicted - then).square().mean().item())


@pytest.mark.parametrize("name", ["observation", "speed"])
def test_only_a_named_angle_is_still_seen_after_many_turns(caplog, name):
    learner = learner_of(CHOICE, f"network.angles=[{name}]")
    turns = torch.tensor([20.0, 21.0, 20.5])  # All far past the clamp of standardised numbers.
    seen = {"observation": 2 * torch.pi * turns.view(3, 1, 1)}
    first, same, opposite = learner.network.represent(seen)
    assert torch.allclose(first, same, atol=1e-3)
    assert torch.allclose(first, opposite, atol=1e-3) == (name == "speed")
    learner.prepare([])
    assert ("network.angles skips ['speed']" in caplog.text) == (name == "speed")


def test_a_rounds_sequences_are_searched_up_to_their_end():
    learner = learner_of(CHOICE)
    learner.kept.search_values[:7] = 99
    windows = [learner.replay.window(np.array([row]), 5) for row in (0, 4)]
    learner.kept.search_windows(windows, 3, learner.player)
    assert np.flatnonzero(learner.kept.search_values[:7] == 99).tolist() == [3, 6]


@pytest.mark.parametrize("is_on", [False, True])
def test_reanalyze_batches_renews_the_targets_before_they_are_learned(is_on):
    learner = learner_of(CHOICE, "reanalyze_per_round=0", f"reanalyze_batches={is_on}", steps=1)
    learner.learn(0)
    learner.kept.search_values[0] = 99
    learner.learn(0)
    assert (learner.kept.search_values[0] != 99) == is_on


@pytest.mark.parametrize(("weight", "renewed"), [(1, 2), (0.5, 5)])
def test_the_values_that_returns_end_on_are_renewed_too(monkeypatch, weight, renewed):
    keys = "reanalyze_per_round=0 reanalyze_batches=true unroll_steps=1 td_steps=3"
    learner = learner_of(
        CHOICE, *keys.split(), "search_value_age=0", f"search_value_weight={weight}"
    )
    learner.learn(0)
    learner.kept.network_values[:6] = 99
    monkeypatch.setattr(learner.replay, "sample", lambda count: np.zeros(count, int))
    learner.learn(0)
    assert (learner.kept.network_values[:6] != 99).sum() == renewed


@pytest.mark.parametrize(
    ("keys", "is_reported"),
    [
        ("", False),
        ("search_targets=false", True),
        ("search.num_simulations=0", True),
        ("search.reanalyze_simulations=0", True),
        ("search.num_simulations=0 search.reanalyze_simulations=8", False),
    ],
)
def test_value_targets_that_hold_no_reward_are_reported(caplog, keys, is_reported):
    learner_of(CHOICE, "search_value_age=0", "search_value_weight=1", *keys.split()).prepare([])
    assert ("lower search_value_weight" in caplog.text) == is_reported


def test_targets_of_the_bare_policy_cost_no_step_of_the_model():
    learner = learner_of(CHOICE, "search_targets=false")
    learner.agent.model = lambda *_: pytest.fail("it searched")
    targets = learner.player.reanalyze(learner.replay.steps(np.arange(4)))
    assert targets.search_value == pytest.approx(targets.network_value)


@pytest.mark.parametrize(("key", "field"), [("policy", "policy_value"), ("mean", "value")])
def test_search_value_chooses_the_value_to_learn(key, field):
    learner = learner_of(CHOICE, f"search_value={key}", "search.variant=efficientzero")
    learner.learn(0)
    agent, seen = learner.agent, learner.replay.steps(np.arange(4))
    torch.manual_seed(0)
    result = agent.search(agent.model, agent.root_of(seen))
    torch.manual_seed(0)
    assert not torch.equal(result.value, result.policy_value)
    assert learner.player.reanalyze(seen).search_value == pytest.approx(getattr(result, field))


def test_the_config_reaches_the_sampler():
    sampler = learner_of(BOX, "search.num_leaf=1", "search.explore_scale=1.5").agent.search.sampler
    assert (sampler.num_leaf, sampler.explore_scale) == (1, 1.5)


def test_evaluation_searches_with_its_own_sizes():
    learner = learner_of(BOX, "search={eval_top_actions: 5, eval_simulations: 9}")
    result = learner.agent.for_evaluation().plan(learner.replay.observations(np.array([0])))
    assert result.visits.shape == (1, 5)
    assert result.visits.sum() == 9
    assert learner.agent.search.num_top_actions == 16


def test_reanalysis_searches_with_its_own_sizes_in_training_and_in_a_job(tmp_path, monkeypatch):
    sizes = "search={reanalyze_top_actions: 3, reanalyze_simulations: 7, num_simulations: 20}"
    learner, seen = learner_of(BOX, sizes), []
    monkeypatch.setattr(
        learner.player, "_targets", lambda _, __, search: seen.append(search()) or [[]] * 4
    )
    frames = learner.replay.steps(np.array([0]))
    learner.player.reanalyze(frames)
    learner.player.explore(frames, 0)
    assert [(r.visits.shape[1], r.visits.sum()) for r in seen] == [(3, 7), (16, 20)]
    train(quick_config("env_kwargs.actions=box", sizes), tmp_path)
    search = reference_planner(tmp_path, torch.device("cpu"), trust_code=False)[0].search
    assert (search.num_top_actions, search.num_simulations) == (3, 7)


@pytest.mark.parametrize("scale", [0, 1])
def test_without_a_spread_below_the_root_the_search_follows_the_policys_mean(scale):
    agent, actions = learner_of(BOX, "search.num_leaf=1", f"search.leaf_scale={scale}").agent, []
    root = agent.root_of({"observation": np.zeros((1, 1, 1), np.float32)})
    search = replace(agent.search, num_simulations=64)
    search(lambda state, action: actions.append(action) or agent.model(state, action), root)
    assert actions[0].std() > 0.3
    # An untrained policy's mean is the middle of the bounds.
    assert bool((torch.cat(actions[1:]) == 3).all()) == (scale == 0)


@pytest.mark.parametrize(("simulations", "regret"), [(16, 2.5), (0, 0)])
def test_a_continuous_action_has_a_regret_by_the_model(simulations, regret):
    keys = f"discount=0.5 td_steps=1 search.max_depth=1 search.num_simulations={simulations}"
    learner = learner_of(BOX, *keys.split(), steps=2)

    def model(state, action):
        """Only the action that was played, which no candidate reaches, pays less than 3."""
        reward, proposal = 3 - 2.5 * (action[:, 0] == 1), (0 * action, 1 + 0 * action)
        return ez.Step(state=state, reward=reward, value=0 * reward + 4, proposal=proposal)

    learner.agent.model = model
    learner.kept.search(np.arange(2), learner.player)
    assert learner.kept.regrets[:2, 0] == pytest.approx([regret] * 2, abs=0.01)
    # The step paid 1, and an untrained network expects nothing after it.
    window = learner.replay.window(np.array([0]), 1)
    assert learner.targets.returns(window).item() == pytest.approx(1 + regret, abs=0.01)


def bonus(progress, errors, played):
    unroll = SimpleNamespace(
        config=SimpleNamespace(curiosity=0.5, curiosity_lacks=""),
        progress=progress,
        latents=torch.zeros(len(errors), len(errors[0]) + 1, 1),
        observed=torch.tensor(errors).view(-1, 1),
        targets={"played": torch.tensor([[*row, False] for row in played])},
    )
    return curiosity_bonus(unroll).numpy()


@pytest.mark.parametrize(("progress", "share"), [(0, 1), (0.35, 0.5), (0.7, 0), (1, 0)])
def test_curiosity_pays_by_surprise_among_the_played_steps_of_each_depth(progress, share):
    errors = [[1.0, 30.0], [-3.0, 10.0], [2.0, 999.0]]
    paid = bonus(progress, errors, [[True, True], [True, True], [True, False]])
    assert paid == pytest.approx(share * np.array([[0.25, 0.75], [0.75, 0.25], [0.5, 0]]), abs=1e-6)


def test_no_single_surprise_takes_all_of_the_bonus():
    assert bonus(0, [[1e6]] + [[0.0]] * 99, [[True]] * 100).max() == 2


@pytest.mark.parametrize(("curiosity", "expected"), [(0, 1), (1, 2)])
def test_the_model_learns_to_expect_the_bonus(curiosity, expected):
    keys = "consistency_loss=squared unroll_steps=1 updates_per_round=150 learning_rate=1e-2"
    learner = learner_of(BOX, *keys.split(), "steps=5000", f"curiosity={curiosity}")
    learner.learn(0)
    root = learner.agent.root_of(learner.replay.observations(np.arange(6)))
    rewards = learner.agent.model(root.state, torch.ones(6, 1)).reward
    assert rewards.mean().item() == pytest.approx(expected, abs=0.2)


@pytest.mark.parametrize(("limit", "is_clipped"), [(2, True), (5, False)])
def test_a_reward_limit_without_room_for_the_bonus_is_reported(caplog, limit, is_clipped):
    keys = f"consistency_loss=squared steps=5000 curiosity=1 network.reward_limit={limit}"
    learner_of(BOX, *keys.split()).learn(0)
    assert ("raise network.reward_limit" in caplog.text) == is_clipped


@pytest.mark.parametrize(
    ("override", "need"),
    [
        ("consistency_loss=simsiam", "consistency_loss=squared"),
        ("consistency_weight=0", "a consistency_weight"),
        ("episodes=folder", "play"),
    ],
)
def test_idle_curiosity_names_what_it_lacks(override, need):
    with pytest.raises(ValueError, match=f"curiosity has no effect without {need}"):
        load_config("dmc", ["curiosity=1", override])


def test_the_config_gives_up_curiosity_where_an_override_leaves_it_no_use():
    assert not load_config("dmc").curiosity_lacks
    for override in ("episodes=folder", "consistency_loss=simsiam", "consistency_weight=0"):
        assert load_config("dmc", [override]).curiosity_lacks


@pytest.mark.parametrize("priorities", [0, 1])
@pytest.mark.parametrize("recency", [0, 1, 2])
def test_recency_is_the_power_of_a_steps_place_by_which_it_is_drawn(recency, priorities):
    keys = f"recency={recency} priority_exponent={priorities} batch_size=20000"
    rows, importance = learner_of(BOX, *keys.split()).feed.sample()
    chances = np.arange(1, 7) ** recency
    assert np.bincount(rows) / len(rows) == pytest.approx(chances / chances.sum(), abs=0.01)
    assert (importance == 1).all()


def test_recency_counts_only_the_steps_that_a_resumed_run_still_has():
    replay = Replay(capacity=1000, lanes=1, action_shape=(), recency=1, seed=0)
    replay.steps_added, seen = 90_000, {"observation": np.zeros(1)}
    replay.start(0, seen)
    for _ in range(4):
        replay.add(0, 0, 0.0, seen, False)
    shares = np.bincount(replay.sample(20_000)) / 20_000
    assert shares == pytest.approx([0.1, 0.2, 0.3, 0.4], abs=0.01)


def test_the_activation_reaches_every_layer():
    learner = learner_of(
        BOX, "network={activation: silu, extra_layers: 1}", "reconstruction_weight=1"
    )
    kinds = {name: type(module) for name, module in learner.named_modules()}
    rectified = {name.split(".")[1] for name, kind in kinds.items() if kind is torch.nn.ReLU}
    assert rectified == {"projector", "predictor"}  # They belong to the SimSiam loss.
    assert kinds["network.trunk.activation"] is torch.nn.SiLU


def test_an_override_of_either_name_resizes_a_checkpoints_search(tmp_path):
    sizes = "search={eval_top_actions: 5, eval_simulations: 9}"
    train(quick_config("env_kwargs.actions=box", sizes), tmp_path)
    expected = {
        "seed=1": (9, 5),
        "search.num_simulations=7": (7, 5),
        "search.eval_simulations=7": (7, 5),
        "search.num_top_actions=3": (9, 3),
    }
    for override, (simulations, candidates) in expected.items():
        with restored(tmp_path, [override]) as learner:
            search = learner.agent.for_evaluation().search
        assert (search.num_simulations, search.num_top_actions) == (simulations, candidates)


def sticky_player(spaces, *overrides):
    config = quick_config("sticky_exploration=0.8", "steps=100", "num_envs=500", *overrides)
    torch.manual_seed(0)
    return make_learner(config, spaces, capacity=2000).player


STILL = {"observation": np.zeros((500, 1, 1), np.float32)}


@pytest.mark.parametrize(("env_steps", "chance"), [(0, 0.8), (25, 0.4), (50, 0), (99, 0)])
def test_actions_stick_less_until_half_of_the_run(env_steps, chance):
    player = sticky_player(BOX)
    first, second = (player.explore(STILL, env_steps)[0] for _ in range(2))
    assert (first == second).mean() == pytest.approx(chance, rel=0.15)


@pytest.mark.parametrize(("dimensions", "sticks"), [(2, False), (3, True)])
def test_only_actions_with_enough_dimensions_stick(dimensions, sticks):
    spaces = Spaces(observations=VECTOR, low=(0.0,) * dimensions, high=(1.0,) * dimensions)
    player = sticky_player(spaces, "sticky_dimensions=3")
    first, second = (player.explore(STILL, 0)[0] for _ in range(2))
    assert (first == second).any() == sticks


def test_no_action_sticks_past_its_episode():
    player = sticky_player(BOX)
    first, _ = player.explore(STILL, 0)
    for lane in range(250):
        player.episode_ended(lane)
    repeated = first == player.explore(STILL, 0)[0]
    assert not repeated[:250].any()
    assert repeated[250:].any()


def test_no_action_sticks_where_it_is_illegal():
    player = sticky_player(CHOICE)
    first, _ = player.explore(STILL, 0)
    legal = (np.arange(50) != first[:, None])[:, None]
    assert (player.explore(STILL | {"legal": legal}, 0)[0] != first).all()


def test_a_stuck_action_drops_the_tree_of_the_chosen_one():
    player = sticky_player(BOX, "search.reuse=true")
    first, second = (player.explore(STILL, 0)[0] for _ in range(2))
    assert np.array_equal(player._played == -1, (first == second)[:, 0])


@pytest.mark.parametrize(
    ("switches", "message"),
    [
        ("policy_loss=value_gradient", "value_gradient needs continuous actions"),
        ("policy_loss=value_gradient network.value_prefix=true", "needs network.value_prefix=fa"),
        ("entropy_weight=1", "entropy_weight needs policy_loss=value_gradient"),
        ("search.rule=puct search.eval_top_actions=2", "eval_top_actions needs rule=gumbel"),
        ("search.rule=puct search.reanalyze_top_actions=2", "reanalyze_top_actions needs rule=gum"),
        ("curiosity=1 network.value_prefix=true", "curiosity needs network.value_prefix=false"),
        ("search.num_leaf=1", "search.num_leaf needs continuous actions"),
        ("search.leaf_scale=0", "search.leaf_scale needs continuous actions"),
        ("search.explore_scale=1", "search.explore_scale needs continuous actions"),
        ("reconstruction_weight=1 env_kwargs.observations=image", "Noise-v0 has only images"),
        ("reanalyze_batches=true episodes=a targets=b", "need reanalyze_batches=false"),
        (
            "learner=muzero env=open_spiel:nim sticky_exploration=0.5",
            "sticky_exploration does not apply to self-play",
        ),
    ],
)
def test_a_switch_that_cannot_apply_is_refused_by_name(tmp_path, switches, message):
    with pytest.raises(ValueError, match=message):
        train(quick_config(*switches.split()), tmp_path)
