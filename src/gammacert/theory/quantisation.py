"""Every distinct result that rounding can make of a transformation, found exactly.

As the factor moves, each rounded quantity climbs or descends a staircase, one step at each
breakpoint. Float64 orders the breakpoints, and exact arithmetic settles those that nearly meet.
A factor means the decimal number that Python prints for it, so that 0.6 is six tenths.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from decimal import Context
from fractions import Fraction
from functools import lru_cache
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from gammacert.errors import UsageError
from gammacert.theory.distributions import Floats
from gammacert.theory.intervals import Interval
from gammacert.theory.tone_curves import ToneCurve

Ints = NDArray[np.int64]

ROUNDINGS = ("nearest", "floor", "torchvision")
# Breakpoints are computed to a part in 10^14, and positions to 10^-10 of a step.
_NEAR_BREAKPOINT, _NEAR_STEP = 1e-13, 1e-7
# Far enough from a breakpoint that a library in float64 agrees which side it is on.
_CLEARANCE = 1e-9
_WINDOW = 1 << 16


@dataclass(frozen=True)
class Rule:
    """A value rounds to w or more if it is above (slope * w + offset) / denominator."""

    slope: int
    offset: int
    denominator: int
    ties_to_even: bool = False

    @classmethod
    def named(cls, name: str, full_scale: int) -> "Rule":
        if name == "nearest":
            return cls(2, -1, 2 * full_scale, ties_to_even=True)
        if name == "floor":
            return cls(1, 0, full_scale)
        if name == "torchvision":
            return cls(1000, 0, 1000 * full_scale + 999)
        raise UsageError(f"Unknown rounding {name!r}. Choose from {', '.join(ROUNDINGS)}.")

    def thresholds(self, steps: Ints) -> Ints:
        """The numerators."""
        return self.slope * steps + self.offset

    def includes(self, steps: Ints) -> NDArray[np.bool_]:
        """Whether a value exactly on a step's threshold rounds up to it."""
        return (steps % 2 == 0) | (not self.ties_to_even)


@dataclass(frozen=True)
class Stairs:
    """Consecutive results, in order outward from factor 1."""

    results: Ints
    factors: Floats
    """For each result, a factor that gives it, as nearly as float64 can."""
    before: Floats
    """For each result, a factor up to which only earlier results occur."""


@dataclass(frozen=True, eq=False)
class Staircase(ABC):
    """Integers that equal `start` at factor 1, and that each move only one way."""

    start: Ints
    rule: Rule

    @property
    @abstractmethod
    def _limits(self) -> tuple[int, int]: ...

    @abstractmethod
    def _values(self, factor: Floats) -> Floats:
        """Before rounding."""

    @abstractmethod
    def _direction(self, start: int) -> int:
        """1 if this quantity rises with the factor, -1 if it falls, 0 if it stays."""

    @abstractmethod
    def breakpoints(self, starts: Ints, steps: Ints) -> Floats:
        """The factor at which each quantity is on its step's threshold."""

    @abstractmethod
    def _exact_breakpoint(self, start: int, threshold: Fraction) -> Fraction: ...

    def _exact(self, start: int, step: Ints) -> Fraction:
        threshold = Fraction(int(self.rule.thresholds(step)), self.rule.denominator)
        return self._exact_breakpoint(int(start), threshold)

    def at(self, factor: float) -> Ints:
        """The result of one factor."""
        return self.at_each(np.array([factor], float))[0]

    def at_each(self, factors: Floats) -> Ints:
        """A row of results for each factor."""
        rule, (least, most) = self.rule, self._limits
        positions = (self._values(factors[:, None]) * rule.denominator - rule.offset) / rule.slope
        positions = positions.clip(least - 0.5, most + 0.5)
        results, steps = np.floor(positions).astype(np.int64), np.rint(positions).astype(np.int64)
        doubtful = (np.abs(positions - steps) < _NEAR_STEP) & (steps > least)
        for row, which in zip(*(doubtful & (factors[:, None] != 1)).nonzero(), strict=True):
            start, step = self.start[which], steps[row, which]
            if (direction := self._direction(start)) == 0:
                results[row, which] = start
                continue
            excess = direction * (Fraction(repr(float(factors[row]))) - self._exact(start, step))
            reached = excess > 0 or (excess == 0 and rule.includes(step))
            results[row, which] = step if reached else step - 1
        return np.where(factors[:, None] == 1, self.start, results.clip(least, most))

    def count(self, span: Interval) -> int:
        """How many results there are in `span`; fewer where breakpoints coincide."""
        return 1 + int(np.abs(self.at(span.upper) - self.at(span.lower)).sum())

    def walk(self, end: float, rows: int) -> Iterator[Stairs]:
        """Each result from factor 1, left out, to `end`, included: once, and `rows` at a time."""
        windows = math.ceil(np.abs(self.at(end) - self.start).sum() / _WINDOW)
        result = self.start
        for _, far in pairwise(np.geomspace(1, end, windows + 1)):
            target = self.at(far)
            yield from self._window(result, target, far, rows)
            result = target

    def _window(self, result: Ints, target: Ints, far: float, rows: int) -> Iterator[Stairs]:
        counts = np.abs(target - result)
        if not counts.any():
            return
        which = np.repeat(np.arange(len(counts)), counts)
        taken = np.arange(len(which)) - np.repeat(counts.cumsum() - counts, counts)
        signs = np.sign(target - result)[which]
        steps = result[which] + np.where(signs > 0, taken + 1, -taken)
        factors = self.breakpoints(self.start[which], steps)
        outward = 1 if far > 1 else -1
        order, opens = self._order(which, steps, signs, factors, outward)
        which, signs, factors = which[order], signs[order], factors[order]

        # Steps that happen together form one group, and each group ends on a new result.
        groups, firsts = opens.cumsum() - 1, np.append(np.flatnonzero(opens), len(opens))
        entries = factors[opens]
        inside = np.append((entries[:-1] + entries[1:]) / 2, far)
        before = entries * (1 - outward * _CLEARANCE)
        before = np.maximum(before, 1) if outward > 0 else np.minimum(before, 1)
        for first in range(0, len(entries), rows):
            last = min(first + rows, len(entries))
            part = slice(firsts[first], firsts[last])
            changes = np.zeros((last - first, len(result)), np.int64)
            np.add.at(changes, (groups[part] - first, which[part]), signs[part])
            results = result + changes.cumsum(axis=0)
            yield Stairs(results, inside[first:last], before[first:last])
            result = results[-1]

    def _order(
        self, which: Ints, steps: Ints, signs: Ints, factors: Floats, outward: int
    ) -> tuple[Ints, NDArray[np.bool_]]:
        """The steps in order, and for each whether it happens apart from the one before."""
        order = np.argsort(outward * factors)
        opens = np.append(
            True, np.abs(np.diff(factors[order])) > _NEAR_BREAKPOINT * factors[order][1:]
        )
        firsts = np.append(np.flatnonzero(opens), len(opens))
        for cluster in np.flatnonzero(np.diff(firsts) > 1):
            part = slice(firsts[cluster], firsts[cluster + 1])
            # Of steps on one breakpoint, some happen at it and the others just past it.
            keyed = sorted(
                (
                    outward * self._exact(self.start[which[i]], steps[i]),
                    bool(self.rule.includes(steps[i]) != (signs[i] > 0)),
                    i,
                )
                for i in order[part]
            )
            order[part] = [key[2] for key in keyed]
            opens[part] = [True] + [a[:2] != b[:2] for a, b in pairwise(keyed)]
        return order, opens


@dataclass(frozen=True, eq=False)
class _Tables(Staircase):
    """The level that each of the levels in `start` is stored as, clipped to full scale."""

    full_scale: int

    @property
    def _limits(self) -> tuple[int, int]:
        return 0, self.full_scale


@dataclass(frozen=True, eq=False)
class ExposureTables(_Tables):
    """After encode(factor * decode(x)), by a tone curve."""

    curve: ToneCurve

    def _values(self, factor: Floats) -> Floats:
        return self.curve.encode(factor * self.curve.decode(self.start / self.full_scale))

    def _direction(self, start: int) -> int:
        return 1 if start > 0 else 0

    def breakpoints(self, starts: Ints, steps: Ints) -> Floats:
        thresholds = self.curve.decode(self.rule.thresholds(steps) / self.rule.denominator)
        return thresholds / self.curve.decode(starts / self.full_scale)

    def _exact_breakpoint(self, start: int, threshold: Fraction) -> Fraction:
        return self.curve.light_ratio(threshold, Fraction(start, self.full_scale))


@dataclass(frozen=True, eq=False)
class GammaTables(_Tables):
    """After x^factor."""

    def _values(self, factor: Floats) -> Floats:
        return np.exp(factor * log_ratio(self.start, self.full_scale))

    def _direction(self, start: int) -> int:
        return -1 if 0 < start < self.full_scale else 0

    def breakpoints(self, starts: Ints, steps: Ints) -> Floats:
        thresholds = log_ratio(self.rule.thresholds(steps), self.rule.denominator)
        return thresholds / log_ratio(starts, self.full_scale)

    def _exact_breakpoint(self, start: int, threshold: Fraction) -> Fraction:
        value = Fraction(start, self.full_scale)
        return Fraction(1) if value == threshold else _log_quotient(threshold, value)


@dataclass(frozen=True, eq=False)
class LinearTables(_Tables):
    """After pivot + factor * (x - pivot), where the pivot is a share of full scale."""

    pivot: Fraction

    def _values(self, factor: Floats) -> Floats:
        return float(self.pivot) + factor * (self.start / self.full_scale - float(self.pivot))

    def _direction(self, start: int) -> int:
        value = Fraction(int(start), self.full_scale)
        return (value > self.pivot) - (value < self.pivot)

    def breakpoints(self, starts: Ints, steps: Ints) -> Floats:
        thresholds = self._from_pivot(self.rule.thresholds(steps), self.rule.denominator)
        return thresholds / self._from_pivot(starts, self.full_scale)

    def _from_pivot(self, numerators: Ints, denominator: int) -> Floats:
        """In Python's integers, since a level can be very close to the pivot."""
        top, bottom = self.pivot.as_integer_ratio()
        exact = numerators.astype(object) * bottom - top * denominator
        return (exact / (denominator * bottom)).astype(float)

    def _exact_breakpoint(self, start: int, threshold: Fraction) -> Fraction:
        return (threshold - self.pivot) / (Fraction(start, self.full_scale) - self.pivot)


@dataclass(frozen=True, eq=False)
class Sizes(Staircase):
    """The sides in `start` times the factor, rounded, and at least 1."""

    _limits = (1, 2**31)

    def _values(self, factor: Floats) -> Floats:
        return self.start.astype(float) * factor

    def _direction(self, start: int) -> int:
        return 1

    def breakpoints(self, starts: Ints, steps: Ints) -> Floats:
        return self.rule.thresholds(steps) / (self.rule.denominator * starts)

    def _exact_breakpoint(self, start: int, threshold: Fraction) -> Fraction:
        return threshold / start


def log_ratio(numerators: Ints, denominator: int) -> Floats:
    """ln(numerator / denominator), with a small relative error even next to 1."""
    with np.errstate(divide="ignore"):
        near_one = np.log1p((numerators - denominator) / denominator)
        return np.where(2 * numerators > denominator, near_one, np.log(numerators / denominator))


@lru_cache(maxsize=4096)
def _log_quotient(top: Fraction, bottom: Fraction) -> Fraction:
    """Computed to 70 digits and rounded to 50, so that equal quotients come out equal."""
    wide = Context(70)
    logs = (wide.ln(wide.divide(one.numerator, one.denominator)) for one in (top, bottom))
    return Fraction(Context(50).plus(wide.divide(*logs)))


def rounded(shares: Floats, full_scale: int, rounding: str) -> Floats:
    """The levels that a rule makes of shares of full scale, in floating point and not exactly."""
    if rounding == "nearest":
        return np.rint(shares * full_scale)
    rule = Rule.named(rounding, full_scale)
    # A level that is unchanged, but for float64's last digit, must not fall to the one below.
    return np.floor(shares * rule.denominator / rule.slope + 1e-9)
