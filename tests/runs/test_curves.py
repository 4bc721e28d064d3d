"""Which tone curve a run or a training gets, and that it keeps it."""

import dataclasses
import json

import nibabel
import numpy as np
import pytest
import safetensors.torch

import gammacert
from gammacert import UsageError
from gammacert.models.checkpoint import read_checkpoint
from gammacert.models.weights import read_metadata
from gammacert.runs.migration import migrate

from samples import brightness, flat, save, save_dicom

EXPOSURE = {"transform": "exposure", "range": ("-1EV", "1EV"), "seed": 0}


@pytest.mark.parametrize(
    ("curve", "factor"), [(None, 1.495), ("camera:1", 1.36667), ("linear", 1.275)]
)
def test_a_proof_and_a_certificate_end_where_the_curve_reaches_mid_grey(curve, factor):
    """From level 100 to 127.5 is 1.275 (1 + h - 100/255) / (h + 0.5) times the light."""
    for end, status in ((factor - 1e-4, "proved"), (factor + 1e-4, "refuted")):
        options = EXPOSURE | {"curve": curve, "range": (0.5, end)}
        assert gammacert.prove(brightness, flat(100), **options)[0].status == status
    certified = gammacert.certify(
        brightness, flat(100), transform="exposure", curve=curve, passes=600, seed=0
    )[0]
    assert 0.95 < certified.upper * 1.35**0.5 / factor < 1.0001


def test_a_run_states_its_curve_keeps_it_and_refuses_another(tmp_path):
    first = gammacert.certify(brightness, flat(20), curve="srgb", out=tmp_path, **EXPOSURE)
    assert "as sRGB" in first.claim and "--curve srgb" in first.command_line()
    assert (
        gammacert.certify(brightness, flat(20), out=tmp_path, **EXPOSURE).records == first.records
    )
    with pytest.raises(UsageError, match=r"curve was srgb and is now camera:0\.125"):
        gammacert.certify(brightness, flat(20), curve="camera", out=tmp_path, **EXPOSURE)
    assert (
        gammacert.predict(brightness, flat(9), from_run=tmp_path).manifest.settings.curve == "srgb"
    )
    with pytest.raises(UsageError, match="another smoothed model"):
        gammacert.predict(brightness, flat(9), from_run=tmp_path, curve="camera")


def test_a_change_that_is_not_of_the_light_has_no_curve(tmp_path):
    results = gammacert.certify(brightness, flat(20), curve="srgb", out=tmp_path)
    assert results.manifest.settings.curve is None
    assert (
        gammacert.predict(brightness, flat(9), from_run=tmp_path, curve="linear")[0].prediction == 0
    )


def test_scans_are_linear_by_default(tmp_path):
    save_dicom(tmp_path / "a.dcm", np.full((8, 8), 900, np.uint16))
    volume = np.random.default_rng(0).integers(0, 99, (8, 8, 3)).astype(np.int16)
    nibabel.save(nibabel.Nifti1Image(volume, np.eye(4)), tmp_path / "a.nii")
    save(tmp_path / "a.png", flat(9)[0])
    for name, curve in (("a.dcm", "linear"), ("a.nii", "linear"), ("a.png", "camera:0.125")):
        window = (50, 100) if name == "a.nii" else None
        results = gammacert.audit(
            brightness, tmp_path / name, vary={"blur": (0, 1)}, window=window, tolerance=0.5
        )
        assert results.manifest.settings.curve == curve and results[0].status != "error"


@pytest.mark.parametrize(
    ("name", "curve"), [("exposure", "srgb"), ("gain then exposure", "srgb"), ("gamma", None)]
)
def test_a_run_that_recorded_no_curve_had_srgb(name, curve, request):
    stored = json.loads((request.path.parent / "format-1-certify/run.json").read_text())
    stored["settings"]["transform"] = name
    assert migrate(stored)["settings"].get("curve") == curve


def test_a_checkpoint_that_recorded_no_curve_keeps_srgb(tmp_path):
    for name, level in (("dark", 30), ("pale", 220)):
        save(tmp_path / "data" / name / "a.png", flat(level, side=32)[0])
    data, options = tmp_path / "data", {"transform": "exposure", "epochs": 1}
    path = gammacert.train(data, tmp_path / "a.safetensors", **options).path
    assert read_checkpoint(path).smoothing["curve"] == "camera:0.125"
    with pytest.raises(UsageError, match="augmentation differ"):
        gammacert.train(data, path, curve="srgb", **options)

    older = {k: v.replace('"curve": "camera:0.125", ', "") for k, v in read_metadata(path).items()}
    assert "curve" not in str(older)
    path.write_bytes(safetensors.torch.save(safetensors.torch.load(path.read_bytes()), older))
    model = dataclasses.replace(
        gammacert.Model(brightness), smoothing=read_checkpoint(path).smoothing
    )
    assert gammacert.predict(model, flat(9)).manifest.settings.curve == "srgb"
    assert gammacert.predict(model, flat(9), curve="linear").manifest.settings.curve == "linear"
    with pytest.raises(UsageError, match="augmentation differ"):
        gammacert.train(data, path, curve="camera", **options)
    assert len(gammacert.train(data, path, **options).epochs) == 1
    tuned = gammacert.train(data, tmp_path / "b.safetensors", start=path, **options)
    assert read_checkpoint(tuned.path).smoothing["curve"] == "srgb"


def test_a_gate_names_the_curves_of_two_runs_that_it_cannot_compare(tmp_path):
    for curve in ("srgb", "camera"):
        gammacert.prove(
            brightness,
            flat(20),
            transform="exposure",
            range=(1, 2),
            curve=curve,
            out=tmp_path / curve,
        )
    with pytest.raises(UsageError, match=r"curve srgb, and the second camera:0\.125"):
        gammacert.report(tmp_path / "srgb", tmp_path / "camera", max_worse=0)
