"""The same searches by others: mctx, LightZero's kernel, and our EfficientZero V2 adapter."""

import importlib.util
from collections.abc import Callable
from functools import cache
from pathlib import Path
from types import ModuleType, SimpleNamespace
from typing import Any

import numpy as np
import torch

from ez.mcts.cy_mcts import CyMCTS
from ez.mcts.records import Model

from .cases import DISCOUNT, Workload


def jax_model(workload: Workload) -> tuple[dict[str, Any], Callable[..., tuple[Any, ...]]]:
    """The workload's weights, and its model as a function of them, a state and an action."""
    import jax
    import jax.numpy as jnp

    weights = {k: v for k, v in vars(workload.network).items() if not isinstance(v, int)}
    parameters = jax.tree.map(lambda tensor: jnp.asarray(tensor.cpu().numpy()), weights)

    def table(p: dict[str, Any], state: Any, action: Any) -> tuple[Any, ...]:
        edge = state * workload.case.actions + action
        state = p["successors"][edge]
        return state, p["rewards"][edge], p["values"][state], p["logits"][state]

    def mlp(p: dict[str, Any], state: Any, action: Any) -> tuple[Any, ...]:
        def linear(name: str, x: Any) -> Any:
            bias, weight = p[name]
            return x @ weight + bias

        mixed = jax.nn.relu(linear("widen", state) + p["embedding"][action])
        state = jnp.tanh(linear("narrow", mixed))
        output = linear("heads", jax.nn.relu(linear("hidden", state)))
        return state, output[:, 0], output[:, 1], output[:, 2:]

    return parameters, table if workload.case.model == "table" else mlp


def mctx_searcher(workload: Workload) -> Callable[[], Any] | None:
    case = workload.case
    if case.model not in ("table", "mlp") or importlib.util.find_spec("mctx") is None:
        return None
    import jax
    import jax.numpy as jnp
    import mctx

    if (jax.default_backend() == "cpu") != (workload.device.type == "cpu"):
        return None
    parameters, model = jax_model(workload)

    def recurrent_fn(p: dict[str, Any], _: Any, action: Any, state: Any) -> tuple[Any, Any]:
        state, reward, value, logits = model(p, state, action)
        discount = jnp.full_like(reward, DISCOUNT)
        output = mctx.RecurrentFnOutput(
            reward=reward, discount=discount, prior_logits=logits, value=value
        )
        return output, state

    @jax.jit
    def search(p: dict[str, Any], key: Any, root: Any) -> tuple[Any, ...]:
        arguments = (p, key, root, recurrent_fn, case.simulations)
        if case.top is None:
            output = mctx.muzero_policy(*arguments)
        else:
            output = mctx.gumbel_muzero_policy(*arguments, max_num_considered_actions=case.top)
        return output.action, output.action_weights, output.search_tree.node_values[:, 0]

    given: Any = workload.root
    root = mctx.RootFnOutput(
        prior_logits=jnp.asarray(given.logits.cpu().numpy()),
        value=jnp.asarray(given.value.cpu().numpy()),
        embedding=jnp.asarray(given.state.cpu().numpy()),
    )
    key = jax.random.PRNGKey(0)
    return lambda: jax.block_until_ready(search(parameters, key, root))


@cache
def _lightzero_kernel() -> ModuleType | None:
    """Loaded by path: importing the package would need its old, pinned dependencies."""
    package = importlib.util.find_spec("lzero")
    for folder in (package and package.submodule_search_locations) or []:
        for path in Path(folder).glob("mcts/ctree/ctree_muzero/mz_tree*.so"):
            spec = importlib.util.spec_from_file_location("mz_tree", path)
            assert spec is not None and spec.loader is not None
            kernel = importlib.util.module_from_spec(spec)
            spec.loader.exec_module(kernel)
            return kernel
    return None


def lightzero_searcher(workload: Workload) -> Callable[[], Any] | None:
    """Its MuZero kernel, under the leanest loop that its list-based interface allows."""
    case = workload.case
    root: Any = workload.root
    kernel: Any = _lightzero_kernel()
    if kernel is None or case.top is not None or case.model not in ("table", "mlp"):
        return None
    legal = [list(range(case.actions))] * case.roots
    to_play = [-1] * case.roots

    @torch.no_grad()
    def search() -> Any:
        roots = kernel.Roots(case.roots, legal)
        roots.prepare_no_noise([0.0] * case.roots, root.logits.tolist(), to_play)
        bounds = kernel.MinMaxStatsList(case.roots)
        bounds.set_delta(0.01)
        pool = root.state.new_empty((case.simulations + 1, *root.state.shape))
        pool[0] = root.state
        for node in range(1, case.simulations + 1):
            paths = kernel.ResultsWrapper(case.roots)
            *indices, _ = kernel.batch_traverse(
                roots, 19652, 1.25, DISCOUNT, bounds, paths, to_play
            )
            parent, row, action = torch.from_numpy(np.array(indices)).to(workload.device)
            step: Any = workload.network.recurrent_inference(pool[parent, row], action)
            pool[node] = step.state
            outputs = (step.reward.tolist(), step.value.tolist(), step.logits.tolist())
            kernel.batch_backpropagate(node, DISCOUNT, *outputs, bounds, paths, to_play)
        return roots.get_distributions(), roots.get_values()

    return search


def adapter_searcher(workload: Workload, model: Model | None = None) -> Callable[[], Any]:
    """`CyMCTS`, built afresh for each search as EfficientZero V2's workers do."""
    case = workload.case
    root: Any = workload.root
    native = model or workload.network.recurrent_inference

    def recurrent_inference(state: Any, action: Any, hidden: Any) -> tuple[Any, ...]:
        step = native(state, action.view(-1))
        return step.state, step.reward.unsqueeze(1), step.value.unsqueeze(1), step.logits, None

    network = SimpleNamespace(recurrent_inference=recurrent_inference)
    values = root.value.cpu().numpy()
    settings = {
        "num_simulations": case.simulations,
        "num_top_actions": case.top,
        "discount": DISCOUNT,
        "value_prefix": False,
    }
    return lambda: CyMCTS(case.actions, **settings).search(
        network, case.roots, root.state, values, root.logits
    )
