"""Theorem 3 for probabilities that the user gives."""

from decimal import Decimal

from gammacert.errors import UsageError
from gammacert.theory.certificates import certified_interval
from gammacert.theory.distributions import Distribution, parse_distribution
from gammacert.theory.intervals import Interval


def bounds(
    pa: float, pb: float | None = None, distribution: str | Distribution = "rayleigh"
) -> Interval | None:
    """The factors certified if the top class has at least `pa` and no other more than `pb`.

    `pb` is 1 - `pa` by default, and is never taken to be more. None if `pa` is not above it.

    >>> print(bounds(0.9))
    [0.3899, 1.822]
    """
    for name, value in (("pA", pa), ("pB", pb)):
        if value is not None and not 0 < value < 1:
            raise UsageError(
                f"{name} must lie strictly between 0 and 1, not {value:g}: no finite sample "
                "shows more. Give a confidence bound, such as 0.99."
            )
    # In decimal, 1 - 0.999999999 is exactly what the user meant.
    others = float(1 - Decimal(repr(float(pa))))
    return certified_interval(parse_distribution(distribution), others, pb)
