"""Certificates for an attacked image that was rounded and stored, and the matching prediction.

The inner model h is f smoothed with Gaussian noise, and the outer model is h smoothed over the
factor. Rounding moves what h sees at the product u by at most E(u), so wherever the class has more
than Phi(E(u) / noise) of the inner votes, h ignores it. The map method then certifies that such u
have a majority under every attack. docs/double-smoothing.md has the proof.
"""

import math
from collections.abc import Callable, Generator
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np
from scipy.special import ndtr

from gammacert.criteria.criterion import Answer, Outcomes
from gammacert.errors import UsageError
from gammacert.methods.budgets import check_budget
from gammacert.methods.fixed_error import FixedError
from gammacert.methods.inner_votes import FALSE_PASS, Voter
from gammacert.methods.map.certify import run_test_rounds
from gammacert.methods.map.grid import CellGrid
from gammacert.methods.map.planners import NoisyPlanner
from gammacert.methods.method import (
    Context,
    Search,
    Verdict,
    ask_plain,
    certificate,
    needed_range,
    takes,
)
from gammacert.methods.smoothed import Certifier, Predictor
from gammacert.pipeline.queries import InputInfo, Noise, Query
from gammacert.theory.betting import duel_log_wealth
from gammacert.theory.distributions import Distribution, Floats, factors_at
from gammacert.theory.intervals import Interval

ErrorBound = Callable[[float], float]


@dataclass(frozen=True)
class DoubleSmoothing(Certifier):
    """`error_bound` gives an input's E(u), which holds for every attack in `range`."""

    distribution: Distribution
    alpha: float
    passes: int
    range: Interval
    noise: float
    error_bound: Callable[[InputInfo], ErrorBound]
    rounding: str = "nearest"

    accounting = "per-image"

    def check_input(self, info: InputInfo) -> None:
        self.error_bound(info)

    @cached_property
    def _grid(self) -> CellGrid:
        return CellGrid(self.range, self.distribution, FALSE_PASS)

    def search(self, info: InputInfo, rng: np.random.Generator) -> Search:
        bound = self.error_bound(info)
        plain = yield from ask_plain()
        voter = Voter(Noise(self.noise, rng.spawn(1)[0]), self.passes - 1)
        guess = yield from voter.favourite(self.distribution)
        available, looks = voter.left, 0

        def look(points: Floats) -> Generator[Query, Answer, Outcomes]:
            """The guess where it passes the inner test, and another class elsewhere."""
            nonlocal looks
            factors = factors_at(points)
            needs = ndtr(np.array([bound(factor) for factor in factors]) / self.noise)
            looks += len(points)
            return guess + ~(yield from voter.passes_test(guess, factors, needs))

        def looks_left() -> int:
            return voter.left * looks // max(available - voter.left, looks)

        cells = self._grid.cells.within(info.composable)
        planner = NoisyPlanner(self._grid, cells)
        planner.guess = guess
        points = planner.first_points(6)
        planner.map.add(points, (yield from look(points)))
        interval = yield from run_test_rounds(planner, look, looks_left, self.alpha, rng)
        return certificate(plain, guess, interval, self.range, info, planner.shortfall)

    def check(self) -> None:
        def with_budget(passes: int) -> "DoubleSmoothing":
            settings = self.distribution, self.alpha, passes, self.range, self.noise
            return DoubleSmoothing(*settings, lambda info: lambda product: 0)

        check_budget(with_budget, self.passes, f"certify {self.range} at alpha {self.alpha:g}")


@dataclass(frozen=True)
class DoublePredict(Predictor):
    """The doubly smoothed class: one for which h agrees with a majority of the factors."""

    distribution: Distribution
    alpha: float
    passes: int
    noise: float

    def search(self, info: InputInfo, rng: np.random.Generator) -> Search:
        plain = yield from ask_plain()
        voter = Voter(Noise(self.noise, rng.spawn(1)[0]), self.passes - 1)
        guess = yield from voter.favourite(self.distribution)
        # If the guess is not the answer, h gives it for at most half of the factors.
        limit, wins, losses = (1 + FALSE_PASS) / 2, 0, 0
        while True:
            wealth = duel_log_wealth(wins + np.arange(256), losses, limit)
            lacks = int(np.searchsorted(wealth, -math.log(self.alpha)))
            if lacks == 0:
                return Verdict("predicted", plain, guess)
            if 6 * lacks > voter.left:
                return Verdict("abstained", plain, reason="budget")
            factors = self.distribution.sample(rng, min(lacks, 32))
            passed = yield from voter.passes_test(guess, factors, np.full(len(factors), 0.5))
            wins, losses = wins + int(passed.sum()), losses + int((~passed).sum())

    def check(self) -> None:
        def with_budget(passes: int) -> "DoublePredict":
            return DoublePredict(self.distribution, self.alpha, passes, self.noise)

        check_budget(with_budget, self.passes, f"predict at alpha {self.alpha:g}")


@takes(
    "distribution noise range passes alpha rounding store accounting coverage tau",
    "`--method double-smoothing`",
)
def build_double_smoothing(context: Context) -> Certifier:
    if context.lossy:
        raise UsageError(
            "No certificate covers a lossy `--store`, since a codec's error has no useful bound. "
            "Use `audit`, which runs the codec."
        )
    request, distribution = context.request, context.distribution
    accounting, coverage, tau = request.accounting or "per-image", request.coverage, request.tau
    span = needed_range(context.range or context.trained_range, "Double smoothing")
    if not request.noise:
        raise UsageError(
            "Double smoothing needs `--noise`: what the model was trained with, such as 0.25."
        )
    rule = request.rounding or context.widest_rounding
    shared = distribution, context.alpha, request.passes or 2000, span, request.noise
    if tau is not None and accounting != "data-set":
        raise UsageError("`--tau` goes with `--accounting data-set`. Add that, or drop it.")
    if accounting == "per-image":
        if coverage is not None:
            raise UsageError(
                "`--coverage` goes with `--accounting data-set` or paper. Add one, or drop it."
            )
        envelope = partial(context.transform.envelope, span=span, rounding=rule)
        return DoubleSmoothing(*shared, lambda info: envelope(info).at_product, rule)
    if accounting == "data-set" and not 0 < (tau := 0.1 if tau is None else tau) < 0.5:
        raise UsageError(f"`--tau` is a share of factors between 0 and 0.5, not {tau:g}.")
    if coverage is None:
        coverage = 0.9 if accounting == "paper" else 0.99
    assert context.estimate_error is not None
    error, _ = context.estimate_error(span, rule, distribution, coverage)
    return FixedError(*shared, error, coverage, tau, rule)
