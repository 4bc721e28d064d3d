"""How far rounding the attacked image can move what the smoothed model sees.

With x' = round(x^gamma) and u = beta * gamma, the model sees x'^beta in place of x^u. For each
value, x'^beta = x^u * exp(u * d), where the drift d = ln(x') / gamma - ln(x) does not depend on
beta. So bounds on d over a piece of the range bound the error for every gamma in that piece.
docs/double-smoothing.md has the proof.
"""

import math
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from scipy.special import bdtrc

from gammacert.theory.distributions import Floats
from gammacert.theory.intervals import Interval
from gammacert.theory.quantisation import GammaTables, Ints, Rule, log_ratio
from gammacert.theory.tone_curves import ToneCurve

_SAFETY = 1e-9


@dataclass(frozen=True, eq=False)
class Envelope:
    """The least and greatest drift of each level (columns) over each piece of a range (rows)."""

    edges: Floats
    logs: Floats
    """ln(x) for each level."""
    least: Floats
    greatest: Floats
    counts: Floats
    """How many values of the image have each level."""

    @classmethod
    def of(
        cls,
        levels: Ints,
        counts: Ints,
        full_scale: int,
        span: Interval,
        rounding: str,
        pieces: int | None = None,
    ) -> "Envelope":
        """More `pieces` give a tighter bound. By default, as many as cost about one pass."""
        pieces = pieces or min(max((1 << 16) // (full_scale + 1), 4), 256)
        edges, logs, least, greatest = _drifts(full_scale, span, rounding, pieces)
        # Black and white never move.
        moving = (levels > 0) & (levels < full_scale)
        columns = levels[moving] - 1
        weights = counts[moving].astype(float)
        return cls(edges, logs[columns], least[:, columns], greatest[:, columns], weights)

    def at_product(self, product: float) -> float:
        """Bounds ||x'^(u / gamma) - x^u|| for u = `product` and every gamma in the range."""
        return self._norm(np.array([[product]]), np.array([[product]]))

    def at_factor(self, beta: float) -> float:
        """Bounds ||x'^beta - x^(beta * gamma)|| for every gamma in the range."""
        return self._norm(beta * self.edges[:-1, None], beta * self.edges[1:, None])

    def _norm(self, small: Floats, large: Floats) -> float:
        """For any u from `small` to `large`: x^u falls with u, and |exp(u d) - 1| rises."""
        upward = np.expm1(np.minimum(large * self.greatest, 300))
        relative = np.maximum(upward, -np.expm1(large * self.least))
        # Both images lie in [0, 1], so no error is above 1.
        errors = np.where(upward < 1e100, np.minimum(relative * np.exp(small * self.logs), 1), 1)
        squares = np.einsum("pl,pl,l->p", errors, errors, self.counts)
        return math.sqrt(squares.max()) * (1 + _SAFETY) + _SAFETY


@lru_cache(maxsize=8)
def _drifts(
    full_scale: int, span: Interval, rounding: str, pieces: int
) -> tuple[Floats, Floats, Floats, Floats]:
    """While a level is stored as w its drift rises with gamma, and at each breakpoint it drops.

    Over w, the peaks first fall and then rise, and the troughs do the opposite. So the extremes
    lie at the piece's ends, or at its first or last breakpoint.
    """
    levels = np.arange(1, full_scale)
    tables = GammaTables(levels, Rule.named(rounding, full_scale), full_scale)
    edges = np.geomspace(span.lower, span.upper, pieces + 1)
    stored = tables.at_each(edges)
    first, last, logs = stored[:-1], stored[1:], log_ratio(levels, full_scale)
    left, right = edges[:-1, None], edges[1:, None]

    def drift(result: Ints, factor: Floats) -> Floats:
        return log_ratio(result, full_scale) / factor - logs

    least, greatest = drift(first, left), drift(last, right)
    crossed = first > last
    for step in (np.maximum(first, 1), np.minimum(last + 1, full_scale)):
        factor = np.where(crossed, tables.breakpoints(levels, step), left)
        least = np.where(crossed, np.minimum(least, drift(step - 1, factor)), least)
        greatest = np.where(crossed, np.maximum(greatest, drift(step, factor)), greatest)
    return edges, logs, least, greatest


@dataclass(frozen=True)
class LinearEnvelope:
    """For gain and contrast, where they compose: storing moves each of `values` by at most `slip`.

    The smoothing multiplies that by beta, and its own clipping can only shrink it. If the pivot is
    the input's mean, the pivot slips as well, which adds |1 - beta| times as much.
    """

    values: int
    slip: float
    span: Interval
    about_mean: bool = False
    largest_beta: float = math.inf
    """The smoothing draws none above it."""

    def at_product(self, product: float) -> float:
        """As `Envelope.at_product`. The growth is convex or rising, so it peaks at an end."""
        growth = max(self._growth(min(product / end, self.largest_beta)) for end in self.span)
        return growth * self.slip * math.sqrt(self.values) * (1 + _SAFETY)

    def _growth(self, beta: float) -> float:
        return beta + abs(1 - beta) if self.about_mean else beta


@dataclass(frozen=True)
class ExposureEnvelope:
    """The same for exposure, which multiplies a slip by no more than its steepest slope.

    Under a camera's curve that slope need not be greatest at an end of the range.
    """

    values: int
    slip: float
    span: Interval
    curve: ToneCurve
    smallest_beta: float = 0.0
    largest_beta: float = math.inf
    """The smoothing draws none outside these two."""

    def at_product(self, product: float) -> float:
        most, least = (
            min(max(product / end, self.smallest_beta), self.largest_beta) for end in self.span
        )
        return self.curve.steepest(least, most) * self.slip * math.sqrt(self.values) * (1 + _SAFETY)


def covering_rank(samples: int, coverage: float, alpha: float) -> int | None:
    """Which of so many sorted samples, from 0, is at least the `coverage` quantile.

    That fails with probability at most alpha. None if even the largest would not do.
    """
    enough = np.flatnonzero(bdtrc(np.arange(samples), samples, coverage) * (1 + _SAFETY) <= alpha)
    return int(enough[0]) if enough.size else None
