"""The kernels against reference.py, on random models and settings."""

import numpy as np
import reference
import torch
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from toy_models import Table

import ez

ROOTS = 4
seeded = settings(derandomize=True, deadline=None, max_examples=150, database=None)

tables = st.fixed_dictionaries(
    dict(
        seed=st.integers(0, 10_000),
        actions=st.sampled_from([1, 2, 3, 5, 8, 9, 19]),
        masks=st.booleans(),
        players=st.booleans(),
        ends=st.booleans(),
        spread=st.sampled_from([0.3, 1.5, 6]),
    )
)
shared = dict(
    num_simulations=st.integers(0, 45),
    discount=st.sampled_from([0.997, 0.9, 1.0, -1.0]),
    variant=st.sampled_from(["mctx", "efficientzero"]),
    max_depth=st.sampled_from([None, None, 1, 2, 4]),
    min_max_delta=st.sampled_from([0.01, 2.0]),
)
gumbel = st.fixed_dictionaries(
    shared
    | dict(
        num_top_actions=st.sampled_from([1, 2, 3, 4, 6, 16]),
        leaves_per_call=st.sampled_from([None, 1, 3]),
        c_visit=st.sampled_from([50, 5]),
        c_scale=st.sampled_from([0.1, 0.5]),
    )
)
puct = st.fixed_dictionaries(
    shared
    | dict(
        leaves_per_call=st.sampled_from([1, 1, 2, 7]),
        c_init=st.sampled_from([1.25, 3.0]),
        c_base=st.sampled_from([19652, 10]),
        dirichlet_fraction=st.sampled_from([0.25, 0.8]),
    )
)
rules = st.tuples(st.just(ez.GumbelSearch), st.just(reference.Gumbel), gumbel) | st.tuples(
    st.just(ez.PUCTSearch), st.just(reference.PUCT), puct
)


def plain_step(table, state, action, discount):
    step = table(state, action)
    if step.discount is not None:
        discount = float(step.discount)
    return (
        int(step.state),
        float(step.reward),
        0.0 if step.done else discount,
        float(step.value),
        step.logits.numpy(),
        step.legal,
    )


def play_and_compare(rule, table, outcomes, moves, noisy):
    """Searches `moves` times, keeping the trees, and compares each root until it nears a tie."""
    kind, plain_kind, options = rule
    actions = table.logits.shape[1]
    rng = np.random.default_rng(0)
    if outcomes is None:
        model = table

        def step(state, action):
            return plain_step(table, state, action, options["discount"])

    else:

        def decision(state, action):
            made = table(state, action)
            made.state = {"after": made.state}
            made.logits = outcomes.logits[made.state["after"]]
            made.legal = None if outcomes.legal is None else outcomes.legal[made.state["after"]]
            return made

        def chance(after, outcome):
            made = outcomes(after["after"], outcome)
            made.logits, made.legal = table.root(made.state).logits, table.root(made.state).legal
            return made

        def step(state, action):
            if isinstance(state, int):
                after, *rest, _, _ = plain_step(table, state, action, 1.0)
                return ([after], *rest, outcomes.logits[after], legal_of(outcomes, after))
            state, *rest, _, _ = plain_step(outcomes, state[0], action, options["discount"])
            return (state, *rest, table.logits[state], legal_of(table, state))

        model = ez.Stochastic(decision=decision, chance=chance)

    plain = [plain_kind(step, chance=outcomes is not None, **options) for _ in range(ROOTS)]
    states, tree, compared = torch.arange(ROOTS), None, 0
    for _ in range(moves):
        root = table.root(states)
        if tree is not None:
            root.legal = torch.tensor(rng.random((ROOTS, actions)) < 0.85)
        noise = rng.gamma(1, size=(ROOTS, actions)).astype(np.float32) if noisy else None
        result = kind(**options)(model, root, noise=noise, explore=False, keep_tree=True, tree=tree)
        for row, twin in enumerate(plain):
            expected = twin.run(
                int(states[row]),
                float(root.value[row]),
                root.logits[row].numpy(),
                None if root.legal is None else root.legal[row],
                None if noise is None else noise[row],
            )
            if twin.closest_call > 2e-5:
                compared += 1
                for name, value in expected.items():
                    found = getattr(result, name)[row]
                    np.testing.assert_allclose(found, value, atol=1e-3, rtol=1e-4, err_msg=name)

        played = [result.action]
        states = table.next[states, result.action]
        if outcomes is not None:
            played.append(outcomes.logits[states].argmax(1))
            states = outcomes.next[states, played[1]]
        tree = result.tree.advance(*played)
        for row, twin in enumerate(plain):
            twin.advance(*(int(move[row]) for move in played))
    assume(compared)


def legal_of(table, state):
    return None if table.legal is None else table.legal[state]


@settings(seeded, max_examples=400)
@given(rules, tables, st.booleans())
def test_one_search_matches(rule, table, noisy):
    play_and_compare(rule, Table.random(**table), None, 1, noisy)


@seeded
@given(rules, tables, st.booleans())
def test_searches_that_reuse_their_trees_match(rule, table, noisy):
    play_and_compare(rule, Table.random(**table), None, 3, noisy)


@seeded
@given(rules, tables, tables, st.booleans())
def test_searches_with_chance_nodes_match(rule, table, outcomes, noisy):
    outcomes["seed"] += 10_001
    play_and_compare(rule, Table.random(**table), Table.random(**outcomes), 2, noisy)
