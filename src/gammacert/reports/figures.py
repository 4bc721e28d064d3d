"""Axes in one style, and figures as files."""

import io
from pathlib import Path
from typing import TYPE_CHECKING

from gammacert.errors import UsageError
from gammacert.runs.store import write_whole
from gammacert.theory.intervals import Interval, InUnit, format_factor

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure


def new_figure(width: float, height: float) -> "Figure":
    # Importing matplotlib takes longer than many runs do.
    from matplotlib.figure import Figure

    return Figure(figsize=(width, height), layout="constrained")


def styled(axes: "Axes") -> "Axes":
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(alpha=0.25)
    return axes


def new_axes() -> tuple["Figure", "Axes"]:
    return (figure := new_figure(7, 3.8)), styled(figure.subplots())


def factor_axis(axes: "Axes", lower: float, upper: float, name: str = "x") -> None:
    """A logarithmic axis whose ticks are plain numbers."""
    from matplotlib import ticker

    axes.set(**{f"{name}scale": "log", f"{name}lim": (lower, upper)})
    axis = axes.xaxis if name == "x" else axes.yaxis
    if upper / lower < 6:
        axis.set_major_locator(ticker.MaxNLocator(8, steps=[1, 2, 5, 10]))
    else:
        axis.set_major_locator(ticker.LogLocator(subs=(1, 2, 5) if upper / lower < 3e3 else (1,)))
    axis.set_major_formatter("{x:g}")
    axis.set_minor_locator(ticker.NullLocator())


def tick_in_unit(axes: "Axes", span: Interval) -> None:
    """Round ticks on a `factor_axis`, in the stops or decibels that `span` is in, if any."""
    from matplotlib import ticker

    lower, upper = span
    if isinstance(lower, InUnit) and isinstance(upper, InUnit):
        locator = ticker.MaxNLocator(8, steps=[1, 2, 5, 10])
        ticks = [lower.of(one) for one in locator.tick_values(lower.amount, upper.amount)]
        ticks = [one for one in ticks if lower <= one <= upper]
        axes.set_xticks(ticks, [format_factor(one) for one in ticks])


def render(figure: "Figure", kind: str) -> bytes:
    import matplotlib

    file = io.BytesIO()
    # Publishers refuse the Type 3 fonts that a PDF would otherwise get.
    with matplotlib.rc_context({"pdf.fonttype": 42}):
        figure.savefig(file, format=kind, dpi=160)
    return file.getvalue()


def save_figure(figure: "Figure", path: Path) -> None:
    kind = path.suffix.lower().removeprefix(".")
    if kind not in ("png", "svg", "pdf"):
        raise UsageError(f"A plot cannot be saved as {path}. End its name in .png, .svg or .pdf.")
    write_whole(path, render(figure, kind))
