"""How the stored values of DICOM and NIfTI become a picture, and whether a window fits them."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gammacert.errors import InputError

Window = tuple[float, float]
"""A window is a centre and a width in a file's rescaled units, such as Hounsfield's."""

_SAMPLED = 100_000
_AIR = -500
"""In Hounsfield's units, air, lung and a scanner's padding lie below this, and fat above it."""


@dataclass(frozen=True)
class UnitScale:
    """This takes stored values to the units of a window, such as Hounsfield's."""

    slope: float = 1.0
    intercept: float = 0.0
    lookup: bytes = b""
    """This is DICOM's modality LUT in float64, indexed by the result of the slope and intercept."""

    def __call__(self, stored: NDArray[Any]) -> NDArray[Any]:
        values = stored.astype(float) * self.slope + self.intercept
        if self.lookup:
            return np.frombuffer(self.lookup).take(np.rint(values).astype(int), mode="clip")
        return values

    def ends(self, stored: NDArray[Any]) -> list[float]:
        """Return what it makes of the least and the largest of these values."""
        return self(np.array([stored.min(), stored.max()])).tolist()


@dataclass(frozen=True)
class Display:
    """A slice is rescaled, windowed and inverted, in that order."""

    rescale: UnitScale
    window: Window
    bits: int
    inverted: bool = False

    def levels(self, stored: NDArray[Any]) -> NDArray[Any]:
        """Apply the standard's LINEAR function (PS3.3 C.11.2.1.2), rounded, with black at 0."""
        (centre, width), white = self.window, 2**self.bits - 1
        shares = ((self.rescale(stored) - (centre - 0.5)) / (width - 1) + 0.5).clip(0, 1)
        levels = np.rint(shares * white).astype(np.uint8 if self.bits == 8 else np.uint16)
        return white - levels if self.inverted else levels


@dataclass(frozen=True)
class Unwindowed:
    """A file's stored values as (slices, height, width, 1), and how each slice is displayed."""

    values: NDArray[Any]
    displays: tuple[Display, ...]
    limits: tuple[int, int] | None
    """These are the least and the largest value that the file could store. Floats have none."""

    def slice(self, place: int) -> "Unwindowed":
        return replace(self, values=self.values[place][None], displays=(self.displays[place],))


def displayed(
    slices: Iterable[NDArray[Any]], displays: tuple[Display, ...], *, is_ct: bool = False
) -> Iterator[NDArray[Any]]:
    """Give the levels of each slice. After the last, refuse a window that shows too little.

    No change moves a value that is saturated, so such an input would pass whatever the model does.
    """
    rng, count = np.random.default_rng(0), max(_SAMPLED // len(displays), 1)
    samples, shown, ends = [], [], []
    for stored, display in zip(slices, displays, strict=True):
        levels = display.levels(stored)
        places = rng.integers(stored.size, size=count) if stored.size > count else np.s_[:]
        samples.append(display.rescale(stored.flat[places]))
        shown.append((levels.flat[places] > 0) & (levels.flat[places] < 2**display.bits - 1))
        ends += display.rescale.ends(stored)
        yield levels
    values = np.concatenate(samples)
    if is_ct or np.mean(values < _AIR) > 0.01:
        # A narrow window of CT is meant to show only one kind of tissue.
        tissue, least_share = values >= _AIR, 0.01
    else:
        tissue, least_share = _above_background(-values if displays[0].inverted else values), 0.05
    if tissue.any() and (share := np.concatenate(shown)[tissue].mean()) < least_share:
        raise InputError(
            "The window {:g} {:g} turns ".format(*displays[0].window)
            + f"{math.floor(100 * (1 - share))}% of the tissue white or black, so the model would "
            f"see almost none of it. {describe_fit(min(ends), max(ends))}"
        )


def _above_background(values: NDArray[Any]) -> NDArray[np.bool_]:
    """The background and its noise are taken to fill the lowest tenth of the range."""
    least = values.min()
    if not len(others := values[(values > least) & np.isfinite(values)]):
        return np.zeros(len(values), bool)
    return values > 0.9 * least + 0.1 * np.quantile(others, 0.99)


def describe_fit(least: float, most: float) -> str:
    """Describe the range of a file's rescaled values, and the window that covers it."""
    centre, width = (least + most + 1) / 2, max(most - least + 1, 2)
    return (
        f"The values run from {least:g} to {most:g}. Give the window that your model uses; "
        f"`--window {centre:g} {width:g}` covers them all."
    )
