"""An image's or a clip's copies under a pointwise transformation, made by table look-up."""

import math
from dataclasses import replace
from functools import cached_property, reduce
from typing import Any

import numpy as np
import PIL.Image
from numpy.typing import NDArray

from gammacert.data.signals import Image
from gammacert.errors import InputError
from gammacert.pipeline.media import pixels
from gammacert.pipeline.queries import Histogram, InputInfo, Query
from gammacert.pipeline.resizing import as_pictures
from gammacert.pipeline.sources.compression import compressed, stays_in_pillow
from gammacert.pipeline.sources.source import Source, Treatment
from gammacert.pipeline.transforms.transform import Pointwise
from gammacert.theory.distributions import Floats
from gammacert.theory.intervals import Interval
from gammacert.theory.quantisation import Staircase, rounded

EIGHT_BIT_VALUES = np.arange(256) / 255
_PART = 1 << 20
# Pillow's look-up is the faster for each value, but spends 60 microseconds on reading the table.
_FEW_VALUES = 30_000


class TableSource(Source):
    """Holds the image as a list of `values` in [0, 1], and each pixel's `index` into that list.

    A pass then transforms each value once, in float64, however many pixels there are. Its table
    has one row, or one for each channel. An 8-bit image is its own index, into all 256 levels.
    """

    transform: Pointwise

    def __init__(self, image: Image, treatment: Treatment) -> None:
        super().__init__(image, treatment)
        self._full_shape = pixels.full_shape(image, self.steps)
        self._levels, self._counts, self.index = distinct_levels(image)
        self.values: Floats = self._levels / image.full_scale
        self._present: Any = slice(None)
        """The places among `values` of those that occur."""
        if image.pixels.dtype == np.uint8:
            self.values, self._present = EIGHT_BIT_VALUES, self._levels
        if self.transform.per_channel:
            if self._full_shape[-1] != 3:
                raise InputError("`--per-channel` needs colour, and this is grey. Leave it out.")
            self.index = np.ascontiguousarray(np.broadcast_to(self.index, self._full_shape))

    @cached_property
    def info(self) -> InputInfo:
        image, repeats = self.signal, self._full_shape[-1] // self.signal.shape[-1]
        histogram = Histogram(self._levels, self._counts * repeats, image.full_scale)
        info = self.transform.info(self.values[self._present], 0)
        if self.transform.per_channel:
            planes = np.moveaxis(self.index, -1, 0)
            occur = (np.bincount(one.ravel(), minlength=len(self.values)) > 0 for one in planes)
            sides = tuple(self.transform.info(self.values[one], 0).composable for one in occur)
            info = replace(info, composable=Interval.common(sides), channels=sides)
        found = {"histogram": histogram} if image.integer else {"floating": True}
        return replace(info, size=image.shape[-3:-1], **found)

    @property
    def nbytes(self) -> int:
        return 9 * min(self.index.size, _PART) + 4 * self.index.size + self.values.nbytes

    @property
    def values_per_copy(self) -> int:
        return max(0 if self.steps.resize else math.prod(self._full_shape), len(self.values))

    @property
    def works_copy_by_copy(self) -> bool:
        return self.steps.resize is not None or self.treatment.storage.lossy

    @property
    def size(self) -> tuple[int, int]:
        return self._full_shape[-3], self._full_shape[-2]

    @property
    def planar_shape(self) -> tuple[int, ...]:
        """The shape of a copy before any resize, channels first."""
        return (*self._full_shape[:-3], self._full_shape[-1], *self.size)

    @cached_property
    def shape(self) -> tuple[int, ...]:
        return self.planar_shape if self.steps.resize is None else super().shape

    @cached_property
    def _staircase(self) -> Staircase | None:
        rounding = self.treatment.rounding
        if not (rounding and self.transform.has_staircase):
            return None
        return self.transform.staircase(self.info, rounding)

    def is_table(self, query: Query) -> bool:
        """Whether a look-up gives what the model's pipeline receives."""
        return query.original or not self.treatment.storage.lossy

    def is_rounded(self, query: Query) -> bool:
        rounds = self.treatment.rounding is not None and self.signal.integer
        return not query.original and (rounds or query.tables is not None)

    def tables(self, query: Query, start: int, stop: int) -> Floats:
        """Return the tables as (passes, 1 or 3, values), in shares of full scale."""
        if query.original:
            return np.broadcast_to(self.values, (stop - start, 1, len(self.values)))
        if self.is_rounded(query):
            return self.stored_levels(query, start, stop) / self.signal.full_scale
        return self.transform.tables(self.values, query.factors[start:stop])

    def stored_levels(self, query: Query, start: int, stop: int) -> NDArray[Any]:
        """Return the tables of a query that is rounded, as levels."""
        factors, values = query.factors[start:stop], self.values[self._present]
        if query.tables is not None:
            levels: NDArray[Any] = query.tables[start:stop, None]
        elif self._staircase is not None:
            levels = self._staircase.at_each(factors.ravel()).reshape(len(factors), -1, len(values))
        else:
            shares = self.transform.tables(values, factors).clip(0, 1)
            levels = rounded(shares, self.signal.full_scale, self.treatment.rounding or "nearest")
        levels = levels.astype(self.signal.pixels.dtype)
        if isinstance(self._present, slice):
            return levels
        # No pixel reads the entry of a level that does not occur, so a neighbour's fills it.
        return levels.take(self._present.searchsorted(np.arange(256)), axis=-1, mode="clip")

    def changed(self, query: Query, row: int = 0) -> Image:
        if not self.is_rounded(query):
            return Image(self._look_up(self.tables(query, row, row + 1)[0]), 1)
        table = self.stored_levels(query, row, row + 1)[0]
        return replace(self.signal, pixels=self._look_up(table))

    def prepared(self, query: Query, start: int, stop: int) -> NDArray[Any]:
        if self.is_rounded(query) and stays_in_pillow(self, query):
            changed = map(self._photo, self.stored_levels(query, start, stop))
            return compressed(self, changed, query, start)
        if query.noise is not None or not self.is_table(query):
            return super().prepared(query, start, stop)
        tables = pixels.at_model_depth(self.tables(query, start, stop), 1, self.steps)
        if self.steps.resize is not None:
            return np.stack(list(map(self._resized, tables)))
        flat = pixels.as_shares(tables).reshape(len(tables), -1)
        return flat.take(self._planar_index[tables.shape[1]], axis=1, mode="wrap")

    def _photo(self, table: NDArray[np.uint8]) -> PIL.Image.Image:
        if self.index.size > _FEW_VALUES or len(table) > 1:
            return self._pictures(table)[0]
        return PIL.Image.frombytes("RGB", self.size[::-1], table[0].take(self.index).tobytes())

    @cached_property
    def _planar_index(self) -> dict[int, NDArray[np.intp]]:
        """The index, channels first, into a flattened table, by that table's number of rows."""
        found = {1: np.empty(self.planar_shape, np.intp)}
        found[1][...] = np.moveaxis(self.index, -1, -3)
        if self.transform.per_channel:
            found[3] = found[1] + np.arange(3)[:, None, None] * len(self.values)
        return found

    def _resized(self, table: NDArray[Any]) -> NDArray[Any]:
        if not table.dtype == self.index.dtype == np.uint8:
            return pixels.for_network(pixels.resize(self._look_up(table), self.steps), self.steps)
        frames = [pixels.resize_pictures([one], self.steps) for one in self._pictures(table)]
        return pixels.for_network(
            np.stack(frames) if self.signal.is_clip else frames[0], self.steps
        )

    def _look_up(self, table: NDArray[Any]) -> NDArray[Any]:
        if table.dtype == self.index.dtype == np.uint8:
            return np.stack(self._pictures(table)).reshape(self.index.shape)
        return table[0][self.index] if len(table) == 1 else table[np.arange(3), self.index]

    def _pictures(self, table: NDArray[np.uint8]) -> list[Any]:
        """For 8 bits, Pillow's look-up is several times as fast as NumPy's."""
        entries = np.zeros((self.index.shape[-1], 256), np.uint8)
        entries[:, : table.shape[1]] = table
        return [picture.point(entries.ravel().tolist()) for picture in self._index_pictures]

    @cached_property
    def _index_pictures(self) -> list[PIL.Image.Image]:
        frames = self.index.reshape(-1, *self.index.shape[-3:])
        return [next(as_pictures(frame)) for frame in frames]


def distinct_levels(image: Image) -> tuple[NDArray[Any], NDArray[np.int64], NDArray[Any]]:
    """Return the sorted levels that occur, how often they do, and the index of each pixel."""
    if not image.integer:
        levels, index, counts = np.unique(image.pixels, return_inverse=True, return_counts=True)
        index = index.astype(np.min_scalar_type(len(levels) - 1))
        return levels.astype(float), counts, index.reshape(image.shape)
    flat = image.pixels.reshape(-1)
    # In parts, because NumPy widens whatever it counts or indexes with to 64 bits.
    parts = [flat[at : at + _PART] for at in range(0, flat.size, _PART)]
    counts = reduce(np.add, (np.bincount(part, minlength=image.full_scale + 1) for part in parts))
    levels = counts.nonzero()[0]
    if flat.dtype == np.uint8:
        return levels, counts[levels], image.pixels
    places = ((counts > 0).cumsum() - 1).astype(np.min_scalar_type(len(levels) - 1))
    index = np.concatenate([places.take(part) for part in parts])
    return levels, counts[levels], index.reshape(image.shape)
