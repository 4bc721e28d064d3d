"""White balance, blur, noise, brightness and saturation, against their formulas and libraries."""

import io

import numpy as np
import PIL.Image
import pytest
import torch
from scipy.ndimage import gaussian_filter
from scipy.stats import kstest
from skimage.data import astronaut
from torchvision.transforms.functional import adjust_saturation

import gammacert
from gammacert import InputError, UsageError
from gammacert.data.signals import Image, Volume
from gammacert.options import Request
from gammacert.pipeline.conditions import Conditions
from gammacert.pipeline.media.registry import medium_of
from gammacert.pipeline.pipeline import Pipeline
from gammacert.pipeline.preprocessing import Preprocess, overridden, read_settings
from gammacert.pipeline.queries import Query
from gammacert.pipeline.storage import Storage

from samples import brightness, flat, loudness, noise, save, tone
from truths import exposed_by_camera

PHOTO = astronaut()[20:231, 150:331]
GAINS = {4000: (1.3587, 0.9421, 0.5173), 6500: (1, 1, 1), 7500: (0.9326, 1.0064, 1.1348)}
"""Those of a black body's red, green and blue, by Krystek's fit."""
RANGES = {
    "white-balance": ("4000K", "7500K"),
    "blur": (0, 1.5),
    "noise": (0, 6),
    "noise:gaussian": (0, 6),
    "brightness": (-0.1, 0.1),
    "saturation": (0.5, 1.5),
}


def light(values):
    return values / (9 - 8 * values)


def value(light):
    return 9 * light / (8 * light + 1)


def changed(signal, setting, *, seed=0, rounding="nearest", steps=None, **options):
    """Return the pixels of one copy, with each named change at its value."""
    signal = signal if isinstance(signal, Image) else Image(signal, 255)
    vary = {name: (one, one) for name, one in setting.items()}
    found = Conditions.of(Request(None, None, vary=vary, **options), None)
    steps, storage = steps or medium_of(signal).preprocess, found.storage or Storage()
    source = Pipeline(steps, found.transform, rounding=rounding, storage=storage).open(signal)
    return source.changed(Query.at(found.box, np.array([[*setting.values()]], float), [seed]))


@pytest.mark.parametrize("kelvin", GAINS)
@pytest.mark.parametrize(
    ("factor", "blur", "gamma", "scale"),
    [(0.5, 0.5, 1.25, 0.85), (2, 1.7, 0.8, 0.5), (1.3, 0, 1, 1)],
)
def test_a_cameras_changes_together_are_within_a_level_of_their_formulas(
    kelvin, factor, blur, gamma, scale
):
    lit = np.minimum(light(exposed_by_camera(PHOTO / 255, factor)) * GAINS[kelvin], 1)
    lit = gaussian_filter(lit, (blur, blur, 0))
    picture = PIL.Image.fromarray(np.rint(255 * value(lit) ** gamma).astype(np.uint8))
    for size in ([round(side * scale) for side in picture.size], picture.size):
        picture = picture.resize(size, PIL.Image.Resampling.BILINEAR)
    setting = {"exposure": factor, "white-balance": kelvin, "blur": blur, "noise": 0}
    made = changed(PHOTO, setting | {"gamma": gamma, "rescale": scale}).pixels
    errors = np.abs(made.astype(int) - picture)
    assert errors.max() <= 1 and errors.mean() < 0.02


@pytest.mark.parametrize("curve", ["camera", "srgb", "linear"])
@pytest.mark.parametrize("seed", range(6))
def test_eight_bits_give_what_float64_does_in_any_order(seed, curve):
    setting = {"exposure": 1.4, "white-balance": 5000, "blur": 0.8, "saturation": 1.3}
    setting |= {"noise": 3, "noise:gaussian": 2, "brightness": 0.02, "contrast:mean": 0.9}
    setting |= {"gamma": 1.2}
    setting = {
        str(name): setting[name] for name in np.random.default_rng(seed).permutation([*setting])[:8]
    }
    exact = changed(PHOTO, setting, rounding=None, curve=curve).pixels
    assert np.abs(changed(PHOTO, setting, curve=curve).pixels - 255 * exact).max() < 0.51


@pytest.mark.parametrize("rounding", ["nearest", "floor", "torchvision"])
@pytest.mark.parametrize("name", RANGES)
def test_the_neutral_value_changes_nothing(name, rounding):
    neutral = {"white-balance": 6500, "saturation": 1}.get(name, 0)
    for image in (
        Image(noise(16, 16, 3), 255),
        Image(noise(16, 16, 3).astype(np.uint16) * 257, 65535),
    ):
        assert np.array_equal(
            changed(image, {name: neutral}, rounding=rounding).pixels, image.pixels
        )


@pytest.mark.parametrize("shape", [(1, 1, 3), (2, 7, 1), (30, 20, 3)])
@pytest.mark.parametrize("deviation", [0.1, 0.3, 4])
def test_blur_is_scipys_also_where_its_kernel_is_wider_than_the_image(shape, deviation):
    pixels = noise(*shape)
    expected = gaussian_filter(pixels / 255, (deviation, deviation, 0))
    made = changed(pixels, {"blur": deviation}, rounding=None, curve="linear").pixels
    assert made == pytest.approx(expected, abs=1e-9)


@pytest.mark.parametrize(
    ("name", "curve", "level", "deviation"),
    [
        ("noise", "camera", 128, 6),
        ("noise", "srgb", 128, 6),
        ("noise", "linear", 32, 3),
        # The slope is in proportion to (9 - 8 v)^2, and the light's deviation to its root.
        ("noise", "camera", 204, 6 * (2.6 / 5) ** 2 * (light(0.8) / light(0.5)) ** 0.5),
        ("noise:gaussian", "camera", 40, 6),
        ("noise:gaussian", "camera", 204, 6),
    ],
)
def test_noise_has_its_deviation_and_is_independent(name, curve, level, deviation):
    made = changed(flat(level, side=200)[0], {name: 6}, curve=curve).pixels.astype(float)
    assert made.std() == pytest.approx(deviation, rel=0.02) and abs(made.mean() - level) < 0.5
    shifted = [made[1:, 1:, 0], made[1:, 1:, 1], made[:-1, 1:, 0], made[1:, :-1, 0]]
    assert np.abs(np.corrcoef([one.ravel() for one in shifted]) - np.eye(4)).max() < 0.02


def test_gaussian_noise_is_normal():
    made = changed(flat(128, side=100)[0], {"noise:gaussian": 6}, rounding=None).pixels
    assert kstest((255 * made.ravel() - 128) / 6, "norm").pvalue > 0.01


def test_saturation_is_torchvisions_and_brightness_adds():
    for factor in (0.3, 1.8):
        expected = adjust_saturation(torch.tensor(PHOTO / 255).permute(2, 0, 1), factor)
        made = changed(PHOTO, {"saturation": factor}).pixels
        assert np.abs(made - 255 * expected.permute(1, 2, 0).numpy()).max() < 0.55
    for levels in (-51, 51):
        expected = (PHOTO.astype(int) + levels).clip(0, 255)
        assert np.array_equal(changed(PHOTO, {"brightness": levels / 255}).pixels, expected)


@pytest.mark.parametrize("kind", [Image, Volume])
def test_each_frame_or_slice_is_changed_alone_and_gets_its_own_noise(kind):
    planes, setting = noise(3, 9, 9, 3), {"white-balance": 4000, "blur": 1, "rescale": 0.5}
    expected = [changed(one, setting).pixels for one in planes]
    assert np.array_equal(changed(kind(planes, 255), setting).pixels, expected)
    noisy = changed(kind(flat(99, 99, 99), 255), {"noise": 6}).pixels
    assert len({one.tobytes() for one in noisy}) == 3


def test_grey_gets_grey_noise_and_has_a_colour_to_change_only_for_a_colour_model():
    grey, colour = flat(128, side=16)[0, ..., :1], Preprocess(channels=3)
    assert changed(grey, {"noise": 6}, steps=colour).shape == (16, 16, 1)
    red, _, blue = changed(grey, {"white-balance": 4000}, steps=colour).pixels[0, 0]
    assert red > 128 > blue
    with pytest.raises(InputError, match=r"saturation changes colours.*grey"):
        changed(grey, {"saturation": 2}, steps=Preprocess(channels=1))

    clip = Image(grey[None], 255, all_frames=lambda: iter(flat(128, 128, side=16)))
    frames = np.array([*changed(clip, {"noise": 6}, store="h264:20").all_frames()])
    assert frames.shape == (2, 16, 16, 3) and frames.std() > 5 and not np.ptp(frames, axis=3).any()


@pytest.mark.parametrize("resize", [{}, {"size": 40, "crop": 32, "resampler": "bicubic"}])
def test_the_model_gets_the_changed_photo_as_its_jpeg_file_would_give_it(resize):
    setting = {"blur": 0.7, "noise": 4, "rescale": 0.8}
    steps = overridden(Preprocess(), read_settings(resize))
    vary = {name: (one, one) for name, one in setting.items()}
    found = Conditions.of(Request(None, None, vary=vary, store="jpeg:30:90"), None)
    pipeline = Pipeline(steps, found.transform, rounding="nearest", storage=found.storage)
    query = Query.at(found.box, found.box.corners(), [5, 6])
    [copy] = pipeline.open(Image(PHOTO, 255)).prepared(query, 1, 2)
    picture = PIL.Image.fromarray(changed(PHOTO, setting, seed=6).pixels)
    picture.save(file := io.BytesIO(), "JPEG", quality=90)
    stored = PIL.Image.open(file)
    expected = steps.resize.apply(stored) if resize else stored
    assert np.array_equal(np.rint(255 * copy).transpose(1, 2, 0), expected)


def test_a_scan_in_floating_point_claims_no_rounding_before_a_rescale():
    setting = {"saturation": 0.9, "rescale": 0.5}
    levels = 255 * changed(PHOTO, setting, rounding=None).pixels
    assert np.abs(levels - np.rint(levels)).mean() > 0.1
    vary = {name: (one, 1) for name, one in setting.items()}
    claim = gammacert.scan(brightness, flat(9), vary=vary, step=0.25).claim
    assert "in floating point" in claim and "is rounded" not in claim
    assert "before the rescale" in gammacert.audit(brightness, flat(9), vary=vary).claim


def minds_any_change(batch):
    moved = (batch - torch.tensor(PHOTO[:16, :16] / 255).permute(2, 0, 1)).abs().amax((1, 2, 3))
    return torch.stack([0.02 - moved, moved - 0.02], 1)


@pytest.mark.parametrize("name", RANGES)
def test_a_counterexample_recurs_from_its_setting_and_its_seed(name, tmp_path):
    options = {"vary": {name: RANGES[name]}, "seed": 0}
    found = gammacert.audit(minds_any_change, PHOTO[:16, :16], out=tmp_path, **options)[0]
    assert found.status == "refuted"
    example = found.counterexample
    again = changed(PHOTO[:16, :16], example["factor"], seed=example.get("seed") or 0).pixels
    assert np.array_equal(PIL.Image.open(tmp_path / example["file"]), again)
    summary = gammacert.sweep(minds_any_change, PHOTO[:16, :16], **options).summary()
    assert (summary["unchanged"]["estimate"], summary["worst"]["estimate"]) == (1, 0)


@pytest.mark.parametrize("name", RANGES)
@pytest.mark.parametrize("verb", [gammacert.certify, gammacert.prove])
def test_certify_and_prove_refuse_them_by_name(verb, name):
    with pytest.raises(UsageError, match=rf"{name}\b.*`audit`"):
        verb(brightness, flat(9), transform=name, range=RANGES[name])


@pytest.mark.parametrize("name", RANGES)
def test_a_sound_refuses_them_by_name(name):
    with pytest.raises((UsageError, InputError), match=name):
        gammacert.audit(loudness, gammacert.Sound(tone(0.1)[:, 0], 8000), vary={name: RANGES[name]})


@pytest.mark.parametrize(
    "change", ["white-balance=500K:6500K", "blur=-1:1", "noise:pink=0:6", "brightness=-10:10"]
)
def test_a_range_that_makes_no_sense_is_refused(change):
    with pytest.raises(UsageError, match=change[:4]):
        gammacert.audit(brightness, flat(9), vary=[change])


def test_training_takes_them_with_vary_and_refuses_to_smooth_them(tmp_path):
    for name, level in (("dark", 30), ("pale", 220)):
        save(tmp_path / "data" / name / "a.png", flat(level, side=32)[0])
    data, path = tmp_path / "data", tmp_path / "a.safetensors"
    for options in ({"transform": "noise"}, {"transform": "saturation"}):
        with pytest.raises(UsageError, match="vary"):
            gammacert.train(data, path, epochs=1, **options)
    assert len(gammacert.train(data, path, vary=RANGES, store="jpeg:80:95", epochs=1).epochs) == 1
    with pytest.raises(UsageError, match="augmentation differ"):
        gammacert.train(data, path, vary=RANGES, store="jpeg:80:95", epochs=1, curve="srgb")
