"""Map and audit: certify the smoothed model from where on the factor axis its votes fall.

One function, h(t) = the model's class at factor exp(t), decides the smoothed answer under every
attack. Each cell of attacks gets a bet against "A has no majority here", and every audit draw
settles all the bets at once. The planner only chooses where to draw and what to stake, so a bad
map costs passes and never soundness. docs/map-method.md has the proof.
"""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

import numpy as np

from gammacert.errors import UsageError
from gammacert.methods.map_planning import Atlas, Planner
from gammacert.methods.search import Answer, Facts, Query, Search, certificate
from gammacert.theory.betting import draw_stratified
from gammacert.theory.distributions import Distribution, factors_at
from gammacert.theory.intervals import Interval


@dataclass(frozen=True)
class Map:
    """Certify `range` in as few passes as will do, or without one the widest interval.

    `passes` is the most that an input may cost.
    """

    name: ClassVar[str] = "map"
    distribution: Distribution
    alpha: float
    passes: int
    range: Interval | None = None

    @cached_property
    def _atlas(self) -> Atlas:
        return Atlas.covering(self.range, self.distribution)

    def search(self, facts: Facts, rng: np.random.Generator) -> Search:
        shifts = self._atlas.shifts
        cells = shifts.within(facts.composable)
        planner = Planner(self._atlas, cells, self.passes, widest=self.range is None)
        plain, guess = yield from planner.survey()

        # A whole range is wrong only if one given cell is. An interval whose ends are chosen
        # afterwards can be wrong at either end, so each of its cells must reach 2/alpha.
        for_part = math.log(2 / self.alpha)
        goal = for_part if self.range is None else -math.log(self.alpha)
        log_wealth = np.zeros(len(cells))
        while (plan := planner.plan(goal - log_wealth, log_wealth < for_part)) is not None:
            draws = draw_stratified(self._atlas.edges, plan.masses, plan.draws, rng)
            classes = (yield Query(factors_at(draws.points))).classes
            kernels = self.distribution.density(draws.points - shifts.centres[plan.cells, None])
            log_wealth[plan.cells] += plan.bets.log_payoffs(draws, kernels, classes == guess)
            planner.see(draws.points, classes)

        whole = (log_wealth[cells] >= goal).all()
        interval = shifts.covered(cells if whole else log_wealth >= for_part)
        return certificate(plain, guess, interval, self.range, facts, planner.shortfall)

    def check(self) -> None:
        """Refuse a budget in which even a model that never changes its answer would fail."""
        if self._suffices():
            return
        short, enough = max(self.passes, 1), max(self.passes, 1) * 2
        while not Map(self.distribution, self.alpha, enough, self.range)._suffices():
            short, enough = enough, enough * 2
        while enough - short > 1:
            middle = (short + enough) // 2
            suffices = Map(self.distribution, self.alpha, middle, self.range)._suffices()
            short, enough = (short, middle) if suffices else (middle, enough)
        raise UsageError(
            f"{self.passes} passes are too few to certify {self.range or 'any interval'} at alpha "
            f"{self.alpha:g}, even for a perfect model. Use at least {enough} passes."
        )

    def _suffices(self) -> bool:
        for seed in range(5):
            search = self.search(Facts(), np.random.default_rng(seed))
            try:
                query = next(search)
                while True:
                    count = len(query.factors)
                    query = search.send(Answer(np.zeros(count, np.int64), np.ones(count)))
            except StopIteration as done:
                if done.value.status != "certified":
                    return False
        return True
