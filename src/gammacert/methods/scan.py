"""The paper's empirical interval: step outward from 1 until the answer changes.

A scan is evidence about the factors tried, and says nothing about those between them.
"""

import itertools
import math
from collections.abc import Callable, Generator
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from gammacert.errors import UsageError
from gammacert.methods.search import (
    LARGEST_QUERY,
    Answer,
    Classes,
    Counterexample,
    Facts,
    Query,
    Search,
    Verdict,
    ask_plain,
)
from gammacert.theory.distributions import Distribution, Floats, factors_at
from gammacert.theory.intervals import Interval
from gammacert.theory.quantisation import Ints, Staircase

DEFAULT_SPAN = Interval(0.01, 10.0)
_MOST_STEPS = 1_000_000

Classify = Callable[[Floats], Generator[Query, Answer, Classes]]


@dataclass(frozen=True)
class Scan:
    """Scan the plain model, or with a `distribution` the smoothed one.

    The smoothed model's class probabilities are integrated over `passes` evenly spaced factors,
    which serve every step at once because the transformation composes. With a `staircase`, the
    plain model sees each step as it would be stored.
    """

    range: Interval | None = None
    step: float = 0.01
    distribution: Distribution | None = None
    passes: int = 600
    staircase: Callable[[Facts], Staircase] | None = None

    def search(self, facts: Facts, rng: np.random.Generator) -> Search:
        span = self.range or DEFAULT_SPAN
        plain = prediction = yield from ask_plain()
        stairs = None if self.staircase is None else self.staircase(facts)
        classify: Classify = partial(_plain_classes, stairs)
        if self.distribution is not None:
            span = span.cut_to(facts.composable)
            classify = yield from _integrate(self.distribution, span, self.passes - 1)
            prediction = int((yield from classify(np.ones(1)))[0])

        lower, below = yield from _walk(self._steps(span.lower), classify, prediction)
        upper, above = yield from _walk(self._steps(span.upper), classify, prediction)
        interval = Interval(lower, upper)
        changes = [change for change in (below, above) if change is not None]
        if self.range is not None and changes:
            nearest = min(changes, key=lambda change: np.abs(np.log(change.factor)))
            nearest = replace(nearest, stored=_stored(stairs, np.array(nearest.factor)))
            return Verdict("refuted", plain, prediction, interval, "unstable", nearest)
        cause = facts.cause_of_cut(self.range) if self.range and self.distribution else None
        return Verdict("observed", plain, prediction, interval, cause)

    def _steps(self, end: float) -> Floats:
        """From 1, left out, to `end`, included."""
        count = math.ceil(abs(end - 1) / self.step - 1e-9)
        steps = np.round(1 + math.copysign(self.step, end - 1) * np.arange(1.0, count), 12).astype(
            float
        )
        return steps if end == 1 else np.append(steps, end)

    def check(self) -> None:
        lower, upper = self.range or DEFAULT_SPAN
        finest = max((upper - lower) / _MOST_STEPS, 1e-9)
        if not finest <= self.step < math.inf:
            raise UsageError(f"The step must be at least {finest:g} here, not {self.step:g}.")
        if not 50 <= self.passes <= LARGEST_QUERY:
            raise UsageError(f"A smoothed scan takes from 50 to {LARGEST_QUERY} passes.")


@dataclass(frozen=True)
class BoxScan(Scan):
    """Grow a box of factors, trying its corners and the middles of its edges and faces."""

    def search(self, facts: Facts, rng: np.random.Generator) -> Search:
        span, dimensions = self.range or DEFAULT_SPAN, len(facts.channels)
        plain = yield from ask_plain()
        stairs = None if self.staircase is None else self.staircase(facts)
        lowers, uppers = (np.append(1.0, self._steps(end)) for end in span)
        count, side, found = max(len(lowers), len(uppers)), Interval(1.0, 1.0), None
        for place in range(1, count):
            ends = (
                float(steps[place * (len(steps) - 1) // (count - 1)]) for steps in (lowers, uppers)
            )
            wider = Interval(*ends)
            rows = itertools.product(sorted({1.0, *wider}), repeat=dimensions)
            factors = np.array(
                [row for row in rows if not side.covers(Interval(min(row), max(row)))]
            )
            classes = yield from _plain_classes(stairs, factors)
            if (classes != plain).any():
                at = int((classes != plain).argmax())
                found = Counterexample(
                    factors[at].tolist(), int(classes[at]), _stored(stairs, factors[at])
                )
                break
            side = wider
        sides = (side,) * dimensions
        if found is None or self.range is None:
            return Verdict("observed", plain, plain, side, sides=sides)
        return Verdict("refuted", plain, plain, side, "unstable", found, sides=sides)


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


def _plain_classes(stairs: Staircase | None, factors: Floats) -> Generator[Query, Answer, Classes]:
    return (yield Query(factors, _stored(stairs, factors))).classes


def _stored(stairs: Staircase | None, factors: Floats) -> Ints | None:
    if stairs is None:
        return None
    distinct, places = np.unique(factors, return_inverse=True)
    return np.array([stairs.at(factor) for factor in distinct])[places.reshape(factors.shape)]


def _integrate(
    distribution: Distribution, span: Interval, passes: int
) -> Generator[Query, Answer, Classify]:
    first = math.log(span.lower) + distribution.quantile(0.002)
    last = math.log(span.upper) + distribution.upper_quantile(0.002)
    points = np.linspace(first, last, passes)
    classes = (yield Query(factors_at(points))).classes
    changes = np.flatnonzero(np.diff(classes))
    borders = (points[changes] + points[changes + 1]) / 2
    labels, runs = np.unique(classes[np.append(0, changes + 1)], return_inverse=True)

    def classify(factors: Floats) -> Generator[Query, Answer, Classes]:
        yield from ()
        below = distribution.below(borders[:, None] - np.log(factors))
        shares = np.zeros((len(labels), len(factors)))
        np.add.at(shares, runs, np.diff(below, axis=0, prepend=0, append=1))
        return labels[shares.argmax(axis=0)]

    return classify
