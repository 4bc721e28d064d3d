"""OpenCV's resizes and the letterbox. OpenCV and Pillow, called directly, are the reference."""

import io

import cv2
import numpy as np
import PIL.Image
import PIL.ImageOps
import pytest
import torch

import gammacert
from gammacert import UsageError
from gammacert.data.signals import Image
from gammacert.engine.device_renderer import DeviceRenderer
from gammacert.engine.renderer import Piece
from gammacert.pipeline.pipeline import Pipeline
from gammacert.pipeline.preprocessing import Preprocess, overridden, read_settings
from gammacert.pipeline.queries import Query
from gammacert.pipeline.transforms.gamma import Gamma

from samples import brightness, noise

CPU = torch.device("cpu")
FLAGS = {
    "opencv-nearest": cv2.INTER_NEAREST,
    "opencv-nearest-exact": cv2.INTER_NEAREST_EXACT,
    "opencv-linear": cv2.INTER_LINEAR,
    "opencv-linear-exact": cv2.INTER_LINEAR_EXACT,
    "opencv-cubic": cv2.INTER_CUBIC,
    "opencv-area": cv2.INTER_AREA,
    "opencv-lanczos4": cv2.INTER_LANCZOS4,
}
LINEAR = {"size": 16, "resampler": "opencv-linear"}
LETTERBOX = LINEAR | {"letterbox": True}


def pipeline_for(settings):
    return Pipeline(overridden(Preprocess(), read_settings(settings)), Gamma())


def prepared(pixels, settings, full_scale=255, factor=1):
    """The network's input, with its channels last."""
    batch = pipeline_for(settings).batch_at(Image(pixels, full_scale), CPU, factor)
    return batch[0].permute(1, 2, 0).numpy()


def shares(levels):
    return np.atleast_3d(levels) / np.float32(255)


def seen_by_the_model(verb, pixels, settings, **options):
    seen = set()

    def model(batch):
        seen.update(one.permute(1, 2, 0).numpy().tobytes() for one in batch)
        return brightness(batch)

    assert not verb(model, pixels[None], preprocess=settings, **options).errors
    return seen


@pytest.mark.parametrize("resampler", FLAGS)
@pytest.mark.parametrize("channels", [1, 3])
@pytest.mark.parametrize("size", [(17, 23), (20, 31), (90, 75)])
@pytest.mark.parametrize(
    ("kind", "full_scale", "eight_bit"),
    [
        (np.uint8, 255, True),
        (np.uint8, 255, False),
        (np.uint16, 65535, True),
        (np.uint16, 65535, False),
        (np.float32, 1, True),
        (np.float32, 1, False),
    ],
)
def test_a_resize_equals_opencv_bit_for_bit(resampler, channels, size, kind, full_scale, eight_bit):
    pixels = (np.random.default_rng(0).random((40, 62, channels)) * full_scale).astype(kind)
    changed = (pixels.astype(float) / full_scale) ** 2
    given = np.rint(changed * 255).astype(np.uint8) if eight_bit else changed.astype(np.float32)
    wanted = np.atleast_3d(cv2.resize(given, size[::-1], interpolation=FLAGS[resampler]))
    settings = {"size": list(size), "resampler": resampler, "eight_bit": eight_bit}
    found = prepared(pixels, settings, full_scale, factor=2)
    assert np.array_equal(found, shares(wanted) if eight_bit else wanted)


@pytest.mark.parametrize("resampler", FLAGS)
def test_grey_for_a_colour_model_and_bgr_equal_resizing_what_imread_gives(resampler):
    settings, pixels = {"size": [19, 27], "resampler": resampler, "channels": 3}, noise(40, 62, 3)
    for ours, read in ((pixels, pixels[..., ::-1]), (pixels[..., :1], pixels[..., [0, 0, 0]])):
        wanted = cv2.resize(read, (27, 19), interpolation=FLAGS[resampler])[..., ::-1]
        assert np.array_equal(prepared(ours, settings), shares(wanted))


def test_a_short_side_is_resized_and_then_cropped_or_padded():
    pixels = noise(40, 62, 3)
    small = cv2.resize(pixels, (24, 16))
    assert np.array_equal(prepared(pixels, LINEAR | {"crop": 12}), shares(small[2:14, 6:18]))
    padded = np.pad(small[:, 2:22], [(2, 2), (0, 0), (0, 0)])
    assert np.array_equal(prepared(pixels, LINEAR | {"crop": 20}), shares(padded))


@pytest.mark.parametrize("channels", [1, 3])
@pytest.mark.parametrize(
    ("source", "size", "inner", "borders"),
    [
        ((375, 500), 640, (480, 640), (80, 80, 0, 0)),
        ((100, 33), 64, (64, 21), (0, 0, 21, 22)),
        ((50, 50), [20, 31], (20, 20), (0, 0, 5, 6)),
        ((1, 300), 16, (1, 16), (7, 8, 0, 0)),
        ((16, 16), 16, (16, 16), (0, 0, 0, 0)),
    ],
)
def test_a_letterbox_equals_a_resize_with_borders(source, size, inner, borders, channels):
    def boxed(values, grey):
        small = cv2.resize(values, inner[::-1])
        return cv2.copyMakeBorder(small, *borders, cv2.BORDER_CONSTANT, value=[grey] * 3)

    pixels, settings = noise(*source, channels), LETTERBOX | {"size": size}
    assert np.array_equal(prepared(pixels, settings), shares(boxed(pixels, 114)))
    deep = prepared(pixels, settings | {"eight_bit": False, "fill": 51})
    assert np.array_equal(deep, np.atleast_3d(boxed(np.float32(pixels / 255), 0.2)))


def test_a_letterbox_takes_pillows_filters_too():
    pixels, settings = noise(20, 40, 3), LETTERBOX | {"resampler": "bicubic", "fill": 0}
    wanted = PIL.ImageOps.pad(PIL.Image.fromarray(pixels), (16, 16), PIL.Image.Resampling.BICUBIC)
    assert np.array_equal(prepared(pixels, settings), shares(np.asarray(wanted)))


@pytest.mark.parametrize("settings", [LINEAR, LETTERBOX, LETTERBOX | {"resampler": "bilinear"}])
def test_the_device_leaves_them_to_the_host(settings):
    pipeline, pixels = pipeline_for(settings), noise(40, 62, 3)
    piece = Piece(pipeline.open(Image(pixels, 255)), Query(np.array([2.0])), 0, 1)
    renderer = DeviceRenderer(pipeline, CPU)
    (found,) = renderer.render([piece])
    assert not renderer.takes(piece) and renderer.shape(piece.source) == found.shape
    assert np.array_equal(found.permute(1, 2, 0), prepared(pixels, settings, factor=2))


def test_a_proof_runs_every_image_that_a_server_could_get_and_leaves_the_borders_alone():
    pixels = noise(20, 40, 3) // 64 * 20 + 170
    seen = seen_by_the_model(gammacert.prove, pixels, LETTERBOX, range=(0.9, 1.1))
    for gamma in np.linspace(0.9, 1.1, 500):
        small = cv2.resize(np.rint(255 * (pixels / 255) ** gamma).astype(np.uint8), (16, 8))
        served = np.pad(small, [(4, 4), (0, 0), (0, 0)], constant_values=114)
        assert shares(served).tobytes() in seen


def test_a_stored_jpeg_is_resized_by_opencv():
    pixels, file = noise(20, 40, 3), io.BytesIO()
    PIL.Image.fromarray(pixels).save(file, "JPEG", quality=80)
    wanted = cv2.resize(np.asarray(PIL.Image.open(file)), (32, 16))
    seen = seen_by_the_model(gammacert.prove, pixels, LINEAR, range=(1, 1), store="jpeg:80")
    assert shares(wanted).tobytes() in seen


@pytest.mark.parametrize(
    "other",
    [{"resampler": "bilinear"}, {"resampler": "opencv-area"}, {"fill": 0}, {"letterbox": False}],
)
def test_a_run_resumes_only_with_the_same_resize(other, tmp_path):
    """The model ignores its input, so only the description can tell the resizes apart."""
    model = gammacert.Model(lambda batch: torch.tensor([[0.0, 1]] * len(batch)), source="1")
    data, options = noise(1, 16, 16, 3), {"range": (1, 1), "out": tmp_path / "run"}
    for _ in range(2):
        gammacert.prove(model, data, preprocess=LETTERBOX, **options)
    with pytest.raises(UsageError, match="its preprocessing has changed"):
        gammacert.prove(model, data, preprocess=LETTERBOX | other, **options)


@pytest.mark.parametrize("settings", [LINEAR | {"crop": 12}, LETTERBOX | {"fill": 0}])
def test_an_export_and_a_checkpoint_carry_them(settings, tmp_path):
    network = torch.nn.Sequential(
        torch.nn.Conv2d(3, 2, 3), torch.nn.AdaptiveAvgPool2d(1), torch.nn.Flatten()
    )
    images = noise(2, 20, 40, 3)
    trained = gammacert.train(
        images, tmp_path / "a.safetensors", start=network, labels=[0, 1], preprocess=settings
    )
    path = gammacert.export(network, tmp_path / "a.onnx", weights=trained)
    small = cv2.resize(images[0], (32, 16))[2:14, 10:22]
    if "letterbox" in settings:
        small = np.pad(cv2.resize(images[0], (16, 8)), [(4, 4), (0, 0), (0, 0)])
    for model in (gammacert.load_model(path), gammacert.load_model(network, weights=trained)):
        (found,) = Pipeline.plain(model.preprocess).batch_at(Image(images[0], 255), CPU, 1)
        assert np.array_equal(found.permute(1, 2, 0), shares(small))


def test_a_new_size_replaces_a_checkpoints_letterbox(tmp_path):
    images, options = noise(2, 20, 40, 3), {"labels": [0, 1], "epochs": 1}
    first, second = tmp_path / "a.safetensors", tmp_path / "b.safetensors"
    gammacert.train(images, first, preprocess=LETTERBOX | {"size": 32, "fill": 3}, **options)
    assert "letterbox to (32, 32) with borders of 3" in str(gammacert.load_model(first).preprocess)
    gammacert.train(images, second, start=first, preprocess=LINEAR | {"size": [32, 32]}, **options)
    assert "opencv-linear resize to (32, 32)," in str(gammacert.load_model(second).preprocess)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"letterbox": True}, "Give it size and resampler"),
        (LETTERBOX | {"crop": 8}, "and no crop"),
        (LINEAR | {"fill": 0}, "Add letterbox = true"),
        (LETTERBOX | {"fill": 256}, "from 0 to 255"),
        (LETTERBOX | {"letterbox": 640}, "true or false"),
        (LINEAR | {"resampler": "opencv-bilinear"}, "opencv-linear, "),
    ],
)
def test_bad_keys_are_explained(settings, message):
    with pytest.raises(UsageError, match=message):
        read_settings(settings)
