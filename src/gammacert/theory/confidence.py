"""Confidence bounds on a probability, from a number of draws that was fixed beforehand."""

import math

from scipy.special import betainccinv, betaincinv

from gammacert.errors import UsageError

# Far above the relative error of SciPy's inverses, and far below anything that a user would miss.
_SAFETY = 1e-11


def check_alpha(alpha: float) -> None:
    if not 1e-15 <= alpha <= 0.5:
        raise UsageError(
            f"alpha is the chance of a wrong answer, from 1e-15 to 0.5, not {alpha:g}. "
            "For 99.9% confidence use 0.001."
        )


def upper_bound(seen: int, draws: int, alpha: float) -> float:
    """Clopper-Pearson: at least the event's probability, except with probability alpha."""
    if seen == draws:
        return 1.0
    return min(1.0, float(betainccinv(seen + 1, draws - seen, alpha)) * (1 + _SAFETY))


def lower_bound(seen: int, draws: int, alpha: float) -> float:
    """Clopper-Pearson: at most the event's probability, except with probability alpha."""
    if seen == 0:
        return 0.0
    return float(betaincinv(seen, draws - seen + 1, alpha)) * (1 - _SAFETY)


def least_draws(probability: float, alpha: float) -> float:
    """The fewest draws that can bound an unseen event below `probability`; infinite for 0."""
    if probability < 1e-18:
        return math.inf
    return math.floor(math.log(alpha) / math.log1p(-probability / (1 + _SAFETY))) + 1
