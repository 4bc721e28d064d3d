"""A run's manifest with its records, and what it means for one record to hold."""

import shlex
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

from gammacert.errors import flag_of
from gammacert.methods.sweep import Grid
from gammacert.options import OPTIONS
from gammacert.runs.gate import lacks_population_bound
from gammacert.runs.manifest import Manifest
from gammacert.runs.records import Record
from gammacert.runs.scores import Sample, score_table
from gammacert.theory.distributions import Floats
from gammacert.theory.intervals import Interval

_USUAL_RANGES = [Interval(1 / high, high) for high in (1.25, 2, 4)]
_HEADLINE = Interval(0.5, 2)
"""The main figures of a run that has no range of its own are on this one."""


@dataclass(frozen=True)
class Run:
    """Every share is of all inputs, errors included."""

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
        """The run's range as text, or with `--vary` each change and its range."""
        return self.manifest.scope

    @property
    def headline(self) -> str:
        """What the main figures are on: the `scope`, or else a fixed range."""
        return self.scope or str(_HEADLINE)

    @property
    def has_intervals(self) -> bool:
        """Whether records say anything about other ranges than the run's own."""
        return self.manifest.verb.has_intervals and not self.manifest.box.named

    @property
    def open_ended(self) -> bool:
        """Whether each input's interval is as wide as could be found."""
        return self.has_intervals and self.range is None

    @property
    def total(self) -> int:
        """The number of inputs. Those that an unfinished run lacks count against it."""
        return max(len(self.records), self.manifest.data.inputs or 0)

    @property
    def finished(self) -> bool:
        return self.manifest.finished and len(self.records) == self.total

    @cached_property
    def labelled(self) -> bool:
        return any(record.labelled for record in self.records)

    @property
    def measure(self) -> str | None:
        """The name of the share that holds. It is None if the run judges no changed inputs."""
        adjective = self.manifest.verb.adjective
        return adjective and f"{adjective} {self.metric}"

    @property
    def metric(self) -> str:
        if self.manifest.verb.measures:
            return self.manifest.model.metric if self.labelled else "agreement"
        return "accuracy" if self.labelled else "stability"

    @property
    def errors(self) -> list[Record]:
        return [record for record in self.records if record.status == "error"]

    @property
    def judged(self) -> list[Record]:
        return [record for record in self.records if record.status != "error"]

    @cached_property
    def keeps(self) -> Callable[[Record], bool]:
        """Say whether the run's claim holds for an input on the `headline`, right or wrong."""
        success, span = self.manifest.verb.statuses[0], self.has_intervals and self.range
        if self.scope is None:
            return lambda one: one.interval is not None and one.interval.covers(_HEADLINE)
        if span:
            return lambda one: (
                one.status == success and bool(one.interval and one.interval.covers(span))
            )
        return lambda one: one.status == success and set(one.scores or ()) <= {1, None}

    def holds(self, record: Record) -> bool:
        """Whether an input is right, and the run's claim holds for it on the `headline`.

        In a sweep, that means that it is right at every setting that was tried.
        """
        return record.right and self.keeps(record)

    @cached_property
    def grid(self) -> Grid:
        return Grid(self.manifest.box, self.manifest.settings.steps or 1)

    @cached_property
    def scores(self) -> Floats:
        """A row for each record. Any other verb than a sweep has one column: whether it holds."""
        if self.manifest.verb.measures:
            return score_table(self.records, self.grid.columns.stop)
        return np.array([self.holds(record) for record in self.records], float).reshape(-1, 1)

    @cached_property
    def whole_columns(self) -> list[int]:
        """Those of a sweep's fixed settings that every input was run at."""
        return [one for one in self.grid.columns if not np.isnan(self.scores[:, one]).any()]

    @cached_property
    def sample(self) -> Sample:
        bounded = self.finished and not lacks_population_bound(self.manifest)
        return Sample(self.manifest, self.records, bounded=bounded)

    @cached_property
    def held(self) -> int:
        return sum(map(self.holds, self.records))

    def holding(self, span: Interval) -> int:
        """On the run's own range, only records with the status that the claim names count."""
        if span == self.range:
            return self.held
        return sum(record.holds_on(span) for record in self.records) if self.has_intervals else 0

    def tried(self, span: Interval) -> bool:
        """Work on an input stops at its verdict, which leaves even narrower ranges unsettled."""
        if not self.open_ended:
            return span == self.range
        return (self.manifest.verb.open_range or span).covers(span)

    def ranges(self) -> list[Interval]:
        if self.manifest.verb.measures:
            return []
        return [self.range] if self.range else list(filter(self.tried, _USUAL_RANGES))

    def command_line(self, shown: Callable[[object], str] = str) -> str:
        """Return the command that repeats the run, with each word as `shown` writes it."""
        manifest = self.manifest
        values = manifest.settings.flat() | manifest.arguments.model_dump(exclude_none=True)
        words: list[object] = [
            "gammacert",
            manifest.command,
            manifest.model.name,
            manifest.data.name,
        ]
        if "vary" in values:
            del values["transform"]
        if "range" in values:
            values["range"] = [*manifest.box.spans[0].ends.split(":")]
        for name in (
            name for name in values if name in OPTIONS or name in manifest.settings.limits
        ):
            flag, value = flag_of(name), values[name]
            if not isinstance(value, list):
                words += [flag] if value is True else [flag, value]
            elif name in ("vary", "by"):
                words += [word for text in value for word in (flag, text)]
            else:
                words += (
                    [flag, *value]
                    if name in ("range", "window")
                    else [flag, ",".join(map(str, value))]
                )
        return shlex.join(map(shown, words))
