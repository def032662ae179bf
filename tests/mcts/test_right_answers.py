"""Inputs that other engines get wrong, each with its right result."""

import hashlib
import os
import pickle
import subprocess
import sys
from collections import namedtuple
from concurrent.futures import ThreadPoolExecutor
from dataclasses import FrozenInstanceError, replace
from pathlib import Path

import numpy as np
import pytest
import torch
from toy_models import (
    Table,
    assert_same_bits,
    edited,
    every_search,
    every_variant,
    flat_model,
    flat_root,
    recording,
)

import ez


@every_search
def test_a_root_has_the_same_bits_in_any_batch(make):
    table = Table.random(masks=True, ends=True, states=33)
    table.next %= 32
    table.reward[32] = 100
    table.legal[32] = True
    search = make(num_simulations=30)
    for state in range(6):
        alone = search(table, table.root(torch.tensor([state])), seed=5, root_ids=[77])
        batch = search(table, table.root(torch.tensor([32, state, 9])), seed=5, root_ids=[1, 77, 2])
        assert_same_bits(alone, batch, second_rows=slice(1, 2))


def digest(threads):
    """Large enough for every kernel to use its threads."""
    table, hashed = Table.random(actions=19, masks=True, players=True), hashlib.sha256()
    for kind in (ez.GumbelSearch, ez.PUCTSearch):
        for sampler in (None, ez.CategoricalSampler()):
            search = kind(num_simulations=20, discount=0.9, threads=threads, sampler=sampler)
            result = search(table, table.root(2000), seed=3)
            for tensor in (result.action, result.policy, result.value, result.q_values):
                hashed.update(tensor.numpy().tobytes())
    return hashed.hexdigest()


def run_python(code, **environment):
    here = Path(__file__).parent
    paths = os.pathsep.join(map(str, [here, here.parent / "support", Path(ez.__file__).parents[1]]))
    environment = os.environ | {"PYTHONPATH": paths} | environment
    done = subprocess.run(
        [sys.executable, "-c", code], env=environment, capture_output=True, text=True, timeout=300
    )
    assert done.returncode == 0, done.stderr
    return done.stdout.split()


def test_bits_do_not_depend_on_the_process_the_threads_or_the_instruction_set():
    code = (
        "from test_right_answers import digest; from ez.mcts.host._engine import INSTRUCTION_SET;"
        "print(digest(2), INSTRUCTION_SET)"
    )
    assert digest(1) == digest(2)
    assert run_python(code, EZ_SIMD="baseline") == [digest(1), "baseline"]


@pytest.mark.parametrize("before_fork", ["digest(2)", "torch.ones(10**6).tanh()"])
def test_threads_work_after_a_fork(before_fork):
    first_import = "from test_right_answers import digest" if "digest" in before_fork else ""
    code = f"""
import os, signal, torch
{first_import}
torch.set_num_threads(2)
{before_fork}
if os.fork() == 0:
    signal.alarm(120)
    torch.set_num_threads(1)  # torch's own workers are gone too.
    from test_right_answers import digest
    print(digest(2), flush=True)
    os._exit(0)
os.wait()
"""
    assert run_python(code) == [digest(1)]


def test_trees_run_without_torch_or_gymnasium():
    code = """
import sys, ez
search = ez.PUCTSearch(num_simulations=0, discount=1)
trees = ez.Trees(search, value=[0], logits=[[0, 1]], explore=False)
print(trees.result().action[0], "torch" in sys.modules, "gymnasium" in sys.modules)
"""
    assert run_python(code) == ["1", "False", "False"]


@every_search
def test_a_search_can_be_repeated_pickled_and_shared_between_threads(make):
    table, search = Table.random(), make()
    first = search(table, table.root(64), seed=1)
    searches = [search] * 7 + [pickle.loads(pickle.dumps(search))]
    with ThreadPoolExecutor(4) as pool:
        for result in pool.map(lambda each: each(table, table.root(64), seed=1), searches):
            assert_same_bits(first, result)
    with pytest.raises(FrozenInstanceError):
        search.discount = 0.5


@every_search
def test_without_a_seed_torch_decides(make):
    table = Table.random()
    results = []
    for seed in (0, 0, 1):
        torch.manual_seed(seed)
        results.append(make()(table, table.root(64)))
    assert_same_bits(results[0], results[1])
    assert not torch.equal(results[0].action, results[2].action)


@every_variant
def test_gumbel_noise_is_uniform_over_equal_actions(variant):
    search = ez.GumbelSearch(num_simulations=1, discount=1, variant=variant)
    first, second = (search(flat_model(50), flat_root(10_000, 50), seed=s).action for s in (0, 1))
    shares = first.bincount(minlength=50) / 10_000
    assert ((shares > 0.015) & (shares < 0.025)).all()
    assert (first == second).float().mean() < 0.03


@every_search
def test_equal_values_stay_equal(make):
    logits = torch.tensor([0.7, 0.2, 0.1]).log()
    search = make(num_simulations=50)
    result = search(flat_model(value=10.0, logits=logits), flat_root(8, value=10.0, logits=logits))
    assert (result.value == 10).all()
    if isinstance(search, ez.GumbelSearch):
        torch.testing.assert_close(result.policy, logits.exp().expand(8, 3))


@every_variant
def test_puct_first_visits_the_likeliest_action(variant):
    logits, calls = torch.tensor([0.01, 0.01, 0.97, 0.01]).log(), []
    search = ez.PUCTSearch(num_simulations=4, discount=1, variant=variant)
    search(recording(flat_model(logits=logits), calls), flat_root(logits=logits), explore=False)
    assert [(int(depth), int(action)) for depth, action in calls] == [(d, 2) for d in range(4)]


@every_search
@pytest.mark.parametrize("masked_logit", [None, -torch.inf, -1e9, -1e4, -9000.0])
def test_the_only_legal_action_gets_everything(make, masked_logit):
    legal = (torch.arange(8) == 5).expand(4, 8)
    if masked_logit is None:
        root = flat_root(4, 8, value=-3.0, legal=legal)
    else:
        root = flat_root(4, value=-3.0, logits=torch.where(legal[0], 0, masked_logit))
    result = make()(flat_model(8, value=-5.0), root)
    assert result.action.tolist() == [5] * 4
    assert torch.equal(result.visits, 16 * legal)
    assert torch.equal(result.policy, legal.float())
    assert result.q_values.isfinite().all() and result.value.isfinite().all()


@every_search
def test_masks_hold_at_every_depth(make):
    mask, calls = [0, 1, 1, 1], []
    model = recording(flat_model(logits=[9.0, 0, 0, 0], legal=mask), calls)
    make(num_simulations=60)(model, flat_root(3, logits=[9.0, 0, 0, 0], legal=[mask] * 3))
    assert max(int(depth.max()) for depth, _ in calls) >= 2
    assert all((action != 0).all() for _, action in calls)


@every_search
def test_a_finished_game_is_skipped(make):
    table = Table.random()
    legal = torch.ones(3, 5, dtype=torch.bool)
    legal[1] = False
    result = make()(table, replace(table.root(3), legal=legal), seed=0)
    assert_same_bits(result, make()(table, table.root(3), seed=0), [0, 2], [0, 2])
    assert result.action[1] == result.action_index[1] == -1
    assert not result.policy[1].any() and not result.visits[1].any()
    assert result.value[1] == table.value[1]


@every_search
@pytest.mark.parametrize("value", [99.0, torch.nan])
@pytest.mark.parametrize("ending", [{"done": True}, {"discount": 0.0}])
def test_terminal_step_ignores_the_models_value(make, value, ending):
    calls = []
    model = flat_model(value=value, logits=[value] * 2, first_rewards=[1.0, 1.0], **ending)
    result = make()(recording(model, calls), flat_root(actions=2))
    assert (result.q_values[result.visits > 0] == 1).all()
    assert result.visits.sum() == 16
    assert all((depth == 0).all() for depth, _ in calls)


@every_search
@pytest.mark.parametrize("from_step", [True, False])
def test_the_opponents_gain_is_our_loss(make, from_step):
    model = flat_model(value=1.0, **{"discount": -1.0} if from_step else {})
    result = make(num_simulations=1, discount=1 if from_step else -1)(model, flat_root())
    assert result.q_values[result.visits > 0].tolist() == [-1]


@every_variant
def test_a_short_budget_still_decides_the_action(variant):
    logits = [0.3, 0.2, 0.1, 0.0]
    search = ez.GumbelSearch(num_simulations=3, num_top_actions=4, discount=1, variant=variant)
    model = flat_model(logits=logits, first_rewards=[0.0, 1, 0, 0])
    assert search(model, flat_root(logits=logits), explore=False).action == 1


@every_search
@pytest.mark.parametrize("value", [1e7, -1e7])
def test_huge_values_do_not_change_the_choice(make, value):
    def choice(value):
        model = flat_model(value=value, first_rewards=[0.0, 1000, 0])
        return make(num_simulations=50)(model, flat_root(value=value), explore=False).action

    assert choice(value) == choice(0.0)


@every_variant
def test_priors_too_small_for_float32_can_still_win(variant):
    logits = [0.0, -200.0]
    search = ez.GumbelSearch(num_simulations=8, discount=1, c_scale=10, variant=variant)
    model = flat_model(logits=logits, first_rewards=[0.0, 1.0])
    result = search(model, flat_root(logits=logits), explore=False)
    assert result.action == 1 and result.policy[0, 1] > 0.99


OUTPUTS = ("reward", "value", "logits")


@every_search
@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16, torch.float64])
def test_other_precisions_count_as_their_float32_values(make, dtype):
    table = Table.random()

    def run(cast):
        root = table.root()
        root = replace(root, value=cast(root.value), logits=cast(root.logits))
        return make()(edited(table, **dict.fromkeys(OUTPUTS, cast)), root, seed=0)

    assert_same_bits(run(lambda x: x.to(dtype)), run(lambda x: x.to(dtype).float()))


@every_search
def test_autocast_stays_on_and_training_still_gets_gradients(make):
    torch.manual_seed(0)
    layer, seen = torch.nn.Linear(5, 5), []

    def model(state, action):
        out = layer(state + action[:, None])
        seen.append((state.dtype, out.dtype, out.requires_grad))
        return ez.Step(state=out, reward=out[:, 0], value=out[:, 1], logits=out)

    root = ez.Root(state=torch.randn(4, 5), value=torch.zeros(4), logits=torch.zeros(4, 5))
    as_float = edited(model, **dict.fromkeys((*OUTPUTS, "state"), torch.Tensor.float))
    with torch.autocast("cpu", torch.bfloat16):
        result = make()(model, root, seed=0)
        assert_same_bits(result, make()(as_float, root, seed=0))
        (result.policy * layer(root.state)).sum().backward()
    assert set(seen) == {(torch.float32, torch.bfloat16, False)}
    assert layer.weight.grad.abs().sum() > 0 and layer.training


def strided(x):
    return torch.stack([x, torch.zeros_like(x)], -1)[..., 0]


def cut_from_wider(x):
    return torch.cat([x, x], -1)[..., : x.shape[-1]]


@every_search
@pytest.mark.parametrize(
    "edits",
    [
        dict.fromkeys(("value", "reward", "discount", "done"), lambda x: x[:, None]),
        dict.fromkeys((*OUTPUTS, "state", "legal", "done"), strided),
        dict.fromkeys(("logits", "legal"), cut_from_wider),
        dict.fromkeys(("logits", "legal"), lambda x: x.T.contiguous().T),
        dict.fromkeys(("legal", "done"), torch.Tensor.long),
        dict.fromkeys(("legal", "done"), torch.Tensor.float),
        dict.fromkeys(OUTPUTS, lambda x: x.clone().requires_grad_()),
        dict.fromkeys((*OUTPUTS, "legal"), torch.Tensor.numpy),
        dict.fromkeys(OUTPUTS, lambda x: x.numpy()[::-1].astype(">f4")[::-1]),
        dict.fromkeys(OUTPUTS, lambda x: x.numpy()[::-1].copy()[::-1]),
        dict.fromkeys(OUTPUTS, lambda x: torch.complex(x, -x).conj().imag),
    ],
)
@pytest.mark.parametrize("optional", [False, True])
def test_unusual_forms_equal_the_clean_one(make, edits, optional):
    table = Table.random(masks=optional, players=optional, ends=optional)
    edits = {k: f for k, f in edits.items() if optional or k not in ("legal", "discount", "done")}
    root = table.root()
    odd = replace(root, **{k: f(getattr(root, k)) for k, f in edits.items() if hasattr(root, k)})
    expected = make()(table, root, seed=0)
    assert_same_bits(make()(edited(table, **edits), odd, seed=0), expected)
    assert_same_bits(make(max_batch=3)(edited(table, **edits), odd, seed=0), expected)


@every_search
def test_expanded_tensors_equal_copies(make):
    model = flat_model(logits=[0.5, 0.1, 0.2], first_rewards=[0.0, 1, 2])
    root = flat_root(4, logits=[0.5, 0.1, 0.2])
    expanded = edited(model, value=lambda x: x[:1].expand(len(x)))
    copied = edited(model, logits=torch.Tensor.contiguous)
    copied_root = replace(root, logits=root.logits.contiguous())
    assert_same_bits(make()(expanded, root, seed=0), make()(copied, copied_root, seed=0))


@every_search
@pytest.mark.parametrize("max_batch", [None, 1, 5])
def test_a_model_may_reuse_its_buffers_and_overwrite_its_inputs(make, max_batch):
    table, buffers, sizes = Table.random(ends=True), {}, []

    def messy(state, action):
        step = table(state, action)
        for name in (*OUTPUTS, "state", "done"):
            fresh = getattr(step, name)
            buffer = buffers.setdefault(name, fresh.new_empty(100, *fresh.shape[1:]))
            setattr(step, name, buffer[: len(fresh)].copy_(fresh))
        step.done = step.done if step.done.any() else None
        state.zero_(), action.zero_()
        sizes.append(len(action))
        return step

    root = table.root()
    assert_same_bits(make(max_batch=max_batch)(messy, root, seed=0), make()(table, root, seed=0))
    assert root.state.tolist() == list(range(8))
    assert max(sizes) <= (max_batch or 100)


Pair = namedtuple("Pair", "left right")


@every_search
def test_states_may_be_any_nest(make):
    table = Table.random()

    def nest(index):
        wide = index[:, None, None].expand(-1, 2, 3)
        return {"a": Pair(index, None), "b": [wide.bfloat16(), (index % 2 == 0, wide[:, :0])]}

    def model(state, action):
        index = state["a"].left
        torch.testing.assert_close(state["b"], nest(index)["b"])
        step = table(index, action)
        return replace(step, state=dict(reversed(nest(step.state).items())))

    root = table.root()
    nested = replace(root, state=nest(root.state))
    assert_same_bits(make()(model, nested, seed=0), make()(table, root, seed=0))


@every_search
@pytest.mark.parametrize("rows", [0, 3])
@pytest.mark.parametrize("actions", [1, 7])
@pytest.mark.parametrize("budget", [0, 1, 7, 13])
def test_small_and_odd_sizes_give_valid_results(make, rows, actions, budget):
    table = Table.random(actions=actions)
    is_gumbel = isinstance(make(), ez.GumbelSearch)
    for settings in [{"num_top_actions": top} for top in (1, 3, 6, 99)] if is_gumbel else [{}]:
        result = make(num_simulations=budget, **settings)(table, table.root(rows))
        assert result.visits.sum(1).tolist() == [budget] * rows
        assert ((result.action >= 0) & (result.action < actions)).all()
        assert result.policy.shape == result.q_values.shape == (rows, actions)
        torch.testing.assert_close(result.policy.sum(1), torch.ones(rows))
        assert result.q_values.isfinite().all()


@every_search
def test_without_simulations_the_action_is_drawn_from_the_prior(make):
    prior = torch.tensor([0.2, 0.7, 0.1])
    search, root = make(num_simulations=0), flat_root(20_000, logits=prior.log())
    result = search(flat_model(), root, seed=0)
    torch.testing.assert_close(result.policy[0], prior)
    torch.testing.assert_close(result.action.bincount() / 20_000, prior, atol=0.015, rtol=0)
    assert (search(flat_model(), root, explore=False).action == 1).all()


@every_variant
@pytest.mark.parametrize("temperature", [0, 1e-3, 1e-40])
def test_a_low_temperature_plays_the_most_visited(variant, temperature):
    search = ez.PUCTSearch(num_simulations=800, discount=1, variant=variant, max_depth=3)
    result = search(flat_model(first_rewards=[1.0, 0, 0]), flat_root(16), temperature=temperature)
    assert (result.visits[:, 0] > 500).all() and (result.action == 0).all()


@pytest.mark.parametrize("temperature", [0.5, 1, 3])
def test_temperature_shapes_the_action_and_not_the_policy(temperature):
    search = ez.PUCTSearch(num_simulations=10, discount=1, dirichlet_fraction=0)
    logits = torch.tensor([0.6, 0.3, 0.1]).log()
    result = search(flat_model(), flat_root(20_000, logits=logits), temperature=temperature, seed=0)
    torch.testing.assert_close(result.policy, result.visits / 10)
    expected = result.visits[0] ** (1 / temperature)
    shares = result.action.bincount(minlength=3) / 20_000
    torch.testing.assert_close(shares, expected / expected.sum(), atol=0.015, rtol=0)


@pytest.mark.parametrize("alpha", [0.03, 0.3, 5])
def test_dirichlet_noise_has_its_distribution(alpha):
    """With nothing but noise in the prior and no values, a large budget's visits reveal it."""
    search = ez.PUCTSearch(
        num_simulations=400, discount=0, dirichlet_alpha=alpha, dirichlet_fraction=1
    )
    root = flat_root(3000, logits=[0.0, -torch.inf, 1, 2])
    shares = search(flat_model(4), root, seed=0).policy[:, [0, 2, 3]].numpy()
    truth = np.random.default_rng(0).dirichlet([alpha] * 3, 100_000)
    for cut in (0.05, 0.2, 0.35, 0.5, 0.9):
        np.testing.assert_allclose((shares < cut).mean(0), (truth < cut).mean(0), atol=0.035)


def test_rounds_are_single_model_calls():
    for budget, top, sizes in ((16, 4, [4, 4, 2, 2, 2, 2]), (32, 16, [16, 8, 4, 4])):
        calls = []
        search = ez.GumbelSearch(num_simulations=budget, num_top_actions=top, discount=1)
        search(recording(flat_model(18), calls), flat_root(actions=18))
        assert [len(action) for _, action in calls] == sizes


@pytest.mark.parametrize(
    ("rows", "budget", "actions"), [(70_000, 2, 2), (1, 12_000, 3), (1, 4, 120_000)]
)
@pytest.mark.parametrize("kind", [ez.GumbelSearch, ez.PUCTSearch])
def test_large_sizes_work(kind, rows, budget, actions):
    logits = torch.zeros(actions)
    logits[-1] = 1
    result = kind(num_simulations=budget, discount=1)(
        flat_model(actions), flat_root(rows, logits=logits), explore=False
    )
    assert (result.visits.sum(1) == budget).all() and (result.action == actions - 1).all()
