"""Gain on the stored values of DICOM and NIfTI, before their window.

A detector's gain moves tissue into and out of the window, which a gain of the picture never does.
"""

from collections.abc import Callable
from dataclasses import replace
from fractions import Fraction
from functools import cached_property, lru_cache
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from gammacert.data.signals import Image, Volume
from gammacert.data.windows import Display
from gammacert.errors import InputError
from gammacert.pipeline.media.images import WholeImageSource
from gammacert.pipeline.media.volumes import VolumeSource
from gammacert.pipeline.queries import Histogram, InputInfo, Query
from gammacert.pipeline.sources import Source
from gammacert.pipeline.transforms.transform import Pointwise, Transform
from gammacert.theory.quantisation import Staircase, rounded

if TYPE_CHECKING:
    from gammacert.pipeline.pipeline import Pipeline


def _changes(transform: Transform) -> tuple[Transform, ...]:
    return getattr(transform, "parts", (transform,))


def scales_signal(transform: Transform) -> bool:
    """Whether it has a change that would happen in the detector, and so before any window."""
    return any(part.name in ("gain", "exposure") for part in _changes(transform))


def check_before_window(pipeline: "Pipeline") -> None:
    """Refuse a gain or an exposure that cannot act on the stored values of a windowed input."""
    names = [part.name for part in _changes(pipeline.transform)]
    if "exposure" in names:
        raise InputError(
            "Exposure takes values as sRGB, and this input is a window of stored values. Use gain, "
            "which acts on them before the window."
        )
    cause = "This input has a window, and gain acts on the stored values before it"
    if "gain" in names[1:]:
        raise InputError(f"{cause}, while other changes act after it. Give gain first in `--vary`.")
    if pipeline.stage == "resized":
        raise InputError(f"{cause}, and so before any resizing. Leave out `--stage resized`.")
    if pipeline.transform.per_channel:
        raise InputError(f"{cause}, where there is one channel. Leave out `--per-channel`.")
    if pipeline.gain_acts is None:
        raise InputError(f"{cause}, but the run began without such inputs. Give them as a list.")


def open_before_window(source: Source) -> Source:
    """In place of a source that would change the windowed picture."""
    return (_Volume if isinstance(source.signal, Volume) else _Picture)(source)


class _BeforeWindow(Source):
    """Integers of up to 16 bits are changed by a table of the stored levels that occur."""

    def __init__(self, plain: Source) -> None:
        Source.__init__(self, plain.signal, plain.pipeline)
        self._gain, *later = _changes(self.transform)
        self._has_later = bool(later)
        if later:
            _ = plain.info  # Only to refuse an input that a later change cannot take.
        self._stored = stored = self.signal.unwindowed()
        self._least, self._most = map(float, stored.limits or (-np.inf, np.inf))
        self._histogram = None
        """Of the stored values less the least possible one, so that none is negative."""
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
        rounding = self.pipeline.rounding
        return self._gain.staircase(self.info, rounding) if rounding and self._histogram else None

    def _gained(self, values: NDArray[Any], gain: float) -> NDArray[Any]:
        values = (values.astype(float) * gain).clip(self._least, self._most)
        if self.pipeline.rounding is None or self._stored.limits is None:
            return values
        return rounded(values, 1, "nearest" if self.pipeline.rounding == "nearest" else "floor")

    def _after_window(self, levels: NDArray[Any], factors: NDArray[Any]) -> Image:
        """The later changes are the whole chain with a gain of 1."""
        picture = Image(levels, self.signal.full_scale)
        if not self._has_later:
            return picture
        pipeline = self.pipeline
        if isinstance(self.transform, Pointwise):  # Grey need not be repeated for such changes.
            pipeline = replace(pipeline, preprocess=replace(pipeline.preprocess, channels=1))
        changed: Any = WholeImageSource(picture, pipeline).changed(
            Query(np.array([[1, *factors[1:]]]))
        )
        return changed

    def _changed_slices(self, query: Query, row: int) -> Callable[[int], Image]:
        factors, stored, held = np.ravel(query.factors[row]), self._stored, self._histogram
        if held is None:
            return lambda place: self._after_window(
                stored.displays[place].levels(self._gained(stored.values[place], factors[0])),
                factors,
            )
        if query.tables is not None:
            gained = query.tables[row] + self._least
        elif self._staircase is not None:
            gained = self._staircase.at(factors[0]) + self._least
        else:
            gained = self._gained(held.levels + self._least, factors[0])
        pointwise = isinstance(self.transform, Pointwise)

        @lru_cache(1)
        def table_for(display: Display) -> Image:
            strip = Image(display.levels(gained)[None, :, None], self.signal.full_scale)
            strip = self._after_window(strip.pixels, factors) if pointwise else strip
            table = np.zeros(held.full_scale + 1, strip.pixels.dtype)
            # A negative stored value indexes the table from its end.
            table[held.levels + int(self._least)] = strip.pixels.ravel()
            return replace(strip, pixels=table)

        def slice_at(place: int) -> Image:
            table = table_for(stored.displays[place])
            picture = replace(table, pixels=table.pixels.take(stored.values[place]))
            return picture if pointwise else self._after_window(picture.pixels, factors)

        return slice_at


class _Picture(_BeforeWindow):
    def changed(self, query: Query, row: int = 0) -> Image:
        return self._changed_slices(query, row)(0)


class _Volume(_BeforeWindow, VolumeSource):
    """Is put together from its changed slices as any other volume is."""
