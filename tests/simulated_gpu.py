"""A GPU that computes on the CPU, and enforces a GPU's rules on the tensors that are put on it.

    with SimulatedGpu(memory=2**30) as gpu:  # torch.cuda.is_available() is now True.
        gammacert.certify("timm:resnet18", images)
    gpu.waits, gpu.peak  # The lines that made the host wait, and the most bytes held.

A tensor is on this GPU if its storage has an attribute `gpu`, which names the device. Mixing
devices, `.numpy()`, the other device's generator, products of integers and lack of memory all
raise. A download that does not block holds rubbish until the host has waited, and a pinned buffer
must not change before then. TF32 and pickles work as on CUDA, and `kind="mps"` refuses float64.

It cannot show speed, cuDNN's noise and workspaces, fragmentation, streams, `torch.compile` (which
is skipped), TorchScript, ONNX Runtime or other processes. It sees the calls that Python makes, in
this thread and in thread pools. Autocast follows the CPU's rules.
"""

import sys
import weakref
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from functools import partial
from types import SimpleNamespace
from unittest.mock import patch

import torch
from torch.overrides import TorchFunctionMode

# These are the names of torch's functions, grouped by the rule that applies to them.
_PRODUCTS = {"matmul", "mm", "bmm", "addmm", "linear", "einsum", "conv1d", "conv2d", "conv3d"}
_WAITING = {"item", "tolist", "__bool__", "__int__", "__float__", "__index__", "numpy", "equal"}
_WAITING |= {"allclose", "nonzero", "unique", "masked_select", "bincount", "nms"}
_UNCHECKED = {"__set__", "device", "_parse_to", "_has_compatible_shallow_copy_type", "backward"}
_MAY_MIX_DEVICES = {"copy_", "__setitem__", "view_as", "expand_as", "reshape_as"}
_MOVING = {"to", "cuda", "cpu", "type_as"}
_MADE_FROM_HOST_DATA = {"tensor", "as_tensor", "asarray", "new_tensor"}


class SimulatedGpu(TorchFunctionMode):
    """Inside this context, torch sees `count` GPUs, which share `memory` bytes."""

    def __init__(self, memory=2**34, count=1, kind="cuda"):
        self.memory, self.count, self.kind = memory, count, kind
        self.used = self.peak = 0
        self.waits = Counter()
        """How often each line, as `module:number`, made the host wait for the GPU."""
        self._copies_under_way = []
        """For each copy that did not block, the function that completes it."""
        self._patches = ExitStack()

    def __enter__(self):
        for owner, name, replacement in (*self._cuda_functions(), *self._other_replacements()):
            self._patches.enter_context(patch.object(owner, name, replacement))
        return super().__enter__()

    def __exit__(self, *details):
        self._patches.close()
        super().__exit__(*details)

    def _cuda_functions(self):
        """These stand in for the functions that would ask CUDA's driver."""

        def record_event():
            return SimpleNamespace(synchronize=partial(self._complete, *self._copies_under_way))

        stream = SimpleNamespace(is_capturing=lambda: False, record_event=record_event)
        functions = {
            "is_available": lambda: self.kind == "cuda",
            "device_count": lambda: self.count if self.kind == "cuda" else 0,
            "mem_get_info": lambda *_: (self.memory - self.used, self.memory),
            "get_device_capability": lambda device=None: (8, 0),
            "_exchange_device": lambda index: 0,
            "_maybe_exchange_device": lambda index: 0,
            "synchronize": lambda *_: self._wait(),
            "is_current_stream_capturing": lambda: False,
            "get_rng_state": lambda *_: torch.zeros(16, dtype=torch.uint8),
            "set_rng_state": lambda *_: None,
            "current_stream": lambda *_: stream,
        }
        yield from ((torch.cuda, name, function) for name, function in functions.items())
        yield torch.accelerator, "current_stream", lambda *_: stream

    def _other_replacements(self):
        gpu, submit, start_autocast = self, ThreadPoolExecutor.submit, torch.autocast.__init__

        class Generator(torch.Generator):
            def __new__(cls, device="cpu"):
                generator = super().__new__(cls)
                generator.gpu = gpu._gpu_named(device)
                return generator

        def autocast_on_cpu(autocast, device_type, *args, **kwargs):
            start_autocast(autocast, "cpu", *args, **kwargs)

        def under_these_rules(function, /, *args, **kwargs):
            # A mode holds only for the thread that entered it.
            TorchFunctionMode.__enter__(gpu)
            try:
                return function(*args, **kwargs)
            finally:
                TorchFunctionMode.__exit__(gpu, None, None, None)

        def submit_under_these_rules(pool, /, *args, **kwargs):
            return submit(pool, under_these_rules, *args, **kwargs)

        def tag_in_pickle(storage):
            return str(storage.gpu) if hasattr(storage, "gpu") else None

        # Each entry is a priority, a function that tags a storage, and one that restores it.
        packages = [(0, tag_in_pickle, self._allocate), *torch.serialization._package_registry]
        yield torch, "Generator", Generator
        yield torch, "compile", lambda function, **options: function
        yield torch.autocast, "__init__", autocast_on_cpu
        yield ThreadPoolExecutor, "submit", submit_under_these_rules
        yield torch.serialization, "_package_registry", packages

    def _gpu_named(self, device):
        """Return the device with its index, or None if it is not one of these GPUs."""
        device = torch.device(f"{self.kind}:{device}" if isinstance(device, int) else device)
        return torch.device(self.kind, device.index or 0) if device.type == self.kind else None

    def _allocate(self, storage, device):
        """Put a storage on a GPU and return it. Return None if the device is another."""
        if (gpu := self._gpu_named(device)) is None:
            return None
        if not hasattr(storage, "gpu"):
            size = storage.nbytes()
            if self.used + size > self.memory:
                raise torch.OutOfMemoryError(f"CUDA out of memory. Tried to allocate {size} bytes")
            storage.gpu = gpu
            self.used += size
            self.peak = max(self.peak, self.used)
            weakref.finalize(storage, self._free, size)
        return storage

    def _free(self, size):
        self.used -= size

    def _wait(self):
        """Count a wait against the nearest line outside torch, and complete all copies."""
        frame = sys._getframe()
        while frame.f_back and frame.f_globals["__name__"].split(".")[0] in ("torch", __name__):
            frame = frame.f_back
        self.waits[f"{frame.f_globals['__name__']}:{frame.f_lineno}"] += 1
        self._complete(*self._copies_under_way)

    def _complete(self, *copies):
        with torch._C.DisableTorchFunction(), torch.inference_mode():
            for copy in copies:
                if copy in self._copies_under_way:
                    self._copies_under_way.remove(copy)
                    copy()

    def __torch_function__(self, func, types, args=(), kwargs=None):
        try:
            return self._call(func, getattr(func, "__name__", ""), args, dict(kwargs or {}))
        except torch.OutOfMemoryError as error:
            del args, kwargs  # A real kernel has no frames that would keep its operands alive.
            raise error.with_traceback(None) from None

    def _call(self, function, name, args, kwargs):
        if name in _UNCHECKED:
            return function(*args, **kwargs)
        gpu = _gpu_of(args, kwargs)
        if gpu and name == "__get__":
            properties = {"device": gpu, f"is_{self.kind}": True, "is_cpu": False}
            if (asked := getattr(function.__self__, "__name__", "")) in properties:
                return properties[asked]
        if name == "pin_memory":
            result = _pinned(args[0])
        elif name in _MOVING and _tensors_in(args[0]):
            names_device = any(one is not None for one in (*args[1:2], kwargs.get("device")))
            if name in ("cuda", "cpu") and not names_device:
                args, kwargs = args[:1], kwargs | {"device": name}
            gpu, result = self._move(*args, **kwargs)
        else:
            gpu, result = self._compute(function, name, args, kwargs, gpu)
        if gpu and name not in _MAY_MIX_DEVICES:
            for tensor in _tensors_in(result):
                if self.kind == "mps" and tensor.dtype == torch.float64:
                    raise TypeError("MPS has no float64")
                self._allocate(tensor.untyped_storage(), gpu)
        return result

    def _compute(self, function, name, args, kwargs, gpu):
        """Run a function on the CPU. Return the GPU that its result belongs on, and the result."""
        wanted = kwargs.get("device")
        if wanted is not None and (gpu or self._gpu_named(wanted)):
            gpu, kwargs["device"] = self._gpu_named(wanted), "cpu"
        elif gpu:
            self._enforce_rules(name, _tensors_in([args, kwargs]), gpu, kwargs)
        if (generator := kwargs.get("generator")) and getattr(generator, "gpu", None) != gpu:
            raise RuntimeError(f"Expected a generator on {gpu or 'cpu'}")
        if gpu and name in _PRODUCTS and not torch.is_grad_enabled():
            switch = torch.backends.cudnn.conv if "conv" in name else torch.backends.cuda.matmul
            if switch.fp32_precision == "tf32":
                args = map(_rounded_to_tf32, args)
        result = function(*args, **kwargs)
        return self._move(result, gpu) if gpu and name in _MADE_FROM_HOST_DATA else (gpu, result)

    def _move(self, tensor, *args, copy=False, **kwargs):
        """Do as `Tensor.to` does. Return the GPU that the result belongs on, and the result."""
        device, dtype, non_blocking, layout = torch._C._nn._parse_to(*args, **kwargs)
        source = _gpu_of(tensor)
        if like := _tensors_in([args, kwargs]):
            target = _gpu_of(like)
        else:
            target = self._gpu_named(device) if device else source
        meta = device if device and device.type == "meta" else None
        result = tensor.to(meta, dtype, copy=copy or source != target, memory_format=layout)
        if source != target and not non_blocking:
            self._wait()
        elif source and not target:
            self._copies_under_way.append(partial(result.copy_, result.clone()))
            result.fill_(torch.nan if result.is_floating_point() else 113)
        elif target and hasattr(tensor.untyped_storage(), "pinned"):
            sent = tensor.numpy().tobytes()
            self._copies_under_way.append(partial(_assert_unchanged, tensor, sent))
        return target, result

    def _enforce_rules(self, name, tensors, gpu, kwargs):
        """Raise where a real GPU would, and count a wait where it would make the host wait."""
        first, elsewhere = tensors[0], [one for one in tensors if _gpu_of(one) != gpu]
        if name == "__array__" or (name == "numpy" and not kwargs.get("force")):
            raise TypeError(f"can't convert {gpu} device type tensor to numpy")
        # A single number may come from the host, and so may indices.
        indexes = name == "__getitem__"
        mixed = not indexes and any(one.ndim or _gpu_of(one) for one in elsewhere)
        in_place = name == f"{name.strip('_')}_"
        first_misplaced = (indexes or in_place) and not _gpu_of(first)
        if (mixed or first_misplaced) and name not in _MAY_MIX_DEVICES:
            raise RuntimeError(f"Expected all tensors to be on the same device, in {name}")
        filters = "avg_pool" in name or kwargs.get("mode") in ("bilinear", "bicubic")
        if (filters or name in _PRODUCTS) and not (first.is_floating_point() or first.is_complex()):
            raise RuntimeError(f"{name} on CUDA is not implemented for {first.dtype}")
        by_mask = indexes and any(one.dtype == torch.bool for one in tensors[1:])
        if name in _WAITING or by_mask or any(one.ndim for one in elsewhere):
            self._wait()


def _tensors_in(value):
    """List the ordinary dense tensors in a value, at any depth of lists and dictionaries."""
    if isinstance(value, list | tuple | dict):
        parts = value.values() if isinstance(value, dict) else value
        return [tensor for part in parts for tensor in _tensors_in(part)]
    is_plain = type(value) in (torch.Tensor, torch.nn.Parameter) and value.layout == torch.strided
    return [value] if is_plain else []


def _gpu_of(*values):
    """Return the GPU of the first tensor that is on one, or None if all are on the host."""
    gpus = (vars(one.untyped_storage()).get("gpu") for one in _tensors_in(values))
    return next(filter(None, gpus), None)


def _pinned(tensor):
    copy = torch.empty_strided(tensor.shape, tensor.stride(), dtype=tensor.dtype).copy_(tensor)
    copy.untyped_storage().pinned = True
    return copy


def _rounded_to_tf32(value):
    """Round a float32 matrix to 10 bits of mantissa, and leave any other value as it is."""
    if isinstance(value, torch.Tensor) and value.dtype == torch.float32 and value.ndim > 1:
        return ((value.view(torch.int32) + 2**12) & -(2**13)).view(torch.float32)
    return value


def _assert_unchanged(tensor, sent):
    assert tensor.numpy().tobytes() == sent, "A pinned buffer changed during its upload."
