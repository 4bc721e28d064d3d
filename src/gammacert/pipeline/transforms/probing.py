"""Find out what a user's function does with its value, by trying it on small fixed inputs."""

import math
import re
import warnings
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np

from gammacert.errors import InputError, UsageError
from gammacert.theory.axes import FACTOR, Axis
from gammacert.theory.distributions import Floats
from gammacert.theory.intervals import Interval

_TOLERANCE = 1e-6
_UNIT = re.compile(r"\s*[-+]?[\d.]+(?:[eE][-+]?\d+)?(.*?)\s*")


def _levels(*shape: int) -> Floats:
    return (np.arange(math.prod(shape), dtype=float) ** 2 // 7 % 256).reshape(shape)


# They lie on stored levels, so that a function which rounds can still leave them unchanged.
_IMAGES = (_levels(3, 32, 32) / 255, _levels(1, 32, 32) / 255)
SOUND = (_levels(1, 4096) - 128) / 256
PATTERNS = (*_IMAGES, SOUND)


def same(first: Floats, second: Floats) -> bool:
    return first.shape == second.shape and bool(np.abs(first - second).max() <= _TOLERANCE)


@dataclass(frozen=True)
class Probe:
    change: Callable[[Floats, float], Floats]
    """It raises `InputError` for what it cannot take, which need not be every kind of input."""

    def result(self, pattern: Floats, value: float) -> Floats | None:
        with suppress(InputError), warnings.catch_warnings():
            warnings.simplefilter("ignore")
            return self.change(pattern, value)
        return None

    def keeps(self, pattern: Floats, value: float) -> bool:
        return (found := self.result(pattern, value)) is not None and same(found, pattern)

    def axis(self, name: str, ends: object, whole: bool, default: object) -> Axis:
        """Return the axis for this range: a factor if 1 changes nothing, or else plain numbers.

        The neutral value is the first that changes nothing, of `default`, 0 and 1.
        """
        axis = Axis(None, "whole" if whole else "linear", _unit_of(ends))
        if not whole and self._takes_factors(ends, axis):
            return FACTOR
        span = axis.span(name, ends)
        moved = self._moved(values := (span.lower, span.upper))
        for value in (default, 0, 1):
            within = isinstance(value, int | float) and span.lower <= value <= span.upper
            if within and any(self.keeps(one, value) for one in moved):  # type: ignore[arg-type]
                return replace(axis, neutral=float(value))  # type: ignore[arg-type]
        below, above = (sum(self._distance(one, end) for one in moved) for end in values)
        return replace(axis, mild="lower" if below < above else "upper")

    def _takes_factors(self, ends: object, plain: Axis) -> bool:
        try:
            lower, upper = Interval.of_factors(ends)
        except UsageError:
            return False
        if moved := self._moved((lower, upper)):
            return any(self.keeps(one, 1) for one in moved)
        # A threshold of -20dB means nothing as the factor 0.1, and every input would pass.
        with suppress(UsageError):
            written = plain.span("", ends)
            if self._moved((written.lower, written.upper)):
                return False
        return lower <= 1 <= upper  # Without evidence, each real input is checked at 1.

    def _moved(self, values: Iterable[float]) -> list[Floats]:
        """Only a pattern that it changes shows anything. Saturation, for one, keeps all grey."""
        return [one for one in PATTERNS if any(self._distance(one, value) for value in values)]

    def _distance(self, pattern: Floats, value: float) -> float:
        if (found := self.result(pattern, value)) is None or same(found, pattern):
            return 0
        if found.shape != pattern.shape:
            return abs(math.log(found.size / pattern.size))
        return float(np.abs(found.clip(-1, 1) - pattern).mean())


def _unit_of(ends: object) -> str:
    """Return the word that follows the numbers of a range, such as "ms"."""
    texts = map(str, ends) if isinstance(ends, list | tuple) else ()
    return next((found[1] for text in texts if (found := _UNIT.fullmatch(text)) and found[1]), "")
