"""A `Compose` as `prepare` gives the network what the user's own loop would."""

import albumentations as alb
import numpy as np
import pytest
import torch
from albumentations.pytorch import ToTensorV2

import gammacert
from gammacert import UsageError

from samples import brightness, noise


def prove(steps, images, forward=brightness, **options):
    model = gammacert.Model(forward, prepare=alb.Compose(steps, seed=0), source="1")
    return gammacert.prove(model, images, range=(1, 1), **options)


@pytest.mark.parametrize("shape", [(30, 41, 3), (30, 41)])
@pytest.mark.parametrize("last", [[], [ToTensorV2()]])
def test_the_network_gets_what_the_compose_gives(shape, last):
    steps, seen = [alb.Resize(8, 12), alb.Normalize(0.4, 0.2)], []

    def forward(batch):
        seen.extend(batch.clone())
        return brightness(batch)

    assert not prove(steps + last, noise(1, *shape), forward).errors
    wanted = alb.Compose([*steps, ToTensorV2()])(image=noise(*shape))["image"]
    assert torch.equal(seen[-1], wanted)


@pytest.mark.parametrize(
    ("step", "message"),
    [
        (alb.HorizontalFlip(), "HorizontalFlip runs only with the probability 0.5"),
        (alb.Sequential([alb.Blur(p=0.01)], p=1), "Blur runs only with the probability 0.01"),
        (alb.RandomCrop(8, 8), "different results for one image"),
    ],
)
def test_a_random_step_is_refused(step, message):
    with pytest.raises(UsageError, match=message):
        prove([step], noise(1, 20, 20, 3))


def test_a_deep_image_is_rounded_only_on_request():
    images, steps = noise(1, 8, 8, 3).astype(np.uint16) * 200, [alb.ToFloat()]
    with pytest.raises(UsageError, match="more than 8 bits"):
        prove(steps, images)
    with pytest.raises(UsageError, match="is given 8-bit images"):
        prove(steps, images, preprocess={"eight_bit": False})
    assert not prove(steps, images, preprocess={"eight_bit": True}).errors


def test_a_run_notices_other_steps(tmp_path):
    for _ in range(2):
        prove([alb.Normalize(0.4, 0.2)], noise(1, 8, 8, 3), out=tmp_path / "run")
    with pytest.raises(UsageError, match="holds a different run"):
        prove([alb.Normalize(0.5, 0.2)], noise(1, 8, 8, 3), out=tmp_path / "run")
