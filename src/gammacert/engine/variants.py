"""One input's transformed copies, made by table look-up and prepared for the network."""

from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property
from typing import Any

import numpy as np
import PIL.Image
import torch
from numpy.typing import NDArray

from gammacert.data.inputs import Image
from gammacert.errors import InputError, describe
from gammacert.methods.search import Facts, Histogram, Noise, Query
from gammacert.models.model import Model
from gammacert.models.preprocessing import Preprocess
from gammacert.theory.distributions import Floats
from gammacert.transforms.gamma import Gamma

_PART = 1 << 20


class Variants:
    """The input is held as its distinct values in [0, 1], and each pixel's index into them.

    A pass then costs one power for each distinct value, in float64, however many pixels there are.
    """

    def __init__(self, image: Image, model: Model, transform: Gamma, device: torch.device) -> None:
        self._model, self._transform, self._device = model, transform, device
        self._steps, self._full_scale = model.preprocess, image.full_scale
        _check_depth(image, self._steps)
        levels, counts, self._index = distinct_levels(image)
        if self._steps.channels == 1 and self._index.shape[2] == 3:
            if (self._index != self._index[..., :1]).any():
                raise InputError(
                    "The model takes grey images, and this one has colour. Convert it as your "
                    "pipeline does, beforehand or in the model's `prepare`."
                )
            counts, self._index = counts // 3, self._index[..., :1]
        # Noise, and the error that it must cover, are the same however a grey picture is stored.
        self._shape = (*self._index.shape[:2], self._steps.channels or self._index.shape[2])
        counts = counts * (self._shape[2] // self._index.shape[2])
        self._values: Floats = levels.astype(float) / image.full_scale
        histogram = Histogram(levels, counts, image.full_scale) if image.integer else None
        self.facts = Facts(*transform.composable(self._values), self._index.shape[:2], histogram)
        self.nbytes = 5 * self._index.size + self._values.nbytes
        self.values_per_copy = len(levels) if self._steps.resize else self._index.size
        """The most values that one pass holds in a batch before the model's own `prepare`."""

    def prepared(self, query: Query, start: int, stop: int) -> torch.Tensor:
        """Part of a query as a float32 batch on the device, not yet normalised."""
        if query.stored is None:
            tables = self._transform.apply(self._values, query.factors[start:stop, None])
        else:
            tables = query.stored[start:stop] / self._full_scale
        pixels = self._look_up(tables) if query.noise is None else self._noisy(tables, query.noise)
        batch = (pixels.div_(255) if self._steps.eight_bit else pixels).permute(0, 3, 1, 2)
        batch = batch.expand(-1, self._shape[2], -1, -1).contiguous(
            memory_format=torch.channels_last
        )
        if self._model.prepare is None:
            size = self._steps.size
            if size is not None and tuple(batch.shape[2:]) != size:
                raise InputError(
                    "The model takes {} x {} images, and this one is {} x {}. Give its resizing "
                    "with --preprocess.".format(*size, *batch.shape[2:])
                )
            return batch
        try:
            copies = [torch.as_tensor(self._model.prepare(one)) for one in batch]
            return torch.stack(copies).to(self._device)
        except Exception as error:
            raise InputError(f"The model's `prepare` failed ({describe(error)}).") from error

    def as_image(self, query: Query) -> Image:
        """The transformed input of a one-pass query, before any preparation."""
        if query.stored is None:
            return Image(self._transform.apply(self._values, query.factors[0])[self._index], 1)
        table = query.stored[0].astype(np.min_scalar_type(self._full_scale))
        return Image(table[self._index], self._full_scale)

    def _look_up(self, tables: Floats) -> torch.Tensor:
        if self._steps.eight_bit:
            tables = np.rint(tables * 255)
        if self._steps.resize is not None:
            # Pillow works on one core, but lets other threads run meanwhile.
            with ThreadPoolExecutor(min(torch.get_num_threads(), 8)) as pool:
                each = pool.map if self._index.size > _PART // 4 else map
                return self._on_device(each(self._resized_copy, tables))
        rows = torch.from_numpy(tables.astype(np.float32)).to(self._device)
        return rows.index_select(1, self._flat_index).view(len(rows), *self._index.shape)

    def _resized_copy(self, table: Floats) -> NDArray[Any]:
        return _resize(self._pictures(table), self._steps)

    def _noisy(self, tables: Floats, noise: Noise) -> torch.Tensor:
        def copy(table: NDArray[np.float32]) -> NDArray[Any]:
            pixels = noise.rng.standard_normal(self._shape, np.float32)
            pixels *= noise.std
            pixels += table.take(self._index)
            if self._steps.eight_bit:
                pixels = np.rint(pixels.clip(0, 1) * 255).astype(np.uint8)
            return _resize(_as_pictures(pixels), self._steps) if self._steps.resize else pixels

        return self._on_device(map(copy, tables.astype(np.float32)))

    def _on_device(self, copies: Iterable[NDArray[Any]]) -> torch.Tensor:
        return torch.from_numpy(np.stack(list(copies))).to(self._device).float()

    def _pictures(self, table: Floats) -> Iterator[PIL.Image.Image]:
        if not self._steps.eight_bit:
            return _as_pictures(table.astype(np.float32)[self._index])
        if self._index.dtype != np.uint8:
            return _as_pictures(table.astype(np.uint8)[self._index])
        entries = np.resize(table.astype(np.uint8), 256).tolist()
        return iter([self._index_picture.point(entries * self._index.shape[2])])

    @cached_property
    def _index_picture(self) -> PIL.Image.Image:
        return next(_as_pictures(self._index))

    @cached_property
    def _flat_index(self) -> torch.Tensor:
        return torch.from_numpy(self._index.astype(np.int32).reshape(-1)).to(self._device)


def _check_depth(image: Image, steps: Preprocess) -> None:
    if steps.assumes_eight_bit and image.full_scale > 255:
        raise InputError(
            "This image has more than 8 bits. In the --preprocess file, say eight_bit = false if "
            "your pipeline resizes at full depth, or eight_bit = true if it rounds first."
        )


def distinct_levels(image: Image) -> tuple[NDArray[Any], NDArray[np.int64], NDArray[Any]]:
    """The sorted levels that occur, how often they do, and each pixel's place among them."""
    if not image.integer:
        levels, index, counts = np.unique(image.pixels, return_inverse=True, return_counts=True)
        index = index.astype(np.min_scalar_type(len(levels) - 1))
        return levels, counts, index.reshape(image.pixels.shape)
    flat = image.pixels.reshape(-1)
    # In parts, because NumPy widens whatever it counts or indexes with to 64 bits.
    parts = [flat[at : at + _PART] for at in range(0, flat.size, _PART)]
    counts = np.sum([np.bincount(part, minlength=image.full_scale + 1) for part in parts], 0)
    levels = np.flatnonzero(counts)
    places = ((counts > 0).cumsum() - 1).astype(np.min_scalar_type(len(levels) - 1))
    index = np.concatenate([places.take(part) for part in parts])
    return levels, counts[levels], index.reshape(image.pixels.shape)


def _as_pictures(pixels: NDArray[Any]) -> Iterator[PIL.Image.Image]:
    """PIL holds 8-bit colour in one image, and floats only one channel at a time."""
    if pixels.dtype == np.uint8 and pixels.shape[2] == 3:
        return iter([PIL.Image.fromarray(pixels)])
    return (PIL.Image.fromarray(plane) for plane in np.moveaxis(pixels, 2, 0))


def _resize(pictures: Iterator[PIL.Image.Image], steps: Preprocess) -> NDArray[Any]:
    assert steps.resize is not None
    try:
        return np.dstack([np.asarray(steps.resize.apply(picture)) for picture in pictures])
    except (ValueError, MemoryError) as error:
        raise InputError(f"The image cannot be resized ({describe(error)}).") from error


def resized(image: Image, steps: Preprocess) -> Image:
    """The image as the model's resizing leaves it."""
    pixels = image.pixels
    if steps.resize is None:
        return image
    _check_depth(image, steps)
    if not steps.eight_bit:
        pixels = (pixels / np.float32(image.full_scale)).astype(np.float32, copy=False)
        # Some resamplers overshoot, and gamma is not defined below 0.
        return Image(_resize(_as_pictures(pixels), steps).clip(0, 1), 1, image.picture)
    if image.full_scale != 255:
        pixels = np.rint(pixels / image.full_scale * 255).astype(np.uint8)
    return Image(_resize(_as_pictures(pixels), steps), 255, image.picture)
