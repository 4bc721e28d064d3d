"""Reports and exports of stored runs."""

import os
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from gammacert.api.results import Results, load_run
from gammacert.errors import UsageError
from gammacert.reports.comparison import Comparison
from gammacert.reports.curves import plot_accuracy
from gammacert.reports.figures import render
from gammacert.reports.page import comparison_page
from gammacert.reports.summary import Run
from gammacert.reports.tables import records_csv
from gammacert.reports.text import printable
from gammacert.runs.records import Record
from gammacert.runs.store import write_whole


@dataclass(frozen=True)
class Report:
    files: list[Path]
    worse: dict[str, list[Record]]
    """For each run after the first, its records that are worse than the first run's."""

    def __str__(self) -> str:
        lines = []
        for name, records in self.worse.items():
            lines.append(f"Worse in {name}: {len(records):,}")
            lines += [f"  {record.id}" for record in records[:10]] + ["  ..."] * (len(records) > 10)
        return "\n".join(map(printable, [*lines, *(f"Wrote {file}" for file in self.files)]))


def report(
    *runs: Results | str | os.PathLike[str],
    out: str | os.PathLike[str] = "gammacert-report",
    pictures: bool = True,
) -> Report:
    """Report on one run, or overlay several and list what got worse since the first.

    A folder as `out` gets the page, the records as CSV and the curve as SVG and PNG. A name that
    ends in .html, .csv, .svg or .png gets that alone.
    """
    loaded = [run if isinstance(run, Results) else load_run(run) for run in runs]
    if not loaded:
        raise UsageError("There is nothing to report on. Give at least one run.")
    names = [str(run.folder or f"run {place}") for place, run in enumerate(loaded, 1)]
    if len(set(names)) < len(names):
        raise UsageError("The same run is given twice. Give each once.")
    named: dict[str, Run] = dict(zip(names, loaded, strict=True))
    comparisons = {name: Comparison(loaded[0], named[name]) for name in names[1:]}
    worse = {name: [new for _, new in one.worse()] for name, one in comparisons.items()}

    def page() -> bytes:
        single = not comparisons
        return (
            loaded[0].html(pictures) if single else comparison_page(named, comparisons)
        ).encode()

    def table(records: dict[str, list[Record]]) -> bytes:
        return records_csv((name, record) for name in records for record in records[name])

    makers: dict[str, Callable[[], bytes]] = {
        "report.html": page,
        "records.csv": lambda: table({name: run.records for name, run in named.items()}),
    }
    if drawn := {name: run for name, run in named.items() if run.measure}:
        makers["accuracy.svg"] = lambda: render(plot_accuracy(drawn), "svg")
        makers["accuracy.png"] = lambda: render(plot_accuracy(drawn), "png")
    target = Path(out)
    if target.suffix.lower() in (".html", ".csv", ".svg", ".png"):
        by_suffix = {Path(name).suffix: make for name, make in makers.items()}
        if target.suffix.lower() not in by_suffix:
            raise UsageError("Predictions have no intervals to plot. Export them as .csv or .html.")
        files = {target: by_suffix[target.suffix.lower()]}
    else:
        own = [run.folder.resolve() for run in loaded if run.folder] == [target.resolve()]
        if (target / "run.json").exists() and (comparisons or not own):
            raise UsageError(f"{target} holds a run with its own report. Use another --out.")
        files = {target / name: make for name, make in makers.items()}
        if comparisons:
            files[target / "worse.csv"] = lambda: table(worse)
    for path, make in files.items():
        write_whole(path, make())
    return Report(list(files), worse)
