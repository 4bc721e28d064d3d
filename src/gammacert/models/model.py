"""A classifier together with its preprocessing."""

import hashlib
import inspect
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import torch

from gammacert.models.preprocessing import Preprocess


@dataclass(frozen=True)
class Model:
    """All that stands between a transformed input and its class.

    `forward` takes a float32 batch and returns one row of logits for each input. `prepare`, if
    given, takes one (C, H, W) float32 image in [0, 1], after any resizing in `preprocess` and
    before its normalisation; or one (channels, samples) sound in [-1, 1], after any resampling.
    With a `threshold`, the output is one column, and the class is 1 where that is above it.
    """

    forward: Callable[[torch.Tensor], Any]
    prepare: Callable[[torch.Tensor], torch.Tensor] | None = None
    classes: Sequence[str] | None = None
    threshold: float | None = None
    preprocess: Preprocess = field(default_factory=Preprocess)
    name: str = ""
    aliases: Sequence[Sequence[str]] = ()
    """Further names that each class answers to in labels."""
    source: str = ""
    """A digest of the code or file behind `forward`, for what its tensors do not show."""
    fixed_batch: int = 1
    """Batches are best a multiple of this."""
    loaded: bool = False
    """Whether gammacert built it, and so may choose its device."""
    precision: str | None = None
    """A reduced precision under which it runs, and which makes it another model."""

    recipe: dict[str, Any] | None = None
    """The architecture and the settings from which a checkpoint can build it again."""
    smoothing: dict[str, Any] = field(default_factory=dict)
    """What it was trained under: the defaults for certifying and serving it."""

    @property
    def module(self) -> torch.nn.Module:
        assert isinstance(self.forward, torch.nn.Module)
        return self.forward

    def with_steps(self, **changes: Any) -> "Model":
        return replace(self, preprocess=replace(self.preprocess, **changes))

    def class_names(self) -> list[Sequence[str]]:
        aliases = self.aliases or [()] * len(self.classes or ())
        return [(name, *more) for name, more in zip(self.classes or (), aliases, strict=True)]

    def fingerprint(self) -> str | None:
        """None for a function about which nothing is known but what it returns."""
        tensors = [*_tensors(self.forward), *_tensors(self.prepare)]
        if not tensors and not self.source:
            return None
        digest = hashlib.sha256(self.source.encode())
        for tensor in tensors:
            dense = tensor.dequantize() if tensor.is_quantized else tensor.detach().to_dense()
            digest.update(str(tuple(dense.shape)).encode())
            digest.update(dense.cpu().reshape(-1).contiguous().view(torch.uint8).numpy().data)
        return digest.hexdigest()


def _tensors(function: Any) -> Iterator[torch.Tensor]:
    """Of a module, of a method's module, or of what a function refers to by name."""
    holders = [getattr(function, "__self__", function)]
    if inspect.isfunction(function):
        names = inspect.getclosurevars(function)
        holders = [value for _, value in sorted({**names.globals, **names.nonlocals}.items())]
    for holder in holders:
        values = holder.state_dict().values() if isinstance(holder, torch.nn.Module) else [holder]
        yield from (value for value in values if isinstance(value, torch.Tensor))
