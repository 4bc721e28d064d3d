"""Estimate, over a data set, the paper's bound E on the error of storing an attacked image."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from gammacert.data.inputs import Dataset
from gammacert.data.signals import Signal
from gammacert.engine.jobs import random_stream
from gammacert.errors import InputError, UsageError
from gammacert.methods.fixed_error import ALPHA_E
from gammacert.pipeline.sources.source import Source
from gammacert.theory.confidence import least_draws
from gammacert.theory.conversion import covering_rank
from gammacert.theory.distributions import Distribution, Floats
from gammacert.theory.intervals import Interval


class Estimate(NamedTuple):
    bound: float
    errors: Floats
    """The sorted errors. Each is the largest in the range, for one input and smoothing factor."""


def estimate_error(
    dataset: Dataset,
    open_input: Callable[[Signal], Source],
    span: Interval,
    rounding: str,
    distribution: Distribution,
    coverage: float,
    *,
    seed: int,
    alpha: float = ALPHA_E,
    samples: int | None = None,
) -> Estimate:
    """Bound the error of a share `coverage` of all pairs of an input and a smoothing factor.

    The bound fails with a probability of at most `alpha`.
    """
    if not 0 < coverage <= 0.9999:
        raise UsageError(
            f"The coverage is a share from 0 to 0.9999, such as 0.9, not {coverage:g}."
        )
    least = int(least_draws(1 - coverage, alpha)) + 1
    samples = max(2000, 4 * least) if samples is None else samples
    rank = covering_rank(samples, coverage, alpha) if 0 < samples <= 10**7 else None
    if rank is None:
        raise UsageError(f"This coverage needs from {least:,} to 10,000,000 samples.")
    if not dataset.repeatable:
        raise UsageError("The error is estimated in a pass of its own. Give a list, not a stream.")
    if not (size := dataset.size or sum(1 for _ in dataset.inputs())):
        raise UsageError(f"There are no inputs in {dataset.name}. Give at least one.")
    rng, errors = random_stream(seed, "conversion error"), []
    draws = np.bincount(rng.integers(size, size=samples))
    for one, count in zip(dataset.inputs(), draws, strict=False):
        if not count:
            continue
        try:
            source = open_input(one.load())
            error_at = source.transform.conversion_error(source.signal, source.info, span, rounding)
            errors += [error_at(beta) for beta in distribution.sample(rng, count)]
        except InputError as error:
            raise UsageError(f"No estimate without input {one.id}. {error.message}") from None
    return Estimate(float(np.sort(errors)[rank]), np.sort(errors))
