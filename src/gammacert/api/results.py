"""What a verb returns."""

import os
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from gammacert.errors import UsageError
from gammacert.keywords import public
from gammacert.methods.scan import DEFAULT_SPAN
from gammacert.reports.page import model_page, notebook_view
from gammacert.reports.pictures import Pictures, read_pictures
from gammacert.reports.summary import Run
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
        """The share of all inputs that hold on `range`, by default the run's, and are right.

        Raises `UsageError` for factors that the run did not try, about which it knows nothing.
        An audit, or a run with `vary`, judges only its own ranges as a whole.
        """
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
        tried = self.range or (DEFAULT_SPAN if self.manifest.command == "scan" else span)
        if not tried.covers(span):
            raise UsageError(
                f"This run tried only {tried}, so its accuracy on {span} is unknown. Run it again "
                "with that range."
            )
        return self.holding(span) / max(self.total, 1)

    @public
    def meets(self, require: float) -> bool:
        """Whether the run is finished, and its claim holds for at least this share of inputs.

        This is the test of `--require`, so for a run with a `confidence` it judges the
        population bound. A model that gives 10 or more different inputs one answer meets nothing,
        unless labels show that answer to be right. Raises `UsageError` for a run that cannot be
        gated.
        """
        check_gate(require, self.manifest)
        return self.reaches(require)

    def html(self, pictures: bool = True) -> str:
        """The report. It has thumbnails if the run was stored with `out`."""
        name = self.manifest.command
        return model_page({name: self}, {name: self.thumbnails() if pictures else {}})

    def thumbnails(self) -> Pictures:
        """Those that were stored with the run, by id."""
        return read_pictures(self.folder) if self.folder else {}

    def __repr__(self) -> str:
        return str(self)

    def _repr_html_(self) -> str:
        return notebook_view(self)


@public
def load_run(folder: str | os.PathLike[str]) -> Results:
    """The results that `out` stored, finished or not.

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
