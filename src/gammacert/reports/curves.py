"""Accuracy against the factor."""

from typing import TYPE_CHECKING

import numpy as np

from gammacert.reports.figures import factor_axis, new_axes, tick_in_unit
from gammacert.reports.privacy import PublicText
from gammacert.reports.run import Run
from gammacert.theory.distributions import Floats
from gammacert.theory.intervals import Interval

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def accuracy_at(run: Run, factors: Floats) -> Floats:
    """Return the share of inputs that are right and hold from 1 out to each factor."""
    ends = [record.interval for record in run.records if record.right and record.interval]
    lowers, uppers = np.sort(np.reshape(ends, (-1, 2)), axis=0).T
    holding = np.searchsorted(lowers, factors, "right") - np.searchsorted(uppers, factors, "left")
    return holding / max(run.total, 1)


def plot_accuracy(runs: dict[str, Run]) -> "Figure":
    public = PublicText(runs)

    def shown(text: str) -> str:
        return public(text).replace("$", r"\$")

    figure, axes = new_axes()
    spans = [
        span
        for run in runs.values()
        for span in ([run.range] if run.range else [record.interval for record in run.records])
        if span
    ]
    lower, upper = min(spans, default=(0.5, 2))[0], max((span[1] for span in spans), default=2)
    margin = max(upper / lower, 1.5) ** 0.03
    for name, run in runs.items():
        # Outside its range a run knows nothing, which is not the same as an accuracy of 0.
        span = run.range or (lower / margin, upper * margin)
        factors = np.union1d(np.geomspace(span[0], span[1], 600), [1.0])
        label = f" {shown(name)}: {str(run.measure).lower()}"
        label += ", at least" if run.range else ""
        axes.plot(factors, 100 * accuracy_at(run, factors), label=label, linewidth=2, clip_on=False)
    first = next(iter(runs.values()))
    if len(runs) == 1 and first.labelled:
        plain = 100 * sum(one.labelled and one.was_right for one in first.records) / first.total
        axes.axhline(plain, color="grey", linestyle="--", label=" accuracy on unchanged inputs")
    factor_axis(axes, lower / margin, upper * margin)
    tick_in_unit(
        axes, Interval(lower / margin, upper * margin).in_unit(first.range and first.range.unit)
    )
    transforms = " or ".join(
        sorted({shown(run.manifest.settings.transform) for run in runs.values()})
    )
    axes.set(xlabel=f"{transforms} factor (log scale)", ylabel="% of all inputs", ylim=(0, 101))
    figure.legend(loc="outside lower center", ncols=2, frameon=False)
    return figure


def plot_errors(errors: Floats, bound: float, coverage: float) -> "Figure":
    """A histogram. A log axis shows both the bulk and the long tail."""
    figure, axes = new_axes()
    lower, upper = max(errors[0], errors[-1] / 1000) / 1.1, errors[-1] * 1.1
    lower, upper = (lower, upper) if upper > 1e-6 else (1e-6, 1.0)
    weights = np.full(len(errors), 100 / len(errors))
    axes.hist(errors.clip(lower), np.geomspace(lower, upper, 60).tolist(), weights=weights)
    axes.axvline(bound, color="black", linestyle="--", label=f"E, which covers {coverage:g}")
    factor_axis(axes, lower, upper)
    axes.set(xlabel="l2 conversion error (log scale)", ylabel="% of samples")
    axes.legend(frameon=False)
    return figure
