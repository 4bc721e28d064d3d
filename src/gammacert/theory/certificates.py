"""Theorem 3 of Muravev and Petiushko, for every family whose ln(beta) is log-concave.

An attack by exp(s) shifts ln(beta) by s. The likelihood ratio is then monotone, so by Neyman and
Pearson a class loses most when it holds the half-line that the shift moves away from, and gains
most when it holds the other.
"""

import math
from functools import lru_cache

import numpy as np
from numpy.typing import ArrayLike

from gammacert.theory.distributions import Distribution, Floats
from gammacert.theory.intervals import Interval

# Covers rounding in the distribution functions, so that the ends of an interval hold too.
_SAFETY = 1e-12


@lru_cache(maxsize=4096)
def certified_interval(
    distribution: Distribution, others: float, rival: float | None = None
) -> Interval | None:
    """The factors under which class A stays on top; None if it is not known to be on top.

    `others` bounds the probability of all other classes together from above: it is 1 - pA,
    which keeps its digits when pA is near 1. `rival` is pB, a bound on any single one of them.
    Both must be above 0.
    """
    rival = others if rival is None else min(rival, others)
    if 1 - others <= rival + _SAFETY:
        return None

    def holds_up(shift: float) -> bool:
        kept = distribution.below(distribution.upper_quantile(others) - shift)
        return bool(kept > distribution.above(distribution.upper_quantile(rival) - shift))

    def holds_down(shift: float) -> bool:
        kept = distribution.above(distribution.quantile(others) + shift)
        return bool(kept > distribution.below(distribution.quantile(rival) + shift))

    reaches = []
    for holds in (holds_down, holds_up):
        inside, outside = 0.0, 700.0
        for _ in range(64):
            middle = (inside + outside) / 2
            inside, outside = (middle, outside) if holds(middle) else (inside, middle)
        reaches.append(max(0.0, inside * (1 - _SAFETY) - _SAFETY))
    return Interval(math.exp(-reaches[0]), math.exp(reaches[1]))


def tolerable_others(distribution: Distribution, down: ArrayLike, up: ArrayLike) -> Floats:
    """If 1 - pA is below this, A keeps a majority under every shift from -down to +up."""
    median = math.log(distribution.median)
    below = distribution.below(median - np.asarray(down) - _SAFETY)
    return np.minimum(below, distribution.above(median + np.asarray(up) + _SAFETY))
