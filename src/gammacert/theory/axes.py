"""The axes along which a test varies its conditions, and the box that their ranges span.

A *setting* is a value on each axis. Smoothing and proofs need more than this, namely factors that
multiply, and use an `Interval` of those.
"""

import itertools
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from gammacert.errors import UsageError
from gammacert.theory.distributions import Floats
from gammacert.theory.intervals import Interval, exact_text, format_factor, in_unit

End = float | str
"""An end of a range as a user gives it, such as 0.5 or "-1EV"."""


@dataclass(frozen=True)
class Axis:
    """Says how the values of one condition are read, drawn and printed. The default is a factor."""

    neutral: float | None = 1.0
    """The value that changes nothing, if there is one."""
    scale: Literal["log", "linear", "reciprocal", "whole"] = "log"
    """The scale in which values are drawn uniformly."""
    unit: str = ""
    """What follows a printed value. For a factor, it is the unit that the user chose."""
    least: float = -1e300
    most: float = 1e300
    mild: Literal["lower", "upper"] = "upper"
    """Without a neutral value, this end of a range changes an input the least."""

    @property
    def is_factor(self) -> bool:
        return (self.neutral, self.scale) == (1, "log")

    def span(self, name: str, ends: object) -> "Span":
        """Check and return the range that a user gave for the condition of this name."""
        if self.is_factor:
            lower, upper = interval = Interval.of_factors(ends)
            axis = replace(self, unit=interval.unit or "")
        else:
            (lower, upper), axis = self._numbers(name, ends), self
        if not self.least <= lower <= upper <= self.most or (self.scale == "log" and lower <= 0):
            limits = f" from {self.text(self.least)} to {self.text(self.most)}"
            raise UsageError(
                f"{name} takes values{limits if self.most < 1e300 else ''}, the smaller first, and "
                f"not {axis.text(lower)} to {axis.text(upper)}."
            )
        return Span(name, float(lower), float(upper), axis)

    def _numbers(self, name: str, ends: object) -> tuple[float, float]:
        try:
            assert isinstance(ends, list | tuple)
            texts = (str(end).strip().lower().removesuffix(self.unit.lower()) for end in ends)
            lower, upper = map(float, texts)
            assert self.scale != "whole" or (lower.is_integer() and upper.is_integer())
        except (AssertionError, ValueError):
            kind = "whole numbers" if self.scale == "whole" else "numbers"
            unit = f" in {self.unit}" if self.unit else ""
            raise UsageError(f"{name} takes {kind}{unit}, and not {ends}.") from None
        return lower, upper

    def scaled(self, values: Floats) -> Floats:
        if self.scale == "log":
            return np.log(values)
        return -1 / values if self.scale == "reciprocal" else values

    def unscaled(self, places: Floats) -> Floats:
        if self.scale == "log":
            return np.exp(places)
        return np.rint(places) if self.scale == "whole" else self.scaled(places)

    def text(self, value: float, digits: int = 6) -> str:
        if self.is_factor:
            return format_factor(in_unit(value, self.unit), digits)
        return f"{value:.{max(digits, 4)}g}{self.unit}"

    def exact_text(self, value: float) -> str:
        """Return text that is read back as this very value."""
        if self.is_factor:
            return exact_text(in_unit(value, self.unit))
        return repr(value).removesuffix(".0") + self.unit


FACTOR = Axis()


@dataclass(frozen=True)
class Span:
    """The range of one condition, with both ends included."""

    name: str
    lower: float
    upper: float
    axis: Axis = FACTOR

    @property
    def rest(self) -> float:
        """The value in the range that changes an input the least."""
        if self.axis.neutral is None:
            return self.lower if self.axis.mild == "lower" else self.upper
        return min(max(self.axis.neutral, self.lower), self.upper)

    @property
    def ends(self) -> str:
        """The range as LO:HI, which is how `--vary` takes it."""
        return f"{self.axis.exact_text(self.lower)}:{self.axis.exact_text(self.upper)}"

    def interval(self) -> Interval:
        """Return it for a method that goes outward from the factor 1, or refuse."""
        if not self.axis.is_factor:
            raise UsageError(f"{self.name} is not a change by a factor. Use `audit` for it.")
        return Interval.around_one(*Interval(self.lower, self.upper).in_unit(self.axis.unit))

    def __str__(self) -> str:
        if self.axis.is_factor:
            return str(Interval(self.lower, self.upper).in_unit(self.axis.unit))
        return f"[{self.axis.text(self.lower)}, {self.axis.text(self.upper)}]"


@dataclass(frozen=True)
class Box:
    """All the settings of a run. An array of them has a row each, and a column for each span."""

    spans: tuple[Span, ...] = ()
    named: bool = False
    """Whether a setting is shown by its conditions' names, as with `--vary`."""
    varies_storage: bool = False
    """Whether the last span is the quality of the storage format."""
    draws_noise: bool = False
    """Whether a change is random, so that each setting also needs a seed."""

    @property
    def rest(self) -> Floats:
        return np.array([span.rest for span in self.spans])

    def shrunk(self, share: float) -> "Box":
        """Return the box whose ranges reach this share of the way from the resting setting."""
        rest = self.scaled(self.rest[None])
        ends = self.scaled(np.array([(span.lower, span.upper) for span in self.spans]).T)
        lowers, uppers = self.unscaled(rest + share * (ends - rest)).tolist()
        spans = (
            replace(span, lower=min(lower, span.rest), upper=max(upper, span.rest))
            for span, lower, upper in zip(self.spans, lowers, uppers, strict=True)
        )
        return replace(self, spans=tuple(spans))

    def corners(self) -> Floats:
        ends = (dict.fromkeys((span.lower, span.upper)) for span in self.spans)
        return np.array(list(itertools.product(*ends)))

    def scaled(self, settings: Floats) -> Floats:
        """Return the settings in the scales in which they are drawn uniformly."""
        columns = zip(self.spans, np.asarray(settings, float).T, strict=True)
        return np.array([span.axis.scaled(column) for span, column in columns]).T

    def unscaled(self, places: Floats) -> Floats:
        """The reverse of `scaled`. The last digit of a power never takes one out of the box."""
        columns = zip(self.spans, places.T, strict=True)
        values = [one.axis.unscaled(column).clip(one.lower, one.upper) for one, column in columns]
        return np.array(values).T

    def limits(self) -> Floats:
        """Return the scaled lower and upper ends, so that each whole number has an equal share."""
        ends = self.scaled(np.array([(span.lower, span.upper) for span in self.spans]).T)
        return ends + np.outer([-0.5, 0.5], [span.axis.scale == "whole" for span in self.spans])

    def at(self, shares: Floats) -> Floats:
        """Return the settings that lie these shares of the way from the lower to the upper ends."""
        lowers, uppers = self.limits()
        return self.unscaled(lowers + (uppers - lowers) * shares)

    def seeds(self, count: int, rng: np.random.Generator) -> list[int] | None:
        """Draw a seed for each of so many settings, if they need any."""
        return rng.integers(2**53, size=count).tolist() if self.draws_noise else None

    def as_json(self, setting: float | list[float]) -> float | list[float] | dict[str, float]:
        if not self.named:
            return setting
        names = (span.name for span in self.spans)
        return dict(zip(names, np.ravel(setting).tolist(), strict=True))

    def describe(self, setting: float | list[float] | dict[str, float]) -> str:
        """Return a setting, as a record holds it, in the units of the ranges."""
        axes = {span.name: span.axis for span in self.spans}
        if isinstance(setting, dict):
            return ", ".join(f"{key} {axes.get(key, FACTOR).text(setting[key])}" for key in setting)
        axis = next(iter(axes.values()), FACTOR)
        shown = ", ".join(map(axis.text, np.ravel(setting).tolist()))
        return shown if axis.unit or not axis.is_factor else f"factor {shown}"

    def __str__(self) -> str:
        if self.named:
            return " and ".join(f"{span.name} in {span}" for span in self.spans)
        return str(self.spans[0]) if self.spans else ""
