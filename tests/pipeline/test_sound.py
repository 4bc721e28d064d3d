import io

import numpy as np
import pyarrow.parquet
import pytest
import soundfile
import soxr
import torch
import transformers

import gammacert
from gammacert.pipeline.pipeline import Pipeline
from gammacert.pipeline.transforms.linear import Linear
from gammacert.theory.intervals import Interval

from samples import loudness, run, save_onnx, save_sound, tone

CPU = torch.device("cpu")


def test_every_odd_file_gets_a_right_result_or_a_clear_error(tmp_path):
    folder = tmp_path / "sounds"
    save_sound(folder / "empty.wav", tone(0, 0))
    save_sound(folder / "silent.flac", tone(0))
    save_sound(folder / "stereo.WAV", tone(0.25, 900, 2), 44100, subtype="PCM_24")
    save_sound(folder / "loud.wav", tone(0.5))
    save_sound(folder / "one.wav", np.array([0.01]))
    save_sound(folder / "over.wav", tone(3), subtype="FLOAT")
    save_sound(folder / "nan.wav", tone(np.nan), subtype="FLOAT")
    whole = save_sound(folder / "cut.flac", np.random.default_rng(0).random(9000) - 0.5)
    whole.write_bytes(whole.read_bytes()[:9000])
    (folder / "text.wav").write_text("not a sound")
    options = {"range": ("-4dB", "10dB"), "distribution": "rayleigh", "seed": 0}
    results = gammacert.certify(loudness, folder, out=tmp_path / "run", **options)
    found = {r.id.partition(".")[0]: (r.status, r.prediction, r.reason) for r in results}
    assert found["silent"] == found["one"] == ("certified", 0, None)
    assert found["stereo"] == ("certified", 1, None)
    assert found["loud"] == ("uncertified", 1, "clipping")
    causes = {
        "empty": "no samples",
        "over": "[-1, 1]",
        "nan": "[-1, 1]",
        "cut": "read",
        "text": "read",
    }
    for name, cause in causes.items():
        assert found[name][0] == "error" and cause in found[name][2]
    assert "gain factor in [-4dB, +10dB]" in results.claim
    assert "image/png" in (tmp_path / "run/report.html").read_text()


def test_a_certificate_ends_where_the_smoothed_answer_changes():
    sound = gammacert.Sound(tone(0.05).T, 8000)
    # It turns loud at twice this volume, and the smoothing's median is the root of 1.75.
    assert 1.9 < 1.75**0.5 * gammacert.certify(loudness, sound, passes=1000, seed=0)[0].upper < 2
    assert gammacert.Smoothed(loudness)([sound, gammacert.Sound(tone(0.5)[:, 0], 8000)]) == [0, 1]


@pytest.mark.parametrize(
    ("rate", "samples"), [(44100, 50_000), (8000, 9000), (8000, 700), (16000, 9000)]
)
def test_the_model_hears_what_soxr_makes_of_the_whole_sound(rate, samples):
    stereo = np.random.default_rng(0).uniform(-0.6, 0.6, (2, samples)).astype(np.float32)
    model = gammacert.load_model(
        loudness, preprocess={"sample_rate": 16000, "length": 4000, "channels": 1}
    )
    expected = soxr.resample((2 * stereo).clip(-1, 1).mean(0), rate, 16000)[:4000]
    found = (
        Pipeline.plain(model.preprocess)
        .batch_at(gammacert.Sound(stereo, rate), CPU, 2)[0, 0]
        .numpy()
    )
    assert found == pytest.approx(np.pad(expected, (0, 4000 - len(expected))), abs=2e-6)


def test_the_error_bound_covers_what_soundfile_stores():
    samples, span = np.random.default_rng(0).uniform(-0.3, 0.3, 4000), Interval(0.3, 3)
    model = gammacert.load_model(loudness, preprocess={"sample_rate": 8000})
    info = Pipeline.plain(model.preprocess).open(gammacert.Sound(samples, 8000)).info
    assert Linear().envelope(info, span, "nearest").at_product(2) == pytest.approx(
        2 / 0.3 * 4000**0.5 / 65536
    )
    for kind in ("WAV", "FLAC"):
        for attack in (0.3, 1.1, 3):
            file = io.BytesIO()
            soundfile.write(file, attack * samples, 8000, "PCM_16", format=kind)
            slips = soundfile.read(io.BytesIO(file.getvalue()))[0] - attack * samples
            # Even if every sample slipped as far as the worst.
            error = np.abs(slips).max() * 4000**0.5 * 2 / attack
            assert error <= Linear().envelope(info, span, "floor").at_product(2)


def test_stored_sound_is_covered_by_double_smoothing_and_not_by_proof():
    sound, span = gammacert.Sound(tone(0.4).T, 8000), ("-3dB", "3dB")
    results = gammacert.certify(
        loudness, sound, range=span, method="double-smoothing", noise=0.01, seed=0
    )
    assert results[0].status == "certified" and "up or down" in results.claim
    with pytest.raises(gammacert.UsageError, match="double-smoothing"):
        gammacert.prove(loudness, sound, range=span)
    with pytest.raises(gammacert.UsageError, match="cannot be changed by gamma"):
        gammacert.certify(loudness, sound, transform="gamma", seed=0)


def test_a_scan_saves_a_sound_that_changes_the_answer(tmp_path):
    record = gammacert.scan(
        loudness, gammacert.Sound(tone(0.06).T, 8000), range=(0.5, 2), out=tmp_path
    )[0]
    samples, rate = soundfile.read(tmp_path / record.counterexample["file"])
    assert (record.upper, rate) == (1.66, 8000) and samples.max() == pytest.approx(0.06 * 1.67)


@pytest.mark.parametrize("normalises", [True, False])
def test_a_hugging_face_model_answers_as_its_pipeline_and_is_noted_if_it_cancels_gain(
    tmp_path, normalises
):
    torch.manual_seed(0)
    sizes = {"conv_dim": [8], "conv_kernel": [10], "conv_stride": [5], "hidden_size": 16}
    config = transformers.Wav2Vec2Config(
        **sizes, num_hidden_layers=1, num_attention_heads=2, intermediate_size=8, num_labels=9,
        conv_bias=True, feat_extract_norm="layer", initializer_range=1.0,
    )  # fmt: skip
    transformers.Wav2Vec2ForSequenceClassification(config).save_pretrained(tmp_path)
    transformers.Wav2Vec2FeatureExtractor(do_normalize=normalises).save_pretrained(tmp_path)
    waves = [0.3 * np.sin(np.arange(200 + k) * k / 3, dtype="f4") for k in range(1, 9)]
    pipeline = transformers.pipeline("audio-classification", str(tmp_path))
    expected = [int(pipeline(wave)[0]["label"][6:]) for wave in waves]
    results = gammacert.scan(
        f"hf:{tmp_path}", [gammacert.Sound(w, 16000) for w in waves], range=(1, 1)
    )
    assert [record.plain_prediction for record in results] == expected and len(set(expected)) > 1
    assert ("cancels gain" in str(results)) == normalises


def test_an_onnx_model_hears_parquet(tmp_path):
    cells = [
        {"bytes": save_sound(tmp_path / "a.wav", np.full(50, x)).read_bytes()} for x in (-0.1, 0.1)
    ]
    pyarrow.parquet.write_table(
        pyarrow.table({"audio": cells, "label": [0, 1]}), tmp_path / "a.parquet"
    )
    model = save_onnx(tmp_path / "a.onnx", np.tile([-1.0, 1.0], (50, 1)), ("n", 50))
    assert gammacert.certify(model, tmp_path / "a.parquet", range=(0.5, 2), seed=0).accuracy() == 1


def test_a_trained_model_tells_pitches_apart_at_any_volume_and_rate(tmp_path):
    rng = np.random.default_rng(0)
    for name, hertz in (("low", 300), ("high", 2000)):
        for part, rate, count in (("train", 8000, 16), ("test", 22050, 2)):
            for number in range(count):
                times = np.arange(int(rate * rng.uniform(0.3, 0.9))) / rate
                wave = 0.1 * np.sin(2 * np.pi * hertz * times) + rng.normal(0, 0.002, len(times))
                save_sound(tmp_path / part / name / f"{number}.flac", wave, rate)
    model, span = tmp_path / "a.safetensors", ["--range", "-10dB", "10dB"]
    run(
        "train",
        tmp_path / "train",
        "--out",
        model,
        *span,
        "--epochs",
        8,
        "--batch-size",
        8,
        "--learning-rate",
        0.02,
    )
    done = run("certify", model, tmp_path / "test", *span, "--require", 1)
    assert done.exit_code == 0 and "8000 Hz" in done.stderr and "cancels" not in done.output
