"""What a method may know about an input, and how it asks for changed copies of it."""

from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction

import numpy as np

from gammacert.errors import InputError
from gammacert.theory.axes import Box
from gammacert.theory.distributions import Floats
from gammacert.theory.intervals import Interval
from gammacert.theory.quantisation import Ints


@dataclass(frozen=True)
class Histogram:
    """The levels that occur in an image, and how often."""

    levels: Ints
    counts: Ints
    full_scale: int


@dataclass(frozen=True)
class InputInfo:
    """All that a method knows about its input."""

    composable: Interval = Interval(0.0, np.inf)
    """The factors under which the transformation composes with the smoothing."""
    limits: tuple[str, str] = ("", "")
    """What goes wrong below and above them, as a record's `reason`."""
    size: tuple[int, ...] = ()
    """An image's height and width."""
    histogram: Histogram | None = None
    """A sound has none, and nor has an image in floating point."""
    floating: bool = False
    """Whether it is in floating point, which has no levels to round to."""
    samples: int = 0
    """For a sound, how many values the model hears."""
    pivot: Fraction = Fraction(0)
    """For gain and contrast, the value that does not move."""
    channels: tuple[Interval, ...] = ()
    """Where each channel has its own factor, `composable` for each."""
    before_window: bool = False
    """Whether all of this is about a file's stored values, which a window then makes a picture."""

    def cause_of_cut(self, span: Interval) -> str | None:
        """Say why the transformation does not compose throughout `span`, if it does not."""
        if span.upper > self.composable.upper:
            return self.limits[1]
        return self.limits[0] if span.lower < self.composable.lower else None

    def check_roundable(self) -> None:
        if self.floating and self.samples:
            raise InputError(
                "This sound is in floating point or from a lossy file, so it has no depth to round "
                "to. Give it as int16 or as a PCM file, or leave out `--rounding`."
            )
        if self.floating and not self.before_window:
            self.integers()

    def integers(self) -> Histogram:
        if self.samples:
            raise InputError(
                "A sound can be stored in too many ways to try them all. Use `audit` for the model "
                "as it is, or `certify --method double-smoothing` for a smoothed one."
            )
        if self.histogram is None and self.before_window:
            raise InputError(
                "Gain acts on the stored values, before the window, and floats or integers of over "
                "16 bits can change in too many ways. Store them as int16, or use `audit`."
            )
        if self.histogram is None:
            raise InputError(
                "Rounding is about images stored as integers, and this one is in floating point. "
                "Give it as uint8 or uint16; with `--stage resized`, the resize must keep "
                "integers. Or use `audit`, which keeps floats as they are."
            )
        return self.histogram


@dataclass(frozen=True)
class Noise:
    """Gaussian noise for every value of every pass, drawn in turn from `rng`."""

    std: float
    rng: np.random.Generator


@dataclass(frozen=True)
class Query:
    """One pass of the model for each factor or, with several factors, for each row of them."""

    factors: Floats
    tables: Ints | None = None
    """If given, each pass uses this result of the transformation's staircase for its factor."""
    noise: Noise | None = None
    alone: bool = False
    """Each pass in a batch of its own, through the model exactly as the user gave it."""
    original: bool = False
    """Each pass is the input as it was given: neither transformed nor stored again."""
    qualities: Floats | None = None
    """Where the storage format's quality is varied, that of each pass."""
    seeds: Sequence[int] | None = None
    """Where a change is random, the seed of each pass."""

    @classmethod
    def at(
        cls, box: Box, settings: Floats, seeds: Sequence[int] | None = None, *, alone: bool = False
    ) -> "Query":
        """Ask for one pass at each of these settings of the box."""
        factors = settings[:, :-1] if box.varies_storage else settings
        factors = factors if factors.shape[1] > 1 else factors[:, 0]
        qualities = settings[:, -1] if box.varies_storage else None
        return cls(factors, alone=alone, qualities=qualities, seeds=seeds)

    @classmethod
    def of_original(cls, passes: int = 1, *, alone: bool = False) -> "Query":
        return cls(np.ones(passes), alone=alone, original=True)
