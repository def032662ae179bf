"""Lets CPU tensors pass for CUDA ones, so that code for a GPU can be tested without one.

    with StandInDevice() as device:
        ...  # device="cuda" works here, and in threads started here.
        with device.counting() as crossings:
            ...
        assert len(crossings.reads) <= 1, crossings

A tensor is on the device if its storage is marked. As on a GPU, mixing devices and `.numpy()` are
errors. Not modelled: streams (everything runs at once, in order), memory limits and speed.
"""

import copy
import sys
import threading
from contextlib import ExitStack, contextmanager, nullcontext
from dataclasses import dataclass, field
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

import torch
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode, _disable_current_modes
from torch.utils._pytree import tree_map

CUDA = torch.device("cuda", 0)

# Operations whose result, or its shape, the host has to wait for.
_WAITING = {"_local_scalar_dense", "item", "is_nonzero", "equal", "allclose", "nonzero"}
_WAITING |= {"masked_select", "_unique2", "unique_dim", "unique_consecutive", "bincount"}
_INDEXING = {"index", "index_put", "index_put_", "_index_put_impl_"}
_FROM_DATA = {"tensor", "as_tensor", "asarray", "new_tensor"}
_NOT_THE_CALLER = (str(Path(torch.__file__).parent), __file__)


@dataclass
class Crossings:
    """The lines of code that sent data to the device, and that waited to read from it."""

    sends: list = field(default_factory=list)
    reads: list = field(default_factory=list)
    bytes_sent: int = 0


def is_on_device(tensor):
    with torch._C.DisableTorchFunction():
        return getattr(tensor.untyped_storage(), "is_stand_in", False)


def _mark(tensor, is_marked=True):
    with torch._C.DisableTorchFunction():
        tensor.untyped_storage().is_stand_in = is_marked
    return tensor


def _tensors(nest):
    """Runs several times for every operation, so torch's pytrees would be too slow."""
    if isinstance(nest, (tuple, list, dict)):
        parts = nest.values() if isinstance(nest, dict) else nest
        return [tensor for part in parts for tensor in _tensors(part)]
    return [nest] if isinstance(nest, torch.Tensor) else []


def _is_cuda(device):
    return isinstance(device, int) or str(device).startswith("cuda")


def _one_hot(tensor, num_classes=-1):
    count = num_classes if num_classes >= 0 else int(tensor.max()) + 1
    return (tensor[..., None] == torch.arange(count)).long()


def _caller():
    frame = sys._getframe()
    while frame.f_code.co_filename.startswith(_NOT_THE_CALLER):
        frame = frame.f_back
    return f"{'/'.join(Path(frame.f_code.co_filename).parts[-3:])}:{frame.f_lineno}"


class StandInDevice(ExitStack):
    def __init__(self):
        super().__init__()
        self.tape = None  # While a graph is captured, the steps that will replay it.
        self.captures = 0
        self._counters = []

    def __enter__(self):
        for owner, replacements in _replacements(self):
            self.enter_context(mock.patch.multiple(owner, **replacements))
        self.enter_context(self.in_this_thread())
        return self

    @contextmanager
    def in_this_thread(self):
        operations = _Operations(self)
        with operations, _Functions(self, operations):
            yield

    @contextmanager
    def counting(self):
        self._counters.append(crossings := Crossings())
        try:
            yield crossings
        finally:
            self._counters = [other for other in self._counters if other is not crossings]

    def note_send(self, tensor):
        self._refuse_while_capturing()
        for crossings in self._counters:
            crossings.sends.append(_caller())
            crossings.bytes_sent += tensor.numel() * tensor.element_size()

    def note_read(self):
        self._refuse_while_capturing()
        for crossings in self._counters:
            crossings.reads.append(_caller())

    def run(self, step):
        """Does work that is not torch's, such as a kernel's, so that a graph repeats it."""
        step()
        if self.tape is not None:
            self.tape.append(step)

    def _refuse_while_capturing(self):
        if self.tape is not None:
            raise RuntimeError("CUDA error: operation not permitted when stream is capturing")


class _Functions(TorchFunctionMode):
    """Sees torch's Python functions: it answers for devices, and moves tensors between them."""

    def __init__(self, device, operations):
        super().__init__()
        self._device, self._operations = device, operations

    def __torch_function__(self, function, types, args=(), kwargs=None):
        kwargs = dict(kwargs or {})
        name = getattr(function, "__name__", "")
        if name == "__get__":
            name = function.__self__.__name__
            answers = {"device": CUDA, "is_cuda": True, "is_cpu": False}
            return answers[name] if name in answers and is_on_device(args[0]) else function(*args)
        if name in ("to", "cuda", "cpu", "type_as"):
            return self._to(name, *args, **kwargs)
        if name == "pin_memory":
            return args[0].clone()
        kwargs.pop("pin_memory", None)

        is_resident = any(map(is_on_device, _tensors((args, kwargs))))
        if is_resident and name in ("numpy", "__array__"):
            if not kwargs.get("force"):
                raise TypeError("can't convert cuda:0 device type tensor to numpy")
            return function(self._move(args[0], False), **kwargs)
        if is_resident and name in ("tolist", "__repr__", "__reduce_ex__"):
            return function(self._move(args[0], False), *args[1:], **kwargs)
        if is_resident and name == "__deepcopy__":
            with _disable_current_modes():
                return _mark(function(*args))

        if is_resident and name == "one_hot":  # Only the CPU's checks its input by reading it.
            function = _one_hot

        is_wanted = is_resident
        if kwargs.get("device") is not None and str(kwargs["device"]) != "meta":
            is_wanted = _is_cuda(kwargs["device"])
            kwargs["device"] = "cpu"
        if name in _FROM_DATA:
            with self._operations.creating(None):
                made = function(*args, **kwargs)
            return made if is_on_device(made) == is_wanted else self._move(made, is_wanted)
        with self._operations.creating(is_wanted):
            output = function(*args, **kwargs)
        return _mark(output, is_wanted) if name.endswith("_like") else output

    def _to(self, name, tensor, *args, copy=False, **kwargs):
        is_resident = is_on_device(tensor)
        if name in ("cuda", "cpu"):
            target, dtype, layout = name, None, None
        elif args and isinstance(args[0], torch.Tensor):
            target, dtype, layout = "cuda" if is_on_device(args[0]) else "cpu", args[0].dtype, None
        else:
            target, dtype, _, layout = torch._C._nn._parse_to(*args, **kwargs)
        if target is not None and _is_cuda(target) != is_resident:
            tensor, copy = self._move(tensor, not is_resident), False
        layout = layout or torch.preserve_format
        return tensor.to(dtype or tensor.dtype, copy=copy, memory_format=layout)

    def _move(self, tensor, to_device):
        self._device.note_send(tensor) if to_device else self._device.note_read()
        return _mark(tensor.clone(), to_device)


class _Operations(TorchDispatchMode):
    """Sees every operation: it refuses mixed devices, and marks the outputs."""

    def __init__(self, device):
        super().__init__()
        self._device = device
        self._creates_on_device = None

    @contextmanager
    def creating(self, on_device):
        """Says where new tensors belong. torch's own code takes every tensor for the CPU's."""
        before, self._creates_on_device = self._creates_on_device, on_device
        try:
            yield
        finally:
            self._creates_on_device = before

    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        kwargs, name = kwargs or {}, operation.overloadpacket.__name__
        inputs = _tensors((args, kwargs))
        if any(tensor.is_meta for tensor in inputs):
            return operation(*args, **kwargs)
        resident = [tensor for tensor in inputs if is_on_device(tensor)]
        if name == "lift_fresh" and self._creates_on_device and args[0].ndim:  # A list of indices.
            self._device.note_send(_mark(args[0]))
        elif resident:
            self._check(name, args, inputs, resident)

        output = operation(*args, **kwargs)
        if name != "copy_" and (resident or (not inputs and self._creates_on_device)):
            for tensor in _tensors(output):
                _mark(tensor)
        if self._device.tape is not None and "empty" not in name:
            self._device.tape.append(_recorded(operation, args, kwargs, output))
        return output

    def _check(self, name, args, inputs, resident):
        # CUDA takes a CPU tensor without dimensions for a number.
        strangers = [tensor for tensor in inputs if not is_on_device(tensor) and tensor.ndim]
        if name in _WAITING or (name == "copy_" and not is_on_device(args[0])):
            self._device.note_read()
            return
        if name in _INDEXING and is_on_device(args[0]):
            indices = _tensors(args[1])
            sets_one_value = name != "index" and args[2].ndim == 0  # That is a masked fill.
            for index in indices:
                if not is_on_device(index):
                    self._device.note_send(index)
                elif index.dtype is torch.bool and not sets_one_value:
                    self._device.note_read()
            strangers = [one for one in strangers if all(one is not index for index in indices)]
        if name == "copy_" and strangers:
            self._device.note_send(args[1])
        elif strangers:
            raise RuntimeError(
                f"Expected all tensors to be on the same device, but found cuda:0 and cpu ({name})"
            )


def _recorded(operation, args, kwargs, output):
    """Like a CUDA graph, it keeps the memory that was used, and not the tensors that named it."""

    def pin(leaf):
        return leaf.detach() if isinstance(leaf, torch.Tensor) else copy.copy(leaf)

    args, kwargs, kept = tree_map(pin, (args, kwargs, _tensors(output)))

    def again():
        for old, new in zip(kept, _tensors(operation(*args, **kwargs)), strict=True):
            if old.data_ptr() != new.data_ptr():
                old.copy_(new)

    return again


class _Graph:
    steps = ()

    def replay(self):
        with _disable_current_modes(), torch._C.DisableTorchFunction(), torch.no_grad():
            for step in self.steps:
                step()


def _replacements(device):
    """The parts of torch that no mode sees, as pairs of an owner and its new attributes."""

    @contextmanager
    def capture(graph, **options):
        device.captures += 1
        device.tape = graph.steps = []
        try:
            yield
        finally:
            device.tape = None

    def on_cpu(function, position=0):
        """`function`, with "cuda" replaced in the argument that names a device."""

        def redirected(*args, **kwargs):
            args = ["cpu" if i == position and _is_cuda(x) else x for i, x in enumerate(args)]
            names = kwargs.keys() & {"device", "device_type"}
            return function(*args, **kwargs | dict.fromkeys(names, "cpu"))

        return redirected

    def group(*args, original=torch._C._group_tensors_by_device_and_dtype):
        return {
            (CUDA if is_on_device(lists[0][0]) else place, dtype): (lists, indices)
            for (place, dtype), (lists, indices) in original(*args).items()
        }

    def start(thread, original=threading.Thread.start):
        thread.run = device.in_this_thread()(thread.run)
        original(thread)

    def giving(value):
        return lambda *args, **kwargs: value

    stream = mock.Mock(cuda_stream=0)
    memory = 80 * 2**30
    cuda = dict(
        is_available=giving(True),
        device_count=giving(1),
        current_device=giving(0),
        is_bf16_supported=giving(True),
        is_current_stream_capturing=lambda: device.tape is not None,
        get_device_name=giving("stand-in"),
        get_device_capability=giving((8, 0)),
        get_device_properties=giving(SimpleNamespace(total_memory=memory, name="stand-in")),
        mem_get_info=giving((memory, memory)),
        get_rng_state=lambda *args: torch.get_rng_state(),
        set_rng_state=giving(None),
        synchronize=lambda *args: device.note_read(),
        device=giving(nullcontext()),
        stream=giving(nullcontext()),
        Stream=giving(stream),
        Event=giving(stream),
        current_stream=giving(stream),
        CUDAGraph=_Graph,
        graph=capture,
    )
    redirected = ("is_autocast_enabled", "get_autocast_dtype")
    return [
        (torch.cuda, cuda),
        (torch, {name: on_cpu(getattr(torch, name)) for name in redirected}),
        (torch.autocast, dict(__init__=on_cpu(torch.autocast.__init__, position=1))),
        (torch._C, dict(_group_tensors_by_device_and_dtype=group)),
        (threading.Thread, dict(start=start)),
    ]
