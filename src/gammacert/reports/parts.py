"""The figures for each class, finding and subgroup, on which `--require-each` gates."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import asdict, dataclass

import numpy as np

from gammacert.criteria.scores import name_of
from gammacert.methods.sweep import RANDOM, UNCHANGED
from gammacert.reports.run import Run
from gammacert.runs.records import Record, subgroup_name
from gammacert.runs.scores import Figure, Rows
from gammacert.theory.distributions import Floats


@dataclass(frozen=True)
class Part:
    name: str
    metric: str
    inputs: int
    worst: Figure
    """For a verb that judges each input, it is the share that is right and holds."""
    unchanged: Figure | None = None
    average: Figure | None = None

    def as_json(self) -> dict[str, object]:
        return {key: value for key, value in asdict(self).items() if value is not None}

    @property
    def phrase(self) -> str:
        return f"{self.metric} of {'class ' if self.name.isdecimal() else ''}{self.name}"

    @property
    def title(self) -> str:
        return self.phrase[0].upper() + self.phrase[1:]

    def __str__(self) -> str:
        return f"the {self.phrase}"


def parts_of(run: Run) -> list[Part]:
    """Return the weakest first, and last those to which no input belongs."""
    if run.measure is None:
        return []
    kinds = {"class": _classes, "findings": _findings}.get(run.manifest.model.answers)
    scored = [*kinds(run), *_unknown(run)] if kinds else []
    parts = [_part(run, *one) for one in (*scored, *_subgroups(run))]
    return sorted(parts, key=lambda part: (not part.inputs, part.worst.estimate or 0, -part.inputs))


_Scored = tuple[str, str, Rows, Floats]
"""A part's name, its metric, the rows of its inputs, and their scores in each column."""


def _part(run: Run, name: str, metric: str, rows: Rows, scores: Floats) -> Part:
    sample = run.sample
    if not run.manifest.verb.measures:
        return Part(name, metric, len(rows), sample.figure(scores[:, 0], rows))
    last = len(run.manifest.stages)
    worst = Figure.least(
        sample.figure(scores[:, one], rows, stage=last) for one in run.whole_columns
    )
    if len(run.whole_columns) < len(run.grid.columns):
        # A retired setting may be this part's worst, and has too few of its inputs to bound it.
        worst = Figure(worst.estimate, None)
    others = (sample.figure(scores[:, column], rows) for column in (UNCHANGED, RANDOM))
    return Part(name, metric, len(rows), worst, *others)


def _truth(run: Run, record: Record) -> object:
    """Without labels, the model's own answer on the unchanged input stands in for the label."""
    return record.label if run.labelled else record.prediction


def _classes(run: Run) -> Iterator[_Scored]:
    model = run.manifest.model
    members = defaultdict[int, list[int]](list, {one: [] for one in run.manifest.data.classes})
    is_binary = model.outputs == 2 and run.labelled
    members |= {0: [], 1: []} if is_binary else {}
    for row, record in enumerate(run.records):
        if isinstance(index := _truth(run, record), int):
            members[index].append(row)
    for index, listed in members.items():
        metric = ("specificity", "sensitivity")[index] if is_binary and index < 2 else run.metric
        rows = np.array(listed, int)
        yield name_of(index, model.classes or ()), metric, rows, run.scores[rows]


def _findings(run: Run) -> Iterator[_Scored]:
    """A sweep sees each finding at each setting. Any other verb sees whether all of them hold."""
    model, records = run.manifest.model, run.records
    present, found = defaultdict(list), defaultdict(list)
    for row, record in enumerate(records):
        for index in _as_tuple(_truth(run, record)):
            present[index].append(row)
        for column, answer in enumerate(record.answers or [record.prediction]):
            for index in _as_tuple(answer):
                found[index].append((row, column))
    success = run.manifest.verb.statuses[0]
    counts = np.array(
        [one.status == success and (bool(one.answers) or run.keeps(one)) for one in records], bool
    )
    known = np.array([_truth(run, one) is not None for one in records], bool)
    metrics = (
        ("sensitivity", "specificity")
        if run.labelled
        else ("positive agreement", "negative agreement")
    )
    for index in range(model.outputs or 0):
        is_present, is_found = np.zeros(len(records), bool), np.zeros(run.scores.shape, bool)
        is_present[present[index]] = True
        is_found[tuple(np.array(found[index], int).reshape(-1, 2).T)] = True
        scores = ((is_found == is_present[:, None]) & counts[:, None]).astype(float)
        for metric, applies in zip(metrics, (is_present, known & ~is_present), strict=True):
            if run.labelled or applies.any():
                name = name_of(index, model.classes or ())
                yield name, metric, applies.nonzero()[0], scores[applies]


def _unknown(run: Run) -> Iterator[_Scored]:
    """An input that could not be read may be of any class, and must not slip past the gate."""
    if rows := [row for row, record in enumerate(run.records) if _truth(run, record) is None]:
        yield "inputs of no known class", run.metric, np.array(rows), run.scores[rows]


def _as_tuple(answer: object) -> tuple[int, ...]:
    return tuple(answer) if isinstance(answer, tuple | list) else ()


def _subgroups(run: Run) -> Iterator[_Scored]:
    members = defaultdict[str, list[int]](list, {one: [] for one in run.manifest.data.subgroups})
    for row, record in enumerate(run.records):
        for column, value in (record.subgroups or {}).items():
            members[subgroup_name(column, value)].append(row)
    for name, rows in members.items():
        yield name, run.metric, np.array(rows, int), run.scores[rows]
