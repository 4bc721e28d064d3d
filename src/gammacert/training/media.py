"""What training does differently for pictures and for sounds."""

import math
from collections.abc import Callable
from contextlib import suppress
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray

from gammacert.data.inputs import Dataset
from gammacert.data.signals import Image, Sound
from gammacert.errors import InputError
from gammacert.pipeline.media import pixels
from gammacert.pipeline.media.medium import Medium
from gammacert.pipeline.media.registry import IMAGES, SOUNDS, medium_of
from gammacert.pipeline.preprocessing import Preprocess


class Practice(NamedTuple):
    """How models of one medium are usually trained."""

    architecture: str
    """What is built from scratch."""
    example: Callable[[Any, Preprocess], NDArray[Any]]
    """Resizes or resamples an input, and gives it channels last, as uint16 levels or as floats."""
    jitter: Callable[[torch.Tensor, bool], torch.Tensor]
    """The usual augmentation of a batch, which may be told to flip."""
    typical_steps: Callable[[Dataset, dict[str, Any]], dict[str, Any]] = lambda _, given: given
    """Adds to the given preprocessing keys those that a new model takes from its data."""


def practice_for(medium: Medium[Any]) -> Practice:
    """Clips and volumes are trained on as still images, by their middle plane."""
    return _PRACTICES.get(medium, _PRACTICES[IMAGES])


def _picture(image: Image, steps: Preprocess) -> NDArray[Any]:
    image = pixels.conformed(IMAGES.resized(pixels.middle_plane(image), steps), steps)
    pixels.check_fits(image.shape[:2], steps)
    levels = np.rint(image.pixels * np.float32(65535 / image.full_scale)).astype(np.uint16)
    return np.broadcast_to(levels, pixels.full_shape(image, steps))


def _shifted(batch: torch.Tensor, flip: bool) -> torch.Tensor:
    """Shift each image by up to an eighth, and with `flip` mirror half of them."""
    (count, _, height, width), device = batch.shape, batch.device

    def places(side: int) -> torch.Tensor:
        shifts = torch.randint(-(side // 8), side // 8 + 1, (count, 1), device=device)
        # Reflected at the edges, since black borders would not respond to gamma.
        return side - 1 - (side - 1 - (torch.arange(side, device=device) + shifts).abs()).abs()

    rows, columns = places(height), places(width)
    mirrored = torch.rand(count, 1, device=device) < 0.5 * flip
    columns = torch.where(mirrored, columns.flip(1), columns)
    rows += torch.arange(count, device=device)[:, None] * height
    flat = batch.permute(0, 2, 3, 1).reshape(count * height * width, -1)
    moved = flat.index_select(0, (rows[..., None] * width + columns[:, None]).flatten())
    return moved.view(count, height, width, -1).permute(0, 3, 1, 2)


def _samples(sound: Sound, steps: Preprocess) -> NDArray[Any]:
    return SOUNDS.prepared(sound, steps).clip(-1, 1).T


def _delayed(batch: torch.Tensor, flip: bool) -> torch.Tensor:
    """Delay each sound by up to a tenth of its length."""
    (count, _, length), device = batch.shape, batch.device
    windows = torch.nn.functional.pad(batch, (length // 10, 0)).unfold(2, length, 1)
    delays = torch.randint(length // 10 + 1, (count,), device=device)
    return windows[torch.arange(count, device=device), :, delays]


def _rate_and_length(dataset: Dataset, given: dict[str, Any]) -> dict[str, Any]:
    """Take the data's rate, up to 16 kHz, and the whole seconds that hold 9 in 10 sounds."""
    rates, seconds = [], []
    for one in islice(dataset.inputs(), 0, None, max(1, (dataset.size or 0) // 200)):
        with suppress(InputError):
            sound: Any = one.load()
            if medium_of(sound) is SOUNDS:
                rates.append(sound.rate)
                seconds.append(sound.shape[1] / sound.rate)
    rate = given.get("sample_rate") or min(max(rates, default=16000), 16000)
    length = rate * min(math.ceil(np.quantile(seconds or [1], 0.9)), 30)
    return {"sample_rate": rate, "length": length} | given


_PRACTICES: dict[Medium[Any], Practice] = {
    IMAGES: Practice("cifar-resnet20", _picture, _shifted),
    SOUNDS: Practice("audio-logmel", _samples, _delayed, _rate_and_length),
}
