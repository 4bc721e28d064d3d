import numpy as np
import pytest
import torch

import gammacert
from gammacert.data.signals import Image
from gammacert.errors import InputError, UsageError
from gammacert.pipeline.pipeline import Pipeline
from gammacert.pipeline.preprocessing import Preprocess
from gammacert.pipeline.queries import Query
from gammacert.pipeline.sources.tables import TableSource
from gammacert.pipeline.transforms.chain import parse_vary

from samples import brightness, flat, noise

PIXELS = noise(6, 6, 3)
FACTORS = np.array([[1.7, 0.6], [0.7, 1.3]])


def lift(values, factor):
    return values + (factor - 1)


def about_the_mean(values, factor):
    mean = values.mean((0, 1)) @ [0.299, 0.587, 0.114]
    return mean + factor * (values - mean)


BY_HAND = {
    "gain": np.multiply,
    "gamma": np.power,
    "contrast:pivot=0.25": lambda values, factor: 0.25 + factor * (values - 0.25),
    "contrast:mean": about_the_mean,
    lift: lift,
}


def chain(*changes):
    return parse_vary(dict.fromkeys(changes, (0.5, 2)))[0]


@pytest.mark.parametrize(
    ("first", "second", "is_table"),
    [
        ("gain", "gamma", True),
        ("gamma", "gain", True),
        ("gain", "contrast:pivot=0.25", True),
        ("contrast:mean", "gamma", True),
        ("gain", "contrast:mean", False),
        ("contrast:mean", lift, False),
        (lift, "gamma", False),
    ],
)
def test_changes_act_in_order_and_are_clipped_after_each_and_rounded_once(first, second, is_table):
    transform = chain(first, second)
    source = Pipeline(Preprocess(), transform, rounding="nearest").open(Image(PIXELS, 255))
    assert isinstance(source, TableSource) == is_table
    batch = torch.tensor(PIXELS / 255).permute(2, 0, 1).expand(2, -1, -1, -1)
    augmented = transform.augment(batch, torch.tensor(FACTORS)).permute(0, 2, 3, 1)
    for row, (one, other) in enumerate(FACTORS):
        exact = BY_HAND[second](BY_HAND[first](PIXELS / 255, one).clip(0, 1), other).clip(0, 1)
        assert abs(source.changed(Query(FACTORS), row).pixels - 255 * exact).max() <= 0.5 + 1e-9
        assert np.allclose(augmented[row], exact)


def test_a_table_is_the_same_in_torch():
    values, transform = np.arange(256) / 255, chain("exposure", "gamma")
    in_torch = transform.tables(torch.tensor(values), torch.tensor(FACTORS))
    assert in_torch.shape == (2, 1, 256)
    assert np.allclose(in_torch, transform.tables(values, FACTORS))


def test_rescaling_can_be_a_part():
    source = Pipeline(Preprocess(), chain("rescale:box", "gain")).open(Image(PIXELS, 255))
    halved = source.changed(Query(np.array([[0.5, 0.5]]))).pixels
    assert np.allclose(halved[0, 0], PIXELS[:2, :2].mean((0, 1)) / 255 / 2, atol=1e-6)


def test_a_part_refuses_an_input_as_it_does_alone():
    with pytest.raises(InputError, match="clip has no mean"):
        chain("gain", "contrast:mean").fitted(Image(noise(2, 4, 4, 3), 255))
    with pytest.raises(InputError, match="ZeroDivisionError"):
        chain("gain", lambda values, factor: 1 / 0).info(np.ones((3, 2, 2)), 0)


def test_pillows_contrast_is_refused_after_another_change_but_not_before_one():
    with pytest.raises(UsageError, match="Give it first, or use contrast:mean"):
        gammacert.audit(brightness, flat(250), vary={"gain": (1, 2), "contrast:pillow": (1, 2)})
    first = gammacert.audit(brightness, flat(250), vary={"contrast:pillow": (1, 2), "gain": (1, 2)})
    assert first[0].status == "passed"


def test_two_lambdas_are_two_changes():
    changes = {(lambda x, factor: x * factor): (0.8, 1), (lambda x, factor: x**factor): (1, 1.5)}
    # Neither alone takes 180 below half of 255, and their corner makes it 108.
    record = gammacert.audit(brightness, flat(180), vary=changes, seed=0)[0]
    assert record.counterexample["factor"] == {"custom:<lambda>": 0.8, "custom:<lambda>#2": 1.5}
