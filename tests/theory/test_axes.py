import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from gammacert import UsageError
from gammacert.theory.axes import FACTOR, Axis, Box

KELVIN, QUALITY = Axis(6500, "reciprocal", "K", 1000, 15000), Axis(None, "whole", least=0, most=100)


def test_each_axis_is_drawn_uniformly_in_its_own_scale():
    spans = (
        FACTOR.span("a", ("-2EV", 1)),
        KELVIN.span("b", ("4000k", 8000)),
        QUALITY.span("c", (1, 3)),
    )
    settings = Box(spans).at((np.arange(3000)[:, None] + 0.5) / 3000)
    assert np.median(settings[:, :2], 0) == pytest.approx([0.5, 1 / np.mean([1 / 4000, 1 / 8000])])
    assert np.bincount(settings[:, 2].astype(int)).tolist() == [0, 1000, 1000, 1000]
    assert Box(spans).rest.tolist() == [1, 6500, 3]


@given(st.lists(st.floats(1000, 15000), min_size=2, max_size=2).map(sorted), st.floats(0, 1))
def test_a_range_is_read_back_exactly_and_holds_every_setting(ends, share):
    for axis in (FACTOR, KELVIN, Axis(0, "linear")):
        span = axis.span("a", ends)
        assert axis.span("a", span.ends.split(":")) == span
        assert ends[0] <= Box((span,)).at(np.array([[share]])).item() <= ends[1]


@pytest.mark.parametrize(
    ("axis", "ends", "message"),
    [
        (KELVIN, ("500K", "4000K"), "from 1000K to 15000K"),
        (KELVIN, ("warm", "cold"), "numbers in K"),
        (KELVIN, ("nan", 4000), "the smaller first"),
        (QUALITY, (60.5, 70), "whole numbers"),
        (QUALITY, (90, 70), "the smaller first"),
    ],
)
def test_a_range_that_does_not_fit_its_axis_is_refused(axis, ends, message):
    with pytest.raises(UsageError, match=message):
        axis.span("a", ends)
