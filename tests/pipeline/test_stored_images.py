"""Guarantees about files stored as integers, from end to end."""

import json

import numpy as np
import PIL.Image
import pytest
import torch
from scipy import stats

import gammacert
from gammacert import UsageError

from samples import brightness, flat, noise, project, run
from truths import stored


def failing_on(pixels, full_scale=255):
    bad = torch.tensor(np.atleast_3d(pixels).astype(np.int64)).permute(2, 0, 1)

    def model(batch):
        hit = ((batch * full_scale).round() == bad).flatten(1).all(1).float()
        return torch.stack([1 - hit, hit], 1)

    return model


@pytest.mark.parametrize(("bits", "channels"), [(8, 3), (12, 1), (16, 1), (12, 3)])
def test_the_one_bad_image_is_found_saved_and_reproduces(bits, channels, tmp_path):
    top, kind = 2**bits - 1, np.uint8 if bits == 8 else np.uint16
    pixels = np.random.default_rng(bits).integers(top, size=(2, 2, channels)).astype(kind)
    bad = stored(pixels, 1.02345, full_scale=top)
    model, options = failing_on(bad, top), {"bits": bits if bits > 8 else None}
    record = gammacert.prove(model, pixels, range=(0.95, 1.05), out=tmp_path, **options)[0]
    file = tmp_path / record.counterexample["file"]
    saved = np.load(file) if file.suffix == ".npy" else np.atleast_3d(PIL.Image.open(file))
    assert record.status == "refuted" and np.array_equal(saved, bad)
    assert np.array_equal(stored(pixels, record.counterexample["factor"], full_scale=top), bad)
    assert 1 < record.upper < 1.02345
    assert gammacert.scan(model, file, range=(1, 1), **options)[0].plain_prediction == 1


def test_a_proof_ends_where_rounding_changes_the_answer():
    edge = np.log(127.5 / 255) / np.log(150 / 255)
    proved, refuted = (
        gammacert.prove(brightness, flat(150), range=(0.5, edge + by))[0] for by in (-1e-9, 1e-9)
    )
    assert (proved.status, refuted.status) == ("proved", "refuted")
    assert proved.least_margin == pytest.approx(2 * (128 / 255 - 0.5), rel=1e-4)


def test_a_near_tie_is_settled_by_the_model_alone():
    def model(batch):
        tied = (batch[:, 0, 0, 0] * 255).round() == 141
        ahead = 1e-6 if len(batch) > 1 else -1e-6
        return torch.stack([torch.where(tied, ahead, 1.0), torch.zeros(len(batch))], 1)

    assert gammacert.prove(model, flat(150), range=(0.8, 1.2))[0].status == "refuted"


def test_a_random_model_and_float_images_are_refused():
    with pytest.raises(UsageError, match="same twice"):
        gammacert.prove(lambda b: brightness(b) + torch.rand(len(b), 2) / 99, flat(9), range=(1, 2))
    with pytest.raises(UsageError, match="uint8"):
        gammacert.prove(brightness, flat(9) / 255, range=(1, 2))


def test_the_cost_is_printed_before_a_proof(tmp_path):
    done = run("prove", *project(tmp_path), "--range", 0.5, 2)
    levels = [5, 110, 150, 250]
    tables = 4 + (stored(levels, 0.5) - stored(levels, 2)).sum()
    assert f"up to {tables} passes" in done.stderr and "2 proved" in done.stdout


def test_a_scan_of_stored_images_sees_the_rounding(tmp_path):
    model = failing_on(stored(flat(150)[0], 1.1, "floor"))
    record = gammacert.scan(
        model, flat(150), range=(0.5, 2), step=0.1, rounding="floor", out=tmp_path
    )[0]
    assert record.counterexample["factor"] == 1.1 and record.counterexample["file"].endswith(".png")


@pytest.mark.parametrize("resampler", ["bilinear", "lanczos"])
def test_rescaling_tries_every_size_as_pillow_makes_it(resampler, tmp_path):
    pixels, kind = noise(9, 14, 3), PIL.Image.Resampling[resampler.upper()]
    bad = np.asarray(PIL.Image.fromarray(pixels).resize((11, 7), kind).resize((14, 9), kind))
    options = {"transform": f"rescale:{resampler}"}
    found = gammacert.prove(failing_on(bad), pixels, range=(0.5, 2), out=tmp_path, **options)[0]
    assert [round(side * found.counterexample["factor"]) for side in (9, 14)] == [7, 11]
    assert (
        gammacert.prove(failing_on(bad), pixels, range=(0.83, 2), **options)[0].status == "proved"
    )


def test_double_smoothing_holds_on_files_that_were_really_stored(tmp_path):
    options = {"method": "double-smoothing", "noise": 0.25, "range": (0.7, 1.4)}
    results = gammacert.certify(brightness, flat(40, 220, 135), out=tmp_path, **options, seed=0)
    assert [record.status for record in results] == ["certified", "certified", "uncertified"]
    assert "rounded once by `nearest`" in results.claim
    attacked = np.concatenate([stored(flat(40, 220), f) for f in (0.7, 1.4)]).astype(np.uint8)
    served = gammacert.predict(brightness, attacked, from_run=tmp_path, seed=0)
    assert [record.prediction for record in served] == [0, 1, 0, 1]
    assert "Gaussian noise of 0.25" in served.claim


def test_noise_is_gaussian_fresh_for_each_pass_and_independent_of_batching():
    def noises(batch_size):
        seen = []

        def model(batch):
            seen.extend(batch - 1)
            return brightness(batch)

        gammacert.predict(model, flat(255), noise=0.2, batch_size=batch_size, seed=0)
        return torch.stack([one for one in seen if one.max() > 0]).numpy()

    found = noises(64)
    assert np.array_equal(found, noises(5)) and len(np.unique(found[:, 0, 0, 0])) == len(found)
    assert stats.kstest(found.ravel(), stats.norm(0, 0.2).cdf).pvalue > 0.001


def test_the_distributional_accountings_never_certify():
    images, options = (
        flat(*[230] * 20),
        {"method": "double-smoothing", "noise": 0.25, "range": (0.9, 1.1)},
    )
    paper = gammacert.certify(brightness, images, accounting="paper", **options, seed=0)
    sound = gammacert.certify(brightness, images, accounting="data-set", **options, seed=0)
    assert {record.status for record in [*paper, *sound]} == {"estimated"}
    assert paper.claim.startswith("No guarantee") and "Certified" not in str(paper)
    assert sound.summary()["data_set_bound"] == pytest.approx(1 - 0.01 / 0.1 - 1 / 20)


def test_the_estimated_error_covers_what_it_says(tmp_path):
    images, rng = noise(30, 6, 6, 3) // 2, np.random.default_rng(1)
    np.savez(tmp_path / "data.npz", x=images)
    done = run(
        "conversion-error", tmp_path / "data.npz", "--range", 0.8, 1.25, "--json", "--out", tmp_path
    )
    attacks = np.linspace(0.8, 1.25, 200)[:, None]
    errors = [
        np.linalg.norm(
            (stored(x, attacks) / 255) ** beta - (x / 255) ** (beta * attacks), axis=1
        ).max()
        for x, beta in zip(
            rng.choice(images.reshape(30, -1), 1500), rng.rayleigh(0.84932, 1500), strict=True
        )
    ]
    assert 0.89 < np.mean(np.array(errors) <= json.loads(done.stdout)["error"]) < 0.95
    assert PIL.Image.open(tmp_path / "conversion-error.png").width > 500


def test_rescaling_a_flat_image_has_no_error_and_noise_has_much():
    options = {"range": (0.5, 2), "transform": "rescale", "samples": 50}
    assert gammacert.conversion_error(flat(77, side=8), **options, seed=0).bound == 0
    assert gammacert.conversion_error(noise(1, 8, 8, 3), **options, seed=0).bound > 1
    with pytest.raises(UsageError, match="needs from"):
        gammacert.conversion_error(flat(77), range=(0.5, 2), samples=10, seed=0)


def test_batching_that_moves_the_weakest_margin_voids_the_proof():
    def model(batch):
        weakest = (batch[:, :1, 0, 0] * 255).round() == 134
        return brightness(batch) / (1 + weakest * (len(batch) > 1))

    record = gammacert.prove(model, flat(150), range=(0.9, 1.214))[0]
    assert (record.status, record.interval) == ("error", None)


def test_a_grey_picture_is_smoothed_alike_however_it_is_stored():
    grey = PIL.Image.fromarray(noise(4, 4) // 3)
    options = {"method": "double-smoothing", "noise": 0.25, "range": (0.8, 1.25)}

    def model(batch):
        return brightness((batch[:, :1] - batch[:, 1:2]).abs() * 3)

    stored_grey, stored_rgb = (
        gammacert.certify(model, form, **options, seed=0) for form in (grey, grey.convert("RGB"))
    )
    assert stored_grey.records == stored_rgb.records and stored_grey[0].prediction == 1
