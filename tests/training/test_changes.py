"""`train --vary` and `--store`: what the network is shown."""

import io
import math

import numpy as np
import PIL.Image
import pytest
import torch
from safetensors.torch import load_file
from scipy import special, stats
from torch import nn

import gammacert
from gammacert.options import Request
from gammacert.pipeline.media.registry import IMAGES
from gammacert.pipeline.preprocessing import Preprocess
from gammacert.training import media
from gammacert.training.changes import Changes
from gammacert.training.distillation import distillation_loss

from samples import flat, noise, tone


def through_jpeg(pixels):
    PIL.Image.fromarray(pixels).save(file := io.BytesIO(), "JPEG", quality=40)
    return np.asarray(PIL.Image.open(file))


def halved(pixels):
    return np.asarray(PIL.Image.fromarray(pixels).resize((8, 8), PIL.Image.Resampling.BOX))


def test_an_input_is_shown_as_it_is_and_changed_clipped_stored_and_then_resized(
    tmp_path, monkeypatch
):
    shown, image = [], noise(16, 16, 3)
    network = nn.Sequential(nn.Flatten(), nn.Linear(192, 2))
    network.register_forward_pre_hook(lambda it, given: shown.extend(given[: it.training]))
    still = media.practice_for(IMAGES)._replace(jitter=lambda batch, flip: batch)
    monkeypatch.setitem(media._PRACTICES, IMAGES, still)
    monkeypatch.setattr(Changes, "drawn", lambda self, count: np.tile([1.7, 0.8], (count, 1)))
    trained = gammacert.train(
        [image, image],
        tmp_path / "a.safetensors",
        start=network,
        labels=[0, 1],
        epochs=1,
        preprocess={"size": 8, "resampler": "box"},
        vary={"gain": (0.5, 2), "gamma": (0.8, 1.25)},
        store="jpeg:40",
    )
    changed = np.rint((image / 255 * 1.7).clip(0, 1) ** 0.8 * 255).astype(np.uint8)
    expected = np.repeat([halved(image), halved(through_jpeg(changed))], 2, axis=0)
    (batch,) = shown
    assert np.allclose(batch.permute(0, 2, 3, 1) * 255, expected, atol=1e-3)
    assert gammacert.load_model(network, weights=trained).smoothing == {}


def test_factors_are_log_uniform_in_the_box_or_at_its_ends():
    torch.manual_seed(0)
    options = Request(vary=["gain=0.25:2", "gamma=0.8:1.25"])
    factors = Changes(options, Preprocess(), io.BytesIO()).drawn(6000)
    for logs, ends in zip(np.log(factors).T, np.log([[0.25, 2], [0.8, 1.25]]), strict=True):
        lowest, highest = (np.isclose(logs, end) for end in ends)
        assert (lowest.mean(), highest.mean()) == pytest.approx((1 / 6, 1 / 6), abs=0.02)
        inside = stats.uniform(ends[0], ends[1] - ends[0])
        assert stats.kstest(logs[~lowest & ~highest], inside.cdf).pvalue > 0.001
    assert abs(stats.pearsonr(*np.log(factors).T).statistic) < 4 / math.sqrt(6000)


def test_a_model_that_fails_an_audit_passes_it_after_training(tmp_path):
    """Class 1 is red and bright. The starting model has learnt only that it is bright."""
    images, labels = np.tile(flat(100, 140, side=2), (8, 1, 1, 1)), [0, 1] * 8
    images[::2, ..., 0], images[1::2, ..., 0] = 10, 200
    network = nn.Sequential(nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(3, 2))
    network[2].load_state_dict(
        {"weight": torch.tensor([[0.0, 0, 0], [0, 10, 10]]), "bias": torch.tensor([9.4, 0])}
    )
    asked = {"vary": {"exposure": ("-1EV", "1EV")}, "store": "jpeg:90"}
    options = {"labels": labels, "epochs": 12, "batch_size": 2, "learning_rate": 2}
    trained = gammacert.train(images, tmp_path / "a.safetensors", start=network, **options | asked)
    before, after = (
        gammacert.audit(network, images[:2], weights=weights, seed=0, **asked)
        for weights in (None, trained)
    )
    assert [one.status for one in before] == ["refuted"] * 2
    assert [(one.status, one.prediction) for one in after] == [("passed", 0), ("passed", 1)]


@pytest.mark.parametrize(
    ("labels", "options", "distils"),
    [([0, 1], {}, True), ([1, 0], {}, False), ([0, 1], {"consistency": 0}, False)],
)
def test_a_model_that_knows_the_data_keeps_its_outputs_and_any_other_learns_the_labels(
    labels, options, distils, tmp_path
):
    network = nn.Sequential(nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.BatchNorm1d(3))
    images = np.eye(3, dtype=np.uint8)[:2, None, None].repeat(2, 1).repeat(2, 2) * 200
    options = options | {"labels": labels, "epochs": 1, "store": "lossless"}
    trained = gammacert.train(images, tmp_path / "a.safetensors", start=network, **options)
    # Nothing changes these inputs, so the model already is what its teacher asks for.
    assert (abs(trained.epochs[0].loss) < 1e-5) == distils
    assert bool(load_file(trained.path)["2.running_mean"].any()) != distils


def test_the_distillation_loss_follows_its_formula():
    plain, changed, taught = logits = torch.randn(3, 5, 4) * 3
    *ours, theirs = special.softmax(logits.numpy() / 4, axis=2)
    on_plain, on_changed = (stats.entropy(theirs, one, axis=1).mean() for one in ours)
    pair = special.softmax(logits.numpy()[:2] / 2, axis=2)
    apart = stats.entropy(pair, pair[::-1], axis=2).mean()
    expected = 16 * (0.7 * on_plain + 0.3 * on_changed) + 1.2 * 4 * apart
    assert float(distillation_loss(plain, changed, taught)) == pytest.approx(expected, rel=1e-4)


def test_sounds_and_clips_are_trained_too(tmp_path):
    sounds = [gammacert.Sound(tone(peak).T, 8000) for peak in (0.01, 0.5)]
    clips = [gammacert.Video(noise(3, 32, 32, 3, seed=seed)) for seed in (0, 1)]
    for name, data, store in (("a", sounds, "ogg"), ("b", clips, "h264:30")):
        path = tmp_path / f"{name}.safetensors"
        gammacert.train(data, path, labels=[0, 1], epochs=1, range=(0.5, 2), store=store)
        assert not gammacert.scan(path, data[:1], range=(1, 1)).errors


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"vary": {"gamma": (0.5, 2)}, "noise": 0.1}, "Choose one"),
        ({"store": "jpeg:75", "distribution": "weibull"}, "Choose one"),
        ({"vary": {"gamma": (0.5, 2)}, "range": (0.5, 2)}, "Leave out `range`"),
        ({"rounding": "floor"}, "goes with `vary`"),
        ({"store": "mp3"}, "(?i)mp3"),
    ],
)
def test_options_that_do_not_go_together_are_refused(options, message, tmp_path):
    with pytest.raises(gammacert.UsageError, match=message):
        gammacert.train(noise(2, 32, 32, 3), tmp_path / "a.safetensors", labels=[0, 1], **options)
