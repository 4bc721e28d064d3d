"""Reports and exports of stored runs."""

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Literal

from gammacert.api.results import Results, load_run
from gammacert.errors import UsageError
from gammacert.keywords import public
from gammacert.options import Range
from gammacert.reports.comparison import RunPair, are_tests_of_one_model
from gammacert.reports.curves import plot_accuracy
from gammacert.reports.decision import Decision, decide_on_all, decide_on_change
from gammacert.reports.figures import render
from gammacert.reports.page import comparison_page, model_page
from gammacert.reports.privacy import PublicText
from gammacert.reports.range_table import range_table
from gammacert.reports.run import Run
from gammacert.reports.sweep_plots import plot_sweeps
from gammacert.reports.tables import records_csv
from gammacert.reports.text import printable
from gammacert.runs.gate import check_gate
from gammacert.runs.records import Record
from gammacert.runs.store import write_whole
from gammacert.theory.intervals import Interval

_FIGURES, _TABLES = (".svg", ".png", ".pdf"), (".tex", ".md", ".csv")
_ENDINGS = (".html", *_FIGURES, *_TABLES)
Makers = dict[str, Callable[[], bytes]]


@dataclass(frozen=True)
class Report:
    files: list[Path]
    worse: dict[str, list[Record]]
    """For each later run that could be compared with the first, its records that are worse."""
    notes: list[str]
    """Which runs could not be compared and why, and which lack some of the first run's inputs."""
    verdict: Decision | None = None

    @property
    def met(self) -> bool | None:
        """Whether `require` and `max_worse` are met; None if neither was given."""
        return self.verdict.met if self.verdict else None

    def __str__(self) -> str:
        lines = [str(self.verdict)] if self.verdict else []
        for name, records in self.worse.items():
            lines.append(f"Worse in {name}: {len(records):,}")
            lines += [f"  {record.id}" for record in records[:10]]
            if len(records) > 10:
                lines.append("  ...")
        lines += [*self.notes, *(f"Wrote {file}" for file in self.files)]
        return "\n".join(map(printable, lines))


@public
def report(
    *runs: Results | str | os.PathLike[str],
    out: str | os.PathLike[str] = "gammacert-report",
    pictures: bool = True,
    require: float | None = None,
    require_each: float | None = None,
    on: Literal["worst", "average"] | None = None,
    confidence: float | None = None,
    max_worse: int | None = None,
    ranges: Sequence[Range] = (),
) -> Report:
    """Report on one model's runs, or compare runs and list what got worse since the first.

    Runs of different kinds on one model make one document, with one verdict. Any others are
    compared with the first, unless either is unfinished, their transformations differ, or they
    share no ids.

    Args:
        runs: Results, or the folders that `out` wrote.
        out: A folder, which gets the page, the records and the curves. A file gets one thing by
            its ending: the page (.html), the records (.csv), the curves (.svg, .png, .pdf), or a
            table of runs by ranges (.tex, .md, and with `ranges` .csv).
        pictures: Whether the page shows thumbnails of inputs.
        require: The share that every run must reach, in place of the one stored with it.
        require_each: The same, for each class, finding and subgroup.
        on: Whether a sweep is judged at its worst setting or on average.
        confidence: That of the population bound, which a requirement then judges.
        max_worse: For an old run and a new one, the most inputs that may have got worse.
        ranges: The table's columns.

    Returns:
        The files written, each later run's records that got worse, and whether the gate is `met`.

    Raises:
        UsageError: If a folder holds no run, `out` holds another run's report, or the runs
            cannot show that a gate is met.

    >>> import gammacert, numpy, tempfile
    >>> grey = numpy.full((8, 8, 3), 100, numpy.uint8)
    >>> run = gammacert.scan(lambda batch: batch.mean((1, 2, 3)), grey, threshold=0.5)
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     [file.name for file in report(run, out=f"{folder}/records.csv").files]
    ['records.csv']
    """
    if on not in (None, "worst", "average"):
        raise UsageError(f"`--on` is worst or average, not {on!r}.")
    gate = {"require": require, "require_each": require_each, "on": on, "confidence": confidence}
    loaded = [
        _gated(run, {key: one for key, one in gate.items() if one is not None}) for run in runs
    ]
    is_gated = (require, require_each) != (None, None)
    if not loaded:
        raise UsageError("There is nothing to report on. Give at least one run.")
    names = [str(run.folder or f"run {place}") for place, run in enumerate(loaded, 1)]
    if len(set(names)) < len(names):
        raise UsageError("The same run is given twice. Give each once.")
    named: dict[str, Run] = dict(zip(names, loaded, strict=True))
    later = [] if are_tests_of_one_model(loaded) else names[1:]
    comparisons = {name: RunPair(loaded[0], named[name]) for name in later}
    worse, notes = _changes(comparisons)
    verdict = decide_on_all([run.figures for run in loaded]) if is_gated else None
    if max_worse is not None:
        if len(loaded) != 2 or max_worse < 0 or is_gated:
            raise UsageError(
                "`--max-worse` takes a count from 0 and two runs, the old and the new. Give "
                "`--require` in a call of its own."
            )
        verdict = decide_on_change(RunPair(*loaded), max_worse)

    def page() -> bytes:
        if comparisons:
            return comparison_page(named, comparisons, verdict).encode()
        thumbnails = [run.thumbnails() if pictures else {} for run in loaded]
        return model_page(named, dict(zip(names, thumbnails, strict=True))).encode()

    def records(by_run: dict[str, list[Record]]) -> bytes:
        rows = ((name, record) for name in by_run for record in by_run[name])
        return records_csv(rows, PublicText(named))

    makers: Makers = {
        "report.html": page,
        "records.csv": partial(records, {name: run.records for name, run in named.items()}),
    }
    if drawn := {name: run for name, run in named.items() if run.has_intervals}:
        for ending in _FIGURES:
            makers[f"accuracy{ending}"] = partial(_figure, drawn, ending)
    if swept := {name: run for name, run in named.items() if run.manifest.verb.measures}:
        for ending in _FIGURES:
            makers[f"curves{ending}"] = partial(_curves, swept, ending)
    target, spans = Path(out), [Interval.parse(ends) for ends in ranges]
    ending = target.suffix.lower()
    if spans or ending in (".tex", ".md"):
        makers |= {f"table{one}": partial(range_table, named, spans, one) for one in _TABLES}
    if ending in _ENDINGS:
        files = {target: _maker_of(ending, makers, bool(spans))}
    else:
        _check_folder(target, loaded)
        files = {target / name: make for name, make in makers.items()}
        if worse:
            files[target / "worse.csv"] = partial(records, worse)
        elif len(loaded) > 1:
            # One from an earlier export would pass for this comparison's.
            (target / "worse.csv").unlink(missing_ok=True)
    # Whatever is refused is refused before the first file is written.
    for path, content in [(path, make()) for path, make in files.items()]:
        write_whole(path, content)
    return Report(list(files), worse, notes, verdict)


def _gated(source: Results | str | os.PathLike[str], gate: Mapping[str, object]) -> Results:
    run = source if isinstance(source, Results) else load_run(source)
    check_gate(manifest := run.manifest.with_gate(**gate))
    return replace(run, manifest=manifest)


def _changes(comparisons: dict[str, RunPair]) -> tuple[dict[str, list[Record]], list[str]]:
    worse, notes = {}, []
    for name, comparison in comparisons.items():
        if comparison.obstacle:
            notes.append(f"{name} is not compared, because {comparison.obstacle}.")
            continue
        worse[name] = [new for _, new in comparison.worse]
        if comparison.missing:
            notes.append(f"{name} lacks {comparison.missing:,} of the first run's inputs.")
    return worse, notes


def _figure(runs: dict[str, Run], ending: str) -> bytes:
    return render(plot_accuracy(runs), ending.removeprefix("."))


def _curves(runs: dict[str, Run], ending: str) -> bytes:
    return render(plot_sweeps(runs)[0], ending.removeprefix("."))


def _maker_of(ending: str, makers: Makers, has_ranges: bool) -> Callable[[], bytes]:
    """Choose by a file's ending. A table of ranges, if there is one, wins over the records' CSV."""
    if has_ranges and ending not in _TABLES:
        raise UsageError(f"`--range` makes a table. End `--out` in one of {', '.join(_TABLES)}.")
    by_ending = {Path(name).suffix: make for name, make in makers.items()}
    if ending not in by_ending:
        raise UsageError(
            "Predictions, audits and runs with `--vary` have no intervals to plot. "
            "Export them as .csv or .html."
        )
    return by_ending[ending]


def _check_folder(target: Path, runs: list[Results]) -> None:
    if target.suffix[1:2].isalpha() and not target.is_dir():
        raise UsageError(
            f"A report cannot be written as {target.suffix}. Use one of {', '.join(_ENDINGS)}, or "
            f"a folder. If {target} is meant as a folder, create it first."
        )
    own = [run.folder and run.folder.resolve() for run in runs] == [target.resolve()]
    if (target / "run.json").exists() and not own:
        raise UsageError(f"{target} holds a run with its own report. Use another `--out`.")
