"""One way of running a model: from a rendered batch to one row of outputs for each input."""

from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import torch
from torch.utils._pytree import tree_any_only, tree_map_only

from gammacert.criteria.criterion import Criterion, Rows
from gammacert.engine import devices
from gammacert.errors import StoppedError, describe
from gammacert.models.model import Model
from gammacert.pipeline.normalising import Normaliser

_USUAL_SLICES = 256


@dataclass(frozen=True, eq=False)
class Network:
    """Its defaults run the model as it was given. A faster back end changes the other fields."""

    model: Model
    criterion: Criterion
    device: torch.device
    rows: int | None = None
    """If set, every call has exactly so many inputs, and a short batch is padded."""
    batch_size: int | None = None
    """The user's choice of how many inputs make a batch."""
    rewritten: Callable[[torch.Tensor], Any] | None = None
    """What is called in place of the model's own `forward`."""
    memory_format: torch.memory_format = torch.contiguous_format
    name: str | None = None
    threads: int = 0
    """How many threads call it, so that the caller's own is free to prepare more batches."""
    batches: int = 1
    """How many usual batches it is handed at once."""

    @property
    def is_reference(self) -> bool:
        """Whether its answer for an input is that of the model itself, whatever the batch."""
        return self.rows == 1 or self.model.precision is not None

    @property
    def pads(self) -> bool:
        """Whether a short batch costs as much as a full one."""
        return self.rows not in (None, 1)

    @cached_property
    def reference(self) -> "Network":
        """The model exactly as the user gave it, on one input a call."""
        return self if self.is_reference else self.as_given(rows=1)

    @property
    def batches_ahead(self) -> int:
        """How many batches may be under way while the next is prepared."""
        return 2 * self.threads - 1 if self.threads else int(devices.is_accelerator(self.device))

    def batch_rows(self, values: int) -> int:
        """Return how many inputs of so many values each make a batch."""
        if fixed := (self.rows != 1 and self.rows) or self.batch_size:
            return fixed
        steps, multiple = self.model.preprocess, self.model.fixed_batch
        frames = steps.planes_per_input or _USUAL_SLICES
        rows = devices.batch_rows(self.device, values, frames, self.batches)
        return max(rows // multiple, 1) * multiple

    def as_given(self, rows: int | None) -> "Network":
        return Network(self.model, self.criterion, self.device, rows, self.batch_size)

    def with_(self, **changes: Any) -> "Network":
        return replace(self, **changes)

    @cached_property
    def normalised(self) -> Normaliser:
        return Normaliser(self.model.preprocess, self.device, self.memory_format)

    def __call__(self, batch: torch.Tensor) -> Rows:
        return self.on_normalised(self.normalised(batch))

    def on_normalised(self, batch: torch.Tensor) -> Rows:
        frames = self.normalised.rows_per_input
        size = self.rows if self.rows in (None, 1) else (self.rows or 1) * (frames or 1)
        parts = [self._call(part, size) for part in (batch.split(size) if size else [batch])]
        rows = parts[0] if len(parts) == 1 else joined(parts)
        return self.criterion.averaged(rows, frames) if frames else rows

    def _call(self, batch: torch.Tensor, size: int | None) -> Rows:
        count, name = len(batch), self.model.precision
        if size and count < size:
            shape, options = (size, *batch.shape[1:]), {"memory_format": self.memory_format}
            full = torch.empty(shape, dtype=batch.dtype, device=batch.device, **options)  # type: ignore[call-overload]
            full[:count], full[count:] = batch, batch[:1]
            batch = full
        halved = name in ("float16", "bfloat16")
        casts = torch.autocast(self.device.type, getattr(torch, name or "")) if halved else None
        try:
            with torch.inference_mode(), casts or nullcontext():
                outputs = (self.rewritten or self.model.forward)(batch)
        except SystemExit as error:
            message = f"The model tried to end the program ({describe(error)})."
            raise StoppedError(message) from error
        # A function may use an Apple GPU inside, which lacks the float64 that criteria work in.
        if tree_any_only(torch.Tensor, lambda one: one.is_mps, outputs):
            outputs = tree_map_only(torch.Tensor, lambda one: one.cpu(), outputs)
        return self.criterion.rows(outputs, len(batch))[:count]


def joined(parts: list[Rows]) -> Rows:
    if isinstance(parts[0], torch.Tensor):
        return torch.cat(parts)
    return [row for part in parts for row in part]
