"""Compiles the CUDA kernels with NVRTC, so that users need no toolkit. It needs no GPU either."""

import hashlib
import os
import tempfile
from contextlib import suppress
from importlib import import_module
from pathlib import Path
from types import ModuleType

from .headers import get_include

KERNELS = ("start", "traverse", "backup", "finish")

# Without fused multiply-adds, the arithmetic rounds as it does on the host.
_OPTIONS = {"std": "c++17", "fma": False}


def import_cuda(name: str) -> ModuleType:
    try:
        return import_module(name)
    except ImportError as error:
        raise ImportError(
            f'tree_device="cuda" needs the "cuda" extra (pip install cuda-core): {error}'
        ) from error


def compile_kernels(architecture: str) -> bytes:
    core = import_cuda("cuda.core")
    include = Path(get_include())
    options = core.ProgramOptions(arch=architecture, include_path=str(include), **_OPTIONS)
    source = (include / "cuda" / "kernels.cu").read_text()
    return bytes(core.Program(source, "c++", options).compile("cubin").code)


def cached_cubin(architecture: str) -> bytes:
    """Cubins are kept in $XDG_CACHE_HOME/ez, under a hash of all that they are made from."""
    include = Path(get_include())
    version = import_cuda("cuda.bindings.nvrtc").nvrtcVersion()[1:]
    digest = hashlib.sha256(repr((version, _OPTIONS)).encode())
    for source in sorted([*include.glob("ez/*.h"), *include.glob("cuda/*.cu")]):
        digest.update(source.read_bytes())
    folder = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "ez"
    path = folder / f"kernels-{architecture}-{digest.hexdigest()[:24]}.cubin"
    with suppress(OSError):
        return path.read_bytes()

    cubin = compile_kernels(architecture)
    with suppress(OSError):  # A read-only home only costs a compilation in each process.
        folder.mkdir(parents=True, exist_ok=True)
        with tempfile.NamedTemporaryFile(dir=folder, delete=False) as partial:
            partial.write(cubin)
        os.replace(partial.name, path)  # Atomic, as many workers may start at once.
    return cubin
