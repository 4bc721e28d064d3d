"""A classifier together with its preprocessing."""

import hashlib
import inspect
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import torch

from gammacert.errors import UsageError
from gammacert.pipeline.preprocessing import Preprocess


@dataclass(frozen=True)
class Model:
    """All that stands between a transformed input and its class."""

    forward: Callable[[torch.Tensor], Any]
    """Takes a float32 batch, and returns one row of logits for each input."""
    prepare: Callable[[torch.Tensor], torch.Tensor] | None = None
    """Takes one (C, H, W) float32 image in [0, 1], after any resizing in `preprocess` and before
    its normalisation; or one (channels, samples) sound in [-1, 1], after any resampling. Either
    is on the CPU. A `Compose` of torchvision or albumentations gets an 8-bit image."""
    classes: Sequence[str] | None = None
    """The name of each output, in order. Labels are matched to these."""
    threshold: float | Sequence[float] | None = None
    """Above this, a single output is class 1, a finding is present or a pixel is marked. A
    multi-label model may have one for each output."""
    preprocess: Preprocess = field(default_factory=Preprocess)
    """The resizing, normalisation and layout that gammacert applies for the model."""
    name: str = ""
    """What reports call the model."""
    aliases: Sequence[Sequence[str]] = ()
    """Further names that each class answers to in labels."""
    source: str = ""
    """A digest or a version of what is behind `forward`, such as a weights file or an endpoint."""
    fixed_batch: int = 1
    """Batches are best a multiple of this."""
    imports: str | None = None
    """A digest of the user's own modules that the model's file imports, and of any model file
    that it loads through `load_model`."""
    task: str | None = None
    """What the outputs are, where they are known not to be class scores: "multi-label",
    "regression", "embedding", "detection" or "segmentation"."""
    quantised: bool = False
    """Whether it rounds inside, so that a batch's other rows can change its answer."""
    movable: bool = False
    """Whether gammacert may choose its device, and leave it there."""
    rewritable: bool = False
    """Whether it holds no user's code, and so may be rewritten, exported or run in threads."""
    layout_known: bool = False
    """Whether `preprocess.layout` is known to be right, so that no other is tried."""
    precision: str | None = None
    """A reduced precision under which it runs, and which makes it another model."""

    recipe: dict[str, Any] | None = None
    """The architecture and the settings from which a checkpoint can build it again."""
    smoothing: dict[str, Any] = field(default_factory=dict)
    """What it was trained under: the defaults for certifying and serving it."""
    trained_shape: Sequence[int] | None = None
    """The shape of the inputs that it was trained on, after the resizing, channels first."""
    hides_weights: bool | None = None
    """Whether its fingerprint misses its weights, as behind an endpoint. Loading works this out."""

    def __post_init__(self) -> None:
        if self.prepare is not None and self.preprocess.auto_gamma:
            raise UsageError(
                "auto_gamma needs values in [0, 1], and this model has a `prepare` step or a "
                "processor that may return others. Leave auto_gamma out, or do it in that step."
            )

    @property
    def module(self) -> torch.nn.Module:
        assert isinstance(self.forward, torch.nn.Module)
        return self.forward

    def with_steps(self, **changes: Any) -> "Model":
        return replace(self, preprocess=replace(self.preprocess, **changes))

    def as_built_here(self) -> "Model":
        """Mark the network as one that gammacert built, and that no caller's program holds."""
        return replace(self, movable=True, rewritable=True, layout_known=True)

    def describe_preprocessing(self) -> str:
        """Describe in words all the steps before the network."""
        return self.preprocess.described(self.prepare is not None)

    def class_names(self) -> list[Sequence[str]]:
        aliases = self.aliases or [()] * len(self.classes or ())
        return [(name, *more) for name, more in zip(self.classes or (), aliases, strict=True)]

    def fingerprint(self) -> str | None:
        """Digest the weights and the source. Return None for a function that shows neither."""
        tensors = [*_tensors(self.forward), *_tensors(self.prepare)]
        if not tensors and not self.source:
            return None
        digest = hashlib.sha256(self.source.encode())
        for tensor in tensors:
            dense = tensor.dequantize() if tensor.is_quantized else tensor.detach().to_dense()
            digest.update(str(tuple(dense.shape)).encode())
            digest.update(dense.cpu().reshape(-1).contiguous().view(torch.uint8).numpy().data)
        return digest.hexdigest()


def holders(function: object) -> list[object]:
    """List what may hold a callable's weights: itself, its object, or what it refers to by name."""
    if inspect.isfunction(function):
        names = inspect.getclosurevars(function)
        return [value for _, value in sorted({**names.globals, **names.nonlocals}.items())]
    return [getattr(function, "__self__", function)]


def has_parameters(function: object) -> bool:
    modules = (one for one in holders(function) if isinstance(one, torch.nn.Module))
    return any(next(module.parameters(), None) is not None for module in modules)


def _tensors(function: object) -> Iterator[torch.Tensor]:
    for holder in holders(function):
        values = holder.state_dict().values() if isinstance(holder, torch.nn.Module) else [holder]
        yield from (value for value in values if isinstance(value, torch.Tensor))
