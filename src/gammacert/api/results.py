"""What a verb returns."""

import os
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

from gammacert.errors import UsageError
from gammacert.keywords import public
from gammacert.reports.decision import Decision, decide
from gammacert.reports.page import model_page, notebook_view
from gammacert.reports.pictures import Pictures, read_pictures
from gammacert.reports.run import Run
from gammacert.reports.summary import Summary, summarise
from gammacert.reports.terminal import as_text
from gammacert.runs.gate import check_gate
from gammacert.runs.records import Record
from gammacert.runs.store import read_manifest, read_records
from gammacert.theory.intervals import Interval


@dataclass(frozen=True, repr=False)
class Results(Run):
    """A run's records, in the order of its inputs. `print` gives the summary."""

    def __len__(self) -> int:
        return len(self.records)

    def __iter__(self) -> Iterator[Record]:
        return iter(self.records)

    def __getitem__(self, row: int) -> Record:
        return self.records[row]

    @public
    def accuracy(self, range: tuple[float | str, float | str] | None = None) -> float:
        """Return the share of inputs that are right and hold on `range`, by default the run's.

        Raises `UsageError` for factors that the run did not try, about which it knows nothing.
        An audit, or a run with `vary`, judges only its own ranges as a whole.
        """
        if self.manifest.verb.measures:
            raise UsageError(
                'A sweep has several accuracies. See summary()["worst"] and ["average"].'
            )
        if self.measure is None:
            raise UsageError('Predictions have no intervals. See summary()["smoothed_accuracy"].')
        span = self.range if range is None else Interval.parse(range)
        if self.scope and span == self.range:
            return self.held / max(self.total, 1)
        if not self.has_intervals:
            raise UsageError(
                f"This run judges {self.scope} as a whole, so its accuracy on {span} is unknown. "
                "Run it again with that range."
            )
        if span is None:
            raise UsageError("This run has no range of its own. Give one: accuracy((0.5, 2)).")
        tried = self.range or self.manifest.verb.open_range or span
        if not tried.covers(span):
            raise UsageError(
                f"This run tried only {tried}, so its accuracy on {span} is unknown. Run it again "
                "with that range."
            )
        return self.holding(span) / max(self.total, 1)

    @public
    def meets(
        self,
        require: float,
        each: float | None = None,
        on: Literal["worst", "average"] = "worst",
    ) -> bool:
        """Whether the run is finished, and its share of inputs that hold reaches `require`.

        For a sweep, its metric must reach that, `on` the worst setting or on average. Every class,
        finding and subgroup must reach `each`.

        This is the test of `--require`, so for a run with a `confidence` it judges the
        population bound. A model that gives 10 or more different inputs one answer meets nothing,
        unless labels show that answer to be right. Raises `UsageError` for a run that cannot be
        gated.
        """
        if on not in ("worst", "average"):
            raise UsageError(f"`--on` is worst or average, not {on!r}.")
        check_gate(manifest := self.manifest.with_gate(require=require, require_each=each, on=on))
        return bool(decide(replace(self.figures, manifest=manifest)).met)

    @cached_property
    def figures(self) -> Summary:
        return summarise(self)

    @property
    def decision(self) -> Decision:
        """Whether it meets the requirement that is stored with it, and why."""
        return decide(self.figures)

    def notes(self) -> list[str]:
        return self.figures.warnings + self.figures.details

    def summary(self) -> dict[str, Any]:
        """Return the figures, unrounded, as `--json` prints them."""
        return self.figures.as_json()

    def html(self, pictures: bool = True) -> str:
        """Return the report. It has thumbnails if the run was stored with `out`."""
        name = self.manifest.command
        return model_page({name: self}, {name: self.thumbnails() if pictures else {}})

    def thumbnails(self) -> Pictures:
        """Return those that were stored with the run, by id."""
        return read_pictures(self.folder) if self.folder else {}

    def __repr__(self) -> str:
        return as_text(self.figures)

    def _repr_html_(self) -> str:
        return notebook_view(self)


@public
def load_run(folder: str | os.PathLike[str]) -> Results:
    """Read the results that `out` stored, finished or not.

    Args:
        folder: The run's folder.

    Returns:
        Its records and its summary.

    Raises:
        UsageError: If the folder holds no run, or a damaged one.

    >>> import gammacert, numpy, tempfile
    >>> brightness, grey = lambda batch: batch.mean((1, 2, 3)), numpy.full((8, 8), 100, numpy.uint8)
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     _ = gammacert.predict(brightness, grey, threshold=0.5, out=folder)
    ...     len(load_run(folder))
    1
    """
    return Results(read_manifest(Path(folder)), read_records(Path(folder)), Path(folder))
