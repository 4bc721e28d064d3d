"""Proof by exhaustion: run the model on every image that a factor in the range can store."""

import math
from collections.abc import Callable, Generator
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from gammacert.criteria.criterion import Answer
from gammacert.errors import InputError, UsageError
from gammacert.methods.method import (
    UNSTEADY,
    Context,
    Counterexample,
    Method,
    Search,
    Status,
    Verdict,
    Wording,
    needed_range,
    takes,
)
from gammacert.pipeline.queries import InputInfo, Query
from gammacert.theory.distributions import Floats
from gammacert.theory.intervals import Interval
from gammacert.theory.quantisation import Ints, Staircase


@dataclass(frozen=True)
class Exhaustive(Method):
    """`passes`, if given, is the most that an input may cost."""

    range: Interval
    staircase: Callable[[InputInfo], Staircase]
    passes: int | None = None
    rounding: str = "nearest"
    lossy: bool = False
    """Whether storing changes even the image at factor 1."""

    draws, needs_steady_model = False, True

    def claim(self, words: Wording) -> str:
        others = "Other rounding, other encoders" if self.lossy else "Other rounding, JPEG"
        return (
            f"For each proved input, {words.model}, as it is, gives its original answer under "
            f"every {words.change(self.range, self.rounding)}. Nothing was sampled: every distinct "
            f"image was run. {others} and repeated saves are not covered. {words.how_run}"
        )

    def stored_rounding(self) -> str:
        return self.rounding

    def check_input(self, info: InputInfo) -> None:
        self.staircase(info)

    def cost(self, info: InputInfo) -> int:
        return self.staircase(info).count(self.range)

    def search(self, info: InputInfo, rng: np.random.Generator) -> Search:
        stairs = self.staircase(info)
        checks = _Checks(math.inf if self.passes is None else self.passes)
        yield from checks.begin()
        if self.lossy and not (yield from checks.examine(np.ones(1), stairs.start[None])):
            return (yield from checks.verdict(None))

        # A few coarse factors find most failures. They may take a quarter of the passes.
        coarse = stairs.start[None]
        for count in (2, 9, 33):
            factors, results = [], []
            for factor in self._coarse(count):
                result = stairs.at(factor)
                if not (result == coarse).all(1).any() and 4 * len(coarse) <= checks.budget:
                    coarse = np.vstack([coarse, result])
                    factors.append(factor)
                    results.append(result)
            passed = yield from checks.examine(np.array(factors), np.array(results))
            if passed < len(factors):
                return (yield from checks.verdict(Interval(1.0, 1.0)))

        rows = int(max(1, min(128, (1 << 20) // len(stairs.start), checks.budget / 16)))
        walks = {side: stairs.walk(end, rows) for side, end in enumerate(self.range)}
        upcoming = {side: next(walk, None) for side, walk in walks.items()}
        while True:
            # Everything nearer to 1 than the next untried result of each side has passed.
            reach = [
                end if (s := upcoming[side]) is None else float(s.before[0])
                for side, end in enumerate(self.range)
            ]
            ahead = [(abs(math.log(reach[side])), side) for side, part in upcoming.items() if part]
            if not ahead:
                return (yield from checks.verdict(self.range, whole=True))
            side = min(ahead)[1]
            part = upcoming[side]
            assert part is not None
            fresh = _not_among(part.results, coarse)
            passed = yield from checks.examine(part.factors[fresh], part.results[fresh])
            if passed < len(fresh):
                reach[side] = float(part.before[fresh[passed]])
                return (yield from checks.verdict(Interval(*reach).cut_to(self.range)))
            upcoming[side] = next(walks[side], None)

    def _coarse(self, count: int) -> list[float]:
        """Short decimals, which make a counterexample easy to repeat."""
        inner = np.geomspace(self.range.lower, self.range.upper, count)[1:-1]
        rounded = [float(f"{factor:.3g}") for factor in inner]
        inside = [f for f in rounded if self.range.lower <= f <= self.range.upper]
        return sorted([*self.range, *inside], key=lambda factor: abs(math.log(factor)))

    def check(self) -> None:
        if self.passes is not None and self.passes < 8:
            raise UsageError("A proof needs thousands of passes. Allow at least 8, or set no cap.")


def _not_among(results: Ints, tried: Ints) -> Ints:
    """The places of the rows that equal none of `tried`. Comparing sums first saves time."""
    rows, others = (results.sum(1)[:, None] == tried.sum(1)).nonzero()
    return np.delete(np.arange(len(results)), rows[(results[rows] == tried[others]).all(1)])


class _Pass(NamedTuple):
    factor: float
    result: Ints
    label: int
    margin: float
    slack: float


@dataclass
class _Checks:
    """Compares answers with the original's, and keeps count."""

    budget: float
    spent: int = 0
    plain: int = 0
    least_margin: float = math.inf
    weakest: _Pass | None = None
    counterexample: Counterexample | None = None

    def begin(self) -> Generator[Query, Answer, None]:
        answer = yield Query.of_original(2, alone=True)
        if answer.outcomes[0] != answer.outcomes[1]:
            raise InputError(UNSTEADY)
        self.spent, self.plain = 2, int(answer.outcomes[0])
        self.least_margin = float(answer.margins.min())

    def examine(self, factors: Floats, results: Ints) -> Generator[Query, Answer, int]:
        """How many results passed before the first that failed or could not be paid for."""
        # Passes are kept back for running a failure again, alone and from its file.
        count = int(min(len(factors), self.budget - self.spent - 2))
        if count <= 0:
            return 0
        answer = yield Query(factors[:count], results[:count])
        self.spent += count
        doubtful = (answer.margins <= answer.slacks) | (answer.outcomes != self.plain)
        weakest = np.where(doubtful, np.inf, answer.margins).argmin()
        for row in np.union1d(np.flatnonzero(doubtful), weakest):
            one = _Pass(factors[row], results[row], *(column[row] for column in answer))
            if doubtful[row] and (
                self.spent + 2 > self.budget or not (yield from self.recheck(one))
            ):
                return int(row)
            if not doubtful[row] and (self.weakest is None or one.margin < self.weakest.margin):
                self.weakest = one
        return count

    def recheck(self, one: _Pass) -> Generator[Query, Answer, bool]:
        """Logits move a little with the batch, so the model's answer alone is what counts."""
        again = yield Query(np.array([one.factor]), one.result[None], alone=True)
        self.spent += 1
        label, margin = int(again.outcomes[0]), float(again.margins[0])
        lead = margin if label == one.label else -margin
        if not math.isclose(lead, one.margin, abs_tol=2 * one.slack):
            raise InputError(UNSTEADY)
        if label != self.plain:
            self.counterexample = Counterexample(float(one.factor), label, one.result)
            return False
        self.least_margin = min(self.least_margin, margin)
        return True

    def verdict(self, proved: Interval | None, *, whole: bool = False) -> Search:
        # If batching changes this model's answers, the weakest is where it would matter.
        if (
            self.weakest is not None
            and self.counterexample is None
            and not (yield from self.recheck(self.weakest))
        ):
            raise InputError(UNSTEADY)
        if self.least_margin == 0:
            # The last digit of an output decides a tie, and other hardware may differ in it.
            proved = proved and Interval(1.0, 1.0)
            if self.counterexample is None:
                return Verdict("undecided", self.plain, self.plain, None, "tie", None, 0.0)
        status: Status = "proved" if whole else "refuted" if self.counterexample else "undecided"
        reason = None if whole else "unstable" if self.counterexample else "budget"
        found, margin = self.counterexample, self.least_margin
        return Verdict(status, self.plain, self.plain, proved, reason, found, margin)


@takes("range passes rounding store")
def build_prove(context: Context) -> Exhaustive:
    transform, request = context.transform, context.request
    if transform.per_channel:
        raise UsageError(
            "A factor for each channel cubes a proof's passes, into the billions. Use "
            "`audit --per-channel`, or `certify --per-channel` for the smoothed model."
        )
    span, rule = (
        needed_range(context.range, "A proof"),
        request.rounding or transform.default_rounding,
    )
    staircase = partial(transform.staircase, rounding=rule)
    return Exhaustive(span, staircase, request.passes, rule, context.lossy)
