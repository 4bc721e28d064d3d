"""Training inputs, decoded and resized or resampled once."""

import hashlib
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import IO, Any, Self

import numpy as np
import torch
from numpy.typing import NDArray

from gammacert.data.inputs import Dataset
from gammacert.data.labels import Labelling
from gammacert.data.signals import Signal
from gammacert.engine import devices
from gammacert.errors import InputError, UnreadableError, UsageError
from gammacert.models.model import Model
from gammacert.pipeline.media.registry import medium_for, medium_of
from gammacert.training.media import practice_for

Rows = NDArray[np.int64]
_FULL_SCALE = 65535


@dataclass(frozen=True)
class Examples:
    """The inputs lie in a scratch file, channels last, so that memory does not limit them."""

    values: NDArray[Any]
    labels: NDArray[np.int64]
    digest: str
    skipped: list[str]
    """The inputs that could not be decoded, with the cause."""
    resident: torch.Tensor | None = None
    """All the values, on the device."""

    @property
    def shape(self) -> list[int]:
        """The shape of one input in a batch."""
        return [self.values.shape[-1], *self.values.shape[1:-1]]

    def kept_on(self, device: torch.device) -> Self:
        """Put the values on an accelerator, if they leave most of its memory to the network."""
        room, _ = devices.memory_for_inputs(device)
        if not devices.is_accelerator(device) or self.values.nbytes > room:
            return self
        return replace(self, resident=torch.tensor(_for_torch(self.values), device=device))

    def batch(self, rows: Rows, device: torch.device) -> tuple[torch.Tensor, torch.Tensor]:
        """Return float32 shares, channels first, and labels. It never waits for the device."""
        if self.resident is None:
            values = devices.upload(_for_torch(self.values[rows]), device)
        else:
            values = self.resident.index_select(0, devices.upload(rows, device))
        if not values.is_floating_point():
            values = (values.int() & _FULL_SCALE).float().div_(_FULL_SCALE)
        return values.movedim(-1, 1), devices.upload(self.labels[rows], device)


def _for_torch(values: NDArray[Any]) -> NDArray[Any]:
    """Few of torch's operations take uint16, so its bits travel as int16."""
    return values.view(np.int16) if values.dtype == np.uint16 else values


def collect(
    dataset: Dataset,
    model: Model,
    labelling: Labelling,
    file: IO[bytes],
    on_input: Callable[[], None],
    keep: Callable[[Signal], None],
) -> Examples:
    """Read all inputs into `file`. `keep` is handed each readable one as it was decoded."""
    labels: list[int | None] = []
    skipped, digest, example = [], hashlib.sha256(), np.empty(0)
    for one in dataset.inputs():
        on_input()
        try:
            label, signal = labelling.index(one.label), one.load()
            example = _example(signal, model, example.shape if labels else None)
            keep(signal)
        except UnreadableError as error:
            skipped.append(f"{one.id}: {error}")
            continue
        except InputError as error:
            raise UsageError(f"Input {one.id}: {error.message}") from None
        content = example.tobytes()
        file.write(content)
        digest.update(content + ascii(label).encode())
        labels.append(label)
    if len(labels) < 2:
        raise UsageError(f"Training needs at least 2 readable inputs. {' '.join(skipped[:1])}")
    file.flush()
    values = np.memmap(file, example.dtype, "r", shape=(len(labels), *example.shape))
    return Examples(values, np.array(labels, np.int64), digest.hexdigest(), skipped)


def _example(signal: Signal, model: Model, shape: tuple[int, ...] | None) -> NDArray[Any]:
    medium, taken = medium_of(signal), medium_for(model.preprocess)
    if medium.axes != taken.axes:
        raise InputError(f"The model takes {taken.name}s, and this is not one.")
    example = practice_for(medium).example(signal, model.preprocess)
    if shape not in (None, example.shape):
        raise InputError(
            f"Its shape is {example.shape}, the others' is {shape}, and a batch needs one. With "
            "`--preprocess`, give the `size` and `crop` of an image, or the `length` of a sound."
        )
    return example
