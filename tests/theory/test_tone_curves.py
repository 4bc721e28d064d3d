"""Attempts to falsify what certificates and proofs take from a tone curve."""

from fractions import Fraction
from itertools import pairwise

import numpy as np
import pytest
import torch

from gammacert import UsageError
from gammacert.pipeline.transforms.exposure import Exposure
from gammacert.theory.conversion import ExposureEnvelope
from gammacert.theory.intervals import Interval
from gammacert.theory.quantisation import ExposureTables, Rule
from gammacert.theory.tone_curves import CameraCurve, parse_curve

from truths import exposed_by_camera

CURVES = ["camera", "camera:0.01", "camera:3", "camera:100", "srgb", "linear"]
VALUES = np.linspace(0, 1, 20_001)


@pytest.mark.parametrize("shoulder", [0.01, 0.125, 3])
@pytest.mark.parametrize("factor", [0.01, 0.5, 1, 1.7, 40])
def test_a_cameras_exposure_is_the_closed_form_in_numpy_and_in_torch(shoulder, factor):
    exposure = Exposure(curve=CameraCurve(shoulder))
    expected = exposed_by_camera(VALUES, factor, shoulder)
    assert exposure.apply(VALUES, factor) == pytest.approx(expected, abs=1e-12)
    batch = torch.tensor(VALUES).float().view(1, 1, 1, -1)
    augmented = exposure.augment(batch, torch.tensor([[factor]]))
    assert augmented.flatten().numpy() == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize("name", CURVES)
def test_exposure_composes_through_clipping_only_with_a_second_factor_from_one(name):
    apply = Exposure(curve=parse_curve(name)).apply
    for attack, beta in np.exp(np.random.default_rng(0).uniform([-4, 0], [4, 2], (50, 2))):
        assert (
            np.abs(apply(apply(VALUES, attack), beta) - apply(VALUES, attack * beta)).max() < 1e-12
        )
    assert apply(np.array([0.0, 1.0]), 1).tolist() == [0, 1]
    assert np.abs(apply(apply(VALUES, 2), 0.5) - VALUES).max() > 0.005


@pytest.mark.parametrize("name", CURVES)
def test_without_smoothing_from_one_an_interval_ends_where_the_brightest_value_clips(name):
    exposure = Exposure(curve=parse_curve(name))
    room = exposure.info(np.array([0.1, 0.7]), 0).composable.upper
    assert exposure.apply(np.array(0.7), room) < 1 == exposure.apply(np.array(0.7), room * 1.000001)


@pytest.mark.parametrize("name", CURVES)
@pytest.mark.parametrize("ends", [(0.004, 0.008), (0.03, 0.9), (0.6, 0.6), (0.9, 1.4), (2, 30)])
def test_no_slope_between_two_factors_is_above_the_bound(name, ends):
    exposure = Exposure(curve=(curve := parse_curve(name)))
    slope = max(np.diff(exposure.apply(VALUES, k)).max() for k in np.geomspace(*ends, 60)) * 20_000
    assert 0.9 < slope / curve.steepest(*ends) <= 1 + 1e-9


def test_the_error_of_storing_is_bounded_where_it_peaks_inside_the_range():
    """At the product 1/8 the betas run from 1/64 to 1, and white's slope peaks at 1/8."""
    bound = ExposureEnvelope(1, 1 / 255, Interval(1 / 8, 8), CameraCurve()).at_product(1 / 8)
    error = exposed_by_camera(1, 1 / 8) - exposed_by_camera(254 / 255, 1 / 8)
    assert 2.4 / 255 < error <= bound < 2.6 / 255


@pytest.mark.parametrize("rounding", ["nearest", "floor"])
@pytest.mark.parametrize("name", ["camera:0.125", "camera:0.01", "camera:0.2", "linear"])
@pytest.mark.parametrize(
    ("levels", "full_scale", "span"),
    [
        ((0, 1, 2, 3, 17, 34, 51, 85, 153, 204), 255, ("0.5", "2")),
        (tuple(range(200, 256)), 255, ("0.8", "1.25")),
        ((1000, 2000, 65000, 65534, 65535), 65535, ("0.99", "1.01")),
    ],
)
def test_every_table_is_enumerated_once_and_no_other(levels, full_scale, span, name, rounding):
    """The breakpoints are rational, so that fractions settle every tie."""
    limit = 1 + Fraction(name.partition(":")[2] or 0)
    low, high = map(Fraction, span)

    def stored(level, factor):
        value = Fraction(level, full_scale)
        bend = 1 if name == "linear" else 1 + (factor - 1) * value / limit
        exact = full_scale * min(factor * value / bend, 1)
        return round(exact) if rounding == "nearest" else int(exact)

    def crossing(level, twice):
        value, goal = Fraction(level, full_scale), Fraction(twice, 2 * full_scale)
        return goal / value * (1 if name == "linear" else (limit - value) / (limit - goal))

    crossings = {
        crossing(level, twice)
        for level in filter(None, levels)
        for twice in range(2 * stored(level, low), 2 * stored(level, high) + 1)
        if twice % 2 == (rounding == "nearest")
    }
    points = sorted({low, high, Fraction(1)} | {one for one in crossings if low < one < high})
    points += [(a + b) / 2 for a, b in pairwise(points)]
    expected = {tuple(stored(level, factor) for level in levels) for factor in points}

    rule = Rule.named(rounding, full_scale)
    tables = ExposureTables(np.array(levels), rule, full_scale, parse_curve(name))
    parts = [part.results for end in span for part in tables.walk(float(end), 500)]
    assert sorted([levels, *map(tuple, np.concatenate(parts).tolist())]) == sorted(expected)


@pytest.mark.parametrize("name", ["film", "camera:0", "camera:nan", "camera:1/0", "srgb:2"])
def test_a_curve_that_does_not_exist_is_refused(name):
    with pytest.raises(UsageError, match="curve"):
        parse_curve(name)
