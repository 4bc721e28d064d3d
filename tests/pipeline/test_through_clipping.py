"""Certificates for changes that clip, and which distribution a run gets."""

import dataclasses

import numpy as np
import pytest
import torch

import gammacert
from gammacert.data.signals import Image, Sound
from gammacert.models.checkpoint import read_checkpoint
from gammacert.pipeline.pipeline import Pipeline
from gammacert.pipeline.preprocessing import Preprocess, for_sound
from gammacert.pipeline.transforms.registry import parse_transform
from gammacert.pipeline.transforms.transform import Scaling
from gammacert.theory.distributions import named_distribution
from gammacert.theory.intervals import Interval

from samples import brightness, flat, loudness, noise, save, tone
from truths import exposed_by_camera

CHANGES = {
    "gain": lambda x, k: np.clip(k * x, 0, 1),
    "contrast": lambda x, k: np.clip(0.5 + k * (x - 0.5), 0, 1),
    "exposure": exposed_by_camera,
}
NEAR_WHITE = np.concatenate(flat(250, 255)) / 255


def tells_clipping(batch):
    """Class 1 only for an image that was clipped to one value, and then made darker."""
    least, most = batch.flatten(1).aminmax(dim=1)
    found = ((most - least < 1e-6) & (most < 0.999)).float()
    return torch.stack([1 - found, found], 1)


@pytest.mark.parametrize("per_channel", [False, True])
@pytest.mark.parametrize("name", CHANGES)
def test_a_certificate_survives_an_attack_that_really_clipped(name, per_channel):
    options = {"transform": name, "per_channel": per_channel, "seed": 0}
    results = gammacert.certify(tells_clipping, NEAR_WHITE, range=(0.9, 1.25), **options)
    assert (results[0].status, results[0].prediction) == ("certified", 0)
    assert "Changes that clip are covered" in results.claim
    attacked = CHANGES[name](NEAR_WHITE, 1.25)
    assert attacked.min() > 1 - 1e-12
    assert gammacert.predict(tells_clipping, attacked.round(), **options)[0].prediction == 0


@pytest.mark.parametrize("name", CHANGES)
def test_without_its_cut_a_distribution_below_one_would_be_broken(name, monkeypatch):
    options = {"transform": name, "distribution": "log-uniform:radius=0.3,median=0.85", "seed": 0}
    cut = gammacert.certify(tells_clipping, NEAR_WHITE, range=(1, 1.25), **options)
    assert (cut[0].status, cut[0].reason, cut[0].upper) == ("uncertified", "clipping", 1)
    assert "clip are covered" not in cut.claim

    monkeypatch.setattr(Scaling, "covers_clipping", True)
    wrong = gammacert.certify(tells_clipping, NEAR_WHITE, range=(1, 1.25), **options)[0]
    assert (wrong.status, wrong.prediction) == ("certified", 0)
    attacked = CHANGES[name](NEAR_WHITE, 1.25).round()
    assert gammacert.predict(tells_clipping, attacked, **options)[0].prediction == 1


def test_a_sound_that_clips_is_certified_unless_its_smoothing_goes_below_one():
    def tells_flat_tops(batch):
        peaks = batch.abs().flatten(1)
        most = peaks.amax(1, keepdim=True)
        found = (((peaks == most).float().mean(1) > 0.5) & (most[:, 0] < 0.999)).float()
        return torch.stack([1 - found, found], 1)

    wave = 0.9 * np.sin(np.arange(800) * 0.37)
    sound, attacked = (gammacert.Sound(np.clip(k * wave, -1, 1), 8000) for k in (1, 10**0.5))
    results = gammacert.certify(tells_flat_tops, sound, range=("-10dB", "10dB"), seed=0)
    assert (results[0].status, results[0].prediction) == ("certified", 0)
    assert "exposure" not in results.claim
    assert gammacert.predict(tells_flat_tops, attacked, seed=0)[0].prediction == 0

    options = {"distribution": "rayleigh:median=0.7", "seed": 0}
    assert gammacert.certify(tells_flat_tops, sound, **options)[0].reason == "clipping"
    assert gammacert.predict(tells_flat_tops, attacked, **options)[0].prediction == 1


@pytest.mark.parametrize(
    ("verb", "options", "least", "most"),
    [
        ("certify", {"passes": 1000}, 1.07, 1.1),
        ("certify", {"method": "count"}, 1.07, 1.1),
        ("scan", {"smoothed": True, "step": 0.002}, 1.09, 1.11),
    ],
)
def test_an_interval_passes_the_headroom_and_ends_with_the_answer(verb, options, least, most):
    """The mean passes 0.83 at a gain of 1.32, which is 1.1 times the smoothing's median."""
    image = np.concatenate(flat(0, 255)) / 510 + 0.5
    options = options | {"transform": "gain", "distribution": "log-uniform:upper=1.44", "seed": 0}
    results = getattr(gammacert, verb)(
        lambda batch: batch.mean((1, 2, 3)), image, threshold=0.83, **options
    )
    assert least < results[0].upper < most


def test_contrast_about_the_mean_keeps_its_cut():
    options = {"transform": "contrast:mean", "distribution": "log-uniform:upper=2", "seed": 0}
    results = gammacert.certify(brightness, np.concatenate(flat(20, 100)), **options)
    assert (results[0].upper, results[0].reason) == (1.5, "clipping")
    assert "clip are covered" not in results.claim


@pytest.mark.parametrize("upper", np.random.default_rng(0).uniform(1.03, 9, 20).round(3).tolist())
def test_the_lower_end_is_one_exactly(upper):
    law = named_distribution(f"log-uniform:upper={upper}")
    assert law.never_below_one and named_distribution(str(law)) == law
    assert law.quantile(0) == 0 == law.below(0) == law.density(-5e-324)
    assert np.exp(law.quantile([0.5, 1])) == pytest.approx([upper**0.5, upper])
    assert not named_distribution(
        f"log-uniform:median={law.median},radius={np.nextafter(law.radius, 9)}"
    ).never_below_one


@pytest.mark.parametrize("settings", ["upper=1", "upper=0.5", "upper=2,median=3", "upper=nan"])
def test_an_upper_end_that_makes_no_distribution_is_refused(settings):
    with pytest.raises(gammacert.UsageError, match="upper"):
        named_distribution(f"log-uniform:{settings}")


@pytest.mark.parametrize("rounding", ["nearest", "floor"])
@pytest.mark.parametrize("name", CHANGES)
def test_the_error_of_storing_a_clipped_image_stays_within_its_bound(name, rounding):
    transform = parse_transform(name).for_smoothing(named_distribution("log-uniform:upper=1.5"))
    change, pixels, span = CHANGES[name], noise(3, 3, 3), Interval(0.5, 2)
    info = Pipeline(Preprocess(), transform).open(Image(pixels, 255)).info
    bound, shares = transform.envelope(info, span, rounding).at_product, []
    store = np.rint if rounding == "nearest" else np.floor
    for attack in np.linspace(*span, 100):
        stored = store(255 * change(pixels / 255, attack) + 1e-9) / 255
        for beta in (1, 1.2, 1.5):
            error = np.linalg.norm(change(stored, beta) - change(pixels / 255, beta * attack))
            shares.append(error / bound(beta * attack))
    assert 0.4 < max(shares) <= 1


def test_the_bound_for_sound_allows_for_a_top_that_is_a_step_short():
    transform = parse_transform("gain").for_smoothing(named_distribution("log-uniform:upper=2"))
    sound = Sound(np.full((1, 100), 0.9, np.float32), 8000)
    info = Pipeline(for_sound(Preprocess()), transform).open(sound).info
    # An attack of 1.25 stores 32767/32768 in place of 1, and beta = 1 leaves it there.
    assert transform.envelope(info, Interval(1, 1.25), "nearest").at_product(1) >= 10 / 32768


@pytest.mark.parametrize("name", CHANGES)
def test_double_smoothing_covers_a_file_that_clipped(name):
    options = {"transform": name, "noise": 0.1, "seed": 0}
    image = np.concatenate(flat(200, 255))
    record = gammacert.certify(
        brightness, image, method="double-smoothing", range=(0.8, 1.25), **options
    )[0]
    attacked = np.rint(255 * CHANGES[name](image / 255, 1.25)).astype(np.uint8)
    assert (record.status, record.upper) == ("certified", 1.25)
    assert gammacert.predict(brightness, attacked, **options)[0].prediction == record.prediction


def test_a_run_under_rayleigh_resumes_without_naming_it(tmp_path):
    options = {"transform": "gain", "range": (0.8, 1.25), "out": tmp_path, "seed": 0}
    first = gammacert.certify(brightness, flat(250), distribution="rayleigh", **options)
    again = gammacert.certify(brightness, flat(250), **options)
    assert again.records == first.records and again[0].reason == "clipping"


def test_a_checkpoint_keeps_its_distribution_only_for_its_own_transformation(tmp_path):
    for name, level in (("dark", 30), ("pale", 220)):
        save(tmp_path / "data" / name / "a.png", flat(level, side=32)[0])
    path, options = tmp_path / "a.safetensors", {"transform": "gain", "epochs": 1}
    gammacert.train(tmp_path / "data", path, distribution="rayleigh", **options)
    gammacert.train(tmp_path / "data", path, **options)
    smoothing = read_checkpoint(path).smoothing
    model = dataclasses.replace(gammacert.Model(brightness), smoothing=smoothing)

    def drawn_from(**given):
        return gammacert.predict(model, flat(9), seed=0, **given).manifest.settings.distribution

    assert drawn_from() == drawn_from(transform="volume") == "rayleigh"
    assert drawn_from(transform="exposure").startswith("log-uniform:upper=")


@pytest.mark.parametrize(
    ("model", "data", "options"),
    [
        (brightness, flat(9), {"transform": "gamma"}),
        (brightness, flat(9), {"transform": "exposure"}),
        (brightness, flat(9), {"transform": "contrast:mean"}),
        (brightness, flat(9), {"transform": "gain", "per_channel": True}),
        (loudness, gammacert.Sound(tone(0.1)[:, 0], 8000), {"transform": "gain"}),
    ],
)
def test_training_and_serving_have_the_same_default(model, data, options):
    served = gammacert.predict(model, data, seed=0, **options).manifest.settings.distribution
    assert str(gammacert.Augmentation(sound=model is loudness, **options).distribution) == served
