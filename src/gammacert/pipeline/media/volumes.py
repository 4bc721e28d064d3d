"""Volumes. Work on one goes slice by slice, so that no whole copy is held in float64."""

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from gammacert.data.signals import Image, Volume
from gammacert.errors import InputError
from gammacert.pipeline.media.images import Images, WholeImageSource, checked
from gammacert.pipeline.media.pixels import conformed, full_shape
from gammacert.pipeline.media.tables import TableSource
from gammacert.pipeline.preprocessing import Preprocess
from gammacert.pipeline.queries import Histogram, InputInfo, Query
from gammacert.pipeline.sources import Source
from gammacert.pipeline.transforms.transform import Pointwise
from gammacert.theory.intervals import Interval

if TYPE_CHECKING:
    from gammacert.pipeline.pipeline import Pipeline


class VolumeSource(Source):
    """Transforms each slice as an image of its own."""

    def __init__(self, volume: Volume, pipeline: "Pipeline") -> None:
        super().__init__(volume, pipeline)
        if isinstance(self.transform, Pointwise):
            # A contrast turns about the mean of the whole volume.
            tall = Image(volume.pixels.reshape(-1, *volume.shape[2:]), volume.full_scale)
            self.transform = self.transform.fitted(tall)

    def _opened(self, place: int) -> Source:
        source = WholeImageSource(self.signal.slice(place), self.pipeline)
        source.transform = self.transform
        return source

    @cached_property
    def info(self) -> InputInfo:
        each = [self._opened(place).info for place in range(self.signal.shape[0])]
        below = max(each, key=lambda one: one.composable.lower)
        above = min(each, key=lambda one: one.composable.upper)
        common = Interval(below.composable.lower, above.composable.upper)
        return replace(below, composable=common, limits=(below.limits[0], above.limits[1]))

    @property
    def nbytes(self) -> int:
        return self.signal.pixels.nbytes

    @cached_property
    def shape(self) -> tuple[int, ...]:
        return (self.signal.shape[0], *self.prepared_slices(Query.of_original(), 0)(0).shape)

    def _changed_slices(self, query: Query, row: int) -> Callable[[int], Image]:
        return lambda place: _narrowed(self._opened(place).changed(query, row))

    def changed(self, query: Query, row: int = 0) -> Volume:
        return _of_slices(self._changed_slices(query, row), self.signal)

    def prepared_slices(self, query: Query, row: int) -> Callable[[int], NDArray[Any]]:
        """A function that makes any one slice of this pass, as `prepared` would."""
        if query.original or self.pipeline.storage.lossy:
            whole: Any = self.stored(query, row)
            slice_at = whole.slice
        else:
            slice_at = self._changed_slices(query, row)
        return lambda place: self.medium.prepared(slice_at(place), self.steps, query.noise)

    def prepared(self, query: Query, start: int, stop: int) -> NDArray[Any]:
        copies = np.empty((stop - start, *self.shape), np.float32)
        for row, copy in enumerate(copies, start):
            slice_at = self.prepared_slices(query, row)
            for place in range(len(copy)):
                copy[place] = slice_at(place)
        return copies


class _TableVolumeSource(VolumeSource):
    """For integers and a pointwise transformation, which need act only on each level once."""

    def __init__(self, volume: Volume, pipeline: "Pipeline") -> None:
        super().__init__(volume, pipeline)
        counts = np.zeros(volume.full_scale + 1, np.int64)
        for plane in volume.pixels:
            counts += np.bincount(plane.ravel(), minlength=len(counts))
        levels = np.flatnonzero(counts)
        repeats = full_shape(volume, self.steps)[-1] // volume.shape[-1]
        self._histogram = Histogram(levels, counts[levels] * repeats, volume.full_scale)
        strip = Image(levels.astype(volume.pixels.dtype)[None, :, None], volume.full_scale)
        self._strip = TableSource(strip, pipeline)
        """An image that holds each level once."""
        self._strip.transform = self.transform  # type: ignore[assignment]

    @cached_property
    def info(self) -> InputInfo:
        return replace(self._strip.info, histogram=self._histogram, size=self.signal.shape[1:3])

    def _changed_slices(self, query: Query, row: int) -> Callable[[int], Image]:
        strip = _narrowed(self._strip.changed(query, row))
        table = np.zeros(self.signal.full_scale + 1, strip.pixels.dtype)
        table[self._histogram.levels] = strip.pixels.ravel()
        return lambda place: Image(table.take(self.signal.pixels[place]), strip.full_scale)


def _narrowed(image: Any) -> Image:
    return image if image.integer else replace(image, pixels=image.pixels.astype(np.float32))


def _of_slices(slice_at: Callable[[int], Image], like: Any) -> Volume:
    return Volume.stacked(map(slice_at, range(like.shape[0])), like.shape[0], like.affine)


class Volumes(Images):
    name = "volume"

    def open(self, signal: Any, pipeline: "Pipeline") -> Source:
        self.check_transform(pipeline.transform)
        by_table = signal.integer and isinstance(pipeline.transform, Pointwise)
        volume: Any = conformed(signal, pipeline.steps_after_stage)
        return checked((_TableVolumeSource if by_table else VolumeSource)(volume, pipeline))

    def preprocess(self) -> Preprocess:
        return Preprocess(volume=True)

    def check_size(self, signal: Image, steps: Preprocess) -> None:
        super().check_size(_middle(signal), steps)

    def check_transform(self, transform: Any) -> None:
        if transform.per_channel:
            raise InputError("A volume has one factor. Leave out `--per-channel`.")
        if transform.reads_whole_image and not isinstance(transform, Pointwise):
            raise InputError(
                "Among these changes, contrast cannot take a volume's mean. Use contrast:0.5."
            )

    def pinned(self, signal: Image, steps: Preprocess) -> dict[str, Any]:
        return super().pinned(signal, steps) | {"volume": True}

    def probe(self, signal: Image, steps: Preprocess) -> Image:
        one_slice = replace(signal, pixels=_middle(signal).pixels[None])
        return one_slice if steps.by_slice else signal

    def matched(self, decoded: Any, like: Any, steps: Preprocess) -> Image:
        found = super().matched(decoded, like, steps)
        return replace(like, pixels=found.pixels, full_scale=found.full_scale)

    def resized(self, signal: Any, steps: Preprocess) -> Image:
        if steps.resize is None:
            return signal
        return _of_slices(lambda place: Images().resized(signal.slice(place), steps), signal)

    def guesses(self, signal: Image, steps: Preprocess, any_layout: bool) -> list[Preprocess]:
        layouts = ["nchw", "ncthw"] if any_layout and steps.layout == "nchw" else [steps.layout]
        own = steps.channels or signal.shape[-1]
        each = [replace(steps, volume=True, frames=None, layout=one) for one in layouts]
        # A network of photos takes a grey slice as RGB. The channels of a 3-D one are sequences.
        repeats = own == 1 and not steps.channels
        return [
            replace(one, channels=count)
            for one in each
            for count in ((1, 3) if repeats and not one.in_three_dimensions else (own,))
        ]

    def pattern(self, shape: tuple[int, ...], steps: Preprocess) -> Image:
        return Volume(super().pattern(shape, steps).pixels, 255)

    def thumbnail(self, signal: Image) -> Image:
        return super().thumbnail(_middle(signal))

    def key_frame(self, signal: Image) -> Image:
        return _middle(signal)

    def example(self, signal: Image, steps: Preprocess) -> NDArray[Any]:
        return Images().example(_middle(signal), steps)

    def describe_place(self, steps: Preprocess) -> str:
        return "all slices of the volume, alike"

    def describe_window(self, window: str) -> str:
        return f"its values after {window}; DICOM is inverted where 0 is white"


def _middle(volume: Any) -> Image:
    return volume.slice(volume.shape[0] // 2)
