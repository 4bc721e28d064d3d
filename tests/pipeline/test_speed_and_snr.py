"""Speed, noise and bit rates for sound, from the signal to the verdict."""

import io

import numpy as np
import pytest
import soundfile
import torch
from safetensors.torch import load_file

import gammacert
from gammacert.data.signals import Sound
from gammacert.errors import InputError
from gammacert.pipeline.codecs.registry import parse_storage
from gammacert.pipeline.transforms.registry import parse_transform

from samples import brightness, flat, loudness, run, save_sound, tone


def test_speed_multiplies_the_pitch_and_divides_the_length():
    played = parse_transform("speed").apply(tone(0.5, 8000, 2).T, 1.25)
    assert played.shape == (2, 6400)
    expected = 0.5 * np.sin(np.arange(6400) * 1.25 * np.pi / 8)
    assert np.abs(played - expected)[:, 200:-200].max() < 1e-4


def test_the_speed_1_changes_nothing_and_no_speed_empties_a_sound():
    speed, sound = parse_transform("speed"), tone(0.5).T
    assert np.array_equal(speed.apply(sound, 1.0), sound)
    assert speed.apply(sound[:, :2], 10.0).shape == (1, 1)


@pytest.mark.parametrize("decibels", [-5, 20, 40])
def test_the_noise_is_white_and_so_far_below_the_sound(decibels):
    sound = tone(0.1, 64_000).T
    added = (parse_transform("snr").seeded(0).apply(sound, decibels) - sound)[0]
    assert 10 * np.log10(0.1**2 / 2 / np.mean(added**2)) == pytest.approx(decibels, abs=0.1)
    assert abs(np.corrcoef(added[1:], added[:-1])[0, 1]) < 0.02


def is_long(batch):
    """Class 1 from 901 samples on."""
    return torch.tensor([[900.5, batch.shape[-1]]]).expand(len(batch), 2)


@pytest.mark.parametrize("store", ["lossless", "mp3:32", "opus:24", "ogg"])
@pytest.mark.parametrize(
    "change", ["speed", lambda sound, factor: sound[:, : round(1000 / factor)]]
)
def test_a_model_of_any_length_hears_each_copy_at_its_own_length(change, store):
    sounds = [Sound(tone(0.3, 1000).T, 8000)]
    records = [
        gammacert.audit(is_long, sounds, vary={change: (1, most)}, store=store, tolerance=0.3)[0]
        for most in (1.1, 1.12)
    ]
    assert [record.status for record in records] == ["passed", "refuted"]


def test_a_run_of_changing_lengths_resumes_only_with_the_same_model(tmp_path):
    save_sound(tmp_path / "sounds/a.wav", tone(0.3, 1000))
    options = {"vary": {"speed": (0.9, 1.1)}, "out": tmp_path / "run"}
    hidden = type("Endpoint", (), {"scale": 1})

    def model(batch):
        return hidden.scale * is_long(batch)

    for _ in range(2):
        assert gammacert.audit(model, tmp_path / "sounds", **options)[0].status == "passed"
    hidden.scale = 2
    with pytest.raises(gammacert.UsageError, match="different run"):
        gammacert.audit(model, tmp_path / "sounds", **options)


def test_a_sweep_keeps_sounds_of_several_lengths_apart():
    sounds = [Sound(tone(0.3, samples).T, 8000) for samples in (950, 1000, 1100, 1000)]
    found = gammacert.sweep(is_long, sounds, vary={"speed": (1, 1.331)}).summary()
    # At 1.1, 1.21 and 1.331, only sounds of over 991, 1,090 and 1,198 samples stay long.
    assert [point["estimate"] for point in found["curves"]["speed"]] == [1, 0.75, 0.25, 0]


@pytest.mark.parametrize("store", ["lossless", "mp3:16:64", "opus:8:32"])
def test_a_counterexample_with_noise_recurs_from_its_file_and_its_seed(store, tmp_path):
    save_sound(tmp_path / "sounds/a.wav", tone(0.07, 4000))
    vary, files = {"speed": (0.9, 1.1), "snr": ("0dB", "40dB")}, []
    for out in (tmp_path / "first", tmp_path / "again"):
        results = gammacert.audit(
            loudness, tmp_path / "sounds", vary=vary, store=store, seed=3, out=out
        )
        assert results[0].counterexample["seed"] is not None
        files.append((out / results[0].counterexample["file"]).read_bytes())
    assert files[0] == files[1]
    assert np.abs(soundfile.read(io.BytesIO(files[0]))[0]).max() > 0.1


@pytest.mark.parametrize(
    ("store", "rate", "channels"),
    [
        ("mp3:8", 8000, 1),
        ("mp3:24", 16_000, 1),
        ("mp3:128", 44_100, 2),
        ("opus:16", 16_000, 1),
        ("opus:64", 44_100, 2),
    ],
)
def test_a_file_has_its_bit_rate_and_comes_back_in_step(store, rate, channels):
    times = np.arange(5 * rate + 7) / rate
    hiss = 0.02 * np.random.default_rng(0).standard_normal((channels, len(times)))
    sound, storage = Sound(0.4 * np.sin(500 * times**2) + hiss, rate), parse_storage(store)
    suffix, content = storage.encode(sound)
    assert 8 * len(content) / 5000 == pytest.approx(int(store.split(":")[1]), rel=0.3)
    decoded = storage.decode(suffix, content, sound)
    assert (decoded.shape, decoded.rate) == (sound.shape, rate)
    assert np.corrcoef(decoded.samples[0], sound.samples[0])[0, 1] > 0.95


@pytest.mark.parametrize("rate", [8000, 12_000, 16_000, 24_000, 32_000])
def test_mp3_takes_just_the_bit_rates_that_its_encoder_honours(rate):
    sound = Sound(tone(0.3, 5 * rate).T, rate)
    for asked in (8, 32, 64, 160, 320):
        storage = parse_storage(f"mp3:{asked}")
        if 8 * len(storage.encode(sound)[1]) / 5000 == pytest.approx(asked, rel=0.15):
            storage.check(sound)
        else:
            with pytest.raises(InputError, match="MP3 has bit rates from"):
                storage.check(sound)


@pytest.mark.parametrize(
    ("store", "words"),
    [("opus", "opus:24"), ("opus:300", "from 6 kbit/s to 256"), ("mp3:64:32", "smaller first")],
)
def test_a_bad_bit_rate_is_refused(store, words):
    with pytest.raises(gammacert.UsageError, match=words):
        parse_storage(store)


@pytest.mark.parametrize(("name", "ends"), [("speed", (0.9, 1.1)), ("snr", ("20dB", "40dB"))])
def test_what_cannot_cover_them_says_so_by_name(name, ends):
    for verb in (gammacert.certify, gammacert.prove):
        with pytest.raises(gammacert.UsageError, match=f"{name} .*audit"):
            verb(loudness, Sound(tone(0.3).T, 8000), transform=name, range=ends)
    with pytest.raises(gammacert.UsageError, match=f"{name} .*vary"):
        gammacert.Augmentation(name, range=ends, sound=True)
    with pytest.raises(gammacert.UsageError, match=f"Only a sound .* {name}"):
        gammacert.audit(brightness, flat(9), vary={"gain": (1, 2), name: ends})


def test_training_takes_them_and_repeats_under_a_seed(tmp_path):
    for place, (name, peak) in enumerate([("quiet", 0.01), ("loud", 0.2)] * 2):
        save_sound(tmp_path / f"sounds/{name}/{place}.wav", tone(peak))
    weights = []
    for place, snr in enumerate(("20dB:40dB", "20dB:40dB", "0dB:10dB")):
        changes = ["--vary", "speed=0.9:1.1", "--vary", f"snr={snr}", "--store", "opus:8:32"]
        out = tmp_path / f"{place}.safetensors"
        done = run("train", tmp_path / "sounds", "--out", out, *changes, "--epochs", 1, "--seed", 0)
        assert done.exit_code == 0, done.output
        weights.append(torch.cat([one.flatten() for _, one in sorted(load_file(out).items())]))
    assert torch.equal(weights[0], weights[1]) and not torch.equal(weights[0], weights[2])
