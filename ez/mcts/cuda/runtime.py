"""The only code that needs a GPU: loading the kernels, launching them and capturing a graph."""

import ctypes
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any, TypeVar

import torch

from .compiler import KERNELS, bindings, cached_kernels, unwrap
from .forest import Launch

Answer = TypeVar("Answer")

# Neighbouring trees take different paths, so small blocks spread the work over more of the GPU.
_TREES_PER_BLOCK = 32

_ONE_CAPTURE_AT_A_TIME = threading.Lock()  # torch allows no more in a process.

# Other threads may go on using the GPU during a capture. torch 2.0 cannot allow that.
_CAPTURE_MODE: dict[str, Any] = (
    {"capture_error_mode": "thread_local"} if torch.__version__ >= "2.1" else {}
)


@cache
def launcher(rule: str, device: torch.device) -> Launch:
    if device.type != "cuda":
        raise ValueError(f'tree_device="cuda" needs a root on a CUDA device, not on {device}')
    driver = bindings("driver")
    major, minor = torch.cuda.get_device_capability(device)
    image = cached_kernels(rule, 10 * major + minor)
    with torch.cuda.device(device):
        torch.cuda.synchronize()  # Makes torch's context this thread's current one.
        module = unwrap(driver.cuModuleLoadData(image))
        functions = {
            name: unwrap(driver.cuModuleGetFunction(module, name.encode())) for name in KERNELS
        }

    def launch(kernel: str, num_trees: int, arguments: tuple[bytes, ...]) -> None:
        pointers = (ctypes.c_char_p * len(arguments))(*arguments)
        grid = (-(-num_trees // _TREES_PER_BLOCK), 1, 1)
        block = (_TREES_PER_BLOCK, 1, 1)
        with torch.cuda.device(device):
            # Looked up each time, because a capture changes the current stream.
            stream = driver.CUstream(torch.cuda.current_stream().cuda_stream)
            parameters = ctypes.addressof(pointers)
            unwrap(
                driver.cuLaunchKernel(functions[kernel], *grid, *block, 0, stream, parameters, 0)
            )

    return launch


def capture(work: Callable[[], Answer], device: torch.device) -> Callable[[], Answer]:
    """Records `work`. Every call of the result runs it again, into the same tensors."""
    graph = torch.cuda.CUDAGraph()
    torch.clear_autocast_cache()  # The graph must cast the weights itself, to see their updates.
    try:
        with (
            _ONE_CAPTURE_AT_A_TIME,
            torch.cuda.device(device),
            # A failed capture does not put the caller's stream back, so this does.
            torch.cuda.stream(torch.cuda.current_stream()),
            _own_workspace(),
            torch.cuda.graph(graph, stream=_stream(torch.cuda.current_device()), **_CAPTURE_MODE),
        ):
            result = work()
    except RuntimeError as error:
        raise RuntimeError(
            f"{error}\nThis happened while a CUDA graph captured the model. It must not read "
            "values on the host (.item(), .cpu(), an `if` on a tensor) or make shapes that depend "
            "on them."
        ) from error

    def replay() -> Answer:
        with torch.cuda.device(device):
            graph.replay()
        return result

    return replay


@cache
def _stream(device: int) -> torch.cuda.Stream:
    """Torch deals out 32 streams in turn, so one for each capture would soon be someone else's."""
    return torch.cuda.Stream(device)


@contextmanager
def _own_workspace() -> Iterator[None]:
    """Torch keeps one cuBLAS workspace for each stream, and frees it with any graph of that stream.
    With none at hand, a capture makes one in its graph's own memory."""
    forget = getattr(torch._C, "_cuda_clearCublasWorkspaces", lambda: None)  # Only CUDA builds.
    forget()
    try:
        yield
    finally:
        forget()
