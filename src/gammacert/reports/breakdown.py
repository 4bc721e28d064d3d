"""A run's counts for each class, or for each finding of a multi-label model."""

from collections import Counter, defaultdict
from dataclasses import asdict, dataclass

from gammacert.criteria.scores import name_of
from gammacert.reports.population import Bound, Population
from gammacert.reports.run import Run


@dataclass(frozen=True)
class ClassRow:
    name: str
    inputs: int
    plain: int
    """How many the model as it is gets right when they are unchanged."""
    holding: int
    bound: Bound | None


@dataclass(frozen=True)
class FindingRow:
    """Work on an input stops at one counterexample, so `lost` and `new` are lower bounds."""

    finding: int
    name: str
    found: int
    lost: int
    new: int
    labelled: int | None
    wrong: int | None

    def as_json(self) -> dict[str, object]:
        return {key: value for key, value in asdict(self).items() if value is not None}


def by_class(run: Run, population: Population | None) -> list[ClassRow]:
    """Return the weakest first and, among equals, those that lost the most right answers."""
    classes, names = defaultdict(list), run.manifest.model.classes or ()
    for record in run.records if run.manifest.model.answers == "class" else ():
        classes[record.label if run.labelled else record.prediction].append(record)
    rows = [
        ClassRow(
            name_of(index, names) if isinstance(index, int) else "none",
            len(records),
            sum(record.labelled and record.was_right for record in records),
            sum(run.holds(record) if run.measure else record.right for record in records),
            population.by_class.get(index) if population and isinstance(index, int) else None,
        )
        for index, records in classes.items()
    ]
    return sorted(rows, key=lambda row: (row.holding / row.inputs, -row.plain, row.name))


def by_finding(run: Run) -> list[FindingRow]:
    """Return a row for each of the model's outputs, in order, if they are findings."""
    model = run.manifest.model
    if model.answers != "findings":
        return []
    found, lost, new, labelled, wrong = (Counter[object]() for _ in range(5))
    for record in run.judged:
        found.update(_findings(record.prediction))
        change = record.counterexample.get("change", {}) if record.counterexample else {}
        lost.update(_findings(change.get("lost")))
        new.update(_findings(change.get("new")))
        labelled.update(_findings(record.label))
        wrong.update(_findings(record.label) ^ _findings(record.plain_prediction))
    return [
        FindingRow(
            index,
            name_of(index, model.classes or ()),
            found[index],
            lost[index],
            new[index],
            labelled[index] if run.labelled else None,
            wrong[index] if run.labelled else None,
        )
        for index in range(model.outputs or 0)
    ]


def _findings(answer: object) -> set[object]:
    return set(answer) if isinstance(answer, tuple | list) else set()
