"""Volumes, against nibabel's and pydicom's own values and hand arithmetic."""

import tracemalloc

import nibabel
import numpy as np
import onnx
import pydicom
import pytest
import torch

import gammacert
from gammacert.data.files import read_file
from gammacert.data.signals import DecodeOptions
from gammacert.errors import UsageError

from samples import brightness, flips_at, noise, save_dicom

AFFINE = np.diag([-0.7, 0.7, 2.5, 1])


def save_nifti(path, voxels, kind=nibabel.Nifti1Image, scale=(None, None), **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    image = kind(voxels, AFFINE, **options)
    image.header.set_slope_inter(*scale)
    nibabel.save(image, path)
    return path


def in_window(values, centre, width):
    return np.interp(values, [centre - width / 2, centre + width / 2 - 1], [0, 1])


def brightness_in_3d(batch):
    excess = batch.mean((1, 2, 3, 4)) - 0.5
    return torch.stack([-excess, excess], 1)


@pytest.mark.parametrize("name", ["a.nii", "b.NII.GZ"])
@pytest.mark.parametrize("kind", [nibabel.Nifti1Image, nibabel.Nifti2Image])
def test_a_window_acts_on_nibabels_scaled_values(name, kind, tmp_path):
    stored = noise(5, 4, 3).astype(np.int16) * 8 - 500
    path = save_nifti(tmp_path / name, stored, kind, scale=(0.5, -100))
    values = nibabel.load(path).get_fdata()
    assert np.array_equal(values, stored * 0.5 - 100)
    volume = read_file(path, DecodeOptions(window=(40, 400)))
    assert volume.shape == (3, 4, 5, 1) and volume.full_scale == 65535
    assert np.abs(volume.pixels[..., 0] - 65535 * in_window(values.T, 40, 400)).max() <= 0.5001


@pytest.mark.parametrize(
    "voxels",
    [noise(5, 4, 3), noise(5, 4, 3, 1).astype(">u2") * 200, noise(5, 4, 3) / 255, noise(5, 4)],
)
def test_unsigned_and_unit_values_need_no_window(voxels, tmp_path):
    path = save_nifti(tmp_path / "a.nii", voxels, header=nibabel.Nifti1Header(endianness=">"))
    nibabel.save(
        nibabel.Nifti1Image(voxels, AFFINE, nibabel.load(path).header, dtype=voxels.dtype), path
    )
    assert np.array_equal(read_file(path).pixels.squeeze(), voxels.squeeze().T)


@pytest.mark.parametrize(
    ("voxels", "message"),
    [
        (np.full((2, 2, 2), -900, np.int16), r"window=\(-?\d"),
        (np.full((2, 2, 2), 3.5, np.float32), r"window=\(-?\d"),
        (np.full((2, 2, 2), np.nan, np.float32), "NaN"),
        (noise(2, 2, 2, 3), "Several sequences.*not supported"),
    ],
)
def test_a_volume_without_a_scale_or_with_a_fourth_axis_is_refused(voxels, message, tmp_path):
    with pytest.raises(UsageError, match=message):
        read_file(save_nifti(tmp_path / "a.nii", voxels))


def holding(**elements):
    dataset = pydicom.Dataset()
    dataset.update(elements)
    return dataset


def test_each_dicom_frame_has_its_own_rescale(tmp_path):
    stored, scales = noise(3, 4, 5).astype(np.uint16) * 8, [(1, -1024), (0.5, -300), (2, -2000)]
    groups = [
        holding(PixelValueTransformationSequence=[holding(RescaleSlope=s, RescaleIntercept=i)])
        for s, i in scales
    ]
    shared = holding(FrameVOILUTSequence=[holding(WindowCenter=100, WindowWidth=900)])
    path = save_dicom(
        tmp_path / "a.dcm",
        stored,
        PerFrameFunctionalGroupsSequence=groups,
        SharedFunctionalGroupsSequence=[shared],
    )
    frames = zip(pydicom.dcmread(path).pixel_array, scales, strict=True)
    units = np.array([frame * float(slope) + intercept for frame, (slope, intercept) in frames])
    for given, used in ((None, (100, 900)), ((40, 400), (40, 400))):
        levels = read_file(path, DecodeOptions(window=given)).pixels[..., 0]
        assert np.abs(levels - 4095 * in_window(units, *used)).max() <= 0.5001


def test_dicom_frames_in_colour_are_pydicoms(tmp_path):
    path = save_dicom(tmp_path / "a.dcm", noise(2, 4, 5, 3), 8, "RGB")
    assert np.array_equal(read_file(path).pixels, pydicom.dcmread(path).pixel_array)
    found = gammacert.scan(brightness, path, range=(0.5, 2), step=0.5, out=tmp_path / "run")
    stored = read_file(tmp_path / "run" / found[0].counterexample["file"]).pixels
    assert np.allclose(stored, (noise(2, 4, 5, 3) / 255) ** found[0].counterexample["factor"])


@pytest.mark.parametrize("model", [brightness, brightness_in_3d])
def test_a_volume_is_proved_just_short_of_its_border_and_refuted_past_it(model, tmp_path):
    for slices in (3, 70):
        save_nifti(tmp_path / f"data/{slices}.nii.gz", np.full((4, 5, slices), 150, np.uint8))
    border = np.log(127.5 / 255) / np.log(150 / 255)
    short = gammacert.prove(model, tmp_path / "data", range=(1, border - 1e-3))
    past = gammacert.prove(model, tmp_path / "data", range=(1, border + 1e-3), out=tmp_path / "run")
    assert [one.status for one in (*short, *past)] == ["proved"] * 2 + ["refuted"] * 2
    found = nibabel.load(tmp_path / "run" / past[1].counterexample["file"])
    assert np.array_equal(found.get_fdata(), np.full((4, 5, 70), 127))
    assert np.allclose(found.affine, AFFINE) and "all slices of the volume" in past.claim


@pytest.mark.parametrize("dtype", [np.int16, np.float32])
def test_a_network_of_images_gets_every_slice_in_batches(dtype, tmp_path):
    units, seen = (noise(6, 5, 11).astype(int) * 2 - 200).astype(dtype), []

    def model(batch):
        seen.append(batch.clone())
        return brightness(batch + 1)

    options = {"range": (1, 2), "step": 1, "window": (40, 400), "batch_size": 4}
    results = gammacert.scan(model, save_nifti(tmp_path / "a.nii", units), **options)
    assert [len(batch) for batch in seen[-3:]] == [4, 4, 3] and "[40.0, 400.0]" in results.claim
    assert np.allclose(torch.cat(seen[-3:])[:, 0], in_window(units.T, 40, 400) ** 2, atol=2e-5)


@pytest.mark.parametrize("levels", [noise(6, 5, 4), noise(6, 5, 4) / 255])
def test_a_3d_network_gets_depth_height_width_and_one_mean_for_contrast(levels, tmp_path):
    network, seen = torch.nn.Conv3d(1, 2, 1), []

    def model(batch):
        seen.extend(batch.clone())
        return network(batch).mean((2, 3, 4)) + torch.tensor([0, 9])

    path, shares = save_nifti(tmp_path / "a.nii", levels), noise(6, 5, 4).T / 255
    gammacert.scan(model, path, transform="contrast:mean", range=(0.5, 1), step=0.5)
    assert np.allclose(seen[-1], (shares[None] + shares.mean()) / 2, atol=1e-6)


def test_each_slice_is_resized_and_a_stored_run_serves_volumes(tmp_path):
    def small(batch):
        assert batch.shape[1:] == (3, 4, 4)
        return brightness(batch)

    path = save_nifti(tmp_path / "data/a.nii", np.full((9, 7, 3), 200, np.uint8))
    steps = {"size": [4, 4], "resampler": "bilinear"}
    for stage in ("original", "resized"):
        options = {"preprocess": steps, "stage": stage, "out": tmp_path / stage, "seed": 0}
        record = gammacert.certify(small, path.parent, range=(0.8, 1.25), **options)[0]
        assert record.prediction == 1 and 1.25 <= record.upper < flips_at(200)
        assert gammacert.Smoothed(small, from_run=tmp_path / stage, seed=0)([path]) == [1]


def test_slice_by_slice_a_volume_is_never_held_in_floating_point(tmp_path):
    voxels = np.full((64, 64, 1000), 300, np.int16)
    path, options = save_nifti(tmp_path / "a.nii.gz", voxels), {"window": (40, 400), "step": 1}
    gammacert.scan(brightness, save_nifti(tmp_path / "b.nii", voxels[..., :2]), **options)
    tracemalloc.start()
    try:
        assert gammacert.scan(brightness, path, range=(1, 2), **options)[0].status == "observed"
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 2.5 * voxels.nbytes


@pytest.mark.parametrize("second", ["gain", lambda values, factor: values * factor])
def test_an_audits_counterexample_is_the_volume_under_both_changes(second, tmp_path):
    levels = noise(6, 5, 4).astype(np.uint16) * 100 + 25_000
    options = {"vary": {"gamma": (0.9, 1.1), second: (0.5, 1)}, "seed": 0, "out": tmp_path / "run"}
    found = gammacert.audit(brightness, save_nifti(tmp_path / "a.nii", levels), **options)[0]
    gamma, gain = found.counterexample["factor"].values()
    stored = nibabel.load(tmp_path / "run" / found.counterexample["file"]).get_fdata()
    assert np.array_equal(stored, np.rint(65535 * (levels / 65535) ** gamma * gain))
    assert stored.mean() < 65535 / 2 < levels.mean()


def takes_three(batch):
    return torch.nn.functional.conv3d(batch, torch.ones(2, 3, 1, 1, 1)).mean((2, 3, 4)) * SIGNS


SIGNS = torch.tensor([-1, 1])
QUICK = {"range": (0.9, 1.1), "tolerance": 0.5, "seed": 0}


@pytest.mark.parametrize("names", [("a_0000", "a_0001", "a_0002"), ("b_t1", "b_t1ce", "b_flair")])
@pytest.mark.parametrize(
    ("model", "steps"),
    [
        (takes_three, None),
        (takes_three, {"channels": 3, "layout": "ncdhw"}),
        (brightness, {"channels": 3}),
    ],
)
def test_the_sequences_of_a_case_are_never_copied_to_all_channels(names, model, steps, tmp_path):
    for name in names:
        save_nifti(tmp_path / f"{name}.nii.gz", noise(4, 4, 4))
    with pytest.raises(UsageError, match="Several sequences or modalities are not supported"):
        gammacert.audit(model, tmp_path, preprocess=steps, **QUICK)


def test_a_3d_network_gets_grey_three_times_only_if_the_user_says_so(tmp_path):
    for name in ("case_0001", "case_0004"):
        save_nifti(tmp_path / f"data/{name}.nii.gz", noise(4, 4, 4))
    helper, real = onnx.helper, onnx.TensorProto.FLOAT
    graph = helper.make_graph(
        [helper.make_node("ReduceMean", ["x"], ["y"], axes=[1, 2, 3, 4], keepdims=0)],
        "mean",
        [helper.make_tensor_value_info("x", real, ["n", 3, 4, 4, 4])],
        [helper.make_tensor_value_info("y", real, ["n"])],
    )
    exported = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 13)], ir_version=8)
    onnx.save(exported, tmp_path / "m.onnx")
    for model, more in ((takes_three, {}), (tmp_path / "m.onnx", {"threshold": 0.1})):
        with pytest.raises(UsageError, match="channels"):
            gammacert.audit(model, tmp_path / "data", **QUICK, **more)
        said = gammacert.audit(
            model, tmp_path / "data", preprocess={"channels": 3}, **QUICK, **more
        )
        assert [one.status for one in said] == ["passed"] * 2


@pytest.mark.parametrize(
    "array", [noise(6, 5, 4), noise(1, 6, 5, 4), noise(2, 1, 6, 5, 4), np.ones((6, 5, 4), np.int16)]
)
def test_a_volume_in_an_array_is_pointed_to_nifti(array):
    with pytest.raises(UsageError, match="NIfTI"):
        gammacert.audit(brightness_in_3d, array, preprocess={"layout": "ncdhw"}, **QUICK)


@pytest.mark.parametrize("name", ["b.nrrd", "b.mha", "b.mhd", "b"])
def test_a_volume_in_another_format_is_an_error_that_names_nifti(name, tmp_path):
    save_nifti(tmp_path / "a.nii", np.full((4, 4, 4), 250, np.uint8))
    (tmp_path / name).write_bytes(b"ObjectType = Image\n" if ".mh" in name else b"NRRD0004\n")
    results = gammacert.audit(brightness, tmp_path, **QUICK)
    assert [one.status for one in results] == ["passed", "error"] and "NIfTI" in results[1].reason


def bright_pixels(batch):
    return torch.cat([0.5 - batch, batch - 0.5], 1)


def box_if_bright(batch):
    box, label = torch.tensor([[0.0, 0, 2, 2]]), torch.tensor([1])
    return [{"boxes": box, "labels": label, "scores": one.amax().view(1) ** 8} for one in batch]


@pytest.mark.parametrize(
    ("model", "task", "lost_below", "layout"),
    [
        (bright_pixels, "segmentation", 0.5, "nchw"),
        (bright_pixels, "segmentation", 0.5, "ncdhw"),
        (box_if_bright, "detection", 0.5**0.125, "nchw"),
    ],
)
def test_what_is_lost_in_one_slice_refutes_the_volume(model, task, lost_below, layout, tmp_path):
    voxels = np.zeros((16, 16, 9), np.uint8)
    voxels[:8, :8, 7] = 240
    path, border = save_nifti(tmp_path / "a.nii", voxels), 255 * lost_below / 240
    options = {"task": task, "transform": "gain", "preprocess": {"layout": layout}, "batch_size": 4}
    short = gammacert.prove(model, path, range=(border + 0.01, 1), **options)
    past = gammacert.prove(model, path, range=(border - 0.01, 1), out=tmp_path / "run", **options)
    assert (short[0].status, past[0].status) == ("proved", "refuted")
    assert ("frames or slices" in past.claim or "each frame" in past.claim) == (layout == "nchw")
