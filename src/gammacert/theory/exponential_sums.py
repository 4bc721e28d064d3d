"""The distribution of S = sum of w_i * E_i, for independent unit exponentials and any signs.

Partial fractions fail where weights are equal, as at the corners of a box. So S is taken as the
time that a chain of stages needs, and every sum has terms of one sign.
"""

import math
from collections.abc import Sequence

import numpy as np
import scipy
from scipy.special import gammainc, gammaincc, gammainccinv, gammaincinv

from gammacert.theory.distributions import Floats


def tails(weights: Sequence[float], x: float) -> tuple[float, float]:
    """P(S <= x) and P(S > x), each with a small relative error."""
    if x < 0:
        above, below = tails([-weight for weight in weights], -x)
        return below, above
    means = [weight for weight in weights if weight > 0]
    if len(means) == len(weights) and len(set(means)) == 1:
        return float(gammainc(len(means), x / means[0])), float(gammaincc(len(means), x / means[0]))
    # Each negative term races the stages, and the chain starts from where that leaves it.
    masses = [1.0] + [0.0] * len(means)
    for debt in (-weight for weight in weights if weight < 0):
        for stage, mean in enumerate(means):
            masses[stage + 1] += masses[stage] * debt / (mean + debt)
            masses[stage] *= mean / (mean + debt)
    ends = np.array(masses) @ _transitions(np.array([x / mean for mean in means] + [0.0]))
    return float(ends[-1]), float(ends[:-1].sum())


def _transitions(rates: Floats) -> Floats:
    """The exponential of the chain's generator. SciPy's loses digits at nearly equal rates."""
    squarings = max(0, math.frexp(rates.max())[1] + 1)
    scaled = np.ldexp(rates, -squarings)
    shifted = np.diag(0.5 - scaled) + np.diag(scaled[:-1], 1)
    result = identity = np.eye(len(rates))
    for order in range(14 + len(rates), 0, -1):
        result = identity + shifted @ result / order
    result = result * math.exp(-0.5)
    for _ in range(squarings):
        scaled *= 2
        result = result @ result
        np.fill_diagonal(result, np.exp(-scaled))
    return result


def exceeded_with(weights: Sequence[float], probability: float) -> float:
    """An x that S exceeds with at least this probability, and only just. No weight may be 0."""
    count, scale = len(weights), max(map(abs, weights))
    # S lies between the sums in which every weight is the least, and the greatest.
    lowest, highest = (
        weight * float((gammainccinv if weight > 0 else gammaincinv)(count, probability))
        for weight in (min(weights), max(weights))
    )

    def excess(x: float) -> float:
        return math.log(max(tails(weights, x)[1], 1e-300) / probability)

    x = lowest
    if lowest < highest and excess(lowest) > 0 > excess(highest):
        x = float(
            scipy.optimize.brentq(
                excess, lowest, highest, xtol=1e-15 * scale, rtol=1e-13, disp=False
            )
        )
    step = 1e-13 * abs(x) + 1e-18 * scale
    while excess(x) < 0:
        x, step = x - step, 4 * step
    return x
