"""The region that Theorem 4 certifies for two factors."""

from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np
import scipy

from gammacert.reports.figures import factor_axis, new_axes
from gammacert.theory.intervals import Interval

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def plot_region(
    margin: Callable[[list[float]], float], single: Interval, square: Interval, title: str
) -> "Figure":
    def border(angle: float) -> list[float]:
        """Each direction is scaled to the one-factor interval, which the region never leaves."""
        parts = np.array([np.cos(angle), np.sin(angle)])
        far = np.abs(parts / np.abs(parts).max()) * np.where(parts > 0, *np.log(single)[::-1])
        reach = scipy.optimize.brentq(
            lambda share: margin(np.exp(share * far).tolist()), 0, 1.5, xtol=1e-4
        )
        return np.exp(reach * far).tolist()

    def outline(side: Interval) -> list[list[float]]:
        return [[side[end] for end in ends] for ends in ((0, 1, 1, 0, 0), (0, 0, 1, 1, 0))]

    figure, axes = new_axes()
    figure.set_size_inches(5.6, 6)
    region = np.transpose([border(angle) for angle in np.linspace(0, 2 * np.pi, 161)])
    axes.fill(*region, alpha=0.35, label="certified")
    axes.plot(*outline(square), color="black", label=f"the largest box, {square}")
    axes.plot(*outline(single), "--", color="C3", label="one-factor intervals multiplied: unsound")
    room = (single.upper / single.lower) ** 0.06
    for name in "xy":
        factor_axis(axes, single.lower / room, single.upper * room, name)
    axes.set(
        xlabel="first factor",
        ylabel="second factor",
        title=title.replace("$", r"\$"),
        aspect="equal",
    )
    figure.legend(loc="outside lower center", frameon=False)
    return figure
