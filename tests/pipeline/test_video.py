import numpy as np
import pytest
import torch

import gammacert
from gammacert.data.files import read_file
from gammacert.data.signals import DecodeOptions

from samples import brightness, flat, flips_at, noise, save, save_sound, save_video, tone


@pytest.mark.parametrize(
    ("name", "codec"), [("a.mkv", "ffv1"), ("a.mp4", "libx264"), ("a.avi", "mpeg4")]
)
@pytest.mark.parametrize(("total", "places"), [(24, [3, 9, 15, 21]), (2, [0, 0, 1, 1])])
def test_the_middle_frames_of_equal_parts_are_read(tmp_path, name, codec, total, places):
    path = save_video(tmp_path / name, flat(*range(0, 10 * total, 10), side=16), codec)
    levels = read_file(path, DecodeOptions(frames=4)).pixels.mean((1, 2, 3))
    assert levels == pytest.approx(10 * np.array(places), abs=4)


def test_clips_without_frames_are_errors_and_the_run_goes_on(tmp_path):
    save_video(tmp_path / "empty.mkv", np.zeros((0, 16, 16, 3), np.uint8))
    save_video(tmp_path / "empty.mp4", np.zeros((0, 16, 16, 3), np.uint8), "libx264")
    save_video(tmp_path / "good.mkv", flat(200, 210, side=16))
    (tmp_path / "list.mp4").write_text("ffconcat version 1.0\nfile good.mkv\n")
    save_sound(tmp_path / "sound.wav", tone(0.1)).rename(tmp_path / "sound.avi")
    results = gammacert.certify(brightness, tmp_path, range=(0.5, 2), seed=0)
    assert [r.id for r in results if r.status != "error"] == ["good.mkv"]
    assert "no frames" in results[1].reason and results.accuracy() == 0.2


def whole_clip(batch):
    assert batch.shape[1:3] == (2, 3)
    return brightness(batch[:, 1])


@pytest.mark.parametrize("steps", [{}, {"size": 2, "resampler": "box"}])
def test_logits_are_averaged_over_frames_unless_the_model_takes_clips(steps):
    clip, options = gammacert.Video(flat(0, 0, 255, 200)), {"preprocess": {"frames": 2} | steps}
    # Black stays black, so the mean is under one half whatever the other frame does.
    assert gammacert.scan(brightness, clip, range=(0.1, 5), **options)[0].prediction == 0
    record = gammacert.certify(whole_clip, clip, passes=1000, **options, seed=0)[0]
    assert record.prediction == 1 and 0.88 < record.upper / flips_at(200) < 1.01


@pytest.mark.parametrize("transform", ["gamma", "gain"])
def test_a_counterexample_holds_the_frames_that_were_used(tmp_path, transform):
    frames = noise(8, 16, 16, 3) // 8 + 118
    path, out = save_video(tmp_path / "a.mkv", frames), tmp_path / "run"
    found = gammacert.prove(brightness, path, range=(0.8, 1.25), transform=transform, out=out)[
        0
    ].counterexample
    values, factor = frames / 255, found["factor"]
    expected = values**factor if transform == "gamma" else values * factor
    assert np.load(out / found["file"]) == pytest.approx(255 * expected, abs=0.5001)
    assert gammacert.scan(brightness, out / found["file"], range=(1, 1))[0].prediction == 0


def test_a_models_own_preparation_gets_one_frame_at_a_time():
    model = gammacert.Model(brightness, prepare=lambda frame: 1 - torch.as_tensor(frame)[:, :2])
    assert gammacert.Smoothed(model)(gammacert.Video(flat(250, 240))) == [0]


def test_a_users_transformation_cannot_look_across_frames():
    def contrast(frame, factor):
        assert frame.shape == (3, 4, 4)
        return frame.mean() + factor * (frame - frame.mean())

    clip = gammacert.Video(flat(*[230, 80] * 8))
    assert (
        gammacert.certify(brightness, clip, transform=contrast, range=(0.5, 2), seed=0).accuracy()
        == 1
    )


def test_a_folder_of_two_kinds_is_refused(tmp_path):
    save_video(tmp_path / "a.mkv", flat(9, side=16))
    save(tmp_path / "b.png", flat(9)[0])
    with pytest.raises(gammacert.UsageError, match=r"a\.mkv.*b\.png.*Separate"):
        gammacert.scan(brightness, tmp_path)
