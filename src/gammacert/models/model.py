"""A classifier together with its preprocessing."""

import hashlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import torch

from gammacert.models.preprocessing import Preprocess


@dataclass(frozen=True)
class Model:
    """All that stands between a transformed image and its class.

    `forward` takes a float32 batch and returns one row of logits for each input. `prepare`, if
    given, takes one (C, H, W) float32 image in [0, 1], after any resizing in `preprocess` and
    before its normalisation. With a `threshold`, the output is one column, and the class is 1
    where that is above the threshold.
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

    def with_steps(self, **changes: Any) -> "Model":
        return replace(self, preprocess=replace(self.preprocess, **changes))

    def class_names(self) -> list[Sequence[str]]:
        aliases = self.aliases or [()] * len(self.classes or ())
        return [(name, *more) for name, more in zip(self.classes or (), aliases, strict=True)]

    def fingerprint(self) -> str:
        described = self.source, str(self.preprocess), self.threshold, self.prepare is None
        digest = hashlib.sha256(ascii(described).encode())
        if isinstance(self.forward, torch.nn.Module):
            for name, value in sorted(self.forward.state_dict().items()):
                if isinstance(value, torch.Tensor):
                    value = value.dequantize() if value.is_quantized else value.to_dense()
                    digest.update(f"{name}{tuple(value.shape)}".encode())
                    digest.update(
                        value.cpu().reshape(-1).contiguous().view(torch.uint8).numpy().data
                    )
        return digest.hexdigest()
