"""Figures 2 and 4: accuracy against gamma."""

import itertools

import numpy as np
from matplotlib.figure import Figure

from gammacert.reports.curves import accuracy_at
from gammacert.reports.figures import factor_axis
from reproduce.lab import CIFAR, IMAGENET, NARROW, WIDE
from reproduce.tables import STORED_ROWS, papers_accounting


def panels(titles, columns=2):
    rows = -(-len(titles) // columns)
    figure = Figure(figsize=(4.6 * columns, 1 + 2.7 * rows), layout="constrained")
    grid = figure.subplots(rows, columns, sharey=True, squeeze=False).ravel()
    for axes, title in zip(grid, titles, strict=True):
        axes.set(title=title, xlabel="gamma", ylim=(0, 1.02))
        axes.grid(alpha=0.25)
    for axes in grid[::columns]:
        axes.set_ylabel("accuracy")
    return figure, grid


def draw(axes, results, span, **style):
    factors = np.union1d(np.geomspace(*span, 500), [1])
    axes.plot(factors, accuracy_at(results, factors), **style)
    factor_axis(axes, *span)


def legend(figure, axes):
    entries = axes.get_legend_handles_labels()
    figure.legend(*entries, loc="outside lower center", ncols=3, frameon=False, fontsize=9)


def figure2(lab):
    titles = [f"CIFAR-10, {lab.size.images} images"]
    titles += [f"ImageNet, {lab.size.imagenet_images} images"] if lab.imagenet else []
    (figure, grid), span, model = panels(titles, len(titles)), (0.02, 10), lab.augmented_model
    passes = lab.size.map_passes
    for label, results, line in [
        (
            "certified: count, n = 1,000",
            lab.run("certify", model, method="count", passes=1000),
            "-",
        ),
        (f"certified: map, {passes} passes", lab.run("certify", model, passes=passes), "-"),
        ("scanned: smoothed", lab.run("scan", model, smoothed=True, passes=300), "--"),
        ("scanned: augmented", lab.run("scan", model), "--"),
        ("scanned: undefended", lab.run("scan", lab.undefended_model), "--"),
    ]:
        draw(grid[0], results, span, label=label, linestyle=line)
    grid[0].plot(CIFAR, [0.81] * 2, "k:o", label="the paper's Table 2")
    if lab.imagenet:
        draw(grid[1], lab.run_imagenet(method="count", passes=1000), span)
        draw(grid[1], lab.run_imagenet(passes=passes), span)
        grid[1].plot(IMAGENET, [0.63] * 2, "k:o")
    legend(figure, grid[0])
    lab.save("figure2", figure)


def figure4(lab):
    """The floating-point curves are of the same network, smoothed over gamma alone."""
    cases = list(itertools.product((NARROW, WIDE), (0.001, 0.01)))
    figure, grid = panels([f"{list(span)}, α = {alpha}" for span, alpha in cases])
    for axes, (span, alpha) in zip(grid, cases, strict=True):
        for draws, line in ((20, ":"), (40, "-")):
            options = {"method": "count", "passes": draws, "sample": lab.size.stored_images}
            ideal = lab.run("certify", lab.noisy_model, alpha=alpha, **options)
            draw(axes, ideal, span, color="C0", linestyle=line, label=f"float, n = {draws}")
            label = f"8 bits, the paper's accounting, n = {draws}"
            if (stored := papers_accounting(lab, span, draws, alpha)) is not None:
                draw(axes, stored, span, color="C1", linestyle=line, label=label)
        sound = lab.run_stored(range=span, passes=2000, alpha=alpha)
        draw(axes, sound, span, color="C2", label="8 bits, certified per image")
        for paper in (row[3] for row in STORED_ROWS if (row[0], row[2]) == (span, alpha)):
            axes.plot(span, [paper] * 2, "k--o", label="the paper's Table 2", clip_on=False)
    legend(figure, grid[1])
    lab.save("figure4", figure)
