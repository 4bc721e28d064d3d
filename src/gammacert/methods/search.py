"""What a method and the engine say to each other."""

from collections.abc import Generator
from dataclasses import dataclass
from fractions import Fraction
from typing import Literal, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from gammacert.errors import InputError
from gammacert.theory.distributions import Floats
from gammacert.theory.intervals import Interval
from gammacert.theory.quantisation import Ints

Classes = NDArray[np.int64]
Status = Literal[
    "certified",
    "uncertified",
    "estimated",
    "proved",
    "refuted",
    "undecided",
    "observed",
    "predicted",
    "abstained",
    "error",
]

LARGEST_QUERY = 8192
"""Methods ask for more passes than this in parts, so that memory does not grow with the budget."""


@dataclass(frozen=True)
class Histogram:
    """The levels that occur in an input, and how often."""

    levels: Ints
    counts: Ints
    full_scale: int


@dataclass(frozen=True)
class Facts:
    """All that a method knows about its input."""

    composable: Interval = Interval(0.0, np.inf)
    """The attacks with which the smoothing transformation composes."""
    limits: tuple[str, str] = ("", "")
    """What goes wrong below and above them, as a record's `reason`."""
    size: tuple[int, ...] = ()
    histogram: Histogram | None = None
    """None for a sound, or an image in floating point."""
    samples: int = 0
    """For a sound, how many values the model hears."""
    pivot: Fraction = Fraction(0)
    """For gain and contrast, the value that does not move."""
    channels: tuple[Interval, ...] = ()
    """Where each channel has its own factor, `composable` for each."""

    def cause_of_cut(self, span: Interval) -> str | None:
        """Why the transformation does not compose throughout `span`, if it does not."""
        if span.upper > self.composable.upper:
            return self.limits[1]
        return self.limits[0] if span.lower < self.composable.lower else None

    def integers(self) -> Histogram:
        if self.samples:
            raise InputError(
                "A sound can be stored in too many ways to try them all. To cover one that is "
                "saved again in 16 bits, use `certify --method double-smoothing`."
            )
        if self.histogram is None:
            raise InputError(
                "Rounding is about images stored as integers, and this one is in floating point. "
                "Give it as uint8 or uint16; with --stage resized, the resize must keep integers."
            )
        return self.histogram


@dataclass(frozen=True)
class Noise:
    """Gaussian noise for every value of every pass, drawn in turn from `rng`."""

    std: float
    rng: np.random.Generator


@dataclass(frozen=True)
class Query:
    """One pass of the model for each factor, or for each row of factors, one for each channel."""

    factors: Floats
    stored: Ints | None = None
    """If given, each pass uses this result of its factor, rounded as the method worked out."""
    noise: Noise | None = None
    alone: bool = False
    """Each pass in a batch of its own, through the model exactly as the user gave it."""


class Answer(NamedTuple):
    classes: Classes
    margins: Floats
    """How far each winning output is ahead."""
    slacks: Floats
    """How far each margin might move in another batch."""


@dataclass(frozen=True)
class Counterexample:
    factor: float | list[float]
    prediction: int
    stored: Ints | None = None


@dataclass(frozen=True)
class Verdict:
    status: Status
    plain_prediction: int | None = None
    prediction: int | None = None
    interval: Interval | None = None
    reason: str | None = None
    counterexample: Counterexample | None = None
    least_margin: float | None = None
    sides: tuple[Interval, ...] = ()
    """Where each channel has its own factor, the box. `interval` is what all its sides cover."""


Search = Generator[Query, Answer, Verdict]


class Method(Protocol):
    def check(self) -> None:
        """Raise `UsageError` if no input could succeed under these settings."""

    def search(self, facts: Facts, rng: np.random.Generator) -> Search:
        """Yield queries, receive their answers, and return the verdict on one input."""


def ask_plain() -> Generator[Query, Answer, int]:
    """The model's own class for the unchanged input."""
    return int((yield Query(np.ones(1))).classes[0])


def certificate(
    plain: int,
    prediction: int,
    interval: Interval | None,
    wanted: Interval | None,
    facts: Facts,
    shortfall: str,
) -> Verdict:
    """Cut a certified interval to where it composes, and judge it against the wanted range."""
    cause = wanted and facts.cause_of_cut(wanted)
    if interval is None:
        return Verdict("uncertified", plain, prediction, reason=cause or shortfall)
    cut = interval.cut_to(facts.composable)
    sides = tuple(interval.cut_to(channel) for channel in facts.channels)
    if wanted is None or cut.covers(wanted):
        cause = None if wanted else facts.cause_of_cut(interval)
        return Verdict("certified", plain, prediction, cut, cause, sides=sides)
    return Verdict("uncertified", plain, prediction, cut, cause or shortfall, sides=sides)
