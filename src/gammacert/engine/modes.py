"""Switch a module between eval and training mode, without starting a training job.

torch's `eval()` calls `train(False)` on every part of a module. Some classes, such as
Ultralytics' `YOLO`, use the name `train` for the method that trains them.
"""

import inspect
from contextlib import ExitStack, suppress

from torch.nn import Module

_LIBRARIES = ("torch.", "torchvision.", "timm.", "transformers.")
# The base class of transformers is skipped because its `train` fetches kernels from the Hub.
_SKIPPED = (Module.__module__, "transformers.modeling_utils")


def enter_eval_mode(module: Module, restore: ExitStack) -> None:
    """Put a module in eval mode until `restore` closes. No training job is ever started."""
    # A frozen TorchScript module has no mode at all.
    modes = {part: part.training for part in module.modules() if hasattr(part, "training")}
    if any(modes.values()):
        for part, training in modes.items():
            restore.callback(setattr, part, "training", training)
        _to_eval_mode(module, restore)


def _to_eval_mode(part: Module, restore: ExitStack) -> None:
    training = getattr(part, "training", False)
    if _is_users(part, "eval") and _needs_no_arguments(part):
        part.eval()
        part.training = False
        return
    # Such a `train` may swap a graph or clear a cache. It also calls that of every child.
    does_more = type(part).train.__module__ not in _SKIPPED
    if training and does_more and _only_switches(part):
        restore.callback(part.train, True)
        part.train(False)
    elif training:
        part.training = False
    for child in part.children():
        _to_eval_mode(child, restore)


def set_mode(module: Module, training: bool) -> None:
    """Set the mode for a step of gammacert's own training, in which `train(mode)` is honoured."""
    if _only_switches(module):
        # torch.export fixes the mode of its graph, and the model check tests that mode.
        with suppress(NotImplementedError):
            module.train(training)
            return
    for part in module.modules():
        part.training = training


def _is_users(part: Module, method: str) -> bool:
    """Whether this method of the part was written outside the libraries that gammacert knows."""
    return not str(getattr(getattr(type(part), method), "__module__", "")).startswith(_LIBRARIES)


def _only_switches(module: Module) -> bool:
    """Whether every `train` that a user wrote for its parts takes a mode first, as torch's does."""
    own = (part.train for part in module.modules() if _is_users(part, "train"))
    return all(list(inspect.signature(train).parameters)[:1] == ["mode"] for train in own)


def _needs_no_arguments(part: Module) -> bool:
    """Whether the part's `eval` can be called as torch's is. One that needs data is a job."""
    try:
        inspect.signature(part.eval).bind()
    except TypeError:
        return False
    return True
