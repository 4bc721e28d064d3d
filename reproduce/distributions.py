"""Figures 3, 6 and 8: one distribution against another, each with a model trained for it."""

import math

import numpy as np

from gammacert.theory.intervals import Interval
from reproduce.curves import draw, legend, panels

SYMMETRIC = [
    "log-uniform:radius=1.11",
    "log-uniform:radius=2",
    "log-normal:sigma=0.64",
    "log-normal:sigma=1.1",
    "log-laplace:scale=0.45",
    "log-laplace:scale=0.8",
]
SMALL, LARGE = (0.05, 0.5), (2, 20)
METHODS = ("count", "map")


def _compare(lab, name, distributions):
    """Draws the figure. Returns the runs by method and distribution."""
    budgets = {"count": lab.size.votes, "map": lab.size.map_passes}
    figure, grid = panels([f"{method}, {budgets[method]:,} passes" for method in METHODS])
    runs = {method: {} for method in METHODS}
    for distribution in distributions:
        model = lab.model_for(distribution)
        style = {"linestyle": "--" if distribution in SYMMETRIC else "-", "label": distribution}
        for axes, method in zip(grid, METHODS, strict=True):
            results = lab.run("certify", model, method=method, passes=budgets[method])
            draw(
                axes,
                results,
                (0.01, 20),
                linewidth=3 if distribution == "rayleigh" else 1.3,
                **style,
            )
            runs[method][distribution] = results
    legend(figure, grid[0])
    lab.save(name, figure)
    return runs


def _scores(results, band):
    """For each image, the share of the band, on a log axis, on which it is certified and right."""
    lower, upper = np.log(band)
    ends = np.log([r.interval if r.right and r.interval else (1, 1) for r in results])
    return np.diff(ends.clip(lower, upper)).ravel() / (upper - lower)


def _verdict(leads):
    """The mean lead over the same images, judged against two standard errors."""
    mean, doubt = leads.mean(), 2 * leads.std(ddof=1) / math.sqrt(len(leads))
    word = "held" if mean > doubt else "did not hold" if mean < -doubt else "undecided"
    return f"{word} ({mean:+.3f} ± {doubt:.3f})"


def _claims(lab, name, runs, claims):
    rows = [(text, *(_verdict(lead(runs[m])) for m in METHODS)) for text, lead in claims.items()]
    lab.write(name, ["Claim", *METHODS], rows)


def _lead(first, second, band):
    return lambda runs: _scores(runs[first], band) - _scores(runs[second], band)


def figure3(lab):
    runs = _compare(lab, "figure3", ["rayleigh", "weibull:shape=1", "weibull:shape=4", *SYMMETRIC])
    claims = {
        f"Rayleigh beats {other} at small factors": _lead("rayleigh", other, SMALL)
        for other in SYMMETRIC
    }
    _claims(lab, "figure3", runs, claims)
    spans = [(0.8, 1.25), (0.5, 2), (0.154, 2.44), (0.25, 4), (0.02, 1), (1, 6)]
    rows = [
        (
            name,
            *(" / ".join(f"{runs[m][name].accuracy(span):.2f}" for m in METHODS) for span in spans),
        )
        for name in runs["map"]
    ]
    lab.write("ranges", ["count / map", *(Interval(*span) for span in spans)], rows)


def figure6(lab):
    runs = _compare(lab, "figure6", ["rayleigh", "rayleigh:mean=1"])
    lead = _lead("rayleigh", "rayleigh:mean=1", (0.1, 3))
    _claims(lab, "figure6", runs, {"Unit median beats unit mean": lead})


def figure8(lab):
    runs = _compare(lab, "figure8", ["rayleigh", "inverse-rayleigh"])
    large, small = (
        _lead("inverse-rayleigh", "rayleigh", LARGE),
        _lead("rayleigh", "inverse-rayleigh", SMALL),
    )
    claims = {
        "Inverse Rayleigh beats Rayleigh at large factors": large,
        "Rayleigh's lead at small factors is greater": lambda runs: small(runs) - large(runs),
    }
    _claims(lab, "figure8", runs, claims)
