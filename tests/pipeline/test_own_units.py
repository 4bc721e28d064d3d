"""A user's own change in its own units, and with its own noise."""

import numpy as np
import pytest

import gammacert
from gammacert.pipeline.transforms.chain import parse_vary
from gammacert.theory.axes import FACTOR, Axis

from samples import brightness, flat, loudness, project, run, save_sound, tone


def lift(image, levels):
    return image + levels / 255


def posterise(image, levels: int):
    assert isinstance(levels, int)
    return np.rint(image * levels) / levels


def warm(image, kelvin=6500):
    return image * 6500 / kelvin


def saturate(image, degrees):
    return image + degrees / 50 * (image - image.mean(0))


def grain(image, levels, rng):
    return image + levels / 255 * rng.standard_normal(image.shape)


@pytest.mark.parametrize(
    ("function", "ends", "axis"),
    [
        (lambda x, f: x**f, (0.5, 2), FACTOR),
        (lambda x, f: x**f, (1.5, 2), FACTOR),
        (lambda x, f: np.rint(255 * x**f) / 255, (0.5, 2), FACTOR),
        (lambda x, f: x * f, ("-6dB", "6dB"), Axis(unit="dB")),
        (lambda x, db: x * 10 ** (db / 20), ("-6dB", "6dB"), Axis(0, "linear", "dB")),
        (lambda x, db: x.clip(None, 10 ** (db / 20)), ("-20dB", "0dB"), Axis(0, "linear", "dB")),
        (lift, (-20, 20), Axis(0, "linear")),
        (lift, (5, 20), Axis(None, "linear", mild="lower")),
        (lift, (-20, -5), Axis(None, "linear", mild="upper")),
        (posterise, (4, 32), Axis(None, "whole", mild="upper")),
        (warm, ("4000K", "7500K"), Axis(6500, "linear", "K")),
        (saturate, (1, 30), Axis(None, "linear", mild="lower")),
        (grain, (0, 6), Axis(0, "linear")),
    ],
)
def test_the_axis_follows_from_what_the_function_does(function, ends, axis):
    assert parse_vary({function: ends})[1][0].axis == axis


def test_the_report_and_the_function_get_the_users_own_numbers():
    results = gammacert.sweep(brightness, flat(100, 120), vary={lift: (-30, 30)})
    curve = results.summary()["curves"]["custom:lift"]
    # 120 passes half of 255 when lifted by 8, and 100 by 28.
    assert {round(point["value"]): point["estimate"] for point in curve} == (
        {-30: 1, -20: 1, -10: 1, 0: 1, 10: 0.5, 20: 0.5, 30: 0}
    )
    assert "custom:lift in [-30, 30]" in results.claim


def test_a_range_without_a_neutral_value_is_audited_whole():
    records = gammacert.audit(brightness, flat(100, 120), transform=lift, range=(5, 20))
    assert [record.status for record in records] == ["passed", "refuted"]


def test_a_counterexample_recurs_from_its_seed():
    image = flat(127, side=2)
    found = gammacert.audit(brightness, image, transform=grain, range=(0, 6))[0].counterexample
    again = grain(
        np.full((3, 2, 2), 127 / 255), found["factor"], np.random.default_rng(found["seed"])
    )
    assert np.rint(255 * again).mean() > 127.5


def only_on_small_images(image, levels):
    assert image.shape == (3, 4, 4)
    return grain(image, levels, np.random.default_rng())


@pytest.mark.parametrize("verb", [gammacert.audit, gammacert.sweep])
@pytest.mark.parametrize(
    ("function", "remedy"),
    [
        (lambda x, levels: grain(x, levels, np.random.default_rng()), "Give it a parameter `rng`"),
        (lambda x, levels, rng: grain(x, levels, np.random.default_rng()), "Draw all of it from"),
        (only_on_small_images, "Give it a parameter `rng`"),
    ],
)
def test_unseeded_noise_is_blamed_on_the_change(verb, function, remedy):
    with pytest.raises(gammacert.UsageError, match=f"custom:.* different ways.*{remedy}"):
        verb(brightness, flat(127), vary={function: (0, 6)})


def test_noise_that_the_checks_miss_is_still_traced_to_the_change():
    calls = iter(range(10**6))

    def flicker(image, levels):
        is_input = image.shape == (3, 4, 4)
        return image + (is_input and levels == 6 and next(calls) < 2)

    record = gammacert.audit(brightness, flat(100), vary={flicker: (0, 6)})[0]
    assert record.status == "error" and "custom:flicker may now and then" in record.reason


def test_a_sound_comes_with_its_own_rate(tmp_path):
    def mute_start(sound, seconds, sample_rate):
        sound[:, : round(seconds * sample_rate)] = 0
        return sound

    for rate in (16_000, 8000):
        save_sound(tmp_path / f"{rate}.wav", tone(0.3, 800), rate)
    records = gammacert.audit(loudness, tmp_path, vary={mute_start: ("0s", "0.07s")})
    assert {record.id: record.status for record in records} == (
        {"16000.wav": "refuted", "8000.wav": "passed"}
    )


@pytest.mark.parametrize("verb", [gammacert.certify, gammacert.prove])
@pytest.mark.parametrize(
    ("function", "ends"),
    [(lift, (-5, 5)), (lift, (0.5, 2)), (lambda x, f, rng: grain(x, f - 1, rng), (0.5, 2))],
)
def test_certificates_and_proofs_refuse_it_by_name(verb, function, ends):
    with pytest.raises(gammacert.UsageError, match=r"custom:\S+ .*audit"):
        verb(brightness, flat(100), transform=function, range=ends)


def test_a_run_resumes_until_the_function_changes(tmp_path):
    model, data = project(tmp_path)
    code = tmp_path / "mine.py"
    code.write_text("SCALE = 255\ndef lift(x, levels):\n    return x + max(levels, 2) / SCALE\n")
    words = ["audit", model, data, "--vary", f"{code}:lift=5lv:9lv", "--out", tmp_path / "run"]
    assert "lift in [5lv, 9lv]" in run(*words).stdout and run(*words).exit_code == 0
    code.write_text(code.read_text().replace("255", "100"))
    assert "different run" in run(*words).stderr
