"""Where the map method looks and what it stakes. Nothing in this file bears on soundness.

The map uses classes alone. Margins move a little with the batch size, and the draws must not.
The constants were chosen on CIFAR-10 test images 5,000 to 6,999. Sums over cells avoid BLAS,
whose threads would compete with the model's.
"""

import math
from collections.abc import Generator
from dataclasses import dataclass

import numpy as np

from gammacert.errors import UsageError
from gammacert.methods.search import Answer, Classes, Query
from gammacert.methods.shifts import Mask, Shifts
from gammacert.theory.distributions import Distribution, Floats, factors_at
from gammacert.theory.intervals import Interval

_WIDEST_FACTOR = 1000
_WIDEST_UNITS = 64
_LARGEST_ROUND = 2048
# The chance that the map is wrong where it looks sure. It keeps one miss from ruining a bet.
_DOUBT = 0.01


@dataclass(frozen=True)
class Atlas:
    """What all inputs of a run share: the cells of attacks, and patches of the factor axis."""

    distribution: Distribution
    unit: float
    """The interquartile range of ln(beta), in which all lengths are measured."""
    shifts: Shifts
    edges: Floats
    centres: Floats
    kernels: Floats
    """The probability of each patch (columns) under each cell's attack (rows)."""

    @classmethod
    def covering(
        cls, span: Interval | None, distribution: Distribution, false_hits: float = 0
    ) -> "Atlas":
        unit = float(distribution.upper_quantile(0.25) - distribution.quantile(0.25))
        if span is None:
            reach = min(math.log(_WIDEST_FACTOR), _WIDEST_UNITS / 2 * unit)
            span = Interval(math.exp(-reach), math.exp(reach))
        elif math.log(span.upper) - math.log(span.lower) > _WIDEST_UNITS * unit:
            raise UsageError(
                f"The range {span} is over {_WIDEST_UNITS} times as wide as the middle half of "
                f"{distribution}. Narrow the range or choose a wider distribution."
            )
        shifts = Shifts.tiling(span, unit / 16, distribution, false_hits)
        first = shifts.centres[0] + distribution.quantile(0.003)
        last = shifts.centres[-1] + distribution.upper_quantile(0.003)
        edges = np.linspace(first, last, math.ceil((last - first) / unit * 20) + 1)
        kernels = np.diff(distribution.below(edges - shifts.centres[:, None]))
        return cls(distribution, unit, shifts, edges, (edges[1:] + edges[:-1]) / 2, kernels)


@dataclass(frozen=True)
class Plan:
    """One round: so many draws, spread over the patches by `masses`, to settle bets on `cells`."""

    masses: Floats
    draws: int
    cells: Classes
    stakes: Floats
    refunds: Floats


class Planner:
    """One input's map, which every pass adds to."""

    def __init__(self, atlas: Atlas, cells: Mask, *, widest: bool) -> None:
        self.atlas, self.cells, self.widest = atlas, cells, widest
        self._points = np.empty(0)
        self._classes = np.empty(0, np.int64)
        self.guess = 0
        self.shortfall = "budget"

    def see(self, points: Floats, classes: Classes) -> None:
        points = np.concatenate([self._points, points])
        order = points.argsort()
        self._points, self._classes = points[order], np.concatenate([self._classes, classes])[order]

    def first_points(self, most: int) -> Floats:
        """An even grid over all that the attacks can reach."""
        distribution, centres = self.atlas.distribution, self.atlas.shifts.centres[self.cells]
        first = centres[0] + distribution.quantile(0.05)
        last = centres[-1] + distribution.upper_quantile(0.05)
        count = math.ceil((last - first) / self.atlas.unit * (1.5 if self.widest else 0.7)) + 1
        return np.linspace(first, last, min(count, most))

    def survey(self, passes: int) -> Generator[Query, Answer, int]:
        """Draw a first map and guess the smoothed class. Returns the plain class."""
        points = np.append(0.0, self.first_points(passes // 6))
        classes = (yield Query(factors_at(points))).classes
        self.see(points, classes)
        # The guess is final, so a close call is worth a second look.
        for extra in (8, 16):
            if self._shares().max() > 0.7 or extra > (passes - self.seen) // 4:
                break
            points = self.atlas.distribution.quantile((np.arange(extra) + 0.5) / extra)
            self.see(points, (yield Query(factors_at(points))).classes)
        self.guess = int(self._shares().argmax())
        return int(classes[0])

    def plan(self, deficits: Floats, playing: Mask, left: int) -> Plan | None:
        """The next round, or None when the work is done or hopeless.

        `deficits` is the log wealth that each cell still lacks. Only `playing` cells get bets.
        `left` is how many more draws can be paid for.
        """
        atlas, limits = self.atlas, self.atlas.shifts.limits
        owing = self.cells & (deficits > 0)
        if left <= 0 or not owing.any():
            return None
        hits = self._classes == self.guess
        belief, hope = self._beliefs(hits)
        likely = np.einsum("sp,p->s", atlas.kernels, belief)
        best = np.einsum("sp,p->s", atlas.kernels, hope)
        hoped = np.maximum((likely + best) / 2, limits * (1 + 1e-9))
        # A draw that follows a cell's own kernel earns it about ln(probability / limit).
        needs = np.where(owing, (deficits + 0.5) / np.log(hoped / limits), 0)

        if self.widest:
            aimed = self._affordable(owing, needs, hoped, belief, left)
            most = max(int(0.45 * left), 16)
            decisive = likely[atlas.shifts.left]
        else:
            # With less hope than this, a verdict is too rare to be worth the passes.
            reach = min(left, max(0.6 * left, 30)) * np.log(np.maximum(best / limits, 1))
            aimed = np.flatnonzero(owing & (deficits <= reach)[owing].all())
            most = left if hits.all() else max(int(0.8 * len(hits)), 8)
            decisive = likely[owing].min()
        self.shortfall = "budget" if decisive > 0.5 else "unstable"

        weights = np.minimum(needs, left)[aimed] / hoped[aimed]
        masses = (atlas.kernels[aimed] * weights[:, None]).max(axis=0, initial=0) * belief
        total = masses.sum()
        if total < 1e-6:
            return None
        draws = min(max(math.ceil(0.9 * total), 3), most, left, _LARGEST_ROUND)
        cells = np.flatnonzero(self.cells & playing & (likely > limits))
        ratios = atlas.kernels[cells] * (total / np.maximum(masses, 1e-9 * total))
        misses = 1 - belief * (1 - _DOUBT)
        # The stakes hardly depend on detail, so a few typical patches stand for all.
        count = 16 + len(cells) // 4
        typical = np.searchsorted(masses.cumsum(), (np.arange(count) + 0.5) / count * total)
        stakes = _kelly_stakes(ratios[:, typical], misses[typical], limits[cells])
        return Plan(masses, draws, cells, stakes, _kelly_refunds(stakes, ratios, misses)[0])

    @property
    def seen(self) -> int:
        return len(self._points)

    def _beliefs(self, hits: Mask) -> tuple[Floats, Floats]:
        """For each patch, the chance of a hit: the likely one, and the most to hope for."""
        belief = np.interp(self.atlas.centres, self._points, hits)
        return belief, np.ceil(belief)

    def _shares(self) -> Floats:
        """Each class's probability without an attack, if the nearest point seen is right."""
        between = self.atlas.distribution.below((self._points[1:] + self._points[:-1]) / 2)
        return np.bincount(self._classes, np.diff(np.concatenate([[0], between, [1]]))).astype(
            float
        )

    def _affordable(
        self, owing: Mask, needs: Floats, hoped: Floats, belief: Floats, left: int
    ) -> Classes:
        """Work outward from 1, on the cheaper side first, as far as the budget should reach."""
        shifts = self.atlas.shifts
        distances = np.abs(shifts.centres)
        prices = shifts.outward(np.maximum, needs + distances / (100 * self.atlas.unit))
        order = np.lexsort((distances, prices))
        order = order[owing[order] & (prices[order] <= 1.5 * left)]
        wanted = self.atlas.kernels[order] * (needs / hoped)[order, None]
        costs = np.einsum("sp,p->s", np.maximum.accumulate(wanted, axis=0), belief)
        return order[: max(int(np.searchsorted(costs, 0.85 * left)), 1)]


class NoisyPlanner(Planner):
    """For looks that are themselves random, so that one miss says little about its neighbours."""

    def _beliefs(self, hits: Mask) -> tuple[Floats, Floats]:
        distances = (self.atlas.centres[:, None] - self._points) / (0.15 * self.atlas.unit)
        weights = np.exp(-np.abs(distances))
        # As if a fifth of a look had been made everywhere, with a hit 7 times in 10.
        evidence = weights.sum(axis=1) + 0.2
        belief = (np.einsum("pd,d->p", weights, hits) + 0.2 * 0.7) / evidence
        return belief, np.minimum(belief + 2 * np.sqrt(belief * (1 - belief) / evidence), 1)


def _kelly_refunds(stakes: Floats, ratios: Floats, misses: Floats) -> tuple[Floats, Floats]:
    """The refunds with the best expected log payoff, and the root in the quadratic that they solve.

    `ratios` holds k/q, and `misses` the map's chance of not seeing the class.
    """
    gains = stakes[:, None] * ratios
    rest = 1 - gains
    root = np.sqrt(rest * rest + (4 * misses) * gains)
    return np.maximum(rest + root, 1e-12) / 2, root


def _kelly_stakes(ratios: Floats, misses: Floats, limits: Floats) -> Floats:
    """The best stakes make the price 1. Three Newton steps on (price - 1) / stake find them."""
    stakes = 1 / limits
    for _ in range(3):
        refunds, root = _kelly_refunds(stakes, ratios, misses)
        excess = refunds.sum(axis=1) / len(misses) + stakes * limits - 1
        slope = (ratios * (misses - refunds) / root).sum(axis=1) / len(misses) + limits
        step = excess * stakes / np.maximum(slope * stakes - excess, 1e-12)
        stakes = np.minimum(np.maximum(stakes - step, stakes / 4), 1 / limits)
    return stakes
