import math
from fractions import Fraction

import mpmath
import numpy as np
import PIL.Image
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from skimage.exposure import adjust_gamma
from torchvision.transforms import functional

from gammacert.theory import quantisation
from gammacert.theory.intervals import Interval
from gammacert.theory.quantisation import ROUNDINGS, GammaTables, Rule, Sizes

RAMP = np.arange(256, dtype=np.uint8)[None]


def tables(rounding, levels=range(256), full_scale=255):
    return GammaTables(np.array(levels), Rule.named(rounding, full_scale), full_scale)


def everything(stairs, span):
    walked = [row for end in span for part in stairs.walk(end, 100) for row in part.results]
    return [tuple(row) for row in (stairs.start, *walked)]


def exactly(level, factor, rounding, full_scale):
    """With 60 digits, where a value within 10^-40 of a threshold is on it."""
    value = (mpmath.mpf(level) / full_scale) ** factor
    scaled = value * (full_scale + (mpmath.mpf("0.999") if rounding == "torchvision" else 0))
    scaled = Fraction(int(mpmath.nint(scaled * 10**40)), 10**40)
    return round(scaled) if rounding == "nearest" else math.floor(scaled)


@pytest.mark.parametrize(
    ("span", "count"), [((0.86, 1.15), 4718), ((0.71, 1.33), 10_125), ((0.5, 2), 21_673)]
)
def test_the_number_of_tables_is_the_known_one_and_none_repeats(span, count):
    found = everything(tables("nearest"), span)
    assert len(found) == len(set(found)) == count == tables("nearest").count(Interval(*span))


@pytest.mark.parametrize(
    ("rounding", "library"),
    [
        ("nearest", lambda factor: adjust_gamma(RAMP, factor)),
        ("torchvision", lambda factor: functional.adjust_gamma(PIL.Image.fromarray(RAMP), factor)),
        ("torchvision", lambda factor: functional.adjust_gamma(torch.tensor(RAMP[None]), factor)),
        ("floor", lambda factor: (255 * (RAMP / 255) ** factor + 1e-11).astype(np.uint8)),
    ],
    ids=["scikit-image", "torchvision on PIL", "torchvision on tensors", "numpy"],
)
def test_what_real_libraries_produce_is_among_the_tables(rounding, library):
    known = set(everything(tables(rounding), (0.5, 2)))
    typed, drawn = np.arange(50, 201) / 100, np.random.default_rng(0).uniform(0.5, 2, 500)
    for factor in [*typed, *drawn]:
        assert tuple(np.asarray(library(float(factor))).ravel()) in known, factor


@pytest.mark.parametrize("rounding", ROUNDINGS)
@pytest.mark.parametrize("full_scale", [8, 9, 16, 18, 36])
def test_coinciding_breakpoints_match_a_brute_force_in_high_precision(rounding, full_scale):
    """Full scales with square factors put many breakpoints on each other and on the ends."""
    levels, scale = range(full_scale + 1), mpmath.mpf(full_scale)
    with mpmath.workdps(60):
        top = scale + (mpmath.mpf("0.999") if rounding == "torchvision" else 0)
        marks = [(w - (0.5 if rounding == "nearest" else 0)) / top for w in levels[1:]]
        points = [mpmath.log(c) / mpmath.log(v / scale) for c in marks for v in levels[1:-1]]
        points = [
            p + nudge for p in points for nudge in (-mpmath.mpf("1e-25"), 0, mpmath.mpf("1e-25"))
        ]
        tiny = mpmath.mpf("1e-50")
        inside = [0.5, 1, 2, *(p for p in points if 0.5 - tiny <= p <= 2 + tiny)]
        expected = {tuple(exactly(v, p, rounding, full_scale) for v in levels) for p in inside}
    found = everything(tables(rounding, levels, full_scale), (0.5, 2))
    assert len(found) == len(expected) and set(found) == expected


@given(st.sampled_from(ROUNDINGS), st.sampled_from([255, 4095, 65535]), st.integers(0, 10**6))
def test_each_table_is_what_its_factor_gives_and_starts_after_its_mark(rounding, full_scale, seed):
    rng = np.random.default_rng(seed)
    levels = np.unique([0, 1, full_scale - 1, full_scale, *rng.integers(full_scale, size=4)])
    parts = list(tables(rounding, levels, full_scale).walk(rng.uniform(0.9, 1.1), 1000))
    for part in parts[:: max(len(parts) // 3, 1)]:
        row = rng.integers(len(part.factors))
        with mpmath.workdps(60):
            now, before = (
                [exactly(int(v), mpmath.mpf(repr(float(f))), rounding, full_scale) for v in levels]
                for f in (part.factors[row], part.before[row])
            )
        assert part.results[row].tolist() == now
        assert np.abs(before - levels).sum() < np.abs(now - levels).sum()


def test_windows_do_not_change_the_tables(monkeypatch):
    whole = everything(tables("floor"), (0.9, 1.1))
    monkeypatch.setattr(quantisation, "_WINDOW", 37)
    assert everything(tables("floor"), (0.9, 1.1)) == whole


@given(st.integers(1, 40), st.integers(1, 40), st.sampled_from(["nearest", "floor"]))
def test_sizes_match_a_brute_force_in_fractions(height, width, rounding):
    rule, grid = round if rounding == "nearest" else math.floor, 20 * height * width
    points = {Fraction(k, 2 * side) for side in (height, width) for k in range(4 * side + 1)}
    points = {p + Fraction(d, grid) for p in points for d in (-1, 0, 1)} | {Fraction(3, 10)}
    inside = [p for p in points | {Fraction(17, 10)} if Fraction(3, 10) <= p <= Fraction(17, 10)]
    expected = {(max(1, rule(height * p)), max(1, rule(width * p))) for p in inside}
    found = everything(Sizes(np.array([height, width]), Rule.named(rounding, 1)), (0.3, 1.7))
    assert len(found) == len(expected) and set(found) == expected
