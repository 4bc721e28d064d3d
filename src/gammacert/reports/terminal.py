"""A summary as a table of named figures, and as the text that the terminal shows."""

from gammacert.reports.summary import Summary
from gammacert.reports.sweeps import SweepFigures
from gammacert.reports.text import duration, percent, printable
from gammacert.runs.scores import Figure

_SHOWN_PARTS, _FEWEST_INPUTS = 4, 10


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
    if summary.sweep:
        return rows + _of_a_sweep(summary, summary.sweep)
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
        bound = (
            f"{population.overall} of {population.units}, with {population.level} if these are a "
            "random sample"
        )
        rows.append(
            ("Population bound", bound if manifest.scope else f"{bound}, on {summary.headline}")
        )
    return rows


def _shown(figure: Figure) -> str:
    if figure.estimate is None:
        return "no inputs"
    bound = "" if figure.lower is None else f" (at least {percent(figure.lower, 1)})"
    return percent(figure.estimate, 1) + bound


def _of_a_sweep(summary: Summary, sweep: SweepFigures) -> list[tuple[str, str]]:
    manifest, metric = summary.manifest, sweep.metric.capitalize()
    rows = [(f"{metric} unchanged", _shown(sweep.unchanged))]
    if sweep.rest.estimate != sweep.unchanged.estimate:
        rows.append((f"{metric} at the mildest setting", _shown(sweep.rest)))
    worst = f"{_shown(sweep.worst)}, at {manifest.box.describe(sweep.worst_setting)}"
    rows += [
        (f"{metric} on average", _shown(sweep.average)),
        (f"{metric} at the worst setting", worst),
    ]
    for curve in sweep.curves:
        text = f"{_shown(curve.worst)} at {curve.span.axis.text(curve.worst_value, 3)}"
        text += f", a drop of {100 * curve.drop:.1f} points"
        if manifest.arguments.require is not None and curve.envelope != curve.span:
            text += f"; met in {curve.envelope}" if curve.envelope else "; met nowhere"
        rows.append((f"  {curve.span.name} alone", text))
    if manifest.joint_envelope:
        rows.append(("The requirement is met with", str(manifest.joint_envelope)))
    if sweep.retired:
        rows.append(
            ("Settings", f"{sweep.settings:,}, of which {sweep.retired:,} were retired early")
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


def _weakest_parts(summary: Summary) -> list[tuple[str, str]]:
    # The figure of a class with few inputs says little, and its bound is near 0 for any model.
    few = len(summary.parts) <= _SHOWN_PARTS
    shown = [part for part in summary.parts if few or part.inputs >= _FEWEST_INPUTS][:_SHOWN_PARTS]
    # Under another verb, an input counts only if it holds, which is another figure than a sweep's.
    adjective = summary.manifest.verb.adjective
    where = " at its worst setting" if summary.sweep else ""
    where += " that was not retired" if summary.sweep and summary.sweep.retired else ""
    rows = [
        (
            part.title if summary.sweep else f"{adjective} {part.phrase}",
            f"{_shown(part.worst)}{where}, of {part.inputs:,}",
        )
        for part in shown
        if len(summary.parts) > 1
    ]
    if rows and (rest := len(summary.parts) - len(shown)):
        rows.append((f"{rest:,} more like these", "see the report or --json"))
    return rows


def as_text(summary: Summary) -> str:
    rows = [*figures(summary), *_weakest_parts(summary), *costs(summary)]
    width = max(len(name) for name, _ in rows)
    table = [f"{name:<{width}}  {value}" for name, value in rows]
    notes = [*summary.warnings, *summary.details, *summary.counterexamples]
    return "\n".join(map(printable, [*table, *([""] if notes else []), *notes, "", summary.claim]))
