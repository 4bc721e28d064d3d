"""Theorem 4 of Muravev and Petiushko: several factors, each smoothed independently.

The margin never rises as one factor moves away from 1, so a box is certified exactly if all its
corners are. The product of one-factor intervals is not.
"""

import math
from collections.abc import Callable, Sequence
from functools import lru_cache

import numpy as np
import scipy
from scipy.special import ndtr, ndtri

from gammacert.theory.certificates import certified_interval
from gammacert.theory.distributions import Distribution, Frechet, LogNormal, LogUniform, Weibull
from gammacert.theory.exponential_sums import exceeded_with, tails
from gammacert.theory.intervals import Interval

LEAST_MARGIN = 1e-9
"""A margin certifies if it is above this, which is far above its rounding error."""


def margin(
    distribution: Distribution, factors: Sequence[float], others: float, rival: float | None = None
) -> float:
    """The least lead of class A under these factors. The bounds are as in `certified_interval`."""
    shifts = [math.log(factor) for factor in factors if factor != 1]
    lost = _grown(distribution, shifts, others)
    return (
        1
        - lost
        - (lost if rival is None or rival >= others else _grown(distribution, shifts, rival))
    )


def _grown(distribution: Distribution, shifts: list[float], probability: float) -> float:
    """The most that an event of this probability can have after the shifts."""
    if not shifts or probability >= 1:
        return probability
    if isinstance(distribution, Weibull | Frechet):
        power = distribution.shape if isinstance(distribution, Weibull) else -distribution.shape
        if max(abs(power * shift) for shift in shifts) > 200:
            return 1.0
        border = exceeded_with([-math.expm1(-power * shift) for shift in shifts], probability)
        return tails([math.expm1(power * shift) for shift in shifts], border)[1]
    if isinstance(distribution, LogNormal):
        return float(ndtr(ndtri(probability) + math.hypot(*shifts) / distribution.sigma))
    if isinstance(distribution, LogUniform):
        shared = math.prod(max(0, 1 - abs(shift) / (2 * distribution.radius)) for shift in shifts)
        return min(1.0, probability + 1 - shared)
    # For any other family, Theorem 3 for one factor after another: sound, though not tight.
    for shift in shifts:
        if probability < 1 and shift > 0:
            probability = float(
                distribution.above(distribution.upper_quantile(probability) - shift)
            )
        elif probability < 1:
            probability = float(distribution.below(distribution.quantile(probability) - shift))
    return probability


def corner_margins(
    distribution: Distribution, side: Interval, dimensions: int, others: float, rival: float | None
) -> list[float]:
    """For the box with this side, by the number of factors at the upper end."""
    return [
        margin(
            distribution, [side.upper] * high + [side.lower] * (dimensions - high), others, rival
        )
        for high in range(dimensions + 1)
    ]


@lru_cache(maxsize=4096)
def certified_side(
    distribution: Distribution,
    dimensions: int,
    others: float,
    rival: float | None = None,
    wanted: Interval | None = None,
) -> Interval | None:
    """The largest interval in which every factor may lie at once; None if A may not be on top.

    Each end goes as far as its own corner allows, and both then shrink until all corners hold.
    If that leaves out a `wanted` side whose box holds, the answer is that side.
    """
    single = certified_interval(distribution, others, rival)
    if single is None or dimensions == 1:
        return single

    def spare(lower: float, upper: float) -> float:
        side = Interval(lower, upper)
        return min(corner_margins(distribution, side, dimensions, others, rival)) - LEAST_MARGIN

    def reach(end: float) -> float:
        def spare_at(share: float) -> float:
            return margin(distribution, [end**share] * dimensions, others, rival) - LEAST_MARGIN

        return end ** _largest_share(spare_at)

    if spare(1, 1) <= 0:
        return None
    lower, upper = map(reach, single)
    share = _largest_share(lambda share: spare(lower**share, upper**share))
    side = Interval(lower**share, upper**share)
    return wanted if wanted and not side.covers(wanted) and spare(*wanted) > 0 else side


def _largest_share(spare: Callable[[float], float]) -> float:
    """A share in [0, 1] at which the falling function `spare` was seen to be above 0."""
    if spare(1) > 0:
        return 1.0
    root = float(scipy.optimize.brentq(spare, 0, 1, xtol=1e-7))
    return next((float(s) for s in root - np.geomspace(2e-7, 1, 8) if s > 0 and spare(s) > 0), 0.0)
