"""Boxes and masks are drawn where the object is, whatever the resize and the crop."""

import base64
import io

import nibabel
import numpy as np
import PIL.Image
import pytest
import torch

import gammacert
from gammacert.reports.drawing import CHANGED, KEPT, SIDE
from gammacert.reports.pictures import read_pictures

from samples import save


def scene():
    """On black, a white object that always stays, and a grey one that darkening hides."""
    pixels = np.zeros((80, 160, 3), np.uint8)
    pixels[20:40, 50:70], pixels[48:68, 88:108] = 255, 140
    return pixels


def detector(batch):
    """In each half of the image, a box round whatever is brighter than one half."""
    found = []
    for image in batch:
        middle, boxes = image.shape[2] // 2, []
        for left in (0, middle):
            ys, xs = (image[0, :, left : left + middle] > 0.5).nonzero().T
            if len(xs):
                boxes.append([left + xs.min(), ys.min(), left + xs.max() + 1, ys.max() + 1])
        scores, labels = torch.full([len(boxes)], 0.9), torch.zeros(len(boxes))
        found.append({"boxes": torch.tensor(boxes), "scores": scores, "labels": labels})
    return found


def segmenter(batch):
    return torch.cat([1 - batch[:, :1], batch[:, :1]], 1)


def pair(model, data, folder, span=(1, 2), **options):
    results = gammacert.audit(model, data, range=span, seed=0, out=folder / "run", **options)
    (shown,) = read_pictures(results.folder).values()
    assert shown["changed"] in (results.folder / "report.html").read_text()
    files = (io.BytesIO(base64.b64decode(shown[side])) for side in ("original", "changed"))
    return [np.asarray(PIL.Image.open(file)) for file in files]


def where(picture, colour):
    return (picture == colour).all(2)


def lower_right(marked):
    """The corner that no tag covers."""
    rows = np.flatnonzero(marked.any(1))
    return np.flatnonzero(marked[rows[-1]])[-1], rows[-1]


def padded(image):
    return torch.nn.functional.pad(image, (0, 0, 40, 40))


@pytest.mark.parametrize(
    ("model", "options", "white", "grey"),
    [
        (detector, {}, (70 / 160, 40 / 160), (108 / 160, 68 / 160)),
        (gammacert.Model(detector, padded), {}, (70 / 160, 80 / 160), (108 / 160, 108 / 160)),
        (detector, {"stage": "original"}, (30 / 80, 40 / 80), (68 / 80, 68 / 80)),
        (detector, {"stage": "resized"}, (30 / 80, 40 / 80), (68 / 80, 68 / 80)),
    ],
)
def test_a_lost_box_is_marked_in_its_place(model, options, white, grey, tmp_path):
    if options:
        options = options | {"preprocess": {"size": 40, "resampler": "nearest", "crop": 40}}
    data = save(tmp_path / "a.png", scene())
    original, changed = pair(model, data, tmp_path, task="detection", **options)
    for picture in (original, changed):
        assert lower_right(where(picture, CHANGED)) == pytest.approx(np.array(grey) * SIDE, abs=1)
        assert lower_right(where(picture, KEPT)) == pytest.approx(np.array(white) * SIDE, abs=1)
    assert where(original, CHANGED).sum() > 3 * where(changed, CHANGED).sum()
    inside = tuple((np.array(grey[::-1]) * SIDE - 20).astype(int))
    assert original[inside][0] == 140 and changed[inside][0] < 128


@pytest.mark.parametrize("stage", ["original", "resized"])
def test_boxes_and_masks_lie_on_their_objects_in_a_letterbox(stage, tmp_path):
    """Halved, the scene is 40 rows high, and lies 20 rows down in a square of 80."""
    data, grey = save(tmp_path / "a.png", scene()), np.array([44, 44, 54, 54]) * SIDE / 80
    steps = {"size": 80, "resampler": "opencv-area", "letterbox": True}
    options = {"preprocess": steps, "stage": stage}
    original, _ = pair(detector, data, tmp_path / "boxes", task="detection", **options)
    assert lower_right(where(original, CHANGED)) == pytest.approx(grey[2:], abs=1)
    assert original[274, 274, 0] == 140 and original[-1, -1, 0] == 114
    _, changed = pair(segmenter, data, tmp_path / "masks", task="segmentation", **options)
    ys, xs = where(changed, CHANGED)[20:].nonzero()
    assert [xs.min(), ys.min() + 20, xs.max(), ys.max() + 20] == pytest.approx(grey, abs=1.5)


def test_a_new_box_is_bold_on_the_changed_picture(tmp_path):
    data = save(tmp_path / "a.png", np.where(scene() == 140, np.uint8(110), scene()))
    original, changed = pair(detector, data, tmp_path, (0.5, 1), task="detection")
    assert where(changed, CHANGED).sum() > 3 * where(original, CHANGED).sum() > 0


def test_the_pixels_whose_class_changed_are_marked(tmp_path):
    data = save(tmp_path / "a.png", scene())
    original, changed = pair(segmenter, data, tmp_path, task="segmentation")
    ys, xs = where(changed, CHANGED)[20:].nonzero()
    corners = np.array([xs.min(), ys.min() + 20, xs.max(), ys.max() + 20])
    assert corners == pytest.approx(np.array([88, 48, 108, 68]) * SIDE / 160, abs=1.5)
    assert not where(original, CHANGED).any()
    assert len(set(original[160, 270])) == 3 and not original[200, 400].any()


@pytest.mark.parametrize(("model", "task"), [(detector, "detection"), (segmenter, "segmentation")])
def test_a_volume_is_shown_at_the_slice_that_changed(model, task, tmp_path):
    voxels = np.zeros((16, 16, 7), np.uint8)
    voxels[4:12, 4:12, 5] = 140
    nibabel.save(nibabel.Nifti1Image(voxels, np.eye(4)), tmp_path / "a.nii")
    original, changed = pair(model, tmp_path / "a.nii", tmp_path, task=task)
    assert original[SIDE // 2, SIDE // 2 + 30].any() and where(changed, CHANGED)[20:].any()


def test_an_embedding_is_shown_large_and_unmarked(tmp_path):
    data = save(tmp_path / "a.png", scene())
    options = {"task": "embedding", "cosine": 0.999}
    original, changed = pair(torch.nn.Flatten(), data, tmp_path, **options)
    assert original.shape == (SIDE // 2, SIDE, 3) and original[160, 270, 0] == 140
    assert (changed == changed[..., :1]).all() and changed[160, 270, 0] < 140
