"""The paper's empirical interval: step outward from 1 until the answer changes.

A scan is evidence about the factors tried, and says nothing about those between them.
"""

import itertools
import math
from collections.abc import Callable, Generator
from dataclasses import dataclass
from functools import partial

import numpy as np

from gammacert.criteria.criterion import Answer, Outcomes
from gammacert.errors import UsageError
from gammacert.methods.method import (
    LARGEST_QUERY,
    Context,
    Counterexample,
    Method,
    Search,
    Verdict,
    Wording,
    ask_plain,
    takes,
)
from gammacert.pipeline.queries import InputInfo, Query
from gammacert.theory.distributions import Distribution, Floats, factors_at
from gammacert.theory.intervals import Interval, format_factor, parse_factor, parse_step

DEFAULT_SPAN = Interval(0.01, 10.0)
_MOST_STEPS = 1_000_000

Classify = Callable[[Floats], Generator[Query, Answer, Outcomes]]


@dataclass(frozen=True)
class Scan(Method):
    """Scan the plain model, or with a `distribution` the smoothed one.

    The smoothed model's class probabilities are integrated over `passes` evenly spaced factors,
    which serve every step at once because the transformation composes. With a `rounding`, the
    plain model sees each step as it would be stored.
    """

    range: Interval | None = None
    step: float | str = 0.01
    """Added to the factor each time or, as text in stops or decibels, multiplied into it."""
    distribution: Distribution | None = None
    passes: int = 600
    rounding: str | None = None
    needs_integers: bool = False
    lossy: bool = False
    """Whether storing changes even the input at factor 1."""

    draws = False

    def claim(self, words: Wording) -> str:
        subject = f"{words.model}, as it is,"
        if self.distribution is not None:
            subject = f"an estimate of {words.smoothed(self.distribution)}"
        step = self.step if isinstance(self.step, str) else f"{self.step:g}"
        return (
            f"Evidence only: for each observed input, {subject} kept its answer at steps of "
            f"{step} of the {words.change(self.range, self.rounding)}. Nothing is claimed "
            "between the steps."
        )

    def stored_rounding(self) -> str | None:
        return self.rounding

    def check_input(self, info: InputInfo) -> None:
        if self.needs_integers:
            info.check_roundable()

    def _begin(self, info: InputInfo, unchanged: Floats) -> Generator[Query, Answer, Verdict | int]:
        """The plain outcome, or a refutation if storing alone changes it."""
        self.check_input(info)
        plain = yield from ask_plain()
        stored = int((yield from _ask(unchanged[None]))[0]) if self.lossy else plain
        found = Counterexample(unchanged.tolist(), stored)
        return (
            plain if stored == plain else Verdict("refuted", plain, plain, None, "unstable", found)
        )

    def search(self, info: InputInfo, rng: np.random.Generator) -> Search:
        span = self.range or DEFAULT_SPAN
        if isinstance(plain := (yield from self._begin(info, np.ones(()))), Verdict):
            return plain
        prediction = plain
        classify: Classify = _ask
        if self.distribution is not None:
            span = span.cut_to(info.composable)
            classify = yield from _integrate(self.distribution, span, self.passes - 1)
            prediction = int((yield from classify(np.ones(1)))[0])

        lower, below = yield from _walk(self._steps(span.lower), classify, prediction)
        upper, above = yield from _walk(self._steps(span.upper), classify, prediction)
        interval = Interval(lower, upper)
        changes = [change for change in (below, above) if change is not None]
        if self.range is not None and changes:
            nearest = min(changes, key=lambda change: np.abs(np.log(change.factor)))
            return Verdict("refuted", plain, prediction, interval, "unstable", nearest)
        cause = info.cause_of_cut(self.range) if self.range and self.distribution else None
        return Verdict("observed", plain, prediction, interval, cause)

    def _steps(self, end: float) -> Floats:
        """From 1, left out, to `end`, included."""
        step, reach = self._along(end)
        offsets = math.copysign(step, reach) * np.arange(1.0, math.ceil(abs(reach) / step - 1e-9))
        steps = np.exp(offsets) if isinstance(self.step, str) else np.round(1 + offsets, 12)
        return steps if end == 1 else np.append(steps, end)

    def _along(self, end: float) -> tuple[float, float]:
        """The step and the way from 1 to `end`, on the axis on which the steps are even."""
        if isinstance(self.step, str):
            return math.log(parse_factor(self.step)), math.log(end)
        return self.step, end - 1

    def check(self) -> None:
        (step, down), (_, up) = map(self._along, self.range or DEFAULT_SPAN)
        if not (finest := max((up - down) / _MOST_STEPS, 1e-9)) <= step < math.inf:
            least = f"{finest:g}"
            if isinstance(self.step, str):
                least = format_factor(type(parse_factor(self.step))(math.exp(finest)))
            raise UsageError(f"The step must be at least {least} here, not {self.step}.")
        if not 50 <= self.passes <= LARGEST_QUERY:
            raise UsageError(f"A smoothed scan takes from 50 to {LARGEST_QUERY} passes.")


@dataclass(frozen=True)
class BoxScan(Scan):
    """Grow a box of factors, trying its corners and the middles of its edges and faces."""

    sides: tuple[Interval | None, ...] = ()
    """The range of each factor, or None for each if the user gave none."""

    def search(self, info: InputInfo, rng: np.random.Generator) -> Search:
        if isinstance(plain := (yield from self._begin(info, np.ones(len(self.sides)))), Verdict):
            return plain
        # Every end moves outward at its own pace, so that all arrive together.
        walks = [
            np.append(1.0, self._steps(end)) for span in self.sides for end in span or DEFAULT_SPAN
        ]
        count, box, found = max(map(len, walks)), np.ones((len(self.sides), 2)), None
        for place in range(1, count):
            ends = [walk[place * (len(walk) - 1) // (count - 1)] for walk in walks]
            wider = np.reshape(ends, box.shape)
            factors = np.array(list(itertools.product(*(sorted({1.0, *side}) for side in wider))))
            factors = factors[((factors < box[:, 0]) | (factors > box[:, 1])).any(1)]
            classes = yield from _ask(factors)
            if (classes != plain).any():
                at = int((classes != plain).argmax())
                found = Counterexample(factors[at].tolist(), int(classes[at]))
                break
            box = wider
        sides = tuple(Interval(*side) for side in box.tolist())
        common = Interval.common(sides)
        if found is None or None in self.sides:
            return Verdict("observed", plain, plain, common, sides=sides)
        return Verdict("refuted", plain, plain, common, "unstable", found, sides=sides)

    def check(self) -> None:
        for span in self.sides:
            Scan(span, self.step).check()


def _walk(
    factors: Floats, classify: Classify, prediction: int
) -> Generator[Query, Answer, tuple[float, Counterexample | None]]:
    """The last factor before the answer first changes, and that change."""
    start = 0
    while start < len(factors):
        stop = start + min(max(16, start // 4), 256)
        classes = yield from classify(factors[start:stop])
        for offset in np.flatnonzero(classes != prediction)[:1]:
            at = start + int(offset)
            last = float(factors[at - 1]) if at else 1.0
            return last, Counterexample(float(factors[at]), int(classes[offset]))
        start = stop
    return float(factors[-1]) if len(factors) else 1.0, None


def _ask(factors: Floats) -> Generator[Query, Answer, Outcomes]:
    return (yield Query(factors)).outcomes


def _integrate(
    distribution: Distribution, span: Interval, passes: int
) -> Generator[Query, Answer, Classify]:
    first = math.log(span.lower) + distribution.quantile(0.002)
    last = math.log(span.upper) + distribution.upper_quantile(0.002)
    points = np.linspace(first, last, passes)
    classes = (yield Query(factors_at(points))).outcomes
    changes = np.flatnonzero(np.diff(classes))
    borders = (points[changes] + points[changes + 1]) / 2
    labels, runs = np.unique(classes[np.append(0, changes + 1)], return_inverse=True)

    def classify(factors: Floats) -> Generator[Query, Answer, Outcomes]:
        yield from ()
        below = distribution.below(borders[:, None] - np.log(factors))
        shares = np.zeros((len(labels), len(factors)))
        np.add.at(shares, runs, np.diff(below, axis=0, prepend=0, append=1))
        return labels[shares.argmax(axis=0)]

    return classify


def _step(context: Context) -> float | str:
    return Scan.step if context.request.step is None else parse_step(context.request.step)


@takes("range vary step rounding store", "the plain model")
def build_scan(context: Context) -> Scan:
    transform, rounding = context.transform, context.request.rounding
    if not transform.axis.is_factor or transform.draws_noise:
        raise UsageError(
            f"A scan steps outward from the factor 1. For {transform.name}, use `audit`."
        )
    is_stored = context.storage is not None or transform.always_stored
    rule = rounding or (transform.default_rounding if is_stored else None)
    needs_integers = rounding is not None and not transform.always_stored
    sides = tuple(context.sides) or (None,) * transform.dimensions
    span = None if context.box.named else context.range
    scan = partial(Scan, sides[0]) if len(sides) == 1 else partial(BoxScan, span, sides=sides)
    return scan(_step(context), rounding=rule, needs_integers=needs_integers, lossy=context.lossy)


@takes("distribution range step passes", "`--smoothed`")
def build_smoothed_scan(context: Context) -> Scan:
    if context.transform.dimensions > 1:
        raise UsageError("A smoothed scan takes one factor. Use `certify --per-channel`.")
    passes = context.request.passes or Scan.passes
    return Scan(context.range, _step(context), context.distribution, passes)
