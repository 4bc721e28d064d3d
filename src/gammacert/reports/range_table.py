"""Models by ranges, as a table for a paper."""

import math
import re
from collections.abc import Sequence

from gammacert.errors import UsageError
from gammacert.reports.privacy import PublicText
from gammacert.reports.run import Run
from gammacert.reports.sweeps import sweep_figures
from gammacert.reports.tables import as_csv
from gammacert.theory.intervals import Interval

_DASH = "\N{EN DASH}"
_TEXT_COLUMNS = ("Run", "Model", "Transformation", "Storage", "Method", "Measure")
_SWEEP_COLUMNS = ("Unchanged", "Average", "Worst", "Lower bound on the worst")
_LATEX = {
    **{sign: f"\\{sign}" for sign in "&%$#_{}"},
    # In braces, these neither join into ligatures nor extend the line break before them.
    **{sign: f"{{{sign}}}" for sign in "[]*-`'"},
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    _DASH: "--",
}


def range_table(runs: dict[str, Run], ranges: Sequence[Interval], suffix: str) -> bytes:
    """`suffix` names the format. Without `ranges`, it has those that the runs' summaries show."""
    for name, run in runs.items():
        if not (run.finished and run.measure):
            cause = "has no intervals" if run.finished else "is unfinished"
            raise UsageError(f"{name} {cause}, so it cannot be a row of the table. Leave it out.")
    judged = [run for run in runs.values() if not run.manifest.verb.measures]
    ranges = ranges or list(dict.fromkeys(span for run in judged for span in run.ranges()))
    boxes = list(
        dict.fromkeys(run.headline for run in judged if run.manifest.scope and not run.range)
    )
    public = PublicText(runs)
    header, rows = [*_TEXT_COLUMNS, "Inputs"], [_described(*one) for one in runs.items()]
    if judged:
        header += [*map(str, ranges), *map(public, boxes), "Mean log width"]
        for row, run in zip(rows, runs.values(), strict=True):
            row += _shares(run, ranges, boxes)
    if len(judged) < len(runs):
        header += _SWEEP_COLUMNS
        for row, run in zip(rows, runs.values(), strict=True):
            row += _swept(run) if run.manifest.verb.measures else [_DASH] * len(_SWEEP_COLUMNS)
    rows = [[*map(public, row)] for row in rows]
    if suffix == ".csv":
        return as_csv([header, *rows])
    write = _latex if suffix == ".tex" else _markdown
    return "".join(f"{line}\n" for line in write(header, rows)).encode()


def _described(name: str, run: Run) -> list[str]:
    settings, model = run.manifest.settings, run.manifest.model.name
    storage = settings.store or ("lossless" if settings.rounding else "floating point")
    change = run.scope if run.manifest.verb.measures else settings.transform
    return [*map(str, (name, model, change, storage, _method(run), run.measure, run.total))]


def _shares(run: Run, ranges: Sequence[Interval], boxes: list[str]) -> list[str]:
    """`boxes` holds the changes and ranges of each run with `--vary`."""
    if run.manifest.verb.measures:
        return [_DASH] * (len(ranges) + len(boxes) + 1)

    def mean(amount: float) -> str:
        return f"{1000 * amount // run.total / 1000:.3f}"

    shares = [mean(run.holding(span)) if run.tried(span) else _DASH for span in ranges]
    shares += [mean(run.held) if box == run.scope else _DASH for box in boxes]
    # A run with a range of its own never looks for the widest interval.
    width = sum(max(record.log_width, 0) for record in run.records if record.right)
    return [*shares, mean(width) if run.open_ended else _DASH]


def _swept(run: Run) -> list[str]:
    sweep = sweep_figures(run)
    figures = [one.estimate for one in (sweep.unchanged, sweep.average, sweep.worst)]
    return [
        _DASH if figure is None else f"{math.floor(round(1000 * figure, 6)) / 1000:.3f}"
        for figure in (*figures, sweep.worst.lower)
    ]


def _method(run: Run) -> str:
    """Return its name, with the settings that decide its cost and its strength."""
    settings = run.manifest.settings
    budget = (
        "n = {:,}" if settings.method == "count" or settings.smoothed else "at most {:,} passes"
    )
    parts = {
        settings.method or run.manifest.command: True,
        f"{settings.accounting} accounting": settings.accounting not in (None, "per-image"),
        budget.format(settings.passes or 0): settings.passes,
        f"tolerance {settings.tolerance or 0:g}": settings.tolerance,
        f"alpha {settings.alpha or 0:g}": settings.alpha,
    }
    return ", ".join(part for part, applies in parts.items() if applies)


def _latex(header: list[str], rows: list[list[str]]) -> list[str]:
    escapes = str.maketrans(_LATEX)
    head, *body = (
        " & ".join(cell.translate(escapes) for cell in row) + r" \\" for row in (header, *rows)
    )
    columns = ("l" * len(_TEXT_COLUMNS)).ljust(len(header), "r")
    rule = r"\hline"
    return [rf"\begin{{tabular}}{{{columns}}}", rule, head, rule, *body, rule, r"\end{tabular}"]


def _markdown(header: list[str], rows: list[list[str]]) -> list[str]:
    head, *body = (
        [re.sub(r"[\\`*_\[\]<>|&~$]", r"\\\g<0>", cell) for cell in row] for row in (header, *rows)
    )
    rule = ["---" if name in _TEXT_COLUMNS else "---:" for name in header]
    return [f"| {' | '.join(row)} |" for row in (head, rule, *body)]
