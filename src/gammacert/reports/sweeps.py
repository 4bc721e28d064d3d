"""The figures of a sweep: unchanged, on average and at worst, with curves, blame and envelopes."""

from dataclasses import asdict, dataclass
from itertools import takewhile

import numpy as np

from gammacert.methods.sweep import RANDOM, REST, UNCHANGED, Grid
from gammacert.reports.run import Run
from gammacert.runs.manifest import Manifest
from gammacert.runs.scores import Figure
from gammacert.runs.sweeping import worst_column
from gammacert.theory.axes import Box, Span


@dataclass(frozen=True)
class Curve:
    """One change acting alone, while the others rest at their mildest values."""

    span: Span
    points: dict[float, Figure]
    drop: float
    """How far the estimate falls, at most, from that at the resting setting."""
    envelope: Span | None
    """The widest range on which it meets the requirement, if there is one."""

    @property
    def worst(self) -> Figure:
        return Figure.least(self.points.values())

    @property
    def worst_value(self) -> float:
        """Among equals, it is the value that comes last."""
        return min(reversed(self.points), key=lambda value: self.points[value].estimate or 0)


@dataclass(frozen=True)
class SweepFigures:
    metric: str
    unchanged: Figure
    rest: Figure
    average: Figure
    worst: Figure
    worst_setting: dict[str, float]
    curves: list[Curve]
    """The change with the largest drop comes first."""
    settings: int
    retired: int
    lost: int
    """How many inputs score less at the worst setting than they do unchanged."""

    def as_json(self, manifest: Manifest) -> dict[str, object]:
        joint, gate = manifest.joint_envelope, manifest.arguments
        in_order = sorted(self.curves, key=lambda one: manifest.box.spans.index(one.span))
        envelope = {one.span.name: one.envelope and _ends(one.envelope) for one in in_order}
        return {
            "metric": self.metric,
            "unchanged": asdict(self.unchanged),
            "average": asdict(self.average),
            "worst": asdict(self.worst) | {"setting": self.worst_setting},
            "curves": {
                one.span.name: [{"value": at} | asdict(point) for at, point in one.points.items()]
                for one in in_order
            },
            "blame": [{"name": one.span.name, "drop": one.drop} for one in self.curves],
            "envelope": None if gate.require is None else envelope,
            "joint_envelope": joint and {span.name: _ends(span) for span in joint.spans},
        }


def _ends(span: Span) -> list[float]:
    return [span.lower, span.upper]


def sweep_figures(run: Run) -> SweepFigures:
    grid, table, sample = run.grid, run.scores, run.sample
    stages = {column: sample.last_stage(table[:, column]) for column in grid.columns}
    fixed = {
        column: sample.figure(table[:, column], stage=stage) for column, stage in stages.items()
    }
    worst, curves = worst_column(grid, table, sample), []
    for place, (span, columns) in enumerate(zip(grid.box.spans, grid.curves, strict=True)):
        # A point that was retired is compared with the resting setting on the same inputs.
        rests = (sample.figure(table[:, REST], stage=stages[one]).estimate or 0 for one in columns)
        drop = max(
            rest - (fixed[one].estimate or 0) for rest, one in zip(rests, columns, strict=True)
        )
        points = {float(grid.settings[one - REST, place]): fixed[one] for one in columns}
        curves.append(Curve(span, points, drop, _envelope(run, grid, place, stages)))
    names = (span.name for span in grid.box.spans)
    return SweepFigures(
        run.metric,
        sample.figure(table[:, UNCHANGED]),
        fixed[REST],
        sample.figure(table[:, RANDOM]),
        Figure.least(fixed.values()),
        dict(zip(names, grid.settings[worst - REST].tolist(), strict=True)),
        sorted(curves, key=lambda curve: -curve.drop),
        len(fixed),
        sum(stage < len(run.manifest.stages) for stage in stages.values()),
        int(np.sum(table[:, worst] < table[:, UNCHANGED])),
    )


def fails_within(run: Run, box: Box) -> bool:
    """Whether a sweep's estimate misses its requirement at a fixed setting inside this box."""
    gate, ends = run.manifest.arguments, np.array([_ends(span) for span in box.spans]).T
    inside = ((ends[0] <= run.grid.settings) & (run.grid.settings <= ends[1])).all(1)
    columns = (run.scores[:, REST + row] for row in np.flatnonzero(inside))
    figures = (run.sample.figure(one, stage=run.sample.last_stage(one)) for one in columns)
    return gate.on != "average" and (Figure.least(figures).estimate or 0) < (gate.require or 0)


def _envelope(run: Run, grid: Grid, place: int, stages: dict[int, int]) -> Span | None:
    """Go outward on each side, and stop at the first point that does not meet the requirement.

    Tests in a fixed order need no correction for their number. Two sides share the risk.
    """
    gate, span, columns = run.manifest.arguments, grid.box.spans[place], grid.curves[place]
    if (require := gate.require) is None or not run.finished:
        return None
    middle = columns.index(REST)
    share = 0.5 if 0 < middle < len(columns) - 1 else 1

    def meets(column: int) -> bool:
        figure = run.sample.figure(run.scores[:, column], stage=stages[column], share=share)
        return ((figure.estimate if gate.confidence is None else figure.lower) or 0) >= require

    sides = [list(takewhile(meets, side)) for side in (columns[middle::-1], columns[middle:])]
    if not all(sides):
        return None
    lower, upper = (float(grid.settings[side[-1] - REST, place]) for side in sides)
    return Span(span.name, lower, upper, span.axis)
