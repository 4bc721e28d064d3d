"""The paper's method: count independent votes, bound their probability, apply Theorem 3."""

import bisect
import math
from dataclasses import dataclass, replace

import numpy as np

from gammacert.errors import UsageError
from gammacert.methods.method import Context, Search, Tally, ask_plain, certificate, takes
from gammacert.methods.smoothed import FLOATING_POINT_ONLY, Certifier
from gammacert.methods.votes import cast_votes
from gammacert.pipeline.queries import InputInfo
from gammacert.theory.boxes import certified_side, corner_margins
from gammacert.theory.certificates import tolerable_others
from gammacert.theory.confidence import least_draws, upper_bound
from gammacert.theory.distributions import Distribution
from gammacert.theory.intervals import Interval


@dataclass(frozen=True)
class Count(Certifier):
    """`passes` is the paper's n. The draws that select the class come on top, up to 100.

    With `runner_up`, half of alpha buys a bound on the strongest rival, in place of 1 - pA.
    """

    distribution: Distribution
    alpha: float
    passes: int
    range: Interval | None = None
    runner_up: bool = False
    dimensions: int = 1
    """With several factors, Theorem 4 gives the interval in which all may lie at once."""

    @property
    def _alpha_each(self) -> float:
        return self.alpha / 2 if self.runner_up else self.alpha

    def search(self, info: InputInfo, rng: np.random.Generator) -> Search:
        plain = yield from ask_plain()
        selection = yield from cast_votes(
            self.distribution, self.dimensions, min(100, self.passes), rng
        )
        guess = selection.most_common(1)[0][0]

        votes = yield from cast_votes(self.distribution, self.dimensions, self.passes, rng)
        won = votes.pop(guess, 0)
        others = upper_bound(self.passes - won, self.passes, self._alpha_each)
        # The largest rival count is at least that of the true runner-up, whichever class it is.
        strongest = max(votes.values(), default=0)
        rival = upper_bound(strongest, self.passes, self._alpha_each) if self.runner_up else None
        interval = self._certified(others, rival)

        # Would these shares have been enough, had they been known exactly?
        lost = max(self.passes - won, 1e-9) / self.passes
        seen = max(strongest, 1e-9) / self.passes if self.runner_up else None
        shortfall = "budget" if self._reaches(lost, seen) else "unstable"
        verdict = certificate(plain, guess, interval, self.range, info, shortfall)
        return replace(verdict, tally=Tally(won, self.passes, 1 - others))

    def _certified(self, others: float, rival: float | None) -> Interval | None:
        return certified_side(self.distribution, self.dimensions, others, rival, self.range)

    def _reaches(self, others: float, rival: float | None = None) -> bool:
        side = self.range or Interval(1, 1)
        return min(corner_margins(self.distribution, side, self.dimensions, others, rival)) > 0

    def check(self) -> None:
        lower, upper = self.range or (1, 1)
        others = float(tolerable_others(self.distribution, -math.log(lower), math.log(upper)))
        if self.dimensions > 1:
            grid = np.geomspace(1e-13, 0.5, 4096).tolist()
            reached = bisect.bisect(grid, False, key=lambda others: not self._reaches(others))
            others = grid[reached - 1] if reached else 0
        least = least_draws(others, self._alpha_each)
        if self.passes < least:
            remedy = f"Use at least {least:,} passes, or" if least < 1e12 else "No budget will. Use"
            raise UsageError(
                f"With {self.passes:,} passes, even unanimous votes cannot certify "
                f"{self.range or 'any interval'} at alpha {self.alpha:g}. {remedy} the map method."
            )


@takes("distribution range passes alpha runner_up", "`--method count`", store=FLOATING_POINT_ONLY)
def build_count(context: Context) -> Count:
    request, dimensions = context.request, context.transform.dimensions
    passes, span = request.passes or 1000, context.range
    return Count(context.distribution, context.alpha, passes, span, request.runner_up, dimensions)
