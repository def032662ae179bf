from dataclasses import replace

import numpy as np
import pytest
import torch
from scipy import stats
from toy_models import (
    Table,
    assert_same_bits,
    edited,
    every_search,
    flat_model,
    flat_root,
    gaussian_root,
    peaked_model,
    recording,
)

import ez

SIGNIFICANCE = 1e-4


def draw(root, sampler, **options):
    search = ez.PUCTSearch(num_simulations=0, discount=1, sampler=sampler)
    return search(flat_model(), root, seed=0, **options).candidates


@every_search
@pytest.mark.parametrize("dimensions", [1, 21])
def test_search_moves_toward_the_peak_and_more_with_more_candidates(make, dimensions):
    low, high = torch.linspace(-2, 0, dimensions), torch.linspace(2, 3, dimensions)
    peak = low + 0.8 * (high - low)
    distances = []
    for count in (1, 4, 32):
        sampler = ez.GaussianSampler(num_policy=count, num_explore=0, low=low, high=high)
        top = {"num_top_actions": count} if isinstance(make(), ez.GumbelSearch) else {"c_init": 30}
        search = make(num_simulations=8 * count, discount=0, sampler=sampler, **top)
        result = search(peaked_model(peak), gaussian_root(400, dimensions), seed=0, explore=False)
        assert ((result.action > low) & (result.action < high)).all()
        assert torch.equal(result.action, result.candidates[range(400), result.action_index])
        distances.append(((result.action - peak) ** 2).sum(1).mean())
    assert distances[0] > 1.1 * distances[1] > 1.1**2 * distances[2]


@pytest.mark.parametrize(("explore", "scale"), [(True, 3), (False, 1)])
def test_root_candidates_are_independent_squashed_normals(explore, scale):
    root = gaussian_root(3000, 11, mean=0.2, std=0.1)
    unit = (draw(root, ez.GaussianSampler(low=2, high=6), explore=explore) - 4) / 2
    noise = (unit.double().atanh() - 0.2) / 0.1
    noise[:, 4:] /= scale
    for part in (noise[:, :4], noise[:, 4:]):
        assert stats.kstest(part.flatten(), "norm").pvalue > SIGNIFICANCE
    correlations = np.corrcoef(noise.flatten(1).T) - np.eye(16 * 11)
    assert np.abs(correlations).max() < 0.1


def test_deeper_nodes_draw_num_leaf_candidates_from_their_own_proposal():
    calls = []

    def model(state, action):
        rows = torch.zeros(len(action))
        proposal = (torch.full_like(action, -0.5), torch.full_like(action, 0.2))
        return ez.Step(state=state + 1, reward=rows, value=rows, proposal=proposal)

    sampler = ez.GaussianSampler(num_policy=1, num_explore=0, num_leaf=3)
    search = ez.GumbelSearch(num_simulations=12, discount=1, sampler=sampler, max_depth=2)
    search(recording(model, calls), gaussian_root(2000, 2), seed=0)
    assert len(calls) == 1 + 3
    actions = torch.cat([action for _, action in calls[1:]])
    assert len(actions.unique(dim=0)) == len(actions)
    assert stats.kstest((actions.atanh().flatten() + 0.5) / 0.2, "norm").pvalue > SIGNIFICANCE


def test_given_noise_and_candidates_are_used_and_edges_are_clipped():
    sampler = ez.GaussianSampler(num_policy=1, num_explore=2, low=[0, -4], high=[2, 4])
    root, noise = gaussian_root(1, 2, std=0.5), torch.tensor([[[0.2, -0.4], [99, -99]]])
    unit = (1.5 * noise).tanh().clamp(-0.999, 0.999)
    expected = torch.tensor([1, 0]) + torch.tensor([1, 4]) * unit
    torch.testing.assert_close(draw(root, sampler, action_noise=noise)[:, 1:], expected)
    given = torch.rand(1, 3, 2)
    assert torch.equal(draw(root, sampler, candidates=given), given)


@every_search
def test_candidates_get_root_noise_only_if_it_is_passed(make):
    search = make(num_simulations=1, sampler=ez.GaussianSampler())
    model, root = peaked_model(torch.zeros(2)), gaussian_root(50, 2)
    assert (search(model, root).visits[:, 0] == 1).all()
    assert (search(model, root, noise=torch.eye(16)[[7] * 50]).visits[:, 7] == 1).all()


@every_search
def test_candidates_depend_only_on_seed_and_id(make):
    search, model = (
        make(sampler=ez.GaussianSampler(), num_simulations=40),
        peaked_model(torch.zeros(3)),
    )
    alone = search(model, gaussian_root(1, 3), seed=2, root_ids=[900])
    assert_same_bits(alone, search(model, gaussian_root(1000, 3), seed=2), second_rows=[900])
    other = search(model, gaussian_root(1, 3), seed=3, root_ids=[900])
    assert not torch.equal(alone.candidates, other.candidates)


@every_search
@pytest.mark.parametrize("sampler", [ez.GaussianSampler(), ez.CategoricalSampler(num_samples=4)])
def test_samplers_work_with_value_prefixes_and_split_calls(make, sampler):
    if isinstance(sampler, ez.GaussianSampler):
        plain, root = peaked_model(torch.zeros(2)), gaussian_root(8, 2)
    else:
        plain, root = Table.random(actions=30), Table.random(actions=30).root()
    plain = edited(plain, reward=lambda x: (x * 64).round() / 64)

    def fn(state, action):
        step = plain(state[0], action)
        total = state[1] + step.reward
        return replace(step, state=(step.state, total), reward=total)

    model = ez.ValuePrefix(fn, horizon=2)
    prefixed = model.root(replace(root, state=(root.state, torch.zeros(8))))
    result = make(sampler=sampler, num_simulations=60, max_batch=7)(model, prefixed, seed=0)
    assert_same_bits(result, make(sampler=sampler, num_simulations=60)(plain, root, seed=0))


@pytest.mark.parametrize(("std", "flaw"), [(-1.0, "negative"), (torch.nan, "NaN")])
def test_a_bad_deviation_is_named(std, flaw):
    search = ez.GumbelSearch(num_simulations=4, discount=1, sampler=ez.GaussianSampler())
    model = peaked_model(torch.zeros(2))
    with pytest.raises(ValueError, match=f"Root.proposal's std is {flaw} for root 0"):
        search(model, gaussian_root(2, 2, std=std))
    with pytest.raises(ValueError, match=f"Step.proposal's std is {flaw} for root 0"):
        search(edited(model, proposal=lambda pair: (pair[0], pair[1] * std)), gaussian_root(2, 2))


def test_bad_sampler_settings_are_named():
    with pytest.raises(ValueError, match="num_top_actions is 8"):
        ez.GumbelSearch(
            num_simulations=4, discount=1, num_top_actions=8, sampler=ez.GaussianSampler()
        )
    for settings, message in (
        (dict(low=2), "low must not exceed high"),
        (dict(high=np.inf), "high must be finite"),
        (dict(low=[0, 0], high=[1, 1, 1]), "low has 2 entries"),
        (dict(num_policy=0, num_explore=0), "at least 1"),
        (dict(num_leaf=0), "num_leaf"),
    ):
        with pytest.raises(ValueError, match=message):
            ez.GaussianSampler(**settings)
    with pytest.raises(ValueError, match=r"low has 2 entries, but Root\.proposal has 3"):
        draw(gaussian_root(1, 3), ez.GaussianSampler(low=[0, 0]))
    with pytest.raises(TypeError, match="must be a pair"):
        draw(flat_root(), ez.GaussianSampler())


@every_search
def test_categorical_samples_are_legal_at_every_depth(make):
    mask, calls = [action in (2, 7) for action in range(10)], []
    search = make(sampler=ez.CategoricalSampler(num_samples=5))
    root = flat_root(100, 10, legal=[mask] * 99 + [[False] * 10])
    result = search(recording(flat_model(10, legal=mask), calls), root)
    assert set(result.candidates[:99].flatten().tolist()) == {2, 7}
    assert set(torch.cat([action for _, action in calls]).tolist()) == {2, 7}
    assert torch.equal(result.action[:99], result.candidates[range(99), result.action_index[:99]])
    assert (result.action[99], result.action_index[99], result.candidates[99].max()) == (-1, -1, 0)


def test_categorical_samples_are_multinomial_merged_and_sorted():
    logits = torch.randn(21, generator=torch.Generator().manual_seed(0))
    search = ez.GumbelSearch(
        num_simulations=0, discount=1, sampler=ez.CategoricalSampler(num_samples=6)
    )
    result = search(flat_model(), flat_root(20_000, logits=logits), seed=0)
    counts = torch.zeros(20_000, 21).scatter_add(1, result.candidates, result.policy * 6)
    torch.testing.assert_close(counts, counts.round())

    prior = logits.double().softmax(0)
    assert stats.chisquare(counts.round().sum(0).double(), prior * 120_000).pvalue > SIGNIFICANCE
    torch.testing.assert_close(counts.var(0).double(), 6 * prior * (1 - prior), rtol=0.2, atol=0)
    used = result.policy > 0
    assert (result.candidates.diff(dim=1) > 0)[used[:, 1:]].all()
    assert (result.candidates == result.candidates[:, :1])[~used].all()
