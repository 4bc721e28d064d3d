"""Closed intervals of factors, which are only ever rounded inward."""

import math
import re
from collections.abc import Sequence
from contextlib import suppress
from decimal import ROUND_CEILING, ROUND_FLOOR, Context, Decimal
from typing import Any, ClassVar, Literal, NamedTuple

from gammacert.errors import UsageError

Unit = Literal["EV", "dB"]


class InUnit(float):
    """A factor that was given in a logarithmic unit. It is that factor, and remembers the unit."""

    unit: ClassVar[Unit]
    base: ClassVar[int]
    per_base: ClassVar[int]
    """How many of the unit make a factor of `base`."""

    @classmethod
    def of(cls, amount: float) -> "InUnit":
        return cls(cls.base ** (amount / cls.per_base))

    @property
    def amount(self) -> float:
        return self.per_base * math.log(self, self.base)


class Stops(InUnit):
    unit, base, per_base = "EV", 2, 1


class Decibels(InUnit):
    """Of amplitude."""

    unit, base, per_base = "dB", 10, 20


_UNITS = {"ev": Stops, "stop": Stops, "stops": Stops, "db": Decibels}


class Interval(NamedTuple):
    """The factors from `lower` to `upper`, both included."""

    lower: float
    upper: float

    @classmethod
    def around_one(cls, lower: float | str, upper: float | str) -> "Interval":
        """A range that a user asked for, checked. An end may be in stops or in decibels.

        >>> span = Interval.around_one("-1EV", "+2 stops")
        >>> print(span, *span)
        [-1EV, +2EV] 0.5 4.0
        """
        lower, upper = span = cls.of_factors((lower, upper))
        unit = span.unit
        if not lower <= 1 <= upper:
            low, high, one = (format_factor(in_unit(end, unit)) for end in (lower, upper, 1))
            raise UsageError(
                f"The range [{low}, {high}] leaves out {one}, the unchanged input, whose answer is "
                f"the one to keep. Use {f'{one} {high}' if lower > 1 else f'{low} {one}'}."
            )
        return span

    @classmethod
    def of_factors(cls, ends: Any) -> "Interval":
        """Check a range of factors as a user gave it. It need not include 1."""
        try:
            lower, upper = map(parse_factor, ends)
            is_ordered = 0 < lower <= upper < math.inf
        except UsageError:
            raise
        except (TypeError, ValueError):
            raise UsageError(f"A range is two factors, such as (0.5, 2), not {ends!r}.") from None
        if not is_ordered:
            raise UsageError(
                f"The range [{lower:g}, {upper:g}] needs two finite factors above 0, "
                "the smaller first, such as 0.5 2, -1EV 1EV or -6dB 6dB."
            )
        return cls(lower, upper).in_unit(cls(lower, upper).unit)

    @classmethod
    def parse(cls, ends: Any) -> "Interval":
        """Check a range as a user gave it, which must include 1."""
        return cls.around_one(*cls.of_factors(ends))

    @classmethod
    def common(cls, sides: Sequence["Interval"]) -> "Interval":
        return cls(max(side.lower for side in sides), min(side.upper for side in sides))

    @property
    def unit(self) -> Unit | None:
        """The one in which it is printed; None for plain factors."""
        return next((end.unit for end in self if isinstance(end, InUnit)), None)

    def in_unit(self, unit: str | None) -> "Interval":
        return Interval(in_unit(self.lower, unit), in_unit(self.upper, unit))

    def covers(self, other: "Interval") -> bool:
        return self.lower <= other.lower and other.upper <= self.upper

    def cut_to(self, other: "Interval") -> "Interval":
        """The intersection with another interval that also contains 1."""
        return Interval(max(self.lower, other.lower), min(self.upper, other.upper))

    def __str__(self) -> str:
        """Rounded inward.

        >>> print(Interval(0.120414159, 2.577567883))
        [0.1205, 2.577]
        """
        lower, upper = self.in_unit(self.unit)
        return f"[{_inward(lower, ROUND_CEILING)}, {_inward(upper, ROUND_FLOOR)}]"


def parse_factor(end: float | str) -> float:
    """A number, or text such as 0.5, -1EV, 1stop or -6dB."""
    if not isinstance(end, str):
        return end
    text = end.strip().lower().replace("\N{MINUS SIGN}", "-")
    with suppress(ValueError, OverflowError):
        found = re.fullmatch(f"(.*)({'|'.join(_UNITS)})", text)
        return _UNITS[found[2]].of(float(found[1])) if found else float(text)
    raise UsageError(f"{end!r} is not a factor. Give one such as 0.5, -1EV or -6dB.")


def parse_step(step: object) -> float | str:
    """A plain number, or for stops and decibels their usual text, such as 0.1EV."""
    found = parse_factor(str(step))
    if not isinstance(found, InUnit):
        return found
    if not found > 1:
        raise UsageError(f"A step is above 0, such as 0.1EV or 1dB, and {step} is not.")
    return f"{found.amount:.10g}{found.unit}"


def in_unit(factor: float, unit: str | None) -> float:
    """The same factor, to be printed in this unit."""
    return _UNITS[unit.lower()](factor) if unit else float(factor)


def format_factor(factor: float, digits: int = 6) -> str:
    """Rounded to nearest, in its own unit."""
    if isinstance(factor, InUnit):
        return _with_unit(float(f"{factor.amount:.{digits}g}"), factor)
    return f"{factor:.{digits}g}"


def exact_text(factor: float) -> str:
    """The shortest text that `parse_factor` reads as this very factor, in its unit if any does."""
    if isinstance(factor, InUnit):
        for digits in range(1, 13):
            if factor.of(amount := float(f"{factor.amount:.{digits}g}")) == factor:
                return repr(amount).removesuffix(".0") + factor.unit
    return repr(float(factor))


def _with_unit(amount: float, factor: InUnit) -> str:
    return f"{amount:+g}{factor.unit}" if amount else f"0{factor.unit}"


def _inward(end: float, rounding: str) -> str:
    if not isinstance(end, InUnit):
        return _digits(end, rounding)
    # The logarithm's own rounding must not turn the -10dB that a user gave into -9.999dB.
    nearest = float(f"{end.amount:.4g}")
    if end.of(nearest) == end:
        return _with_unit(nearest, end)
    return _with_unit(float(Context(4, rounding).plus(Decimal(end.amount))), end)


def _digits(factor: float, rounding: str) -> str:
    """Four significant digits, or as many more as tell the factor from 1."""
    exact = Decimal(repr(float(factor)))
    digits = 4
    while (shown := Context(digits, rounding).plus(exact)) == 1 != exact:
        digits += 1
    return f"{shown.normalize():f}"
