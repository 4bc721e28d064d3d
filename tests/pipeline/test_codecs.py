"""Lossy storage and rounded sound, against Pillow, soundfile and PyAV used directly."""

import io
import threading

import av
import numpy as np
import PIL.Image
import pytest
import soundfile
import torch

import gammacert
from gammacert.errors import UsageError
from gammacert.pipeline.codecs.pictures import Jpeg

from samples import brightness, flat, loudness, noise, save_sound, save_video, tone


class Watcher:
    """Class 1 while the mean size of the values is above `border`. It keeps what it was given."""

    def __init__(self, border=0.0, channels=None):
        self.border, self.channels, self.seen = border, channels, set()

    def __call__(self, batch):
        assert self.channels in (None, batch.shape[1])
        self.seen.update(one.contiguous().numpy().tobytes() for one in batch)
        excess = batch.abs().flatten(1).mean(1) - self.border
        return torch.stack([-excess, excess], 1)

    def saw(self, values):
        return values.astype(np.float32).tobytes() in self.seen


def as_shares(pixels):
    return np.moveaxis(np.atleast_3d(pixels), -1, -3) / np.float32(255)


def through(pixels, kind, **options):
    PIL.Image.fromarray(pixels).save(file := io.BytesIO(), kind, **options)
    return np.asarray(PIL.Image.open(file))


def test_a_proof_under_jpeg_runs_every_image_that_brute_force_finds():
    image, model = noise(9, 11, 3) // 32 * 32 + 7, Watcher()
    results = gammacert.prove(model, image[None], range=(0.9, 1.1), store="jpeg:75")
    tables = np.rint(255 * (image / 255) ** np.linspace(0.9, 1.1, 4001)[:, None, None, None])
    distinct = np.unique(tables.astype(np.uint8), axis=0)
    assert len(distinct) > 50 and results[0].status == "proved"
    assert all(model.saw(as_shares(through(one, "JPEG", quality=75))) for one in distinct)
    assert f"JPEG of quality 75 with 4:2:0 chroma (by Pillow {PIL.__version__}" in results.claim


@pytest.mark.parametrize("store", ["jpeg:40", "webp:40"])
@pytest.mark.parametrize(("stored", "taken"), [(3, 3), (1, 3), (1, 1)])
def test_a_pictures_counterexample_is_what_pillow_loads(store, stored, taken, tmp_path):
    image, model = noise(13, 17, stored) // 2 + 80, Watcher(0.5, taken)
    options = {"range": (1, 2), "step": 0.1, "preprocess": {"channels": taken}, "out": tmp_path}
    found = gammacert.scan(model, image[None], store=store, **options)[0].counterexample
    picture = PIL.Image.open(tmp_path / found["file"])
    loaded = as_shares(np.asarray(picture.convert("RGB" if taken == 3 else "L")))
    assert picture.format.lower() == store[:4] and model.saw(loaded) and loaded.mean() < 0.5
    changed = np.rint(255 * (image / 255) ** found["factor"]).astype(np.uint8).squeeze()
    assert np.array_equal(picture, through(changed, picture.format, quality=40))


@pytest.mark.parametrize("store", ["jpeg:60", "webp:60"])
@pytest.mark.parametrize("per_channel", [False, True])
def test_a_photo_is_stored_before_it_is_resized(store, per_channel):
    image, model = noise(150, 121, 3), Watcher()
    options = {"preprocess": {"size": [8, 9], "resampler": "bilinear"}, "per_channel": per_channel}
    gammacert.scan(model, image[None], range=(1, 1.5), step=0.5, store=store, **options)
    changed = np.rint(255 * (image / 255) ** [1.5, 1 if per_channel else 1.5, 1.5]).astype(np.uint8)
    stored = PIL.Image.fromarray(through(changed, store[:4], quality=60))
    assert model.saw(as_shares(stored.resize((9, 8), PIL.Image.BILINEAR)))


@pytest.mark.parametrize("size", [(16, 24), (15, 21)])
def test_a_clips_counterexample_is_what_pyav_loads(size, tmp_path):
    save_video(tmp_path / "data/clip.mkv", noise(8, *size, 3) // 2 + 80)
    model, options = Watcher(0.5), {"range": (1, 2), "step": 0.25, "out": tmp_path / "run"}
    results = gammacert.scan(model, tmp_path / "data", store="h264:28", **options)
    with av.open(tmp_path / "run" / results[0].counterexample["file"]) as container:
        assert container.streams.video[0].codec.name == "h264"
        frames = as_shares(np.stack([f.to_ndarray(format="rgb24") for f in container.decode()]))
    assert frames.shape == (8, 3, *size) and all(map(model.saw, frames)) and frames.mean() < 0.5
    assert "x264 core" in results.claim


@pytest.mark.parametrize("change", ["gamma", lambda values, factor: values**factor])
@pytest.mark.parametrize("stage", ["original", "resized"])
def test_a_video_file_is_changed_and_encoded_with_all_of_its_frames(change, stage, tmp_path):
    levels = np.arange(100, 220, 4)
    save_video(tmp_path / "clip.mkv", flat(*levels, side=32))
    options = {"range": (1, 2), "step": 1, "transform": change, "out": tmp_path / "run"}
    options |= {"stage": stage, "preprocess": {"size": 16, "resampler": "bilinear"}}
    found = gammacert.scan(brightness, tmp_path / "clip.mkv", store="h264:5", **options)[0]
    with av.open(tmp_path / "run" / found.counterexample["file"]) as container:
        frames = np.stack([frame.to_ndarray(format="rgb24") for frame in container.decode()])
    assert frames.shape[:2] == (30, 32 if stage == "original" else 16)
    assert np.abs(frames.mean((1, 2, 3)) - levels**2 / 255).max() < 3


def test_a_proof_of_a_video_file_covers_the_levels_of_frames_that_the_model_does_not_see(tmp_path):
    # The model sees only the black frame, which no gamma changes.
    path = save_video(tmp_path / "clip.mkv", flat(100, 0, 100, side=16))
    options = {"range": (1, 1.01), "store": "h264:23", "preprocess": {"frames": 1}}
    tables = np.rint(255 * (np.arange(256) / 255) ** np.linspace(1, 1.01, 20_000)[:, None])
    record = gammacert.prove(brightness, path, **options)[0]
    assert record.status == "proved" and record.passes >= len(np.unique(tables, axis=0)) > 100


@pytest.mark.parametrize(("store", "rate"), [("mp3", 8000), ("ogg", 7000)])
def test_a_sounds_counterexample_is_what_soundfile_loads(store, rate, tmp_path):
    save_sound(tmp_path / "data/a.wav", tone(0.6, 1001, channels=2), rate)
    model, options = Watcher(0.7), {"range": (1, 4), "step": 1, "out": tmp_path / "run"}
    results = gammacert.scan(model, tmp_path / "data", store=store, **options)
    file = tmp_path / "run" / results[0].counterexample["file"]
    samples, _ = soundfile.read(file, dtype="float32")
    assert file.suffix == f".{store}" and samples.shape == (1001, 2)
    assert model.saw(samples.T) and np.abs(samples).mean() > 0.7


@pytest.mark.parametrize(("subtype", "bits"), [("PCM_U8", 8), ("PCM_16", 16), ("PCM_24", 24)])
@pytest.mark.parametrize(("rule", "to_level"), [("nearest", np.rint), ("floor", np.floor)])
def test_a_sound_is_rounded_and_clipped_at_its_own_depth(subtype, bits, rule, to_level, tmp_path):
    path = save_sound(tmp_path / "data/a.wav", tone(0.7, 64, channels=2), subtype=subtype)
    model, options = Watcher(0.6), {"range": (1, 1.7), "step": 0.7, "out": tmp_path / "run"}
    results = gammacert.scan(model, path.parent, rounding=rule, **options)
    file, top = tmp_path / "run" / results[0].counterexample["file"], 2 ** (bits - 1)
    original, stored = (soundfile.read(one, dtype="int32")[0] >> 32 - bits for one in (path, file))
    assert soundfile.info(file).subtype == subtype and (stored.min(), stored.max()) == (
        -top,
        top - 1,
    )
    assert np.array_equal(stored, to_level(original * 1.7).clip(-top, top - 1))
    assert model.saw(stored.T / top) and "at the sound's own depth" in results.claim


def test_a_sound_in_floating_point_stays_so_and_refuses_a_rounding():
    sounds, model = [gammacert.Sound(tone(0.3).T, 8000)], Watcher()
    gammacert.scan(model, sounds, range=(1, 1.1), step=0.1, store="lossless")
    assert model.saw(tone(0.3).T * 1.1)
    with pytest.raises(UsageError, match="no depth to round to"):
        gammacert.scan(model, sounds, rounding="nearest")


@pytest.mark.parametrize(
    ("data", "store", "message"),
    [
        (flat(9).astype(np.uint16) * 5000, "jpeg:75", "holds 8 bits, and this input has 16"),
        (flat(9) / 255, "webp:75", "is in floating point"),
        (flat(9), "mp3", "is for sounds, and these are images"),
        (flat(9), "h264:23", "is for videos"),
        (flat(9), "jpeg", "takes a quality after a colon, as in store='jpeg:75'"),
        (flat(9), "jpeg:101", "from 0 to 100"),
        (flat(9), "png", "Choose from lossless, jpeg"),
        (flat(9), lambda pixels: pixels, "must return an ending and bytes"),
        ([gammacert.Sound(tone(0.3).T, 8000)], "jpeg:75", "is for images, and these are sounds"),
        ([gammacert.Sound(tone(0.3).T, 96000)], "mp3", "has 1 at 96000 Hz"),
    ],
)
def test_a_format_that_does_not_suit_is_refused_before_any_work(data, store, message, tmp_path):
    model = loudness if isinstance(data, list) else brightness
    with pytest.raises(UsageError, match=message):
        gammacert.scan(model, data, store=store, out=tmp_path / "run")
    assert not (tmp_path / "run").exists()


def test_a_run_does_not_resume_under_another_encoder(tmp_path, monkeypatch):
    options = {"range": (1, 1.1), "step": 0.1, "store": "jpeg:75", "out": tmp_path}
    for _ in range(2):
        gammacert.scan(brightness, flat(200), **options)
    monkeypatch.setattr(Jpeg, "encoder", "libjpeg 99")
    with pytest.raises(UsageError, match=r"encoder was Pillow .* libjpeg 99"):
        gammacert.scan(brightness, flat(200), **options)


CODEC = """
import io, PIL.Image

def darker(pixels):
    PIL.Image.fromarray(pixels // {}).save(file := io.BytesIO(), "PNG")
    return ".png", file.getvalue()
"""


def test_a_users_codec_makes_the_counterexample_and_is_part_of_the_run(tmp_path):
    (code := tmp_path / "codec.py").write_text(CODEC.format(2))
    options = {"range": (1, 1.1), "store": f"{code}:darker", "out": tmp_path / "run"}
    found = gammacert.prove(brightness, flat(200), **options)[0].counterexample
    assert np.array_equal(PIL.Image.open(tmp_path / "run" / found["file"]), flat(100)[0])
    code.write_text(CODEC.format(3))
    with pytest.raises(UsageError, match="encoder was"):
        gammacert.prove(brightness, flat(200), **options)


def as_array_file(pixels):
    np.save(file := io.BytesIO(), pixels)
    return ".npy", file.getvalue()


def test_a_users_codec_is_called_from_one_thread():
    callers = set()

    def codec(pixels):
        callers.add(threading.get_ident())
        return as_array_file(pixels)

    results = gammacert.scan(brightness, flat(200, 210, 220, side=150), range=(1, 1.1), store=codec)
    assert callers == {threading.get_ident()} and results[2].status == "observed"


def test_a_users_codec_must_repeat_itself_and_keep_the_size():
    rng = np.random.default_rng(0)
    with pytest.raises(UsageError, match="in different ways"):
        gammacert.scan(brightness, flat(9), store=lambda x: as_array_file(rng.permutation(x)))
    with pytest.raises(UsageError, match="must keep the shape"):
        gammacert.scan(brightness, flat(9), store=lambda x: as_array_file(x[::2]))
