"""A run in a few lines, for the terminal, the report and notebooks alike."""

import shlex
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from gammacert.methods.fixed_error import data_set_allowance
from gammacert.methods.scan import DEFAULT_SPAN
from gammacert.reports.findings import by_finding
from gammacert.reports.notes import first_counterexamples, notes_on, one_answer
from gammacert.reports.population import Population, population_of
from gammacert.reports.text import duration, percent, printable
from gammacert.runs.manifest import Manifest
from gammacert.runs.options import described
from gammacert.runs.record_checks import statuses
from gammacert.runs.records import Record
from gammacert.runs.spec import RunSpec
from gammacert.theory.intervals import Interval, exact_text, format_factor, in_unit

_USUAL_RANGES = [Interval(1 / high, high) for high in (1.25, 2, 4)]
_HEADLINE = Interval(0.5, 2)
"""For the main figures of a run that has no range of its own."""
_ADJECTIVES = {"audit": "Audited", "certify": "Certified", "prove": "Proved", "scan": "Observed"}


@dataclass(frozen=True)
class Run:
    """A run's description and its records. Every share is of all inputs, errors included."""

    manifest: Manifest
    records: list[Record]
    folder: Path | None = None
    """Where it is stored, if it is."""

    @property
    def claim(self) -> str:
        return self.manifest.claim

    @property
    def range(self) -> Interval | None:
        return self.manifest.range

    @property
    def scope(self) -> str | None:
        """The run's range, or with `--vary` each change and its range, as text."""
        return self.manifest.scope

    @property
    def headline(self) -> str:
        """What the main figures are on: the `scope`, or else a fixed range."""
        return self.scope or str(_HEADLINE)

    @property
    def change(self) -> str:
        """The `headline`, with what is changed."""
        if self.manifest.varied:
            return self.headline
        each = " for each of red, green and blue" if self.manifest.spec.per_channel else ""
        return f"{self.manifest.spec.transform} in {self.headline}{each}"

    @property
    def has_intervals(self) -> bool:
        """Whether records say anything about other ranges than the run's own."""
        whole = self.manifest.command == "audit" or self.manifest.varied
        return self.measure is not None and not whole

    def setting(self, factor: float | list[float] | dict[str, float]) -> str:
        """A counterexample's factor, in the unit of the run's range."""
        if isinstance(factor, dict):
            units = {name: span.unit for name, span in self.manifest.varied.items()}
            return ", ".join(
                f"{name} {format_factor(in_unit(one, units.get(name)))}"
                for name, one in factor.items()
            )
        factors = factor if isinstance(factor, list) else [factor]
        shown = ", ".join(format_factor(in_unit(one, self.manifest.unit)) for one in factors)
        return shown if self.manifest.unit else f"factor {shown}"

    def holds(self, record: Record) -> bool:
        """Whether the input is right, and the run's claim holds for it on the whole `headline`."""
        if self.scope is None:
            return record.holds_on(_HEADLINE)
        if record.status != statuses(self.manifest)[0]:
            return False
        return record.holds_on(self.range) if self.range and self.has_intervals else record.right

    @property
    def held(self) -> int:
        return sum(map(self.holds, self.records))

    @property
    def total(self) -> int:
        """An unfinished run's missing inputs count against it."""
        return max(len(self.records), self.manifest.data.inputs or 0)

    @property
    def finished(self) -> bool:
        return self.manifest.finished and len(self.records) == self.total

    @property
    def skipped(self) -> int:
        """How many entries of the source were not taken as inputs. They are in no share."""
        return self.manifest.data.skipped

    @property
    def skipped_names(self) -> list[list[str]]:
        """The name and the reason, for the first 1,000 of them."""
        return self.manifest.data.skipped_names

    @cached_property
    def labelled(self) -> bool:
        return any(record.label is not None for record in self.records)

    @property
    def measure(self) -> str | None:
        """The name of the share that holds on a range; None where a run has no intervals."""
        adjective = _ADJECTIVES.get(self.manifest.command)
        if self.manifest.spec.accounting not in (None, "per-image"):
            adjective = "Estimated"
        return adjective and f"{adjective} {'accuracy' if self.labelled else 'stability'}"

    @property
    def errors(self) -> list[Record]:
        return [record for record in self.records if record.status == "error"]

    @property
    def judged(self) -> list[Record]:
        return [record for record in self.records if record.status != "error"]

    @property
    def nothing_found(self) -> int:
        """Inputs with no box, or a mask of only one class. They count against every share."""
        return sum(record.empty for record in self.records)

    @property
    def clipped(self) -> int:
        return sum(record.reason == "clipping" for record in self.records)

    def holding(self, span: Interval) -> int:
        """On the run's own range, only records with the status that the claim names count."""
        if span == self.range:
            return self.held
        return sum(record.holds_on(span) for record in self.records) if self.has_intervals else 0

    @property
    def open_ended(self) -> bool:
        """Whether each input's interval is as wide as could be found."""
        return self.has_intervals and self.range is None

    def tried(self, span: Interval) -> bool:
        """Work on an input stops at its verdict, which leaves even narrower ranges unsettled."""
        if not self.open_ended:
            return span == self.range
        return self.manifest.command != "scan" or DEFAULT_SPAN.covers(span)

    def ranges(self) -> list[Interval]:
        return [self.range] if self.range else list(filter(self.tried, _USUAL_RANGES))

    def accuracies(self) -> dict[str, int]:
        """How many inputs the plain and the smoothed model get right."""
        if not self.labelled:
            return {}
        labelled = [record for record in self.records if record.label is not None]
        counts = {"plain": sum(record.plain_prediction == record.label for record in labelled)}
        if self.manifest.spec.distribution is not None:
            counts["smoothed"] = sum(record.right for record in labelled)
        return counts

    def data_set_bound(self) -> float | None:
        """The share that the data-set accounting guarantees; None under any other."""
        spec = self.manifest.spec
        if spec.accounting != "data-set" or self.range is None:
            return None
        terms = (term or 0 for term in (spec.alpha, spec.coverage, spec.tau))
        total = max(self.total, 1)
        return max(0, self.holding(self.range) / total - data_set_allowance(total, *terms))

    @cached_property
    def population(self) -> Population | None:
        """The bound on the share of a population that holds; None without a guarantee for it."""
        return population_of(self)

    def gated_share(self) -> float:
        """What a requirement judges: with a confidence the population bound, else the share."""
        if self.manifest.spec.confidence is not None:
            return self.population.overall.lower if self.population else 0.0
        bound = self.data_set_bound()
        return self.held / max(self.total, 1) if bound is None else bound

    def obstacle(self) -> str | None:
        """Why the run meets no requirement, whatever its share."""
        return one_answer(self) if self.finished else "The run is unfinished."

    def reaches(self, require: float) -> bool:
        return self.obstacle() is None and self.gated_share() >= require

    @property
    def selection(self) -> str | None:
        """Which of the source's inputs the run took; None for all of them."""
        data = self.manifest.data
        which = {"first": "the first", "sample": "a random"}.get(data.selection or "")
        available = f"{data.available:,}" if data.available else "an unknown number"
        if data.selection == "sample" and self.manifest.group:
            return (
                f"{self.manifest.spec.sample:,} random groups, with {self.total:,} of {available}"
            )
        return which and f"{which} {self.total:,} of {available}"

    def rows(self, classes: int = 3) -> list[tuple[str, str]]:
        """The summary's table, with the population bounds of the weakest few `classes`."""

        def share(count: int) -> str:
            return f"{percent(count, self.total)} ({count:,} of {self.total:,})"

        counts = Counter(record.status for record in self.records).most_common()
        rows = [("Inputs", ", ".join(f"{count:,} {status}" for status, count in counts))]
        if selection := self.selection:
            rows.append(("Taken from the data", selection))
        if self.nothing_found:
            rows.append(("Nothing found", share(self.nothing_found)))
        if self.skipped:
            rows.append(("Skipped", f"{self.skipped:,}, which no share counts"))
        if matched := self.manifest.data.labels:
            rows.append(("Labels", f"matched to the model's classes by {' and '.join(matched)}"))
        for name, count in self.accuracies().items():
            estimate = name == "smoothed" and self.manifest.command != "predict"
            kind = "accuracy, estimated" if estimate else "accuracy"
            rows.append((f"{name.title()} {kind}", share(count)))
        for span in self.ranges():
            rows.append((f"{self.measure} on {span}", share(self.holding(span))))
        if self.manifest.varied:
            rows.append((self.measure or "", f"{share(self.held)} on {self.scope}"))
        if self.range and 0 < (clipped := self.clipped) < self.total:
            held, rest = self.holding(self.range), self.total - clipped
            rows.append(
                ("Of those with that headroom", f"{percent(held, rest)} ({held:,} of {rest:,})")
            )
        if (bound := self.data_set_bound()) is not None:
            rows.append(("Guaranteed for this data set", percent(bound * self.total, self.total)))
        rows += self._population_rows(classes)
        margins = [
            r.least_margin
            for r in self.records
            if r.status == "proved" and r.least_margin is not None
        ]
        if margins:
            rows.append(("Least margin in a proof", f"{min(margins):.3g}"))
        passes, seconds = sum(record.passes for record in self.records), self.manifest.seconds
        rows.append(
            ("Model passes", f"{passes:,} ({passes / max(len(self.records), 1):,.1f} an input)")
        )
        hardware = ", ".join(filter(None, (self.manifest.device, self.manifest.backend)))
        rows.append(("Time", f"{duration(seconds)} on {hardware}"))
        rows.append(("Seed", str(self.manifest.spec.seed)))
        return rows

    def _population_rows(self, classes: int) -> list[tuple[str, str]]:
        if (population := self.population) is None:
            return []
        names = {record.label: record.label_name for record in self.records}
        overall = f"{population.overall} of {population.units}, with {population.level}"
        rows = [("Population bound", overall if self.scope else f"{overall}, on {_HEADLINE}")]
        # The bound of a class with few inputs is near 0, however good the model is.
        many = len(population.by_class) > classes
        bounds = [pair for pair in population.by_class.items() if pair[1].units >= 10 or not many]
        weakest = sorted(bounds, key=lambda item: item[1].lower)
        for label, bound in weakest[:classes]:
            counted = f"{bound} ({bound.holding:,} of {bound.units:,} held)"
            rows.append((f"  class {names[label] or label}", counted))
        if classes and weakest and (rest := len(population.by_class) - len(weakest[:classes])):
            rows.append((f"  {rest:,} more classes", "see the report or --json"))
        return rows

    def notes(self) -> list[str]:
        return notes_on(self)

    def summary(self) -> dict[str, Any]:
        """The figures, unrounded, as `--json` prints them."""
        total = max(self.total, 1)
        return {
            "claim": self.claim,
            "command": self.manifest.command,
            "finished": self.finished,
            "inputs": self.total,
            "selection": self.manifest.data.selection,
            "available": self.manifest.data.available,
            "skipped": self.skipped,
            "skipped_names": self.skipped_names,
            "statuses": dict(Counter(record.status for record in self.records)),
            **{f"{name}_accuracy": count / total for name, count in self.accuracies().items()},
            "task": self.manifest.spec.task or "classify",
            "nothing_found": self.nothing_found,
            "by_finding": by_finding(self),
            "measure": self.measure,
            "range": self.range,
            "vary": self.manifest.varied or None,
            "accuracy": self.held / total if self.scope else None,
            "data_set_bound": self.data_set_bound(),
            "population_lower": self.population and self.population.overall.lower,
            "population": self.population and {"scope": self.headline} | self.population.summary(),
            "by_range": [
                {"range": span, "accuracy": self.holding(span) / total} for span in self.ranges()
            ],
            "passes": sum(record.passes for record in self.records),
            "seconds": self.manifest.seconds,
            "seed": self.manifest.spec.seed,
            "notes": self.notes(),
        }

    def command_line(self, shown: Callable[[object], str] = str) -> str:
        """The command that repeats the run, with each word as `shown` writes it."""
        manifest = self.manifest
        words = [
            "gammacert",
            manifest.command,
            manifest.model.name,
            manifest.data.name,
        ]
        for key, value in (manifest.settings | manifest.arguments).items():
            if value is None or value is False or key not in described(RunSpec):
                continue
            if manifest.varied and key in ("transform", "vary"):
                words += [word for text in value for word in ("--vary", text) if key == "vary"]
                continue
            with_commas = key in ("classes", "threshold") and isinstance(value, list)
            values = ",".join(map(str, value)) if with_commas else value
            if key == "range" and self.range:
                values = list(map(exact_text, self.range))
            words.append(f"--{key.replace('_', '-')}")
            words += [] if value is True else values if isinstance(values, list) else [values]
        return shlex.join(map(shown, words))

    def __str__(self) -> str:
        rows = self.rows()
        width = max(len(name) for name, _ in rows)
        table = [f"{name:<{width}}  {value}" for name, value in rows]
        notes = [*self.notes(), *first_counterexamples(self)]
        if population := self.population:
            about_classes = f" {population.about_classes}" if population.by_class else ""
            notes.insert(0, population.assumption + about_classes)
        return "\n".join(map(printable, [*table, *([""] if notes else []), *notes, "", self.claim]))
