"""Estimates and lower bounds for the population, from a score for each input at each setting.

A *unit* is what is taken to be independent: an input, or a group. A run may go through its units in
stages, and stop running a setting after any stage. Each setting's bounds hold at all stages at
once, so its last one holds whatever the rule for stopping was.
"""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache

import numpy as np
import scipy
from numpy.typing import NDArray

from gammacert.runs.gate import CONFIDENCE
from gammacert.runs.manifest import Manifest
from gammacert.runs.records import Record
from gammacert.theory.confidence import lower_bound
from gammacert.theory.distributions import Floats
from gammacert.theory.means import mean_lower_bound, stage_risks

Rows = NDArray[np.intp]


@dataclass(frozen=True)
class Figure:
    estimate: float | None
    """It is None if the metric applies to no input."""
    lower: float | None
    """It is None if the run says nothing about a population."""

    @classmethod
    def least(cls, figures: Iterable["Figure"]) -> "Figure":
        """The least of several bounds is a bound on the least of their truths, at the same risk."""
        known = [(one.estimate, one.lower) for one in figures if one.estimate is not None]
        lowers = [lower for _, lower in known if lower is not None]
        return cls(min((one for one, _ in known), default=None), min(lowers, default=None))


def readings_of(records: list[Record]) -> list[Rows]:
    """Number each record's unit, and once more with copies joined if that makes fewer units.

    Inputs with the same content may be copies of one draw, or be draws that are alike, such as
    black frames. The lesser of the two bounds holds either way.
    """
    apart, joined = _units(records, "group"), _units(records, "group", "content")
    return [apart] if len(set(apart)) == len(set(joined)) else [apart, joined]


def _units(records: list[Record], *shared: str) -> Rows:
    keys: dict[object, int] = {}
    links = [
        (row, keys.setdefault(key, len(records) + len(keys)))
        for row, record in enumerate(records)
        for key in ((name, getattr(record, name)) for name in shared)
        if key[1] is not None
    ]
    size, ends = len(records) + len(keys), np.array(links, int).reshape(-1, 2).T
    graph = scipy.sparse.coo_array((np.ones(len(links)), tuple(ends)), (size, size))
    return scipy.sparse.csgraph.connected_components(graph, directed=False)[1][: len(records)]


def score_table(records: list[Record], columns: int) -> Floats:
    """Return a sweep's scores, with NaN where a setting was not run, and 0 for an input without."""
    table = np.zeros((len(records), columns))
    for row, record in zip(table, records, strict=True):
        row[:] = np.array(record.scores or 0, float)
    return table


class Sample:
    """The inputs of a run, as a sample of units from a population."""

    def __init__(self, manifest: Manifest, records: list[Record], *, bounded: bool) -> None:
        """Figures are `bounded` only if the records are all those of whole stages."""
        self._readings, self._alpha = readings_of(records), manifest.settings.alpha or 0
        self._stages = np.array([record.stage or 0 for record in records], int)
        self._early = len(manifest.stages)
        self._risk = 1 - (manifest.arguments.confidence or CONFIDENCE)
        self._is_bounded = bounded
        # Under a verb that judges each input, a group holds only if all its inputs do.
        self._averages = manifest.verb.measures and manifest.group is not None
        self._is_binary = not self._averages and not manifest.model.graded

    def last_stage(self, scores: Floats) -> int:
        """Return the last stage up to which every input was run at the setting of these scores."""
        return int(self._stages[np.isnan(scores)].min(initial=self._early + 1)) - 1

    def figure(
        self,
        scores: Floats,
        rows: Rows | None = None,
        *,
        stage: int | None = None,
        share: float = 1,
    ) -> Figure:
        """Return the mean score of these `rows`, with a bound at this `share` of the run's risk.

        `scores` has one for each of the rows. Without a `stage`, the setting is one that is never
        retired, so that its only bound may spend the whole risk.
        """
        rows = np.arange(len(scores)) if rows is None else rows
        risk = share * self._risk
        if stage is not None:
            risk, counted = stage_risks(self._early, risk)[stage], self._stages[rows] <= stage
            scores, rows = scores[counted], rows[counted]
        if not len(scores):
            return Figure(None, None)
        readings = [self._of_units(scores, units[rows]) for units in self._readings]
        estimate = float((readings[0] if self._averages else scores).mean())
        if not self._is_bounded:
            return Figure(estimate, None)
        lower = min(self._bound(of_units, risk) for of_units in readings)
        return Figure(estimate, min(max(lower, 0.0), estimate))

    def _bound(self, of_units: Floats, risk: float) -> float:
        if self._is_binary:
            return _exact_bound(int(of_units.sum()), len(of_units), risk) - self._alpha
        return mean_lower_bound(of_units, risk)

    def _of_units(self, scores: Floats, units: Rows) -> Floats:
        _, owners = np.unique(units, return_inverse=True)
        if self._averages:
            return np.bincount(owners, scores) / np.bincount(owners)
        np.minimum.at(least := np.ones(owners.max() + 1), owners, scores)
        return least

    def retirable(self, table: Floats, columns: list[int], stage: int) -> set[int]:
        """Return the columns whose bound is above the worst estimate plus two standard errors."""
        figures = {one: self.figure(table[:, one], stage=stage) for one in columns}
        worst = min(columns, key=lambda one: figures[one].estimate or 0)
        of_units = self._of_units(table[:, worst], self._readings[0])
        limit = (figures[worst].estimate or 0) + 2 * of_units.std() / math.sqrt(len(of_units))
        return {column for column, figure in figures.items() if (figure.lower or 0) > limit}


_exact_bound = cache(lower_bound)
