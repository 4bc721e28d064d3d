"""What a method and the engine say to each other."""

from collections.abc import Generator
from dataclasses import dataclass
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
    limit: str = ""
    """What goes wrong beyond them, as a record's `reason`."""
    size: tuple[int, ...] = ()
    histogram: Histogram | None = None
    """None for an input in floating point."""

    def integers(self) -> Histogram:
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
    """One pass of the model for each factor."""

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
    factor: float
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
    if interval is not None:
        interval = interval.cut_to(facts.composable)
        if wanted is None or interval.covers(wanted):
            return Verdict("certified", plain, prediction, interval)
    if wanted is not None and not facts.composable.covers(wanted):
        shortfall = facts.limit
    return Verdict("uncertified", plain, prediction, interval, shortfall)
