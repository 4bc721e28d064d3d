"""How large the error of storing an attacked image is, over a data set."""

import json
import math
import os
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from gammacert.api.calling import with_options
from gammacert.data.columns import NO_LABELS
from gammacert.data.signals import Signal
from gammacert.methods.fixed_error import ALPHA_E
from gammacert.methods.method import needed_range
from gammacert.options import Request
from gammacert.pipeline.media.registry import medium_of
from gammacert.pipeline.pipeline import Pipeline
from gammacert.pipeline.sources.source import Source
from gammacert.pipeline.transforms.registry import parse_transform
from gammacert.reports.curves import plot_errors
from gammacert.reports.figures import save_figure
from gammacert.runs.conversion_errors import estimate_error
from gammacert.runs.loading import data_of
from gammacert.runs.plan import fresh_seed
from gammacert.runs.store import write_whole
from gammacert.theory.confidence import check_alpha
from gammacert.theory.custom_distribution import parse_distribution
from gammacert.theory.distributions import Floats
from gammacert.theory.intervals import Interval


@dataclass(frozen=True)
class ConversionError:
    """`bound` is E. `errors` holds the sorted samples behind it."""

    claim: str
    bound: float
    coverage: float
    errors: Floats = field(repr=False)
    seed: int

    def summary(self) -> dict[str, Any]:
        return {
            "claim": self.claim,
            "error": self.bound,
            "coverage": self.coverage,
            "seed": self.seed,
            "samples": len(self.errors),
            "median": float(np.median(self.errors)),
            "largest": float(self.errors[-1]),
        }

    def save_plot(self, path: str | os.PathLike[str]) -> None:
        """The errors' distribution, as PNG, SVG or PDF."""
        save_figure(plot_errors(self.errors, self.bound, self.coverage), Path(path))

    def __str__(self) -> str:
        spread = f"median {np.median(self.errors):.4f}, largest {self.errors[-1]:.4f}"
        return f"{self.claim}\n\n{len(self.errors):,} samples from seed {self.seed}: {spread}"


@with_options("conversion-error")
def conversion_error(request: Request) -> ConversionError:
    """Estimate the paper's E: the l2 error of storing a changed image, over a data set.

    Returns:
        A bound that covers a share `coverage` of the pairs of an image and a smoothing factor,
        except with probability `alpha`, and the sampled errors.

    Raises:
        UsageError: If an input cannot be read, or there are too few samples for the coverage.

    >>> black_and_white = np.array([[0, 255], [255, 0]], np.uint8)  # Gamma moves neither.
    >>> conversion_error(black_and_white, range=(0.8, 1.25), samples=100).bound < 1e-6
    True
    """
    check_alpha(alpha := ALPHA_E if request.alpha is None else request.alpha)
    coverage = 0.9 if request.coverage is None else request.coverage
    span = needed_range(
        Interval.parse(request.range) if request.range else None, "The conversion error"
    )
    transform, rule = parse_transform(request.transform or "gamma"), request.rounding or "nearest"
    law = parse_distribution(request.distribution or "rayleigh")
    seed = fresh_seed() if request.seed is None else request.seed
    dataset = data_of(replace(request, label_column=NO_LABELS), seed)

    def open_input(signal: Signal) -> Source:
        return Pipeline(medium_of(signal).preprocess, transform).open(signal)

    bound, errors = estimate_error(
        dataset,
        open_input,
        span,
        rule,
        law,
        coverage,
        seed=seed,
        alpha=alpha,
        samples=request.samples,
    )
    reach = "on a grid of factors" if transform.always_stored else "for every factor"
    claim = (
        f"E = {math.ceil(bound * 1e4) / 1e4:.4f}. For at least {coverage:g} of the pairs of "
        f"an input of {dataset.name} and a factor drawn from {law}, the l2 error of storing an "
        f"attack by {transform.name} (`{rule}`) is at most E {reach} in {span}, except with "
        f"probability {alpha:g}. This is about the data set, and not about any one image."
    )
    if request.seed is not None:
        claim += (
            f" The draws are those of seed {seed}, and must not have been known to whoever chose "
            "the inputs."
        )
    result = ConversionError(claim, bound, coverage, errors, seed)
    if (out := request.out) is not None:
        result.save_plot(Path(out) / "conversion-error.png")
        write_whole(Path(out) / "conversion-error.json", json.dumps(result.summary()).encode())
    return result
