"""The report: one HTML file that needs no other file, no script and no network."""

import base64
import re
from datetime import datetime

import jinja2

from gammacert.reports import pictures
from gammacert.reports.comparison import RunPair
from gammacert.reports.curves import plot_accuracy
from gammacert.reports.decision import Decision, decide, decide_on_all
from gammacert.reports.figures import render
from gammacert.reports.privacy import PublicText
from gammacert.reports.run import Run
from gammacert.reports.summary import summarise
from gammacert.reports.sweep_plots import plot_sweeps
from gammacert.reports.terminal import costs, figures
from gammacert.reports.text import percent
from gammacert.runs.records import Record
from gammacert.theory.axes import FACTOR

MOST_ROWS = 200
"""A table shows no more than this, so that a report stays small however long the run."""
_QUOTED = re.compile(r"`([^`]+)`")
_PLAINER = {
    "Plain accuracy": "Accuracy on unchanged inputs",
    "Model passes": "Times the model was run",
    "Least margin in a proof": "Smallest lead of an answer in a proof",
    "Seed": "Random seed",
    "budget": "more runs of the model might settle it",
    "unstable": "the answer seems to change inside the range",
    "tie": "two answers came out level",
}
"""The page's words for some rows and reasons, since its reader may not know the tool."""


def _template(name: str, runs: dict[str, Run]) -> jinja2.Template:
    """Every value that it shows about `runs` is escaped, and loses the folders of its paths."""
    public = PublicText(runs)
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("gammacert.reports"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        finalize=lambda value: value if hasattr(value, "__html__") else public(value),
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.globals.update(
        percent=percent,
        count="{:,}".format,
        named=_named,
        most=MOST_ROWS,
        public=public,
        prose=lambda text: _QUOTED.sub(r"\1", text),
        plainer=_PLAINER,
        decide=decide,
        summarise=summarise,
        figures_of=lambda summary: figures(summary) + costs(summary),
        date_of=_date,
        axis_of=lambda run: next((span.axis for span in run.manifest.box.spans), FACTOR),
    )
    return environment.get_template(name)


def _named(record: Record, field: str) -> object:
    index = getattr(record, field)
    return getattr(record, f"{field}_name") or ("none" if index is None else index)


def _date(run: Run) -> str:
    if run.manifest.date is None:
        return "not recorded"
    moment = datetime.fromisoformat(run.manifest.date)
    return f"{moment.day} {moment:%B %Y, %H:%M} UTC"


def _curve(runs: dict[str, Run]) -> str | None:
    """Return the curves as an image, in which nothing can run."""
    drawn = {name: run for name, run in runs.items() if run.has_intervals}
    return base64.b64encode(render(plot_accuracy(drawn), "svg")).decode() if drawn else None


def _sweep_curves(runs: dict[str, Run]) -> list[str]:
    swept = {name: run for name, run in runs.items() if run.manifest.verb.measures and run.records}
    figures = plot_sweeps(swept, apart=True) if swept else []
    return [base64.b64encode(render(figure, "svg")).decode() for figure in figures]


def model_page(runs: dict[str, Run], thumbnails: dict[str, pictures.Pictures]) -> str:
    """Return the page for one or more runs of one model, under one decision."""
    summaries = list(map(summarise, runs.values()))
    tests = [
        {
            "place": place,
            "name": name,
            "run": run,
            "summary": summary,
            "curve": _curve({run.manifest.command: run}),
            "sweep_curves": _sweep_curves({name: run}),
            "fragile": pictures.fragile(run),
            "refuted": pictures.refuted(run),
            "pictures": thumbnails[name],
        }
        for place, ((name, run), summary) in enumerate(zip(runs.items(), summaries, strict=True), 1)
    ]
    return _template("model.html", runs).render(tests=tests, decision=decide_on_all(summaries))


def comparison_page(
    runs: dict[str, Run], comparisons: dict[str, RunPair], decision: Decision | None
) -> str:
    return _template("comparison.html", runs).render(
        runs=runs,
        comparisons=comparisons,
        decision=decision,
        curve=_curve(runs),
        sweep_curves=_sweep_curves(runs),
    )


def notebook_view(run: Run) -> str:
    runs = {run.manifest.command: run}
    return _template("notebook.html", runs).render(
        run=run, curve=_curve(runs), sweep_curves=_sweep_curves(runs)
    )
