"""The search over tokens, on tiny models with random weights."""

import runpy
from pathlib import Path

import pytest
import torch

import ez

transformers = pytest.importorskip("transformers")
example = runpy.run_path(str(Path(__file__).parents[2] / "examples" / "06_language_model.py"))
Writer, write = example["Writer"], example["write"]

LAYERS, WIDTH = 2, 16
PROMPTS = [[3, 1, 4, 1, 5, 9, 2], [6, 5]]


@pytest.fixture(scope="module", params=["gpt2", "llama"])  # Learned and rotary positions.
def network(request):
    torch.manual_seed(0)
    config = transformers.AutoConfig.for_model(
        request.param,
        vocab_size=20,
        hidden_size=WIDTH,
        num_hidden_layers=LAYERS,
        num_attention_heads=2,
        initializer_range=0.4,
        bos_token_id=0,
        eos_token_id=0,
    )
    return transformers.AutoModelForCausalLM.from_config(config).requires_grad_(False)


def log_probs(network, text):
    """Of each next token, from one forward pass without a cache."""
    return network(torch.tensor([text]), use_cache=False).logits[0].log_softmax(1)


def searched_tree(network):
    writer = Writer(network, top=3)
    search = ez.GumbelSearch(num_simulations=20, discount=1)
    return search(writer, writer.root(PROMPTS, length=30), seed=0, keep_tree=True).tree


def test_every_nodes_logits_are_those_of_a_full_forward_pass(network):
    tree = searched_tree(network)
    nodes, texts = tree.arrays(), []
    states = tree.states(torch.arange(len(nodes.row)))
    assert nodes.depth.max() >= 3
    for node, parent in enumerate(nodes.parent.tolist()):
        token = nodes.action[node].item()
        texts.append(PROMPTS[nodes.row[node]] if parent < 0 else [*texts[parent], token])
        full = log_probs(network, texts[node])
        torch.testing.assert_close(
            states.log_probs[node], full[-1].topk(3).values, atol=1e-4, rtol=0
        )
        assert states.top_tokens[node].equal(full[-1].topk(3).indices)
        if parent >= 0:
            assert abs(nodes.reward[node] - full[-2, token]) < 1e-4


def test_a_node_holds_one_tokens_keys_and_values_and_shares_its_prefix(network):
    tree = searched_tree(network)
    parents = tree.arrays().parent
    caches = tree.states(torch.arange(len(parents))).caches
    assert len(caches) == 2 * 21
    for cache, parent in zip(caches, parents.tolist(), strict=True):
        if parent >= 0:
            assert cache.own.untyped_storage().nbytes() == LAYERS * 2 * WIDTH * 4
            assert cache.prefix is caches[parent]


def test_no_search_is_greedy_and_a_whole_one_finds_the_likeliest_text(network):
    def totals(text, left):
        """Of every continuation by top tokens. The first is the greedy one."""
        if left == 0:
            return [0.0]
        top = zip(*log_probs(network, text)[-1].topk(3), strict=True)
        return [p + rest for p, token in top for rest in totals([*text, token.item()], left - 1)]

    writer = Writer(network, top=3)
    root, every = writer.root(PROMPTS, length=3), torch.tensor([totals(p, 3) for p in PROMPTS])
    assert (every.amax(1) > every[:, 0]).any()
    torch.testing.assert_close(write(writer, root, 0)[1], every[:, 0], atol=1e-4, rtol=0)
    torch.testing.assert_close(write(writer, root, 39)[1], every.amax(1), atol=1e-4, rtol=0)
