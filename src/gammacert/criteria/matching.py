"""Match rows to columns one to one, where the worst pair decides how good a matching is."""

from bisect import bisect_left

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import linear_sum_assignment

from gammacert.theory.distributions import Floats


def unmatched(fits: NDArray[np.bool_], weights: Floats | None = None) -> NDArray[np.intp]:
    """Return the rows left over when as many as possible get a column of their own that fits.

    Where rows compete for a column, those with the larger of the positive `weights` win.
    """
    gains = fits if weights is None else fits * weights[:, None]
    rows, columns = linear_sum_assignment(gains, maximize=True)
    return np.delete(np.arange(len(fits)), rows[fits[rows, columns]])


def bottleneck(pairs: Floats, alone: Floats) -> float:
    """Return the largest value that all rows reach at once, each with its own column or alone.

    Row i has the value `pairs[i, j]` with column j, and `alone[i]` without one.
    """

    def is_too_high(level: float) -> bool:
        return bool(len(unmatched(pairs[alone < level] >= level)))

    most = float(np.maximum(pairs.max(1, initial=-np.inf), alone).min(initial=np.inf))
    if not is_too_high(most):
        return most
    levels = np.unique(np.append(pairs, alone))
    return float(levels[bisect_left(levels, True, key=is_too_high) - 1])
