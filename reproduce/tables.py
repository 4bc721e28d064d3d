"""Tables 1 and 2."""

import gammacert
from gammacert.theory.intervals import Interval
from reproduce.lab import CIFAR, IMAGENET, NARROW, WIDE

# The range, n, alpha and the paper's accuracy.
STORED_ROWS = [
    (WIDE, 40, 0.001, 0.13),
    (WIDE, 40, 0.01, 0.2),
    (NARROW, 20, 0.001, 0.18),
    (NARROW, 40, 0.01, 0.33),
]


def table1(lab):
    printed = {
        (0.6, 0.4): (0.86, 1.15),
        (0.6, 0.2): (0.71, 1.33),
        (0.7, 0.3): (0.72, 1.32),
        (0.7, 0.1): (0.54, 1.56),
        (0.8, 0.2): (0.57, 1.52),
        (0.9, 0.1): (0.39, 1.82),
        (0.99, 0.01): (0.12, 2.58),
        (0.999, 0.001): (0.04, 3.16),
    }
    rows = [(*pair, Interval(*paper), gammacert.bounds(*pair)) for pair, paper in printed.items()]
    lab.write("table1", ["pA", "pB", "Paper", "Here"], rows)


def papers_accounting(lab, span, draws, alpha):
    """The run, or None where even unanimous votes could not reach the range."""
    try:
        return lab.run_stored(range=span, passes=50 * draws, alpha=alpha, accounting="paper")
    except gammacert.UsageError as error:
        if "reaches at most" not in str(error):
            raise
        return None


def table2(lab):
    def cell(results, span):
        if results is None:
            return "impossible"
        passes = results.summary()["passes"] / len(results)
        return f"{results.accuracy(span):.3f} ({passes:,.0f})"

    def row(setting, span, draws, alpha, paper, theirs, ours):
        ends = cell(theirs, span), cell(ours, span), len(ours)
        return setting, Interval(*span), draws, alpha, f"{paper:.2f}", *ends

    counted = lab.run("certify", lab.augmented_model, method="count", passes=1000)
    mapped = lab.run("certify", lab.augmented_model, range=CIFAR)
    rows = [row("CIFAR-10, float", CIFAR, 1000, 0.001, 0.81, counted, mapped)]
    for span, draws, alpha, paper in STORED_ROWS:
        theirs = papers_accounting(lab, span, draws, alpha)
        ours = lab.run_stored(range=span, passes=50 * draws, alpha=alpha)
        rows.append(row("CIFAR-10, 8 bits", span, draws, alpha, paper, theirs, ours))
    if lab.imagenet:
        runs = lab.run_imagenet(method="count", passes=1000), lab.run_imagenet(range=IMAGENET)
        rows.append(row("ImageNet, float", IMAGENET, 1000, 0.001, 0.63, *runs))
    header = ["Setting", "Range", "n", "α", "Paper", "Its method here", "Map method", "Images"]
    lab.write("table2", header, rows)
