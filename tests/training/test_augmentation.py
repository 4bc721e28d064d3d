import math

import numpy as np
import pytest
import torch
from scipy import stats
from torch.utils.data import DataLoader

import gammacert
from gammacert.pipeline.media.registry import IMAGES
from gammacert.training.media import practice_for

from truths import LAWS


@pytest.fixture(autouse=True)
def seed():
    torch.manual_seed(0)


def logs_of_factors(augment, count=5000):
    """exp(-1) to the power of a factor shows that factor."""
    changed = augment(torch.full((count, 3, 2, 2), math.exp(-1), dtype=torch.float64))
    assert torch.allclose(changed, changed[:, :1, :1, :1])
    return (-changed[:, 0, 0, 0].log()).log().numpy()


@pytest.mark.parametrize("name", LAWS)
def test_each_sample_gets_its_own_factor_from_the_distribution(name):
    logs = logs_of_factors(gammacert.Augmentation("gamma", name))
    assert stats.kstest(logs, LAWS[name].cdf).pvalue > 0.001


def test_a_range_multiplies_the_factor_by_a_log_uniform_attack():
    rng = np.random.default_rng(0)
    expected = LAWS["rayleigh"].rvs(5000, rng) + rng.uniform(math.log(0.1), math.log(3), 5000)
    assert (
        stats.ks_2samp(logs_of_factors(gammacert.Augmentation(range=(0.1, 3))), expected).pvalue
        > 0.001
    )


def test_noise_is_drawn_for_each_value_after_the_transformation():
    changed = gammacert.Augmentation(noise=0.25)(torch.ones(200, 3, 4, 4)).flatten().numpy()
    assert stats.kstest(changed, stats.norm(1, 0.25).cdf).pvalue > 0.001


def test_loader_workers_and_epochs_do_not_repeat_each_other():
    augment = gammacert.Augmentation()
    images = [torch.full((1, 2, 2), 0.5)] * 8
    loader = DataLoader(
        images, 2, num_workers=2, collate_fn=lambda rows: augment(torch.stack(rows))
    )
    assert (
        len({float(image[0, 0, 0]) for _ in range(2) for batch in loader for image in batch}) == 16
    )


def test_rescaling_blurs_and_keeps_the_size():
    images = torch.rand(20, 3, 12, 10)
    changed = gammacert.Augmentation("rescale")(images)
    assert changed.shape == images.shape and changed.std() < 0.8 * images.std()


def test_normalised_input_is_refused():
    with pytest.raises(ValueError, match="normalise afterwards"):
        gammacert.Augmentation()(torch.randn(2, 3, 4, 4))


@pytest.mark.parametrize("flip", [False, True])
def test_shifts_are_crops_of_the_reflected_image(flip):
    images = torch.rand(60, 3, 8, 16)
    padded = torch.nn.functional.pad(images, (2, 2, 1, 1), "reflect")
    found = set()
    for source, moved in zip(padded, practice_for(IMAGES).jitter(images, flip), strict=True):
        crops = {(y, x): source[:, y : y + 8, x : x + 16] for y in range(3) for x in range(5)}
        (match,) = [
            (*at, m)
            for at, crop in crops.items()
            for m in (0, 1)
            if torch.equal(moved, crop.flip(2) if m else crop)
        ]
        found.add(match)
    assert len(found) > 10 and {match[2] for match in found} == {0, flip}


def test_the_consistency_loss_follows_its_formula():
    logits, labels = torch.randn(3, 5, 4), torch.tensor([0, 3, 1, 1, 2])
    draws = logits.softmax(2).numpy()
    mean = draws.mean(0)
    expected = (
        -np.log(draws[:, range(5), labels]).mean()
        + 7 * np.mean([stats.entropy(mean, draw, axis=1) for draw in draws])
        + 0.5 * stats.entropy(mean, axis=1).mean()
    )
    assert float(gammacert.consistency_loss(logits, labels, 7)) == pytest.approx(expected, rel=1e-5)
    assert gammacert.consistency_loss(1e4 * logits, labels).isfinite()
