"""Gain on the stored values of DICOM and NIfTI, before their window.

A detector's gain moves tissue into and out of the window, which a gain of the picture never does.
"""

from collections.abc import Callable
from dataclasses import replace
from fractions import Fraction
from functools import cached_property, lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gammacert.data.signals import Image, Signal
from gammacert.data.windows import Display
from gammacert.pipeline.queries import Histogram, InputInfo, Query
from gammacert.pipeline.sources.photos import image_source
from gammacert.pipeline.sources.planes import SliceSource
from gammacert.pipeline.sources.source import Source
from gammacert.pipeline.transforms.chain import parts_of
from gammacert.pipeline.transforms.transform import Transform
from gammacert.theory.quantisation import Staircase, rounded


def scales_signal(transform: Transform) -> bool:
    """Return whether any of its changes happens in the detector, and so before any window."""
    return any(part.name in ("gain", "exposure") for part in parts_of(transform))


def is_windowed(signal: Signal) -> bool:
    return getattr(signal, "unwindowed", None) is not None


class WindowedSource(SliceSource):
    """Takes the place of a source that would change the windowed picture or volume.

    Integers of up to 16 bits are changed by a table of the stored levels that occur.
    """

    def __init__(self, plain: Source) -> None:
        super().__init__(plain.signal, plain.treatment)
        self._gain, *later = parts_of(self.transform)
        self._has_later = bool(later)
        if later:
            _ = plain.info  # Only to refuse an input that a later change cannot take.
        self._stored = stored = self.signal.unwindowed()
        self._least, self._most = map(float, stored.limits or (-np.inf, np.inf))
        self._histogram = None
        """It counts the stored values less the least possible one, so that none is negative."""
        if stored.limits and (steps := int(self._most - self._least)) < 2**16:
            counts = np.zeros(steps + 1, np.int64)
            for plane in stored.values:
                places = plane.astype(np.intp) - stored.limits[0]
                counts += np.bincount(places.ravel(), minlength=steps + 1)
            self._histogram = Histogram(np.flatnonzero(counts), counts[counts > 0], steps)

    @cached_property
    def info(self) -> InputInfo:
        """Gain composes until a stored value reaches either limit, as it does for a sound."""
        lowest, highest = float(self._stored.values.min()), float(self._stored.values.max())
        shares = [-lowest / self._least if lowest < 0 else 0, max(highest, 0) / self._most]
        info = self._gain.info(np.array(shares) if self._stored.limits else np.zeros(1), -1)
        held = self._histogram
        return replace(
            info,
            size=self.signal.shape[-3:-1],
            histogram=held,
            floating=held is None,
            pivot=Fraction(-int(self._least), held.full_scale) if held else Fraction(0),
            before_window=True,
        )

    @property
    def nbytes(self) -> int:
        return self.signal.pixels.nbytes + self._stored.values.nbytes

    @cached_property
    def _staircase(self) -> Staircase | None:
        rounding = self.treatment.rounding
        return self._gain.staircase(self.info, rounding) if rounding and self._histogram else None

    def _gained(self, values: NDArray[Any], gain: float) -> NDArray[Any]:
        values = (values.astype(float) * gain).clip(self._least, self._most)
        if self.treatment.rounding is None or self._stored.limits is None:
            return values
        return rounded(values, 1, "nearest" if self.treatment.rounding == "nearest" else "floor")

    def _after_window(self, levels: NDArray[Any], query: Query, row: int, place: int) -> Image:
        """Apply the later changes, which are the whole chain with a gain of 1."""
        picture, treatment = Image(levels, self.signal.full_scale), self.treatment
        if not self._has_later:
            return picture
        if treatment.is_look_up:  # Grey need not be repeated for such changes.
            treatment = replace(treatment, steps=replace(self.steps, channels=1))
        seeds = None if query.seeds is None else [query.seeds[row]]
        later = Query(np.array([[1, *query.factors[row, 1:]]]), seeds=seeds)
        changed: Any = image_source(picture, treatment, place).changed(later)
        return changed

    def _changed_planes(self, query: Query, row: int) -> Callable[[int], Image]:
        gain, stored, held = np.ravel(query.factors[row])[0], self._stored, self._histogram
        if held is None:
            return lambda place: self._after_window(
                stored.displays[place].levels(self._gained(stored.values[place], gain)),
                query,
                row,
                place,
            )
        if query.tables is not None:
            gained = query.tables[row] + self._least
        elif self._staircase is not None:
            gained = self._staircase.at(gain) + self._least
        else:
            gained = self._gained(held.levels + self._least, gain)
        pointwise = self.treatment.is_look_up

        @lru_cache(1)
        def table_for(display: Display) -> Image:
            strip = Image(display.levels(gained)[None, :, None], self.signal.full_scale)
            strip = self._after_window(strip.pixels, query, row, 0) if pointwise else strip
            table = np.zeros(held.full_scale + 1, strip.pixels.dtype)
            # A negative stored value indexes the table from its end.
            table[held.levels + int(self._least)] = strip.pixels.ravel()
            return replace(strip, pixels=table)

        def plane_at(place: int) -> Image:
            table = table_for(stored.displays[place])
            picture = replace(table, pixels=table.pixels.take(stored.values[place]))
            return picture if pointwise else self._after_window(picture.pixels, query, row, place)

        return plane_at
