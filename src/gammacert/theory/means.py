"""Lower confidence bounds on a mean score, and how a sweep spends its risk over its stages."""

import math

import numpy as np

from gammacert.theory.distributions import Floats

_STAKES = np.array([0.02, 0.05, 0.1, 0.2, 0.35, 0.6, 0.9, 0.99])
_FIRST_STAGE, _EARLY_SHARE = 25, 0.2


def mean_lower_bound(scores: Floats, risk: float) -> float:
    """Bound the mean of independent scores in [0, 1] from below, except with probability `risk`.

    Suppose that the true mean is at most m. A bet of the stake c on a score x multiplies the wealth
    by 1 + c (x / m - 1), whose mean is then at most 1. So is the mean of the product over all
    scores, and of its average over several stakes. By Markov's inequality that average reaches
    1 / risk with probability at most `risk`. It falls as m grows, so the bound is the largest m at
    which it does.

    >>> round(mean_lower_bound(np.full(500, 0.9), 0.05), 3)
    0.892
    """
    values, counts = np.unique(scores, return_counts=True)
    ruled_out, possible = 0.0, 1.0
    for _ in range(40):
        mean = (ruled_out + possible) / 2
        wealth = np.logaddexp.reduce(np.log1p(np.outer(_STAKES, values / mean - 1)) @ counts)
        if wealth - math.log(len(_STAKES)) > -math.log(risk) + 1e-9:
            ruled_out = mean
        else:
            possible = mean
    return ruled_out


def early_stages(units: int) -> list[int]:
    """Return how many units have been run at the end of each stage but the last.

    >>> early_stages(400)
    [25, 50, 100, 200]
    """
    sizes = (_FIRST_STAGE * 2**power for power in range(units.bit_length()))
    return [size for size in sizes if size < units]


def stage_risks(early: int, risk: float) -> list[float]:
    """Share a risk among so many early stages and the last, so that all bounds hold at once."""
    if not early:
        return [risk]
    return [_EARLY_SHARE * risk / early] * early + [(1 - _EARLY_SHARE) * risk]
