"""Volumes and video files, whose planes are changed only when they are needed."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cached_property, partial
from typing import Any

import numpy as np
import PIL.Image
from numpy.typing import NDArray

from gammacert.data.signals import Image
from gammacert.pipeline.media import pixels
from gammacert.pipeline.queries import Histogram, InputInfo, Query
from gammacert.pipeline.sources.photos import image_source
from gammacert.pipeline.sources.source import Source
from gammacert.pipeline.sources.tables import TableSource
from gammacert.theory.intervals import Interval

_EVERY_LEVEL = Image(np.arange(256, dtype=np.uint8)[None, :, None].repeat(3, axis=2), 255)


class SliceSource(Source):
    """Changes each slice as an image of its own, so that no whole volume is held in float64."""

    @cached_property
    def streamed_planes(self) -> int:  # type: ignore[override]
        return self.signal.shape[0] if self.steps.by_slice else 0

    @cached_property
    def _histogram(self) -> Histogram | None:
        """The levels that occur, if it is enough to change each of them once."""
        volume = self.signal
        if not (volume.integer and self.treatment.is_look_up):
            return None
        counts = np.zeros(volume.full_scale + 1, np.int64)
        for plane in volume.pixels:
            counts += np.bincount(plane.ravel(), minlength=len(counts))
        levels = np.flatnonzero(counts)
        repeats = pixels.full_shape(volume, self.steps)[-1] // volume.shape[-1]
        return Histogram(levels, counts[levels] * repeats, volume.full_scale)

    @cached_property
    def _strip(self) -> TableSource:
        """An image that holds each level of the histogram once."""
        assert self._histogram is not None
        levels = self._histogram.levels.astype(self.signal.pixels.dtype)
        return TableSource(Image(levels[None, :, None], self.signal.full_scale), self.treatment)

    def _slice(self, place: int) -> Source:
        return image_source(self.signal.slice(place), self.treatment, place)

    @cached_property
    def info(self) -> InputInfo:
        if self._histogram is not None:
            return replace(self._strip.info, histogram=self._histogram, size=self.signal.shape[1:3])
        each = [self._slice(place).info for place in range(self.signal.shape[0])]
        below = max(each, key=lambda one: one.composable.lower)
        above = min(each, key=lambda one: one.composable.upper)
        common = Interval(below.composable.lower, above.composable.upper)
        return replace(below, composable=common, limits=(below.limits[0], above.limits[1]))

    @property
    def nbytes(self) -> int:
        return self.signal.pixels.nbytes

    @cached_property
    def shape(self) -> tuple[int, ...]:
        return (*self.signal.shape[:-3], *self.prepared_planes(Query.of_original(), 0)(0).shape)

    def _changed_planes(self, query: Query, row: int) -> Callable[[int], Image]:
        if self._histogram is None:
            return lambda place: _narrowed(self._slice(place).changed(query, row))
        strip = _narrowed(self._strip.changed(query, row))
        table = np.zeros(self.signal.full_scale + 1, strip.pixels.dtype)
        table[self._histogram.levels] = strip.pixels.ravel()
        return lambda place: Image(table.take(self.signal.pixels[place]), strip.full_scale)

    def changed(self, query: Query, row: int = 0) -> Image:
        return pixels.stacked(self._changed_planes(query, row), self.signal)

    def prepared_planes(self, query: Query, row: int) -> Callable[[int], NDArray[Any]]:
        plane_at: Callable[[int], Image]
        if query.original or self.treatment.storage.lossy:
            whole: Any = self.stored(query, row)
            plane_at = partial(pixels.plane, whole)
        else:
            plane_at = self._changed_planes(query, row)
        return lambda place: self.medium.prepared(plane_at(place), self.steps, query.noise)

    def prepared(self, query: Query, start: int, stop: int) -> NDArray[Any]:
        copies = np.empty((stop - start, *self.shape), np.float32)
        for row, copy in enumerate(copies, start):
            plane_at = self.prepared_planes(query, row)
            for place, plane in enumerate(copy.reshape(-1, *self.shape[-3:])):
                plane[...] = plane_at(place)
        return copies


def _narrowed(image: Any) -> Image:
    return image if image.integer else replace(image, pixels=image.pixels.astype(np.float32))


class VideoSource(Source):
    """A video file that is encoded again with all of its frames, though the model sees only some.

    Each pass reads the file again, and holds one of its frames at a time.
    """

    @cached_property
    def _strip(self) -> Source:
        return image_source(_EVERY_LEVEL, self.treatment)

    @cached_property
    def info(self) -> InputInfo:
        """A proof must count on every level, since any may occur in a frame that is not kept."""
        return replace(self._strip.info, size=self.signal.shape[1:3])

    def changed(self, query: Query, row: int = 0) -> Image:
        clip, change = self.signal, partial(self._changed_frames, query, row)
        colour = np.broadcast_to(clip.pixels, (*clip.shape[:3], 3))
        kept = np.stack(list(change(iter(colour))))[..., : clip.shape[3]]
        return replace(clip, pixels=kept, all_frames=lambda: change(clip.all_frames()))

    def _changed_frames(
        self, query: Query, row: int, frames: Iterator[NDArray[Any]]
    ) -> Iterator[NDArray[Any]]:
        def changed(source: Any) -> NDArray[Any]:
            return source.changed(query, row).pixels

        if not self.treatment.is_look_up:
            # The frames of a grey clip are read as RGB, and their noise must stay grey.
            channels = self.signal.shape[-1] if self.transform.in_camera else 3
            images = (Image(one[..., :channels], 255) for one in frames)
            made = (changed(image_source(one, self.treatment, at)) for at, one in enumerate(images))
            return (one.repeat(3, axis=2) if one.shape[2] == 1 else one for one in made)
        table = changed(self._strip)[0].T.ravel().tolist()
        return (np.asarray(PIL.Image.fromarray(frame).point(table)) for frame in frames)
