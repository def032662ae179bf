"""Compiles the CUDA kernels with NVRTC, so that users need no toolkit. It needs no GPU either."""

import hashlib
import os
import tempfile
from contextlib import suppress
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import Any

from ..core.headers import get_include

KERNELS = ("start", "choose", "backup", "finish")

_OPTIONS = (
    "--std=c++17",
    "--fmad=false",  # The arithmetic then rounds as it does on the host.
    "--device-as-default-execution-space",  # Older releases take generic lambdas for host code.
)


def bindings(name: str) -> ModuleType:
    try:
        return import_module(f"cuda.bindings.{name}")
    except ImportError as error:
        raise ImportError(
            'tree_device="cuda" needs the cuda-bindings package, which the "cuda" extra and most '
            f"CUDA builds of torch install: {error}"
        ) from error


def unwrap(returned: tuple[Any, ...]) -> Any:
    """The bindings return a status, and then any result."""
    status, *values = returned
    if int(status) != 0:
        raise RuntimeError(f"CUDA failed with {status.name}")
    return values[0] if values else None


def compile_kernels(rule: str, architecture: str) -> bytes:
    """A cubin for an architecture such as "sm_90", or PTX for one such as "compute_90"."""
    nvrtc = bindings("nvrtc")
    source = b'#include "cuda/kernels.cu"'
    program = unwrap(nvrtc.nvrtcCreateProgram(source, b"ez.cu", 0, [], []))

    def read(kind: str) -> bytes:
        output = bytearray(unwrap(getattr(nvrtc, f"nvrtcGet{kind}Size")(program)))
        unwrap(getattr(nvrtc, f"nvrtcGet{kind}")(program, output))
        return bytes(output)

    try:
        target = [f"-DEZ_RULE={rule}", f"--gpu-architecture={architecture}"]
        options = [*_OPTIONS, *target, f"-I{get_include()}"]
        (status,) = nvrtc.nvrtcCompileProgram(
            program, len(options), list(map(os.fsencode, options))
        )
        if int(status) != 0:
            log = read("ProgramLog").decode(errors="replace")
            raise RuntimeError(f"NVRTC could not compile the kernels for {architecture}:\n{log}")
        return read("CUBIN" if architecture.startswith("sm_") else "PTX")
    finally:
        nvrtc.nvrtcDestroyProgram(program)


def cached_cubin(rule: str, architecture: str) -> bytes:
    """Cubins are kept in $XDG_CACHE_HOME/ez, under a hash of all that they are made from."""
    include = Path(get_include())
    version = bindings("nvrtc").nvrtcVersion()[1:]
    digest = hashlib.sha256(repr((version, _OPTIONS)).encode())
    for source in sorted([*include.glob("ez/**/*.h"), *include.glob("cuda/*.cu")]):
        digest.update(source.read_bytes())
    folder = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "ez"
    path = folder / f"kernels-{rule}-{architecture}-{digest.hexdigest()[:24]}.cubin"
    with suppress(OSError):
        return path.read_bytes()

    cubin = compile_kernels(rule, architecture)
    with suppress(OSError):  # A read-only home only costs a compilation in each process.
        folder.mkdir(parents=True, exist_ok=True)
        with tempfile.NamedTemporaryFile(dir=folder, delete=False) as partial:
            partial.write(cubin)
        os.replace(partial.name, path)  # Atomic, as many workers may start at once.
    return cubin
