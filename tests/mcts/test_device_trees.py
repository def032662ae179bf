"""The CUDA paths, as far as they can be tested without a GPU.

The device driver runs on CPU tensors, with its real buffers and launches, against the host's build
of the kernels' bodies. scripts/gpu_check.py covers the rest.
"""

import re
import runpy
from dataclasses import replace
from pathlib import Path

import pytest
import torch
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves
from toy_models import (
    Table,
    assert_golden,
    assert_same_bits,
    edited,
    every_search,
    flat_model,
    flat_root,
    gaussian_root,
    golden_cases,
    peaked_model,
    recording,
    run_golden,
)

import ez
from ez.mcts.core.fields import check_options
from ez.mcts.core.limits import MemoryBudget
from ez.mcts.core.plan import make_plan, root_shape
from ez.mcts.core.records import Options
from ez.mcts.cuda import compiler, graphs, runtime
from ez.mcts.cuda.forest import DeviceForest
from ez.mcts.cuda.transfers import TransferLink
from ez.mcts.host import _engine
from ez.mcts.loop import loop
from ez.mcts.loop.device import _FixedSearch
from ez.mcts.states.pool import Example

ON_DEVICE = [dict(tree_device="cuda"), dict(tree_device="cuda", cuda_graph=True)]
both_ways = pytest.mark.parametrize("device", ON_DEVICE, ids=["eager", "graph"])


class PretendDevice(TorchDispatchMode):
    """Runs kernels on the host. Like a CUDA graph, a capture keeps only the operations and their
    addresses, so a replay runs none of the Python."""

    def __init__(self):
        super().__init__()
        self.launches, self.tape, self.captures = [], None, 0

    def launch(self, kernel, num_trees, arguments):
        self.launches.append((kernel, arguments))
        _engine.run_kernel_on_host(kernel, arguments)
        if self.tape is not None:
            self.tape.append(lambda: _engine.run_kernel_on_host(kernel, arguments))

    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        output = operation(*args, **kwargs or {})

        def again():
            repeated = operation(*args, **kwargs or {})
            for old, new in zip(tree_leaves(output), tree_leaves(repeated), strict=True):
                if old.data_ptr() != new.data_ptr() and "empty" not in str(operation):
                    old.copy_(new)

        self.tape.append(again)
        return output

    def capture(self, search, device):
        self.captures += 1
        self.tape = tape = []
        with self:
            result = search()
        self.tape = None

        def replay():
            for step in tape:
                step()
            return result

        return replay


@pytest.fixture
def pretend(monkeypatch):
    device = PretendDevice()
    monkeypatch.setattr(runtime, "launcher", lambda rule, where: device.launch)
    monkeypatch.setattr(runtime, "capture", device.capture)
    graphs._captures_for.cache_clear()
    return device


@pytest.mark.parametrize("architecture", ["sm_80", "sm_90"])
def test_kernels_compile_once_and_are_cached(architecture, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    cubin = compiler.cached_cubin("GumbelMctx", architecture)
    assert cubin.startswith(b"\x7fELF")
    assert all(f".text.{name}".encode() in cubin for name in compiler.KERNELS)
    monkeypatch.delattr(compiler, "compile_kernels")
    assert compiler.cached_cubin("GumbelMctx", architecture) == cubin


def test_each_launch_matches_its_kernels_signature(pretend):
    """Both sides fill the same C++ structs, and all of a kernel's differ in size."""
    ptx = compiler.compile_kernels("GumbelMctx", "compute_80").decode()
    signatures = {
        name: [int(size) for size in re.findall(r"\[(\d+)\]", parameters)]
        for name, parameters in re.findall(r"\.entry (\w+)\((.*?)\)", ptx, re.DOTALL)
    }
    ez.GumbelSearch(num_simulations=4, discount=1, tree_device="cuda")(flat_model(), flat_root())
    assert {kernel for kernel, _ in pretend.launches} == set(signatures)
    for kernel, arguments in pretend.launches:
        assert list(map(len, arguments)) == signatures[kernel]


@both_ways
@pytest.mark.parametrize(("name", "case"), golden_cases())
def test_golden_files(pretend, device, name, case):
    assert_golden(run_golden(name, case, **device), case["expected"])
    assert pretend.launches


@every_search
@both_ways
@pytest.mark.parametrize(
    "settings",
    [{}, dict(max_depth=2, max_batch=7), dict(sampler=ez.CategoricalSampler(num_samples=4))],
)
def test_the_device_equals_the_host_and_sees_only_valid_rows(pretend, make, device, settings):
    table, calls = Table.random(actions=7, masks=True, players=True, ends=True), []
    table.legal[0] = False
    table.next[table.done] = 0
    for seed in (0, 1):
        root = table.root(torch.arange(12) * (seed + 1))
        result = make(**device, **settings)(recording(table, calls), root, seed=seed)
        assert_same_bits(result, make(**settings)(table, root, seed=seed))
    assert all(table.legal[state, action].all() for state, action in calls)


@every_search
@both_ways
def test_gaussian_candidates_with_value_prefixes(pretend, make, device):
    def fn(state, action):
        step = peaked_model(0.3)(state[0], action)
        total = state[1] + step.reward
        return replace(step, state=(step.state, total), reward=total, done=action[:, 0] > 0.9)

    model, sampler = ez.ValuePrefix(fn, horizon=2), ez.GaussianSampler(low=[-1, -3])
    for seed in (0, 1):
        root = gaussian_root(5, 2, mean=seed / 2)
        root = model.root(replace(root, state=(root.state, root.value)))
        settings = dict(sampler=sampler, num_simulations=40)
        result = make(**settings, **device)(model, root, seed=seed)
        assert_same_bits(result, make(**settings)(model, root, seed=seed))


@every_search
def test_a_graph_is_captured_once_and_replayed_with_new_roots_and_seeds(pretend, make):
    table, calls = Table.random(), []
    model, search = recording(table, calls), make(**ON_DEVICE[1])
    results = [search(model, table.root(), seed=0)]
    calls.clear()
    results += [search(model, table.root(torch.arange(8) + seed), seed=seed) for seed in (1, 2)]
    assert pretend.captures == 1 and not calls
    for seed, result in enumerate(results):
        assert_same_bits(result, make()(table, table.root(torch.arange(8) + seed), seed=seed))
    search(model, table.root(3))
    assert pretend.captures == 2


def test_a_change_of_mode_gets_its_own_graph(pretend):
    class Network(torch.nn.Module):
        def forward(self, state, action):
            return replace(flat_model(value=float(self.training))(state[0], action), state=state)

    network, search = Network(), ez.PUCTSearch(num_simulations=1, discount=1, **ON_DEVICE[1])
    model = ez.ValuePrefix(network)
    root = model.root(replace(flat_root(), state=(torch.zeros(1), None)))
    assert search(model, root).value == 0.5
    network.eval()
    assert search(model, root).value == 0


@every_search
@both_ways
@pytest.mark.parametrize("root", [flat_root(0), flat_root(2, legal=torch.zeros(2, 3))])
def test_without_a_live_root_the_model_is_not_called(pretend, make, device, root):
    calls = []
    assert (make(**device)(recording(flat_model(), calls), root).action == -1).all()
    assert not calls


@every_search
@both_ways
def test_bad_values_are_raised_at_the_end_and_steer_nothing(pretend, make, device):
    table, calls = Table.random(masks=True), []
    model, search = recording(table, calls), make(**device)
    good = search(model, table.root(), seed=0)
    rewards, roots = table.reward.clone(), table.root()
    table.reward[3] = torch.nan
    with pytest.raises(ValueError, match=r"Step\.reward is NaN for root \d \(simulation \d+\)"):
        search(model, roots, seed=0)
    assert all(table.legal[state, action].all() for state, action in calls)
    table.reward.copy_(rewards)
    assert_same_bits(search(model, roots, seed=0), good)
    with pytest.raises(ValueError, match=r"Step\.legal must hold only"):
        search(edited(table, legal=lambda mask: mask * 2), roots)
    with pytest.raises(ValueError, match=r"Root\.value is NaN for root 0"):
        search(model, replace(roots, value=roots.value * torch.nan))


class OnlyMetaTensors(TorchDispatchMode):
    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        output = operation(*args, **kwargs or {})
        for leaf in tree_leaves((args, output)):
            if isinstance(leaf, torch.Tensor) and not leaf.is_meta and leaf.ndim:
                raise RuntimeError(f"{operation} touched the host")
        return output


def run_loop_without_data(search):
    """Meta tensors have shapes but no values, so any read, or any shape that needs one, raises."""
    meta, launches = torch.device("meta"), []
    gaussian = search.sampler is not None

    def fn(state, action):
        rows, table = state[0], state[0][:, None].expand(-1, 4)
        actions = (
            dict(proposal=(table, table)) if gaussian else dict(logits=table, legal=table.long())
        )
        return ez.Step(state=state, reward=rows, value=rows, done=rows, discount=rows, **actions)

    model, rows = ez.ValuePrefix(fn), torch.empty(6, device=meta)
    step = fn((rows, rows), None)
    root = model.root(
        ez.Root(state=step.state, value=rows, logits=step.logits, proposal=step.proposal)
    )
    settings, options, memory = search._describe(), Options(seed=0), MemoryBudget(2**30)
    check_options(options, settings, 6)
    plan = make_plan(settings, root, root_shape(settings, root), options, chance=False)
    forest = DeviceForest(plan, meta, lambda *launch: launches.append(launch), memory)
    example = Example(root.state, "Root.state", 6)
    fixed = _FixedSearch(forest, forest.call_widths({3, 4}), model, example, memory)
    with OnlyMetaTensors():
        fixed()
    return launches


@every_search
@pytest.mark.parametrize("settings", [{}, dict(max_batch=4), dict(sampler=ez.GaussianSampler())])
def test_the_loop_reads_nothing_on_the_host(make, settings):
    kernels = [kernel for kernel, *_ in run_loop_without_data(make(**settings))]
    assert re.fullmatch("(choose (backup )+){2,}finish", " ".join(kernels))


@pytest.mark.parametrize(
    "mistake",
    [
        lambda x: x.sum().item(),
        lambda x: x.cpu(),
        lambda x: x.tolist(),
        lambda x: x[x > 0],
        lambda x: bool(x.any()),
        lambda x: torch.ones(3).to(x.device),
    ],
)
def test_that_check_notices_a_host_read(mistake, monkeypatch):
    backup = DeviceForest.backup
    monkeypatch.setattr(DeviceForest, "backup", lambda *a: (mistake(a[2].value), backup(*a)))
    with pytest.raises((RuntimeError, NotImplementedError), match=r"meta|Meta|host|data"):
        run_loop_without_data(ez.GumbelSearch(num_simulations=8, discount=1))


def test_what_the_device_lacks_is_refused():
    search = ez.PUCTSearch(num_simulations=2, discount=1, tree_device="cuda")
    with pytest.raises(ValueError, match="needs a root on a CUDA device"):
        search(flat_model(), flat_root())
    with pytest.raises(ValueError, match="need the host's trees"):
        search(flat_model(), flat_root(), keep_tree=True)
    with pytest.raises(ValueError, match="need the host's trees"):
        search(ez.Stochastic(decision=flat_model(), chance=flat_model()), flat_root())
    with pytest.raises(ValueError, match="shapes cannot be fixed"):
        replace(search, leaves_per_call=2)


class CountCrossings(TorchFunctionMode):
    """Counts what would cross between host and device, if the model's tensors were on one."""

    def __init__(self):
        super().__init__()
        self.count = 0

    def __torch_function__(self, function, types, args=(), kwargs=None):
        self.count += function.__name__ in ("to", "copy_", "cpu", "item", "tolist", "__bool__")
        return function(*args, **kwargs or {})


@every_search
@pytest.mark.parametrize("gaussian", [False, True])
def test_host_trees_for_a_device_model_cross_once_each_way(make, gaussian, monkeypatch):
    table = Table.random(masks=True, players=True, ends=True)
    model, root = (peaked_model(0.3), gaussian_root(5, 3)) if gaussian else (table, table.root())
    search = make(sampler=ez.GaussianSampler() if gaussian else None, num_simulations=32)
    expected, counts = search(model, root, seed=0), []
    monkeypatch.setattr(loop, "link_to", TransferLink)

    def counted(state, action):
        counts.append(crossings.count)
        return model(state, action)

    with CountCrossings() as crossings:
        result = search(counted, root, seed=0)
    assert_same_bits(result, expected)
    assert set(torch.tensor(counts).diff().tolist()) == {2}


def test_the_gpu_check_script_runs_on_the_pretend_device(pretend, capsys):
    script = runpy.run_path(str(Path(__file__).parents[2] / "scripts" / "gpu_check.py"))
    assert script["check"]("cpu")
    script["benchmark"]("cpu", sizes=(1,))
    assert capsys.readouterr().out.count("| graph ") == 2
