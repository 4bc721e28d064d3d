"""What a verb returns."""

import os
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from gammacert.errors import UsageError
from gammacert.reports.page import notebook_view, run_page
from gammacert.reports.pictures import read_pictures
from gammacert.reports.summary import Run
from gammacert.runs.records import Record
from gammacert.runs.store import read_manifest, read_records
from gammacert.theory.intervals import Interval


@dataclass(frozen=True, repr=False)
class Results(Run):
    """A run's records, in the order of its inputs. `print` gives the summary."""

    folder: Path | None = None

    def __len__(self) -> int:
        return len(self.records)

    def __iter__(self) -> Iterator[Record]:
        return iter(self.records)

    def __getitem__(self, row: int) -> Record:
        return self.records[row]

    def accuracy(self, range: tuple[float | str, float | str] | None = None) -> float:
        """The share of all inputs that hold on `range`, by default the run's, and are right."""
        span = self.range if range is None else Interval.around_one(*range)
        if span is None:
            raise UsageError("This run has no range of its own. Give one: accuracy((0.5, 2)).")
        return self.holding(span) / max(self.total, 1)

    def html(self, pictures: bool = True) -> str:
        """The report. It has thumbnails if the run was stored with `out`."""
        return run_page(self, read_pictures(self.folder) if self.folder and pictures else {})

    def __repr__(self) -> str:
        return str(self)

    def _repr_html_(self) -> str:
        return notebook_view(self)


def load_run(folder: str | os.PathLike[str]) -> Results:
    """The results that `out` stored, finished or not."""
    return Results(read_manifest(Path(folder)), read_records(Path(folder)), Path(folder))
