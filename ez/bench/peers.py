"""The same searches by others: mctx, and LightZero's kernel."""

import importlib.util
from collections.abc import Callable
from functools import cache
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np
import torch

from .cases import DISCOUNT, Workload


def jax_model(workload: Workload) -> tuple[dict[str, Any], Callable[..., tuple[Any, ...]]]:
    """The workload's weights, and its model as a function of them, a state and an action.

    That gives the state, reward, discount, value and logits.
    """
    import jax
    import jax.numpy as jnp

    network = workload.network
    if isinstance(network, torch.nn.Module):
        weights = network.state_dict()
        # JAX's own libraries store a layer as [inputs, outputs].
        weights = {name: w if "embed" in name else w.t() for name, w in weights.items()}
    else:
        weights = {name: w for name, w in vars(network).items() if torch.is_tensor(w)}
    parameters = {name: jnp.asarray(w.cpu().numpy()) for name, w in weights.items()}

    def table(p: dict[str, Any], state: Any, action: Any) -> tuple[Any, ...]:
        edge = state * workload.case.actions + action
        state = p["successors"][edge]
        discount, logits = jnp.full(len(edge), DISCOUNT), p["logits"][state]
        if "legal" in p:
            discount = jnp.where(p["done"][edge], 0, p["discounts"][edge])
            logits = jnp.where(p["legal"][state], logits, -1e9)
        return state, p["rewards"][edge], discount, p["values"][state], logits

    def mlp(p: dict[str, Any], state: Any, action: Any) -> tuple[Any, ...]:
        def linear(name: str, x: Any) -> Any:
            return x @ p[f"{name}.weight"] + p[f"{name}.bias"]

        mixed = jax.nn.relu(linear("widen", state) + p["embed.weight"][action])
        state = jnp.tanh(linear("narrow", mixed))
        output = linear("heads", jax.nn.relu(linear("hidden", state)))
        return state, output[:, 0], jnp.full(len(state), DISCOUNT), output[:, 1], output[:, 2:]

    return parameters, mlp if workload.case.model == "mlp" else table


def mctx_searcher(workload: Workload) -> Callable[[], Any] | None:
    case = workload.case
    if case.model not in ("table", "masked", "mlp") or importlib.util.find_spec("mctx") is None:
        return None
    import jax
    import jax.numpy as jnp
    import mctx

    if (jax.default_backend() == "cpu") != (workload.device.type == "cpu"):
        return None
    parameters, model = jax_model(workload)

    def recurrent_fn(p: dict[str, Any], _: Any, action: Any, state: Any) -> tuple[Any, Any]:
        state, reward, discount, value, logits = model(p, state, action)
        output = mctx.RecurrentFnOutput(
            reward=reward, discount=discount, prior_logits=logits, value=value
        )
        return output, state

    @jax.jit
    def search(p: dict[str, Any], key: Any, root: Any, illegal: Any) -> tuple[Any, ...]:
        arguments = (p, key, root, recurrent_fn, case.simulations, illegal)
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
    illegal = None if given.legal is None else jnp.asarray(~given.legal.cpu().numpy())
    key = jax.random.PRNGKey(0)
    return lambda: jax.block_until_ready(search(parameters, key, root, illegal))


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
