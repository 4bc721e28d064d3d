"""A summary as a table of named figures, and as the text that the terminal shows."""

from gammacert.reports.summary import Summary
from gammacert.reports.text import duration, percent, printable

_SHOWN_CLASSES, _FEWEST_UNITS = 3, 10


def figures(summary: Summary) -> list[tuple[str, str]]:
    manifest, inputs = summary.manifest, summary.inputs

    def share(count: int, total: int = inputs) -> str:
        return f"{percent(count, total)} ({count:,} of {total:,})"

    rows = [("Inputs", ", ".join(f"{n:,} {status}" for status, n in summary.statuses.items()))]
    if summary.selection:
        rows.append(("Taken from the data", summary.selection))
    if summary.nothing_found:
        rows.append(("Nothing found", share(summary.nothing_found)))
    if manifest.data.skipped:
        rows.append(("Skipped", f"{manifest.data.skipped:,}, which no share counts"))
    if matched := manifest.data.labels:
        rows.append(("Labels", f"matched to the model's classes by {' and '.join(matched)}"))
    for name, count in summary.accuracies.items():
        is_estimate = name == "smoothed" and manifest.verb.estimates_answers
        rows.append(
            (f"{name.title()} accuracy{', estimated' if is_estimate else ''}", share(count))
        )
    rows += [(f"{summary.measure} on {span}", share(n)) for span, n in summary.by_range.items()]
    if summary.measure and manifest.scope and not manifest.range:
        rows.append((summary.measure, f"{share(summary.held)} on {manifest.scope}"))
    if manifest.range and 0 < summary.clipped < inputs:
        rows.append(("Of those with that headroom", share(summary.held, inputs - summary.clipped)))
    if summary.data_set_bound is not None:
        rows.append(("Guaranteed for this data set", percent(summary.data_set_bound, 1)))
    if population := summary.population:
        bound = f"{population.overall} of {population.units}, with {population.level}"
        rows.append(
            ("Population bound", bound if manifest.scope else f"{bound}, on {summary.headline}")
        )
    return rows


def costs(summary: Summary) -> list[tuple[str, str]]:
    manifest, judged = summary.manifest, max(sum(summary.statuses.values()), 1)
    hardware = ", ".join(filter(None, (manifest.device, manifest.backend)))
    margin = summary.least_margin
    return [
        *([] if margin is None else [("Least margin in a proof", f"{margin:.3g}")]),
        ("Model passes", f"{summary.passes:,} ({summary.passes / judged:,.1f} an input)"),
        ("Time", f"{duration(manifest.seconds)} on {hardware}"),
        ("Seed", str(manifest.settings.seed)),
    ]


def _weakest_classes(summary: Summary) -> list[tuple[str, str]]:
    bounds = [(row.bound, row.name) for row in summary.classes if row.bound]
    # The bound of a class with few inputs is near 0, however good the model is.
    shown = [
        one for one in bounds if one[0].units >= _FEWEST_UNITS or len(bounds) <= _SHOWN_CLASSES
    ]
    shown = sorted(shown, key=lambda one: one[0].lower)[:_SHOWN_CLASSES]
    rows = [
        (f"  class {name}", f"{one} ({one.holding:,} of {one.units:,} held)") for one, name in shown
    ]
    if shown and (rest := len(bounds) - len(shown)):
        rows.append((f"  {rest:,} more classes", "see the report or --json"))
    return rows


def as_text(summary: Summary) -> str:
    rows = [*figures(summary), *_weakest_classes(summary), *costs(summary)]
    width = max(len(name) for name, _ in rows)
    table = [f"{name:<{width}}  {value}" for name, value in rows]
    notes = [*summary.warnings, *summary.details, *summary.counterexamples]
    if population := summary.population:
        about_classes = f" {population.about_classes}" if population.by_class else ""
        notes.insert(0, population.assumption + about_classes)
    lines = [*table, *([""] if notes else []), *notes, "", summary.manifest.claim]
    return "\n".join(map(printable, lines))
