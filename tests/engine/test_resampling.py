from functools import partial

import numpy as np
import PIL.Image
import PIL.ImageOps
import pytest
import timm
import torch
import transformers
from hypothesis import example, given, settings
from hypothesis import strategies as st
from torchvision import transforms

from gammacert.engine import resampling
from gammacert.engine.resampling import Resampler, cached_resampler
from gammacert.models.hf_processors import as_steps
from gammacert.models.timm_models import timm_resize
from gammacert.pipeline.resizing import Geometry, Resize, resize_and_crop

from samples import noise

CPU = torch.device("cpu")
DEVICE = torch.device("cuda") if torch.cuda.is_available() else CPU
NEW_TORCH = pytest.mark.skipif(torch.__version__ < "2.12", reason="no Lanczos filter in torch")
sides = st.integers(1, 40) | st.integers(1, 300)
sizes = st.tuples(sides, sides)
photo_sizes = st.tuples(st.integers(12, 120), st.integers(12, 120))
margins = st.tuples(*[st.integers(-12, 12)] * 4)


def resampled(pixels, geometry):
    resampler = Resampler(pixels.shape[:2], geometry, DEVICE)
    needed = torch.tensor(pixels[resampler.rows, resampler.columns], device=DEVICE)
    return resampler(needed.permute(2, 0, 1)[None].double())[0].permute(1, 2, 0).cpu().numpy()


def box_within(size, margin):
    left, top, right, bottom = margin
    return left, top, max(size[1] - right, left + 1), max(size[0] - bottom, top + 1)


@pytest.mark.parametrize("resampler", PIL.Image.Resampling, ids=lambda member: member.name)
@given(source=sizes, size=sizes, margin=margins)
@example(source=(30, 20), size=(30, 9), margin=(0, 0, 0, 0)).via("an unchanged height")
@example(source=(30, 20), size=(41, 20), margin=(2, -3, -1, 4)).via("an unchanged width")
@example(source=(1300, 1700), size=(47, 61), margin=(7, 0, 7, 0)).via("several blocks")
@example(source=(900, 8), size=(50, 5), margin=(0, 0, 0, 0)).via("a very tall image")
@example(source=(9, 9), size=(5, 5), margin=(8, -9, -9, 12)).via("a crop that misses")
def test_it_equals_pillow_bit_for_bit(resampler, source, size, margin):
    pixels, box = noise(*source, 3), box_within(size, margin)
    expected = PIL.Image.fromarray(pixels).resize(size[::-1], resampler).crop(box)
    assert np.array_equal(resampled(pixels, Geometry(size, box, resampler.name.lower())), expected)


@pytest.mark.parametrize("mode", ["bilinear", "bicubic", pytest.param("lanczos", marks=NEW_TORCH)])
@given(source=sizes, size=sizes, margin=margins)
@example(source=(1700, 1300), size=(61, 47), margin=(0, 7, 0, 7)).via("several blocks")
def test_it_equals_torchs_uint8_resize_bit_for_bit(mode, source, size, margin):
    pixels, box = noise(*source, 3), box_within(size, margin)
    batch = torch.from_numpy(pixels).permute(2, 0, 1)[None]
    resized = torch.nn.functional.interpolate(batch, size, mode=mode, antialias=True)
    expected = PIL.Image.fromarray(resized[0].permute(1, 2, 0).numpy()).crop(box)
    assert np.array_equal(resampled(pixels, Geometry(size, box, mode, "torch")), expected)


def from_timm(size=(24, 24), **config):
    usual = {"interpolation": "bicubic", "crop_pct": 0.9, "crop_mode": "center"}
    config = usual | {"input_size": (3, *size)} | config
    steps = timm.data.create_transform(**config).transforms[:-2]
    return timm_resize(config), transforms.Compose(steps)


def from_torchvision(size, crop, resampler):
    steps = [transforms.Resize(size, transforms.InterpolationMode(resampler))] if size else []
    reference = transforms.Compose([*steps, transforms.CenterCrop(crop)])
    return resize_and_crop(size, crop, resampler), reference


def from_processor(name, **steps):
    processor = getattr(transformers, name)(do_rescale=False, do_normalize=False, **steps)

    def apply(picture):
        values = processor(picture, return_tensors="pt")["pixel_values"][0]
        return PIL.Image.fromarray(values.byte().permute(1, 2, 0).numpy())

    return as_steps(getattr(transformers, name)(**steps), 3, measure=False).resize, apply


PIPELINES = {
    "short side": partial(from_torchvision, 28, (24, 24), "bicubic"),
    "crop alone": partial(from_torchvision, None, (31, 24), ""),
    "padding": partial(from_torchvision, (9, 40), (24, 24), "nearest"),
    "torchvision": partial(from_torchvision, 20, (25, 25), "bilinear"),
    "timm": from_timm,
    "timm oblong": partial(from_timm, (24, 32)),
    "timm squash": partial(from_timm, crop_mode="squash"),
}
CROP = {"height": 25, "width": 23}
# Each processor has a Pillow and a torchvision form, whose names depend on the release.
for suffix in ("", "Pil" if hasattr(transformers, "ViTImageProcessorPil") else "Fast"):
    for family, steps in {
        "ViT": {"size": {"height": 24, "width": 20}},
        "ConvNext": {"size": {"shortest_edge": 24}},
        "CLIP": {"size": {"shortest_edge": 20}, "crop_size": CROP},
        "DeiT": {"size": {"height": 28, "width": 28}, "crop_size": CROP},
        "TextNet": {"size": {"shortest_edge": 24}, "size_divisor": 8},
        "Levit": {"size": {"shortest_edge": 24}, "crop_size": CROP},
        "PoolFormer": {"size": {"shortest_edge": 24}, "crop_size": CROP},
        "DPT": {
            "size": {"height": 70, "width": 70},
            "keep_aspect_ratio": True,
            "ensure_multiple_of": 7,
        },
    }.items():
        name = f"{family}ImageProcessor{suffix}"
        PIPELINES[name] = partial(from_processor, name, **steps)


@pytest.mark.parametrize("name", PIPELINES)
def test_the_geometry_of_a_real_pipeline_reproduces_it(name):
    resize, reference = PIPELINES[name]()

    @settings(max_examples=15)
    @given(source=photo_sizes)
    @example(source=(24, 20)).via("a size that some pipelines leave alone")
    def check(source):
        pixels = noise(*source, 3)
        expected = reference(PIL.Image.fromarray(pixels))
        assert np.array_equal(resampled(pixels, resize.geometry(source)), expected)

    check()


def test_timms_border_has_a_geometry_only_where_it_adds_no_coloured_border():
    (resize, reference), pixels = from_timm(crop_mode="border"), noise(50, 52, 3)
    expected = reference(PIL.Image.fromarray(pixels))
    assert np.array_equal(resampled(pixels, resize.geometry((50, 52))), expected)
    assert resize.geometry((50, 90)) is None


@pytest.mark.parametrize("name", ["short side", "timm", "CLIPImageProcessor"])
def test_an_image_that_is_too_thin_to_resize_has_no_geometry(name):
    assert PIPELINES[name]()[0].geometry((1, 100_000)) is None


def test_a_grey_processor_is_reproduced_too():
    suffix = "" if hasattr(transformers, "ViTImageProcessorPil") else "Fast"
    processor = getattr(transformers, f"ViTImageProcessor{suffix}")(
        size=16, image_mean=[0.4], image_std=[0.2]
    )
    resize, pixels = as_steps(processor, 1, measure=False).resize, noise(50, 37, 1)
    expected = resize.apply(PIL.Image.fromarray(pixels[..., 0]))
    assert np.array_equal(resampled(pixels, resize.geometry((50, 37)))[..., 0], expected)


def test_a_users_own_processor_has_no_geometry():
    class Own(transformers.ViTImageProcessor):
        pass

    assert as_steps(Own(), 3, measure=False).resize.geometry((30, 40)) is None


@pytest.mark.parametrize(
    "apply",
    [
        lambda picture: picture.crop((0, 0, 20, 20)).resize((8, 8)),
        lambda picture: picture.resize((16, 16)).resize((8, 8)),
        lambda picture: picture.resize((8, 8), reducing_gap=1),
        lambda picture: picture.resize((8, 8), box=(1, 1, 9, 9)),
        lambda picture: PIL.ImageOps.mirror(picture).resize((8, 8)),
        lambda picture: PIL.ImageOps.mirror(picture.resize((8, 8))),
        lambda picture: PIL.ImageOps.expand(picture.resize((8, 8)), 2, "grey"),
        lambda picture: picture.resize((8, 8)).convert("L"),
        lambda picture: picture.reduce(2),
    ],
)
def test_a_rule_that_differs_from_the_pipeline_gives_no_geometry(apply):
    plain = resize_and_crop((8, 8), None, "bicubic")
    assert Resize(plain.apply, "").with_checked_rule(plain.rule).geometry((30, 40))
    assert Resize(apply, "").with_checked_rule(plain.rule).geometry((30, 40)) is None


def test_it_reads_no_value_back_from_the_device():
    geometry, meta = Geometry((8, 9), (-1, 0, 7, 8), "lanczos"), torch.device("meta")
    resampler = Resampler((900, 1000), geometry, meta)
    pixels = torch.empty(5, 3, 900, 1000, dtype=torch.float64, device=meta)
    assert resampler(pixels[..., resampler.rows, resampler.columns]).shape == (5, 3, 8, 8)


def test_the_cache_drops_the_least_recently_used_past_its_bytes(monkeypatch):
    geometry = Geometry((8, 8), (0, 0, 8, 8), "bilinear")
    # Each has two matrices of 8 by about 20, in float64.
    monkeypatch.setattr(resampling, "_CACHE_BYTES", 6000)
    first, second, _, _ = (cached_resampler((side, 20), geometry, CPU) for side in (20, 21, 20, 22))
    assert cached_resampler((20, 20), geometry, CPU) is first
    assert cached_resampler((21, 20), geometry, CPU) is not second
