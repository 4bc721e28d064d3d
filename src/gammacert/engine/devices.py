"""Where a model runs, and in what state."""

import copy
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from itertools import chain
from typing import Any

import psutil
import torch
from numpy.typing import NDArray

from gammacert.engine.failures import is_out_of_memory, release
from gammacert.engine.modes import enter_eval_mode
from gammacert.errors import StoppedError, UsageError, describe
from gammacert.models.model import Model
from gammacert.models.onnx_network import OnnxNetwork

CPU = torch.device("cpu")
# A CPU is fastest while a batch's activations stay in its cache; a GPU needs far more work.
_BATCH_VALUES = {False: 64 * 3 * 32 * 32, True: 2048 * 3 * 32 * 32}
_LEAST_ROWS = {False: 8, True: 256}
_MOST_BATCH_VALUES = 40 * 1024**2


def is_accelerator(device: torch.device) -> bool:
    """Whether it works on a batch while the host goes on."""
    return device.type != "cpu"


def batch_rows(device: torch.device, values: int, frames: int = 1, batches: int = 1) -> int:
    """Return how many inputs of so many values each make so many usual batches."""
    fast = is_accelerator(device)
    rows = max(_BATCH_VALUES[fast] * batches // values, _LEAST_ROWS[fast] // frames)
    return min(rows, _MOST_BATCH_VALUES // values)


def memory_for_inputs(device: torch.device) -> tuple[int, int]:
    """Return the bytes that open inputs may hold, and the least that each is counted for."""
    if device.type != "cuda":
        return 256 * 1024**2, 256 * 1024
    # They lie on the device and on the host alike.
    free = min(torch.cuda.mem_get_info(device)[0], psutil.virtual_memory().available)
    return min(free // 4, 16 * 1024**3), 512 * 1024


def as_tensor(array: NDArray[Any]) -> torch.Tensor:
    """Return the array as a tensor on the CPU, which shares its memory if that can be written."""
    return torch.from_numpy(array if array.flags.writeable else array.copy())


def pinned(values: NDArray[Any] | torch.Tensor, device: torch.device) -> torch.Tensor:
    """Return the values in memory from which the device can copy while the host goes on."""
    tensor = values if isinstance(values, torch.Tensor) else as_tensor(values)
    return tensor.pin_memory() if device.type == "cuda" else tensor


def upload(values: NDArray[Any] | torch.Tensor, device: torch.device) -> torch.Tensor:
    """Send values from the host, without waiting for the work that the device already has."""
    return pinned(values, device).to(device, non_blocking=True)


def module_of(model: Model) -> torch.nn.Module | None:
    """Return the torch module behind a model, also where `forward` is one of its methods."""
    owner = getattr(model.forward, "__self__", model.forward)
    return owner if isinstance(owner, torch.nn.Module) else None


def _home(module: torch.nn.Module | None) -> torch.device:
    tensors = () if module is None else chain(module.parameters(), module.buffers())
    return next((tensor.device for tensor in tensors), CPU)


def choose_device(model: Model, name: str | None) -> torch.device:
    """By default, choose a GPU for a model that gammacert built, and leave any other in place."""
    if name is None:
        return _default_device(model)
    try:
        device = torch.device(name)
    except RuntimeError:
        device = torch.device("meta")
    if device.type not in ("cpu", "cuda"):
        raise UsageError(f"Unknown device {name!r}. Use cpu, cuda or cuda:N.")
    if device.type == "cuda" and (device.index or 0) >= torch.cuda.device_count():
        raise UsageError(
            f"torch sees {torch.cuda.device_count()} CUDA GPUs here. Use `--device cpu`."
        )
    return device


def _default_device(model: Model) -> torch.device:
    if model.movable and torch.cuda.is_available():
        gpu = torch.device("cuda")
        if not isinstance(model.forward, OnnxNetwork) or model.forward.starts_on(_numbered(gpu)):
            return gpu
    if (home := _home(module_of(model))).type == "mps":
        raise UsageError(
            "The model is on an Apple GPU, which lacks the float64 that gammacert computes in. "
            "Give `--device cpu` to run it on the CPU. It is put back afterwards."
        )
    return home


@contextmanager
def evaluating(model: Model, device: torch.device) -> Iterator[None]:
    """Hold the model in eval mode on `device`, at its own precision, and then put it back."""
    with ExitStack() as restore:
        _set_tf32(restore, model.precision == "tf32")
        if (module := module_of(model)) is not None:
            enter_eval_mode(module, restore)
            if model.movable:
                _move(module, device)
            else:
                restore.enter_context(moved(model, device))
        yield


@contextmanager
def moved(model: Model, device: torch.device) -> Iterator[None]:
    """Hold the model's module, if it has one, on `device`, and then put it back."""
    with ExitStack() as restore:
        if (module := module_of(model)) is not None:
            restore.callback(_move, module, _home(module))
            _move(module, device)
        yield


def with_own_copy(model: Model, device: torch.device) -> Model:
    """Return a model that may stay on `device` between calls, while the user's stays at home."""
    module = module_of(model)
    if module is not None and not model.movable and _home(module) != _numbered(device):
        with suppress(Exception):  # A module that cannot be copied is moved for each call.
            return replace(model, forward=copy.deepcopy(model.forward), movable=True)
    return model


def _numbered(device: torch.device) -> torch.device:
    """Return the device as a tensor on it names it, since `cuda` means the current GPU."""
    return torch.empty(0, device=device).device


def _move(module: torch.nn.Module, device: torch.device) -> None:
    if (home := _home(module)) == device:
        return
    try:
        module.to(device)
    except Exception as error:
        if not is_out_of_memory(error):
            raise
        release(error)
        module.to(home)
        raise StoppedError(
            f"The model's weights do not fit in the free memory of {device} ({describe(error)}). "
            "Free some, or choose another device, such as with `--device cpu`."
        ) from error


def _set_tf32(restore: ExitStack, allowed: bool) -> None:
    """TF32 keeps 10 bits of each input, and is torch's default for convolutions on CUDA.

    torch has older and newer switches for it, and reading an older one raises while they disagree.
    """
    backends: Any = torch.backends
    newer = (backends.cudnn.conv, backends.cudnn.rnn, backends.cuda.matmul, backends.mkldnn.matmul)
    for switch in newer:
        restore.callback(setattr, switch, "fp32_precision", switch.fp32_precision)
    # Where the caller has set only newer switches, the older ones hold these defaults.
    cudnn_tf32, matmul_precision = True, "highest"
    with suppress(RuntimeError):
        cudnn_tf32 = backends.cudnn.allow_tf32
    with suppress(RuntimeError):
        matmul_precision = torch.get_float32_matmul_precision()
    restore.callback(setattr, backends.cudnn, "allow_tf32", cudnn_tf32)
    restore.callback(torch.set_float32_matmul_precision, matmul_precision)
    backends.cudnn.allow_tf32 = allowed
    torch.set_float32_matmul_precision("high" if allowed else "highest")
    for switch in newer:
        switch.fp32_precision = "tf32" if allowed else "ieee"


def keep_freed_memory() -> None:
    """Stop glibc from handing each batch's activations back to the system.

    It adapts its thresholds to the largest block that was freed, up to 32 MiB. Without this,
    page faults take about a fifth of a small network's time.
    """
    torch.empty(31 * 1024**2, dtype=torch.uint8)
