"""Gain before a window, and windows that do not fit, against arithmetic on the stored values."""

import json

import nibabel
import numpy as np
import pydicom
import pytest

import gammacert
from gammacert.data.files import read_file
from gammacert.data.signals import DecodeOptions
from gammacert.errors import InputError, UsageError
from gammacert.pipeline.media.registry import medium_of
from gammacert.pipeline.pipeline import Pipeline
from gammacert.pipeline.queries import Query
from gammacert.pipeline.transforms.chain import parse_vary
from gammacert.reports.pictures import previews

from samples import save, save_dicom

WINDOW = (2500, 1500)
"""It takes 1750 to black and 3249 to white."""
GAIN = {"transform": "gain", "window": WINDOW, "threshold": 0, "preprocess": {"channels": 1}}
QUICK = {"tolerance": 0.3, "seed": 0}


def in_window(values, centre=WINDOW[0], width=WINDOW[1]):
    return np.interp(values, [centre - width / 2, centre + width / 2 - 1], [0, 1])


def save_nifti(path, voxels, scale=(None, None)):
    image = nibabel.Nifti1Image(voxels, np.eye(4))
    image.header.set_slope_inter(*scale)
    nibabel.save(image, path)
    return path


def finding(batch):
    """Present from the stored value 2395, since 1750 + 0.43 * 1499 is 2394.57."""
    return batch.mean((1, 2, 3))[:, None] - 0.43


def scan_of(level, path):
    if path.suffix == ".nii":
        return save_nifti(path, np.full((4, 4, 2), level, np.int16))
    return save_dicom(path, np.full((4, 4), level, np.uint16))


def stored_case(kind, path):
    """A file, the window to give, its stored values, their limits, and what displays them."""
    stored = np.random.default_rng(0).integers(1000, 4096, (3, 6, 5))
    if kind == "nifti":
        file = save_nifti(path / "a.nii.gz", (stored.T - 2000).astype(np.int16), (2, 500))
        return file, WINDOW, stored - 2000, (-32768, 32767), lambda s: in_window(2 * s + 500)
    if kind in ("float32", "int32"):
        file = save_nifti(path / "a.nii", stored.T.astype(kind))
        return file, WINDOW, stored, (0, np.inf), in_window
    if kind == "signed":
        own = {"WindowCenter": 0, "WindowWidth": 3000}
        file = save_dicom(path / "a.dcm", (stored - 2048).astype(np.int16), **own)
        return file, None, stored - 2048, (-2048, 2047), lambda s: in_window(s, 0, 3000)
    elements, colours, picture = {}, "MONOCHROME2", in_window
    if kind == "inverted":
        colours, picture = "MONOCHROME1", lambda s: 1 - in_window(s)
    elif kind == "intercept":
        elements = {"RescaleSlope": 1, "RescaleIntercept": -300}
        picture = lambda s: in_window(s - 300)  # noqa: E731
    elif kind == "lookup":
        table = pydicom.Dataset()
        table.add_new("LUTDescriptor", "US", [4096, 0, 16])
        table.add_new("LUTData", "US", list(range(4095, -1, -1)))
        elements, picture = {"ModalityLUTSequence": [table]}, lambda s: in_window(4095 - s)
    file = save_dicom(path / "a.dcm", stored[0].astype(np.uint16), 12, colours, **elements)
    return file, WINDOW, stored[0], (0, 4095), picture


@pytest.mark.parametrize(
    "kind", ["plain", "inverted", "intercept", "lookup", "signed", "nifti", "float32", "int32"]
)
@pytest.mark.parametrize("later", [None, "gamma", lambda values, factor: values**factor])
@pytest.mark.parametrize("gain", [0.8713, 1.2371])
def test_a_copy_is_the_window_of_the_scaled_stored_values(kind, later, gain, tmp_path):
    file, window, stored, limits, picture = stored_case(kind, tmp_path)
    signal = read_file(file, DecodeOptions(window=window))
    transform, _ = parse_vary({"gain": (0.5, 2)} | ({later: (0.5, 2)} if later else {}))
    pipeline = Pipeline(medium_of(signal).preprocess, transform, rounding="nearest")
    copy = pipeline.open(signal).prepared(Query(np.array([[gain, 2] if later else gain])), 0, 1)
    scaled = (stored * gain).clip(*limits)
    expected = picture(scaled if kind == "float32" else np.rint(scaled)) ** (2 if later else 1)
    assert np.abs(copy.squeeze() - expected).max() <= 1.5 / signal.full_scale


@pytest.mark.parametrize("name", ["a.dcm", "a.nii"])
@pytest.mark.parametrize("verb", [gammacert.prove, gammacert.audit])
def test_the_border_is_where_the_stored_value_changes_the_answer(verb, name, tmp_path):
    path, border = scan_of(2500, tmp_path / name), 2394.5 / 2500
    short = verb(finding, path, range=(border + 1e-4, 1.1), **GAIN)
    past = verb(finding, path, range=(border - 1e-4, 1.1), out=tmp_path / "run", **GAIN)
    assert short[0].status in ("proved", "passed") and past[0].status == "refuted"
    assert "gain multiplies the stored values, before the window" in past.claim
    found = read_file(tmp_path / "run" / past[0].counterexample["file"])
    assert np.allclose(found.pixels / found.full_scale, in_window(2394), atol=1.3e-4)


def test_a_proof_meets_every_signed_picture_that_a_gain_can_make(tmp_path):
    stored, seen = np.array([[-2040, -301, 0, 7, 155, 2030]], np.int16), set()

    def model(batch):
        seen.update(tuple((one * 4095).round().int().ravel().tolist()) for one in batch)
        return finding(batch) + 1

    options = GAIN | {"window": (0, 4096), "range": (0.98, 1.02)}
    proof = gammacert.prove(model, save_dicom(tmp_path / "a.dcm", stored), **options)
    gains = np.random.default_rng(0).uniform(0.98, 1.02, (20_000, 1))
    made = np.rint(stored * gains).clip(-2048, 2047).astype(int) + 2048
    assert proof[0].status == "proved" and set(map(tuple, made.tolist())) <= seen


def test_a_scan_and_a_certificate_end_at_that_border_too(tmp_path):
    path = scan_of(2500, tmp_path / "a.dcm")
    assert gammacert.scan(finding, path, range=(0.9, 1.1), **GAIN)[0].lower == pytest.approx(0.96)
    # The median of the smoothing factor is the square root of 1.2.
    run, border = tmp_path / "run", 2394.57 / 2500 / 1.2**0.5
    record = gammacert.certify(finding, path, range=(0.8, 1.1), seed=0, out=run, **GAIN)[0]
    assert record.status == "uncertified"
    assert border <= gammacert.certify(finding, path, seed=0, **GAIN)[0].lower <= 0.93
    weaker = scan_of(2300, tmp_path / "b.dcm")
    assert gammacert.Smoothed(finding, from_run=run, seed=0)([weaker]) == [1]


def test_a_run_whose_gain_acted_after_the_window_is_served_so_and_never_continued(tmp_path):
    path, run = scan_of(2300, tmp_path / "a.dcm"), tmp_path / "run"
    options = {"range": (0.99, 1.01), "seed": 0, "out": run, **GAIN}
    assert gammacert.certify(finding, path, **options)[0].prediction == 1
    manifest = json.loads((run / "run.json").read_text())
    del manifest["settings"]["gain_acts"]
    (run / "run.json").write_text(json.dumps(manifest))
    # The picture is 0.367, which the median factor takes only to 0.402.
    served = gammacert.predict(finding, path, from_run=run, seed=0)
    assert served[0].prediction == 0 and "after the window" in served.claim
    with pytest.raises(UsageError, match="gain_acts was None"):
        gammacert.certify(finding, path, **options)


def test_a_run_says_where_gain_acts_only_if_an_input_has_a_window(tmp_path):
    def settings(name):
        options = {"range": (0.99, 1.01), "out": tmp_path / name, **GAIN, "window": None, **QUICK}
        results = gammacert.audit(finding, tmp_path / "data", **options)
        assert {one.status for one in results} == {"passed"}
        return json.loads((tmp_path / name / "run.json").read_text())["settings"]

    scan_of(2500, tmp_path / "data/a.dcm")
    assert settings("plain")["gain_acts"] is None
    own = {"WindowCenter": 0, "WindowWidth": 400}
    save_dicom(tmp_path / "data/b.dcm", np.full((4, 4), 100, np.int16), **own)
    assert settings("mixed")["gain_acts"] == "before the window"


def test_a_stored_stream_that_began_without_a_window_refuses_one(tmp_path):
    paths = [
        save(tmp_path / "a.png", np.zeros((4, 4), np.uint8)),
        scan_of(2500, tmp_path / "b.dcm"),
    ]
    options = {"range": (0.99, 1.01), "out": tmp_path / "run", **GAIN, **QUICK}
    results = gammacert.audit(finding, iter(paths), **options)
    assert [one.status for one in results] == ["passed", "error"]


RESIZE = {"size": [2, 2], "resampler": "bilinear", "eight_bit": False, "channels": 1}


@pytest.mark.parametrize(
    ("verb", "options", "remedy"),
    [
        (gammacert.audit, {"transform": "exposure"}, "Use gain"),
        (gammacert.audit, {"stage": "resized", "preprocess": RESIZE}, "before any resizing"),
        (gammacert.audit, {"per_channel": True, "preprocess": {"channels": 3}}, "one channel"),
        (
            gammacert.audit,
            {"transform": None, "range": None, "vary": {"gamma": (1, 2), "gain": (1, 2)}},
            "Give gain first",
        ),
        (gammacert.certify, {"method": "double-smoothing", "noise": 0.25}, "no bound"),
    ],
)
def test_what_cannot_act_before_the_window_is_refused(verb, options, remedy, tmp_path):
    with pytest.raises(UsageError, match=remedy):
        verb(finding, scan_of(2500, tmp_path / "a.dcm"), **GAIN | {"range": (0.9, 1.1)} | options)


def test_stored_floats_cannot_be_proved_under_gain(tmp_path):
    path = save_nifti(tmp_path / "a.nii", np.full((4, 4, 2), 2500, np.float32))
    with pytest.raises(UsageError, match="Store them as int16"):
        gammacert.prove(finding, path, range=(0.9, 1.1), **GAIN)


def test_a_preview_shows_the_gain_before_the_window(tmp_path):
    volume = read_file(scan_of(2500, tmp_path / "a.nii"), DecodeOptions(window=WINDOW))
    pipeline = Pipeline(medium_of(volume).preprocess, parse_vary("gain=1:2")[0])
    (shown,) = previews(pipeline, volume, [1.2])
    assert np.allclose(shown.pixels / shown.full_scale, in_window(3000), atol=1e-4)


def body(background, spread, *tissues):
    """Noisy nested cubes, of which the outermost fills 6% of the volume."""
    values = np.full((40, 40, 40), background, float)
    for half, level in zip((8, 7, 2), tissues, strict=False):
        values[(slice(20 - half, 20 + half),) * 3] = level
    return (values + np.random.default_rng(0).normal(0, spread, values.shape)).astype(np.int16)


def both_formats(values, folder):
    return save_nifti(folder / "a.nii", values), save_dicom(folder / "a.dcm", values, 16)


@pytest.mark.parametrize("window", [(40, 400), (40, 80), (400, 1800), (-600, 1500)])
@pytest.mark.parametrize("padding", [-1000, -3024])
def test_a_ct_in_air_takes_its_usual_windows(window, padding, tmp_path):
    values = body(-1000, 10, 1000, 30)
    values[:8] = padding
    for path in both_formats(values, tmp_path):
        assert read_file(path, DecodeOptions(window=window)).shape == (40, 40, 40, 1)


@pytest.mark.parametrize("window", [(40, 400), (5000, 400)])
@pytest.mark.parametrize("spread", [0, 8])
def test_a_window_that_saturates_the_tissue_is_refused_with_one_that_fits(window, spread, tmp_path):
    values = body(20, spread, 500, 600, 900)
    for path in both_formats(values, tmp_path):
        for given in (window, None):
            with pytest.raises(InputError, match=f"from {values.min()} to {values.max()}") as error:
                read_file(path, DecodeOptions(window=given))
            fit = next(tuple(map(float, one.values)) for one in error.value.mentions if one.values)
            levels = read_file(path, DecodeOptions(window=fit)).pixels
            assert (levels.min(), levels.max()) == (0, 65535)
            assert len(np.unique(levels)) == len(np.unique(values))


def test_a_slice_of_ct_that_holds_only_air_is_read(tmp_path):
    air = save_dicom(tmp_path / "a.dcm", body(-1000, 10)[0], 16)
    assert not read_file(air, DecodeOptions(window=(40, 400))).pixels.any()
