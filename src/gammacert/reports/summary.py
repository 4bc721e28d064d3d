"""All that is counted about a run. The terminal, the JSON, the pages and the gates draw on it."""

from collections import Counter
from dataclasses import dataclass

from gammacert.methods.fixed_error import data_set_allowance
from gammacert.reports.breakdown import ClassRow, FindingRow, by_class, by_finding
from gammacert.reports.notes import (
    details_on,
    first_counterexamples,
    lost_parts,
    one_answer,
    warnings_on,
)
from gammacert.reports.parts import Part, parts_of
from gammacert.reports.population import Population, population_of
from gammacert.reports.run import Run
from gammacert.reports.sweeps import SweepFigures, sweep_figures
from gammacert.reports.text import percent
from gammacert.runs.gate import CONFIDENCE, lacks_population_bound
from gammacert.runs.manifest import Manifest
from gammacert.runs.scores import Figure
from gammacert.theory.intervals import Interval


@dataclass(frozen=True)
class Summary:
    """Its counts are of inputs, and every share is of all of them."""

    manifest: Manifest
    claim: str
    """The claim in a sentence or two. The manifest has its exact terms."""
    change: str
    """What is changed, and on what range."""
    headline: str
    measure: str | None
    finished: bool
    labelled: bool
    inputs: int
    selection: str | None
    """Which of the source's inputs the run took, in words, unless it took them all."""
    statuses: dict[str, int]
    accuracies: dict[str, int]
    """With labels, how many inputs the "plain" and the "smoothed" model get right."""
    held: int
    by_range: dict[Interval, int]
    right: int
    """The inputs on which the model as it is has an answer that no label contradicts."""
    lost: int
    """Those of them that the run does not show to hold."""
    unsettled: int
    """Those lost ones that have no counterexample either."""
    nothing_found: int
    clipped: int
    data_set_bound: float | None
    population: Population | None
    no_bound: str | None
    classes: list[ClassRow]
    findings: list[FindingRow]
    parts: list[Part]
    sweep: SweepFigures | None
    least_margin: float | None
    """The smallest margin of any proof."""
    passes: int
    obstacle: str | None
    """Why the run meets no requirement, whatever its share."""
    warnings: list[str]
    """What a reader must know about the whole run before trusting its figures."""
    details: list[str]
    """The first few skipped entries and errors."""
    counterexamples: list[str]

    def share(self, count: int) -> float:
        return count / max(self.inputs, 1)

    def gated(self, figure: Figure) -> float:
        """Return what a requirement judges: with a confidence the bound, and else the estimate."""
        return (
            figure.estimate if self.manifest.arguments.confidence is None else figure.lower
        ) or 0

    @property
    def gated_share(self) -> float:
        if self.sweep is not None:
            on_average = self.manifest.arguments.on == "average"
            return self.gated(self.sweep.average if on_average else self.sweep.worst)
        estimate = self.share(self.held) if self.data_set_bound is None else self.data_set_bound
        lower = self.population.overall.lower if self.population else None
        return self.gated(Figure(estimate, lower))

    @property
    def about_bounds(self) -> str:
        """A sentence that says what the lower bounds of a sweep rest on, or why there are none."""
        if self.no_bound or not self.finished:
            return f"There are no bounds, because {self.no_bound or 'the run is unfinished'}."
        units = f"groups by {self.manifest.group}" if self.manifest.group else "inputs"
        return (
            f"A lower bound (≥) has {_level(self.manifest)}, if the {units} are an independent "
            "random sample of those that the model will meet."
        )

    def as_json(self) -> dict[str, object]:
        """Return the figures, unrounded, as `--json` prints them."""
        manifest, data, population = self.manifest, self.manifest.data, self.population
        varied = {span.name: Interval(span.lower, span.upper) for span in manifest.box.spans}
        return {
            "claim": manifest.claim,
            "short_claim": self.claim,
            "command": manifest.command,
            "finished": self.finished,
            "inputs": self.inputs,
            "selection": data.selection,
            "available": data.available,
            "skipped": data.skipped,
            "skipped_names": data.skipped_names,
            "statuses": self.statuses,
            **{f"{name}_accuracy": self.share(count) for name, count in self.accuracies.items()},
            "task": manifest.settings.task,
            "nothing_found": self.nothing_found,
            "by_finding": [row.as_json() for row in self.findings],
            "measure": self.measure,
            "range": manifest.range,
            "vary": varied if manifest.box.named else None,
            "accuracy": self.share(self.held) if manifest.scope and not self.sweep else None,
            "data_set_bound": self.data_set_bound,
            "population_lower": population and population.overall.lower,
            "population": population and {"scope": self.headline} | population.as_json(),
            "by_range": [
                {"range": span, "accuracy": self.share(held)}
                for span, held in self.by_range.items()
            ],
            **(self.sweep.as_json(manifest) if self.sweep else {}),
            "breakdown": [part.as_json() for part in self.parts],
            "passes": self.passes,
            "seconds": manifest.seconds,
            "seed": manifest.settings.seed,
            "notes": self.warnings + self.details,
        }


def summarise(run: Run) -> Summary:
    manifest, records, population = run.manifest, run.records, population_of(run)
    right = [record for record in records if record.was_right]
    lost = [record for record in right if not run.holds(record)]
    accuracies = {"plain": sum(record.labelled for record in right)} if run.labelled else {}
    if run.labelled and manifest.verb.smooths:
        accuracies["smoothed"] = sum(record.labelled and record.right for record in records)
    margins = (record.least_margin for record in records if record.status == "proved")
    each = " for each of red, green and blue" if manifest.settings.per_channel else ""
    change = (
        run.headline
        if manifest.box.named
        else f"{manifest.settings.transform} in {run.headline}{each}"
    )
    sweep, parts = sweep_figures(run) if manifest.verb.measures else None, parts_of(run)
    overall = (sweep.worst.estimate or 0) if sweep else run.held / max(run.total, 1)
    return Summary(
        manifest,
        claim=_short_claim(manifest, change, sweep),
        change=change,
        headline=run.headline,
        measure=run.measure,
        finished=run.finished,
        labelled=run.labelled,
        inputs=run.total,
        selection=_selection(run),
        statuses=dict(Counter(record.status for record in records).most_common()),
        accuracies=accuracies,
        held=run.held,
        by_range={span: run.holding(span) for span in run.ranges()},
        right=len(right),
        lost=sweep.lost if sweep else len(lost),
        unsettled=sum(record.counterexample is None for record in lost),
        nothing_found=sum(record.empty for record in records),
        clipped=sum(record.reason == "clipping" for record in records),
        data_set_bound=_data_set_bound(run),
        population=population,
        no_bound=lacks_population_bound(manifest),
        classes=[] if sweep else by_class(run, population),
        findings=[] if sweep else by_finding(run),
        parts=parts,
        sweep=sweep,
        least_margin=min((one for one in margins if one is not None), default=None),
        passes=sum(record.passes for record in records),
        obstacle=one_answer(run) if run.finished else "The run is unfinished.",
        warnings=warnings_on(run)
        + ([] if manifest.arguments.require_each else lost_parts(parts, overall)),
        details=details_on(run),
        counterexamples=first_counterexamples(run),
    )


def _level(manifest: Manifest) -> str:
    return f"{100 * (manifest.arguments.confidence or CONFIDENCE):.10g}% confidence"


def _short_claim(manifest: Manifest, change: str, sweep: SweepFigures | None) -> str:
    settings, measured = manifest.settings, {}
    if sweep is not None:
        is_bounded = sweep.worst.lower is not None
        measured = {
            name: f"at least {percent(one.lower or 0, 1)}"
            if is_bounded
            else percent(one.estimate or 0, 1)
            for name, one in (("worst", sweep.worst), ("average", sweep.average))
        }
        units = "groups" if manifest.group else "inputs"
        bounded = f"each with {_level(manifest)} for {units} like these"
        measured |= {
            "metric": sweep.metric + (f", as a mean over {units}," if manifest.group else ""),
            "settings": f"{sweep.settings:,}",
            "bounded": f", {bounded if is_bounded else f'on these {units}'}",
        }
    if settings.stage == "resized":
        change += ", applied after resizing"
    if settings.rounding and not manifest.box.varies_storage:
        is_lossless = settings.store in (None, "lossless")
        change += ", saved without loss" if is_lossless else f", saved as {settings.store}"
    claim = manifest.verb.claim.format(
        change=change,
        alpha=f"{100 * (settings.alpha or 0):.10g}%",
        kept=f"{100 - 100 * (settings.tolerance or 0):.10g}%",
        unsaved="" if settings.rounding else ", unless the changed input is saved to a file again",
        **measured,
    )
    if leeway := settings.limits.get("leeway"):
        score = settings.limits["score"]
        claim += (
            f" A box counts as kept while its score stays above {score - leeway:g}, "
            f"although the threshold is {score:g}."
        )
    return claim


def _selection(run: Run) -> str | None:
    data = run.manifest.data
    available = f"{data.available:,}" if data.available else "an unknown number"
    if data.selection == "sample" and run.manifest.group:
        return f"{run.manifest.arguments.sample:,} random groups, with {run.total:,} of {available}"
    which = {"first": "the first", "sample": "a random"}.get(data.selection)
    return which and f"{which} {run.total:,} of {available}"


def _data_set_bound(run: Run) -> float | None:
    """Return the share that the data-set accounting guarantees, if the run uses that."""
    settings, total = run.manifest.settings, max(run.total, 1)
    if settings.accounting != "data-set" or run.range is None:
        return None
    terms = (term or 0 for term in (settings.alpha, settings.coverage, settings.tau))
    return max(0, run.held / total - data_set_allowance(total, *terms))
