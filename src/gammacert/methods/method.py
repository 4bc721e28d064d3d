"""What every method offers: a search for one input's verdict, its checks, and its claim."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Generator, Mapping
from dataclasses import dataclass
from typing import Any, ClassVar, Literal, TypeVar

import numpy as np

from gammacert.criteria.criterion import Answer
from gammacert.errors import UsageError
from gammacert.options import Request
from gammacert.pipeline.queries import InputInfo, Query
from gammacert.pipeline.storage import Storage
from gammacert.pipeline.transforms.transform import Transform
from gammacert.theory.axes import Box
from gammacert.theory.distributions import Distribution, Floats
from gammacert.theory.intervals import Interval
from gammacert.theory.quantisation import Ints

Status = Literal[
    "certified",
    "uncertified",
    "estimated",
    "passed",
    "proved",
    "refuted",
    "undecided",
    "observed",
    "measured",
    "predicted",
    "abstained",
    "empty",
    "error",
]

ALPHA = 0.001
LARGEST_QUERY = 8192
"""Methods ask for more passes than this in parts, so that memory does not grow with the budget."""
UNSTEADY = (
    "The model does not answer the same twice, so it has no answer to guarantee. "
    "Turn off its dropout, its noise, and anything that it computes over a whole batch."
)


@dataclass(frozen=True)
class Counterexample:
    factor: float | list[float]
    prediction: int
    table: Ints | None = None
    """The result of the transformation's staircase, where the method worked it out."""
    query: Query | None = None
    """What makes it again, where a setting is more than the transformation's factor."""


@dataclass(frozen=True)
class Tally:
    """The prediction won `votes` of `draws` independent votes, so its probability is >= `pa`."""

    votes: int
    draws: int
    pa: float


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
    """Where there are several factors, the box. `interval` is what all its sides cover."""
    tally: Tally | None = None
    votes: dict[int, int] | None = None
    """For each class that got any, where the votes themselves were asked for."""
    columns: dict[int, int] | None = None
    """In a sweep, the outcome in each column that was run, in the order of the passes."""


Search = Generator[Query, Answer, Verdict]
Ranges = TypeVar("Ranges")


@dataclass(frozen=True)
class Context:
    """What a method is built from."""

    request: Request
    transform: Transform
    storage: Storage | None
    box: Box
    smoothing: Distribution | None = None
    widest_rounding: str = "nearest"
    """The rule that covers how libraries round this kind of input."""
    trained_range: Interval | None = None
    """The range that the model was trained for under noise, if it was."""
    estimate_error: Callable[..., tuple[float, Floats]] | None = None
    """Estimates the conversion error from a range, a rounding, a distribution and a coverage."""

    @property
    def distribution(self) -> Distribution:
        assert self.smoothing is not None
        return self.smoothing

    @property
    def sides(self) -> list[Interval]:
        """The range of each factor, for a method that goes outward from 1."""
        return [span.interval() for span in self.box.spans]

    @property
    def range(self) -> Interval | None:
        return next(iter(self.sides), None)

    @property
    def alpha(self) -> float:
        return self.request.alpha or ALPHA

    @property
    def lossy(self) -> bool:
        return bool(self.storage and self.storage.lossy)


@dataclass(frozen=True)
class Wording:
    """The parts of a claim that depend on the model and the pipeline."""

    model: str
    transform: Transform
    box: Box
    place: str
    storing: Callable[[str, bool], str]
    how_run: str

    def change(
        self, span: Interval | None, rounding: str | None = None, *, bounded: bool = False
    ) -> str:
        """With `bounded`, the rounding is not carried out, but covered by a bound on its error."""
        factors = self.transform.describe(span or str(self.box) or "the record's interval")
        if self.box.named:
            changes = self.box.spans[: len(self.box.spans) - self.box.varies_storage]
            factors = str(Box(changes, named=True))
            factors += ", in that order and clipped after each" if len(changes) > 1 else ""
        applied = f"{factors}, applied to {self.place}"
        return (
            f"{applied}, {self.storing(rounding, bounded)}"
            if rounding
            else f"{applied} in floating point"
        )

    def smoothed(self, distribution: Distribution, noise: float | None = None) -> str:
        each = " for each channel" if self.transform.per_channel else ""
        noisy = f", over Gaussian noise of {noise:g}" if noise else ""
        return (
            f"the smoothed model ({self.model} under {self.transform.name} drawn from "
            f"{distribution}{each}{noisy})"
        )


class Method(ABC):
    """A run records each option that its builder takes as the method's attribute of that name."""

    draws: ClassVar[bool] = True
    """Whether its guarantee rests on random draws."""
    needs_steady_model: ClassVar[bool] = False
    """Whether the model must answer the same twice."""
    scores_passes: ClassVar[bool] = False
    """Whether each pass is scored against the label."""
    is_served: ClassVar[bool] = False
    """Whether its claim is about a model that `predict` serves."""

    @abstractmethod
    def search(self, info: InputInfo, rng: np.random.Generator) -> Search:
        """Yield queries, receive their answers, and return the verdict on one input."""

    @abstractmethod
    def claim(self, words: Wording) -> str:
        """Say what a successful verdict means, and what it does not."""

    def check(self) -> None:  # noqa: B027
        """Raise `UsageError` if no input could succeed under these settings."""

    def check_input(self, info: InputInfo) -> None:  # noqa: B027
        """Raise for an input that it cannot take. A run whose first input fails is refused."""

    def stored_rounding(self) -> str | None:
        """Return the rule by which each changed input is rounded and stored, if it is."""
        return None

    def cost(self, info: InputInfo) -> int | None:
        """Return the passes that a success takes, if they are worth announcing before the run."""
        return None

    def derived(self) -> dict[str, Any]:
        """Return what it worked out from its options, for run.json."""
        return {}


@dataclass(frozen=True)
class Builder:
    """Builds a method, and declares its options. Any other option of its verb is refused."""

    build: Callable[[Context], Method]
    options: frozenset[str]
    chosen_by: str
    """How a user chooses the method, as an error message puts it."""
    refusals: Mapping[str, str]
    """The messages for those refused options that need more than the usual one."""


def takes(
    options: str, chosen_by: str = "another method", **refusals: str
) -> Callable[[Callable[[Context], Method]], Builder]:
    """Declare a builder whose method takes these options, which are words in one text."""
    return lambda build: Builder(build, frozenset(options.split()), chosen_by, refusals)


def needed_range(span: Ranges | None, by: str) -> Ranges:
    if not span:
        raise UsageError(f"{by} needs the factors to cover. Add, for instance, `--range 0.8 1.25`.")
    return span


def ask_plain() -> Generator[Query, Answer, int]:
    """Ask for the model's own outcome for the input as it was given."""
    return int((yield Query.of_original()).outcomes[0])


def certificate(
    plain: int,
    prediction: int,
    interval: Interval | None,
    wanted: Interval | None,
    info: InputInfo,
    shortfall: str,
) -> Verdict:
    """Cut a certified interval to where it composes, and judge it against the wanted range."""
    cause = wanted and info.cause_of_cut(wanted)
    if interval is None:
        return Verdict("uncertified", plain, prediction, reason=cause or shortfall)
    cut = interval.cut_to(info.composable)
    sides = tuple(interval.cut_to(channel) for channel in info.channels)
    if wanted is None or cut.covers(wanted):
        cause = None if wanted else info.cause_of_cut(interval)
        return Verdict("certified", plain, prediction, cut, cause, sides=sides)
    return Verdict("uncertified", plain, prediction, cut, cause or shortfall, sides=sides)
