"""What a run's verdicts say about inputs that it has not seen."""

from collections import defaultdict
from dataclasses import dataclass

from gammacert.reports.run import Run
from gammacert.reports.text import percent
from gammacert.runs.gate import CONFIDENCE, lacks_population_bound
from gammacert.runs.records import Record
from gammacert.runs.scores import readings_of
from gammacert.theory.population import population_lower


@dataclass(frozen=True)
class Bound:
    holding: int
    units: int
    lower: float

    def __str__(self) -> str:
        return f"at least {percent(self.lower, 1)}"


@dataclass(frozen=True)
class Population:
    overall: Bound
    by_class: dict[int, Bound]
    """The bounds by label. A group is a unit of each class that it has inputs of."""
    confidence: float
    group: str | None

    @property
    def level(self) -> str:
        return f"{100 * self.confidence:.10g}% confidence"

    @property
    def units(self) -> str:
        return "groups" if self.group else "inputs"

    @property
    def assumption(self) -> str:
        text = (
            f"The population bound assumes that the {self.overall.units:,} {self.units} are an "
            "independent random sample of those that the model will meet."
        )
        if self.group:
            text += f" They are grouped by {self.group}, and one holds only if all its inputs do."
        return text

    @property
    def about_classes(self) -> str:
        return (
            f"A class's bound is on the share of its {self.units} that are right and hold. Each "
            f"has {self.level} on its own, not all at once."
        )

    def as_json(self) -> dict[str, object]:
        return vars(self.overall) | {
            "confidence": self.confidence,
            "group": self.group,
            "assumption": self.assumption,
            "by_class": [{"label": label} | vars(one) for label, one in self.by_class.items()],
        }


def population_of(run: Run) -> Population | None:
    if not run.finished or run.manifest.verb.measures or lacks_population_bound(run.manifest):
        return None
    alpha = run.manifest.settings.alpha or 0
    confidence = run.manifest.arguments.confidence or CONFIDENCE
    ids = [record.id for record in run.records]
    readings = [dict(zip(ids, units.tolist(), strict=True)) for units in readings_of(run.records)]

    def bound_under(unit_of: dict[str, int], records: list[Record]) -> Bound:
        units: dict[int, bool] = {}
        for record in records:
            unit = unit_of[record.id]
            units[unit] = units.get(unit, True) and run.holds(record)
        holding, count = sum(units.values()), len(units)
        return Bound(holding, count, population_lower(holding, count, confidence, alpha))

    def bound(records: list[Record]) -> Bound:
        return min((bound_under(one, records) for one in readings), key=lambda one: one.lower)

    classes = defaultdict(list)
    for record in run.records:
        # A set of findings is too rare to be worth a bound of its own.
        if isinstance(record.label, int):
            classes[record.label].append(record)
    by_class = {label: bound(classes[label]) for label in sorted(classes)}
    return Population(bound(run.records), by_class, confidence, run.manifest.group)
