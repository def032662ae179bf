"""What a node costs in examples/06_language_model.py. It downloads distilbert/distilgpt2.

python benchmarks/token_memory.py
"""

import ctypes
import resource
import runpy
from pathlib import Path

import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

import ez
from ez.bench import report

NAME = "distilbert/distilgpt2"
PROMPT_TOKENS = 107
SIMULATIONS = 512


def resident_bytes() -> int:
    """On Linux with glibc, once what has been freed is given back."""
    ctypes.CDLL(None).malloc_trim(0)
    return int(Path("/proc/self/statm").read_text().split()[1]) * resource.getpagesize()


if __name__ == "__main__":
    example = runpy.run_path(str(Path(__file__).parents[1] / "examples" / "06_language_model.py"))
    network = AutoModelForCausalLM.from_pretrained(NAME).requires_grad_(False)
    prompt = AutoTokenizer.from_pretrained(NAME).encode(example["__doc__"] * 2)[:PROMPT_TOKENS]
    writer = example["Writer"](network)
    root = writer.root([prompt], length=32)
    search = ez.BeliefSearch(num_simulations=SIMULATIONS, discount=1, leaves_per_call=16)
    search(writer, root, num_simulations=48)  # Loads the weights and the libraries' own buffers.

    before = resident_bytes()
    tree = search(writer, root, seed=0, keep_tree=True).tree
    node_bytes = (resident_bytes() - before) / SIMULATIONS
    token_bytes = root.state.caches[0].own[0].nbytes

    nodes = tree.arrays()
    node = deepest = int(nodes.depth.argmax())
    line = []
    while nodes.parent[node] >= 0:
        line.insert(0, int(nodes.action[node]))
        node = nodes.parent[node]
    full = network(torch.tensor([prompt + line])).logits[0, -1].log_softmax(0)
    state = tree.states([deepest])
    row = {
        "prompt, tokens": len(prompt),
        "a token's keys and values, kB": token_bytes / 1e3,
        "a node, kB": node_bytes / 1e3,
        "ratio": node_bytes / token_bytes,
        "deepest node": len(line),
        "its error against a full pass": float(
            (state.log_probs - full[state.top_tokens]).abs().max()
        ),
    }
    print(report.table([row]))
