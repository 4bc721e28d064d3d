"""A sweep: every input at the same fixed settings, and at one random setting of its own.

It makes no claim about any one input. `runs/scores.py` turns the passes of all inputs into bounds.
"""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from gammacert.errors import UsageError
from gammacert.methods.method import (
    Context,
    Counterexample,
    Method,
    Search,
    Verdict,
    Wording,
    ask_plain,
    needed_range,
    takes,
)
from gammacert.pipeline.queries import InputInfo, Query
from gammacert.theory.axes import Box
from gammacert.theory.distributions import Floats

UNCHANGED, RANDOM, REST = 0, 1, 2
"""The first columns of a record's scores. The fixed settings follow, of which REST is the first."""
MOST_STEPS, _FEW_CORNERS = 50, 16


@dataclass(frozen=True)
class Grid:
    """The fixed settings of a sweep, which follow from its box and its number of steps."""

    box: Box
    steps: int

    @cached_property
    def _lines(self) -> list[list[tuple[float, ...]]]:
        """For each change, the settings at which it acts alone, in ascending order."""
        box, lines = self.box, []
        for place, span in enumerate(box.spans):
            lower, rest, upper = span.axis.scaled(np.array([span.lower, span.rest, span.upper]))
            inner = [
                np.linspace(rest, end, self.steps + 1)[1:-1]
                for end in (lower, upper)
                if end != rest
            ]
            values = span.axis.unscaled(np.concatenate([[], *inner])).clip(span.lower, span.upper)
            values = np.unique([span.lower, span.rest, span.upper, *values])
            lines.append([(*box.rest[:place], one, *box.rest[place + 1 :]) for one in values])
        return lines

    @cached_property
    def settings(self) -> Floats:
        """The resting setting, then those of the curves, then the corners, each of them once."""
        curves = [setting for line in self._lines for setting in line]
        every = [tuple(self.box.rest), *curves, *map(tuple, self.box.corners())]
        return np.array(list(dict.fromkeys(every)))

    @cached_property
    def curves(self) -> list[list[int]]:
        """For each change, the columns of its curve's points."""
        columns = {tuple(setting): REST + row for row, setting in enumerate(self.settings)}
        return [[columns[setting] for setting in line] for line in self._lines]

    @property
    def columns(self) -> range:
        """Those of all fixed settings."""
        return range(REST, REST + len(self.settings))

    @property
    def has_many_corners(self) -> bool:
        return math.prod(1 + (span.lower < span.upper) for span in self.box.spans) > _FEW_CORNERS


@dataclass(frozen=True)
class Sweep(Method):
    grid: Grid
    rounding: str = "nearest"
    retired: frozenset[int] = frozenset()
    """The columns that are no longer run, since they are clearly not the worst."""

    scores_passes = needs_steady_model = True

    @property
    def steps(self) -> int:
        return self.grid.steps

    def claim(self, words: Wording) -> str:
        return (
            f"The figures are of {words.model}, as it is, under "
            f"{words.change(None, self.rounding)}. The worst figure is the least at "
            f"{len(self.grid.settings):,} fixed settings: up to {self.steps} on each side of the "
            "mildest value for each change alone, and every corner of the ranges. Settings between "
            "those may be worse. The average is over one random setting for each input, drawn "
            "uniformly, and for factors log-uniformly. The bound on the worst figure holds for all "
            "fixed settings at once, and each other bound holds on its own. With groups, every "
            "figure is the mean of the groups' own means. An input that cannot be judged scores 0 "
            "throughout. An input in floating point is not rounded. Nothing is claimed about any "
            "one input."
        )

    def stored_rounding(self) -> str:
        return self.rounding

    def _query(self, columns: list[int], rng: np.random.Generator, alone: bool = False) -> Query:
        """An input draws the same for a column, whichever other columns are run."""
        box = self.grid.box
        settings = np.vstack([box.at(rng.random((1, len(box.spans)))), self.grid.settings])
        seeds, rows = box.seeds(len(settings), rng), [column - RANDOM for column in columns]
        return Query.at(box, settings[rows], seeds and [seeds[row] for row in rows], alone=alone)

    def search(self, info: InputInfo, rng: np.random.Generator) -> Search:
        plain = yield from ask_plain()
        columns = [RANDOM, *(one for one in self.grid.columns if one not in self.retired)]
        outcomes = (yield self._query(columns, rng)).outcomes.tolist()
        found = dict(zip([UNCHANGED, *columns], [plain, *outcomes], strict=True))
        return Verdict("measured", plain, plain, columns=found)


@dataclass(frozen=True)
class Loss(Sweep):
    """Makes an input's pass in one column of a sweep again, as a counterexample that is saved."""

    column: int = REST

    scores_passes = False

    def search(self, info: InputInfo, rng: np.random.Generator) -> Search:
        plain = int((yield Query.of_original(alone=True)).outcomes[0])
        outcome = int((yield (query := self._query([self.column], rng, alone=True))).outcomes[0])
        setting = self.grid.settings[self.column - REST].squeeze().tolist()
        found = None if outcome == plain else Counterexample(setting, outcome, query=query)
        return Verdict("measured", plain, plain, counterexample=found)


@takes("range vary steps rounding store")
def build_sweep(context: Context) -> Sweep:
    request = context.request
    needed_range(context.box.spans, "A sweep")
    if context.transform.per_channel:
        raise UsageError(
            "A sweep has one curve for each change, and so takes no `--per-channel`. Use `audit`."
        )
    if (steps := request.steps or 3) > MOST_STEPS:
        raise UsageError(f"`--steps` is at most {MOST_STEPS}, not {steps}.")
    return Sweep(Grid(context.box, steps), request.rounding or context.transform.default_rounding)
