"""The smoothed model's class from independent votes, which serves for any number of factors.

Each class, once it has been seen, starts a duel against every rival on the votes that follow.
The i-th class to appear gets a share of alpha, and the shares sum to at most 1. A wrong answer
needs a class to win its duel against the true one, so its probability is at most alpha.
"""

import math
from collections import Counter
from dataclasses import dataclass, field

import numpy as np

from gammacert.errors import UsageError
from gammacert.methods.double_smoothing import DoublePredict
from gammacert.methods.map import MapPredict
from gammacert.methods.method import (
    LARGEST_QUERY,
    Context,
    Search,
    Verdict,
    ask_plain,
    takes,
)
from gammacert.methods.smoothed import Predictor
from gammacert.pipeline.queries import InputInfo, Query
from gammacert.theory.betting import duel_log_wealth
from gammacert.theory.distributions import Distribution


@dataclass
class _Candidate:
    """A class, with the votes that were cast after it first appeared."""

    label: int
    goal: float
    wins: int = 0
    rivals: Counter[int] = field(default_factory=Counter)

    def lacks(self) -> int:
        """How many more wins in a row would settle it, up to 256."""
        losses = max(self.rivals.values(), default=0)
        wealth = duel_log_wealth(self.wins + np.arange(256), losses)
        return int(np.searchsorted(wealth, self.goal))


@dataclass(frozen=True)
class Predict(Predictor):
    """Answer with the smoothed class, or abstain once `passes` are spent."""

    distribution: Distribution
    alpha: float
    passes: int
    dimensions: int = 1

    def _candidate(self, label: int, place: int) -> _Candidate:
        # The plain model's class comes first, and is nearly always the answer.
        share = 0.9 if place == 0 else 0.1 / (place * (place + 1))
        return _Candidate(label, -math.log(self.alpha * share))

    def search(self, info: InputInfo, rng: np.random.Generator) -> Search:
        plain = yield from ask_plain()
        candidates = {plain: self._candidate(plain, 0)}
        spent = 1
        while True:
            lacks, leader = min((c.lacks(), c.label) for c in candidates.values())
            if lacks == 0:
                return Verdict("predicted", plain, leader)
            if spent + lacks > self.passes:
                return Verdict("abstained", plain, reason="budget")
            count = min(max(lacks, spent // 8), self.passes - spent, LARGEST_QUERY)
            spent += count
            factors = self.distribution.sample(rng, count, self.dimensions)
            for vote in (yield Query(factors)).outcomes.tolist():
                for candidate in candidates.values():
                    if vote == candidate.label:
                        candidate.wins += 1
                    else:
                        candidate.rivals[vote] += 1
                if vote not in candidates:
                    candidates[vote] = self._candidate(vote, len(candidates))

    def check(self) -> None:
        least = 1 + self._candidate(0, 0).lacks()
        if self.passes < least:
            raise UsageError(
                f"With {self.passes} passes every input would abstain at alpha {self.alpha:g}. "
                f"Use at least {least} passes."
            )


@takes("distribution noise passes alpha")
def build_predict(context: Context) -> Predictor:
    law, alpha, passes = context.distribution, context.alpha, context.request.passes
    if noise := context.request.noise:
        return DoublePredict(law, alpha, passes or 4000, noise)
    if (dimensions := context.transform.dimensions) == 1:
        return MapPredict(law, alpha, passes or 120)
    return Predict(law, alpha, passes or 1000, dimensions)
