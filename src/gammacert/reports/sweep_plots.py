"""A sweep's curves: its metric against each change alone, with the bounds and the requirement."""

from collections.abc import Mapping
from typing import TYPE_CHECKING

import numpy as np

from gammacert.reports.figures import new_figure, styled
from gammacert.reports.privacy import PublicText
from gammacert.reports.run import Run
from gammacert.reports.sweeps import Curve, sweep_figures

if TYPE_CHECKING:
    from matplotlib.artist import Artist
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_LETTERS_ACROSS, _COLUMNS = 36, 3


def plot_sweeps(runs: Mapping[str, Run], *, apart: bool = False) -> list["Figure"]:
    """Draw a panel for each change, with a line for each run: in one figure, or each in its own."""
    public = PublicText(runs)
    swept = {name: sweep_figures(run) for name, run in runs.items()}
    panels: dict[str, dict[str, Curve]] = {}
    for name, figures in swept.items():
        for curve in figures.curves:
            panels.setdefault(curve.span.name, {})[name] = curve
    requires = {run.manifest.arguments.require for run in runs.values()} - {None}
    worst = [curve.worst for curves in panels.values() for curve in curves.values()]
    lowest = min([*(one.lower or one.estimate or 0 for one in worst), *filter(None, requires)])
    metric = " or ".join(dict.fromkeys(figures.metric for figures in swept.values()))

    def shown(text: str) -> str:
        return public(text).replace("$", r"\$")

    made = []
    for names in [[name] for name in panels] if apart else [list(panels)]:
        columns = min(len(names), _COLUMNS)
        rows = -(-len(names) // columns)
        figure = new_figure(4.2 * columns, 2.8 * rows + 0.4)
        legend: dict[str, Artist] = {}
        for place, change in enumerate(names, 1):
            axes = styled(figure.add_subplot(rows, columns, place))
            for name, curve in panels[change].items():
                label = f" {shown(name)}" if len(runs) > 1 else ""
                _draw(axes, curve, f"C{list(runs).index(name)}", label)
            for require in filter(None, requires):
                axes.axhline(100 * require, color="#a8201a", linestyle="--", label="requirement")
            axes.set(
                xlabel=shown(change), ylabel=f"{metric}, %", ylim=(max(100 * lowest - 5, 0), 101)
            )
            handles, labels = axes.get_legend_handles_labels()
            legend |= dict(zip(labels, handles, strict=True))
        figure.legend(
            legend.values(), legend, loc="outside lower center", ncols=3, frameon=False, fontsize=9
        )
        made.append(figure)
    return made


def _draw(axes: "Axes", curve: Curve, colour: str, name: str) -> None:
    axis, values = curve.span.axis, np.array(list(curve.points))
    places = axis.scaled(values)
    estimates, lowers = (
        100 * np.array([(one.estimate, one.lower) for one in curve.points.values()], float).T
    )
    axes.plot(places, estimates, "o-", color=colour, label=name or "estimate", markersize=4)
    if not np.isnan(lowers).any():
        label = None if name else "down to its bound"
        axes.fill_between(
            places, lowers, estimates, color=colour, alpha=0.18, linewidth=0, label=label
        )
    # Labels that would touch are left out, and those of the ends stay.
    labels = [axis.text(value, 3) for value in values]
    room, ticks = np.ptp(places) * max(map(len, labels)) / _LETTERS_ACROSS, [0]
    for at in range(1, len(places)):
        if (
            at == len(places) - 1
            or min(places[at] - places[ticks[-1]], places[-1] - places[at]) >= room
        ):
            ticks.append(at)
    axes.set_xticks(places[ticks], [labels[at] for at in ticks], fontsize=8.5)
