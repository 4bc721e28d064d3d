"""Exposure, and ranges and steps in stops or decibels."""

import json
import shlex
from itertools import pairwise

import mpmath
import numpy as np
import PIL.Image
import pytest
import torch

import gammacert
from gammacert.pipeline.transforms.exposure import Exposure
from gammacert.reports.curves import plot_accuracy
from gammacert.theory.intervals import Interval, parse_factor
from gammacert.theory.quantisation import ExposureTables, Rule
from gammacert.theory.tone_curves import SrgbCurve

from samples import brightness, flat
from truths import exposed

SRGB = SrgbCurve()
EXPOSURE = Exposure(curve=SRGB)
VALUES = np.concatenate([np.linspace(0, 1, 1001), np.linspace(0.04044, 0.04046, 1001)])


@pytest.mark.parametrize("factor", [0.01, 0.5, 1, 1.7, 40])
def test_exposure_is_the_standards_in_numpy_and_in_torch(factor):
    expected = exposed(VALUES, factor)
    assert EXPOSURE.apply(VALUES, factor) == pytest.approx(expected, abs=3e-7)
    batch = torch.tensor(VALUES).float().view(1, 1, 2, -1)
    augmented = EXPOSURE.augment(batch, torch.tensor([[factor]]))
    assert augmented.dtype == torch.float32
    assert augmented.flatten().numpy() == pytest.approx(expected, abs=1e-6)


def test_the_curve_is_inverted_exactly_also_where_its_pieces_meet():
    assert np.abs(SRGB.encode(SRGB.decode(VALUES)) - VALUES).max() < 1e-15
    assert EXPOSURE.apply(np.array([0, 0.9, 1]), 2).tolist() == [0, 1, 1]


@pytest.mark.parametrize("factor", [0.004, 0.05, 0.6, 0.99, 1, 1.4, 30])
def test_no_slope_is_above_the_bound(factor):
    values = np.linspace(0, 1, 100_001)
    slopes = np.diff(EXPOSURE.apply(values, factor)) / np.diff(values)
    assert 0.95 < slopes.max() / SRGB.steepest(factor, factor) <= 1 + 1e-9


@pytest.mark.parametrize("rounding", ["nearest", "floor"])
@pytest.mark.parametrize(
    ("levels", "full_scale", "span"),
    [
        ((0, 1, 2, 3, 9, 10, 11), 255, ("0.5", "2")),
        ((60, 200, 254, 255), 255, ("0.8", "1.25")),
        ((1000, 2000, 2650, 2651), 65535, ("0.99", "1.01")),
    ],
)
def test_every_table_is_enumerated_once_and_no_other(levels, full_scale, span, rounding):
    """The dark levels have rational breakpoints, many of which coincide or lie on an end."""
    with mpmath.workdps(60):
        slope, offset, power, tie = map(mpmath.mpf, ("12.92", "0.055", "2.4", "1e-45"))
        low, high = map(mpmath.mpf, span)

        def curve(value):
            return ((value + offset) / (1 + offset)) ** power

        join = mpmath.findroot(lambda value: curve(value) - value / slope, 0.0405)

        def light(level):
            value = mpmath.mpf(level) / full_scale
            return value / slope if value <= join else curve(value)

        def stored(level, factor):
            lit = min(light(level) * factor, 1)
            curved = (1 + offset) * lit ** (1 / mpmath.mpf(power)) - offset
            exact = full_scale * (lit * slope if lit <= join / slope else curved)
            if rounding == "floor":
                return int(exact + tie)
            below = int(exact)
            return below + below % 2 if abs(exact - below - 0.5) < tie else int(exact + 0.5)

        crossings = {
            light(twice / 2) / light(level)
            for level in filter(None, levels)
            for twice in range(2 * stored(level, low), 2 * stored(level, high) + 1)
        }
        points = sorted({low, high, 1} | {one for one in crossings if low < one < high})
        points += [(a + b) / 2 for a, b in pairwise(points)]
        expected = {tuple(stored(level, factor) for level in levels) for factor in points}

    tables = ExposureTables(np.array(levels), Rule.named(rounding, full_scale), full_scale, SRGB)
    parts = [part.results for end in span for part in tables.walk(float(end), 500)]
    assert sorted([levels, *map(tuple, np.concatenate(parts).tolist())]) == sorted(expected)


def test_a_proof_ends_at_the_stop_that_changes_the_answer(tmp_path):
    """Level 100 is 0.1274 of white's light, and 127.5 is 0.2140: 0.748 stops more."""
    image, options = flat(100), {"transform": "exposure", "curve": "srgb"}
    proved = gammacert.prove(brightness, image, range=("-1EV", "0.74EV"), **options)
    assert proved[0].status == "proved"
    refuted = gammacert.prove(brightness, image, range=("-1EV", "0.75EV"), out=tmp_path, **options)
    assert (np.asarray(PIL.Image.open(tmp_path / refuted[0].counterexample["file"])) == 128).all()


@pytest.mark.parametrize(
    ("text", "factor"),
    [
        ("-1EV", 0.5),
        ("+0.5 ev", 2**0.5),
        ("1stop", 2),
        ("\N{MINUS SIGN}2 Stops", 0.25),
        ("20dB", 10),
    ],
)
def test_a_factor_may_be_in_stops_or_decibels(text, factor):
    assert parse_factor(text) == factor


def test_a_range_is_printed_in_its_unit_and_rounded_inward():
    assert str(Interval.parse(("-10dB", "10 dB"))) == "[-10dB, +10dB]"
    assert str(Interval.parse(("-0.33339EV", "0.66669EV"))) == "[-0.3333EV, +0.6666EV]"
    assert str(Interval.parse((1, "3dB"))) == "[0dB, +3dB]"


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"range": ("1EV", "2EV")}, r"Use 0EV \+2EV"),
        ({"range": ("EV", "2EV")}, "not a factor"),
        ({"range": ("-9999EV", "9999EV")}, "not a factor"),
        ({"range": ("-1EV", "1EV"), "transform": None}, "exposure"),
        ({"step": "-0.1EV"}, "above 0"),
        ({"step": "1e-8EV"}, r"at least \+9.*EV"),
    ],
)
def test_stops_that_make_no_sense_are_refused(options, words):
    with pytest.raises(gammacert.UsageError, match=words):
        gammacert.scan(brightness, flat(9), **{"transform": "exposure"} | options)


def test_a_scan_in_stops_steps_evenly_and_is_reported_in_stops(tmp_path):
    options = {
        "transform": "exposure",
        "range": ("-1EV", "1 stop"),
        "step": "0.1 ev",
        "curve": "srgb",
    }
    gammacert.scan(brightness, flat(100), out=tmp_path, **options)
    results = gammacert.load_run(tmp_path)
    assert results[0].counterexample["factor"] == pytest.approx(2**0.8)
    assert results[0].interval == pytest.approx((0.5, 2**0.7))
    assert "steps of 0.1EV" in results.claim and "[-1EV, +1EV]" in results.claim
    assert "on [-1EV, +1EV]" in str(results) and "+0.8EV" in results.html()
    ticks = plot_accuracy({"scan": results}).axes[0].get_xticklabels()
    assert {tick.get_text(): tick.get_position()[0] for tick in ticks}["+1EV"] == 2
    words = " ".join(shlex.split(results.command_line()))
    assert "--range -1EV 1EV" in words and "--step 0.1EV" in words
    assert json.loads((tmp_path / "run.json").read_text())["settings"]["range"] == [0.5, 2]
    assert json.dumps(results.summary()["range"]) == "[0.5, 2.0]"
    options |= {"range": (0.5, 2), "step": "0.10EV"}
    assert gammacert.scan(brightness, flat(100), out=tmp_path, **options).records == results.records


def test_gain_says_that_it_is_not_exposure():
    claim = gammacert.scan(brightness, flat(9), transform="gain", range=(1, 1)).claim
    assert "encoded values" in claim and "`exposure`" in claim
