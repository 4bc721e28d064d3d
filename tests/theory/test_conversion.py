import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from gammacert.theory.conversion import Envelope, covering_rank
from gammacert.theory.intervals import Interval
from gammacert.theory.quantisation import ROUNDINGS, Rule, log_ratio

from truths import REFERENCE, stored


def ramp(span, pieces=None, rounding="nearest"):
    return Envelope.of(np.arange(256), np.ones(256, int), 255, Interval(*span), rounding, pieces)


@pytest.mark.parametrize("row", REFERENCE["conversion_envelope"])
def test_the_envelope_matches_its_reference_values(row):
    envelope, column = ramp(row["interval"], pieces=1), row["level"] - 1
    ends = [np.exp(envelope.logs + side[0])[column] for side in (envelope.least, envelope.greatest)]
    assert ends == pytest.approx([row["lo"], row["hi"]], rel=1e-9)


@pytest.mark.parametrize("row", REFERENCE["conversion_bound"])
def test_the_bound_matches_its_reference_values_and_pieces_tighten_it(row):
    whole = ramp(row["interval"], pieces=1).at_product(row["u"])
    assert whole == pytest.approx(row["E"], rel=1e-6) and whole >= row["E"]
    assert ramp(row["interval"]).at_product(row["u"]) < (0.9 if row["u"] >= 1 else 1) * whole


@given(st.sampled_from(ROUNDINGS), st.sampled_from([255, 4095]), st.integers(0, 10**6))
def test_no_attack_moves_an_image_further_than_the_bound(rounding, full_scale, seed):
    rng = np.random.default_rng(seed)
    pixels = (rng.random(rng.choice([1, 3, 200])) ** rng.uniform(0.2, 6) * full_scale).astype(int)
    span, factor = Interval(0.6, 1.7), np.exp(rng.normal(0, 1.5))
    envelope = Envelope.of(*np.unique(pixels, return_counts=True), full_scale, span, rounding)
    attacks, values = np.linspace(*span, 5000)[:, None], pixels / full_scale
    saved = stored(pixels, attacks, rounding, full_scale) / full_scale
    at_product = np.linalg.norm(saved ** (factor / attacks) - values**factor, axis=1).max()
    at_factor = np.linalg.norm(saved**factor - values ** (factor * attacks), axis=1).max()
    assert at_product <= envelope.at_product(factor) <= 2 * at_product + 1e-3
    assert at_factor <= envelope.at_factor(factor)


@pytest.mark.parametrize("rounding", ROUNDINGS)
@pytest.mark.parametrize("bits", range(8, 17))
def test_peaks_have_no_inner_maximum_and_troughs_no_inner_minimum(rounding, bits):
    """The envelope looks only at a piece's first and last breakpoint. This is why it may."""
    full_scale = 2**bits - 1
    rule, steps = Rule.named(rounding, full_scale), np.arange(2, full_scale)
    thresholds = log_ratio(rule.thresholds(steps), rule.denominator)
    peaks = -log_ratio(steps, full_scale) / thresholds
    troughs = log_ratio(steps - 1, full_scale) / thresholds
    for values in (peaks, troughs):
        assert (np.diff(values[: values.argmin() + 1]) < 1e-14).all()
        assert (np.diff(values[values.argmin() :]) > -1e-14).all()


def test_the_covering_rank_is_the_least_that_is_confident():
    rank = covering_rank(500, 0.9, 0.01)
    # The sample of rank r, from 0, covers a share that is Beta(r + 1, n - r).
    assert stats.beta.cdf(0.9, rank + 1, 500 - rank) <= 0.01 < stats.beta.cdf(0.9, rank, 501 - rank)
    assert covering_rank(43, 0.9, 0.01) is None and covering_rank(44, 0.9, 0.01) == 43
