"""An audit of the model as it is: its answer changes on under a small share of all settings.

The guarantee rests on the stratified draws alone. The corners before them and the hunt after them
can only refute, so they may be chosen freely.
"""

import math
from collections.abc import Generator
from dataclasses import dataclass, field
from itertools import repeat
from typing import Any

import numpy as np

from gammacert.criteria.criterion import Answer
from gammacert.errors import InputError, UsageError
from gammacert.methods.method import (
    LARGEST_QUERY,
    UNSTEADY,
    Context,
    Counterexample,
    Method,
    Search,
    Verdict,
    Wording,
    needed_range,
    takes,
)
from gammacert.pipeline.queries import InputInfo, Query
from gammacert.theory.axes import Box
from gammacert.theory.distributions import Floats
from gammacert.theory.strata import strata_needed, stratified_draws

_TIE = (
    "The model's largest outputs are exactly tied, on this input or on a changed copy, so other "
    "hardware may answer otherwise. Return the scores before they are rounded or saturate."
)
_HUNT_PASSES = 66
"""With the default tolerance and alpha, one factor takes 207 passes with it, and 141 without."""
_HUNT_ROUND, _HUNTED, _SHRINK = 11, 4, 0.6
"""Each round looks around the thinnest few margins: within two strata, and then ever closer."""


@dataclass(frozen=True)
class Audit(Method):
    box: Box
    tolerance: float = 0.05
    alpha: float = 0.001
    rounding: str = "nearest"

    needs_steady_model = True

    def claim(self, words: Wording) -> str:
        share = f"{100 * self.tolerance:.10g}%"
        is_log = all(span.axis.scale == "log" for span in self.box.spans)
        how = "log-uniformly" if is_log else "uniformly, and factors log-uniformly"
        return (
            f"For each passed input, {words.model}, as it is, changes its original answer at "
            f"under {share} of the settings, drawn {how}, of "
            f"{words.change(None, self.rounding)}. This is wrong with probability at most "
            f"{self.alpha:g} for each input. Rarer failures may remain, and may fill more than "
            f"{share} of a narrower range. An input in floating point is not rounded. "
            f"{words.how_run}"
        )

    def stored_rounding(self) -> str:
        return self.rounding

    def check(self) -> None:
        if not 1e-5 <= self.tolerance <= 0.5:
            raise UsageError(
                "`--tolerance` is the share of settings at which an answer may change, from 1e-05 "
                f"to 0.5, not {self.tolerance:g}. For 5% use 0.05, and for none use `prove`."
            )

    def derived(self) -> dict[str, Any]:
        return {"draws": strata_needed(self.tolerance, self.alpha)}

    def search(self, info: InputInfo, rng: np.random.Generator) -> Search:
        original = yield Query.of_original(2, alone=True)
        if original.outcomes[0] != original.outcomes[1]:
            raise InputError(UNSTEADY)
        box = self.box
        trial = _Trial(plain := int(original.outcomes[0]), box, rng)
        corners = dict.fromkeys(map(tuple, [box.rest, *box.corners()]))
        yield from trial.examine(np.array(list(corners)))

        count, (lowers, uppers) = strata_needed(self.tolerance, self.alpha), box.limits()
        draws = box.at(stratified_draws(count, len(lowers), rng))
        # Near-ties that are run again come out of the hunt, so that a pass has a fixed cost.
        budget = trial.spent + count + 1 + _HUNT_PASSES
        yield from trial.cover(draws)

        budget = 0 if trial.has_wide_margins() else budget
        reach = 2 * (uppers - lowers) / count ** (1 / len(lowers))
        while trial.found is None and (left := budget - trial.spent) > 0:
            centres = box.scaled(trial.thinnest(rng))[np.arange(min(left, _HUNT_ROUND)) % _HUNTED]
            starts, stops = ((centres + step).clip(lowers, uppers) for step in (-reach, reach))
            yield from trial.examine(box.unscaled(rng.uniform(starts, stops)))
            reach *= _SHRINK

        if not trial.batches_agree:
            # A step inside the model has magnified a batch's noise, so no batch is trusted.
            trial.alone = True
            yield from trial.cover(draws)
        if trial.found is not None:
            return Verdict("refuted", plain, plain, None, "unstable", trial.found)
        if trial.tied or not original.margins.all():
            raise InputError(_TIE)
        return Verdict("passed", plain, plain, least_margin=min(one.lead for one in trial.passes))


@dataclass
class _Sample:
    setting: Floats
    seed: int | None
    lead: float
    """The margin, negative where the answer has changed."""
    slack: float


@dataclass
class _Trial:
    """One input's passes. Outputs move a little with the batch, so a pass alone is what counts."""

    plain: int
    box: Box
    rng: np.random.Generator
    alone: bool = False
    spent: int = 0
    passes: list[_Sample] = field(default_factory=list)
    found: Counterexample | None = None
    batches_agree: bool = True
    tied: bool = False

    def cover(self, draws: Floats) -> Generator[Query, Answer, None]:
        """Unless this finds a counterexample, every draw keeps the answer."""
        first, done = len(self.passes), 0
        while self.found is None and done < len(draws):
            part = draws[done : done + min(max(16, done), LARGEST_QUERY)]
            yield from self.examine(part)
            done += len(part)
        # Every near-tie, and the weakest other pass: if batching matters, it would matter there.
        for one in sorted(self.passes[first:], key=lambda one: one.lead - one.slack):
            if self.found is not None:
                break
            clear = one.lead > one.slack
            yield from self._repeat_alone(one)
            self.tied |= one.lead == 0
            if clear:
                break

    def examine(self, settings: Floats) -> Generator[Query, Answer, None]:
        """Run these settings, and confirm any change of answer."""
        seeds = self.box.seeds(len(settings), self.rng)
        answer = yield from self._ask(Query.at(self.box, settings, seeds, alone=self.alone))
        for setting, seed, outcome, margin, slack in zip(
            settings, seeds or repeat(None), *answer, strict=False
        ):
            one = _Sample(setting, seed, float(margin if outcome == self.plain else -margin), slack)
            self.passes.append(one)
            if outcome != self.plain and self.found is None:
                yield from self._repeat_alone(one)

    def has_wide_margins(self) -> bool:
        """Whether the margins move too little, for their size, to be worth a hunt.

        Margins that are all equal show nothing about how near a failure may be.
        """
        leads = [one.lead for one in self.passes]
        spread = max(leads) - min(leads)
        return 2 * max(one.slack for one in self.passes) < spread < 4 * min(leads)

    def thinnest(self, rng: np.random.Generator) -> Floats:
        """Return the settings with the thinnest margins, chosen at random among equal ones."""
        leads = np.array([one.lead for one in self.passes])
        order = np.lexsort([rng.random(len(leads)), leads])
        return np.array([self.passes[row].setting for row in np.resize(order, _HUNTED)])

    def _repeat_alone(self, one: _Sample) -> Generator[Query, Answer, None]:
        seeds = None if one.seed is None else [one.seed]
        again = yield from self._ask(
            query := Query.at(self.box, one.setting[None], seeds, alone=True)
        )
        outcome, margin = int(again.outcomes[0]), float(again.margins[0])
        lead = margin if outcome == self.plain else -margin
        if not math.isclose(lead, one.lead, abs_tol=2 * one.slack):
            if self.alone:
                raise InputError(UNSTEADY)
            self.batches_agree = False
        one.lead = lead
        if outcome != self.plain:
            self.found = Counterexample(one.setting.squeeze().tolist(), outcome, query=query)

    def _ask(self, query: Query) -> Generator[Query, Answer, Answer]:
        self.spent += len(query.factors)
        return (yield query)


@takes("range vary tolerance alpha rounding store")
def build_audit(context: Context) -> Audit:
    request, box = context.request, context.box
    needed_range(box.spans, "An audit")
    tolerance = Audit.tolerance if request.tolerance is None else request.tolerance
    return Audit(
        box, tolerance, context.alpha, request.rounding or context.transform.default_rounding
    )
