from concurrent.futures import ThreadPoolExecutor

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
from gammacert.engine.resampling import Geometry, Resampler, cached_resampler, geometry_of
from gammacert.pipeline.resizing import resize_and_crop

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


def from_timm(**config):
    return transforms.Compose(timm.data.create_transform(24, **config).transforms[:-2])


def from_processor(name, **steps):
    processor = getattr(transformers, name)(do_rescale=False, do_normalize=False, **steps)

    def apply(picture):
        values = processor(picture, return_tensors="pt")["pixel_values"][0]
        return PIL.Image.fromarray(values.byte().permute(1, 2, 0).numpy())

    return apply


PIPELINES = {
    "short side": lambda: resize_and_crop(28, (24, 24), "bicubic").apply,
    "crop alone": lambda: resize_and_crop(None, (31, 24), "").apply,
    "padding": lambda: resize_and_crop((9, 40), (24, 24), "nearest").apply,
    "timm": lambda: from_timm(interpolation="bicubic", crop_pct=0.9),
    "timm squash": lambda: from_timm(crop_mode="squash"),
    "torchvision": lambda: transforms.Compose([transforms.Resize(20), transforms.CenterCrop(25)]),
}
# Each processor has a Pillow and a torchvision form, whose names depend on the release.
for suffix in ("", "Pil" if hasattr(transformers, "ViTImageProcessorPil") else "Fast"):
    for family, steps in {
        "ViT": {"size": {"height": 24, "width": 20}},
        "ConvNext": {"size": {"shortest_edge": 24}},
        "CLIP": {"size": {"shortest_edge": 20}, "crop_size": {"height": 25, "width": 23}},
    }.items():
        name = f"{family}ImageProcessor{suffix}"
        PIPELINES[name] = lambda name=name, steps=steps: from_processor(name, **steps)


@pytest.mark.parametrize("name", PIPELINES)
@settings(max_examples=15)
@given(source=photo_sizes)
@example(source=(24, 20)).via("a size that some pipelines leave alone")
def test_the_geometry_of_a_real_pipeline_reproduces_it(name, source):
    apply, pixels = PIPELINES[name](), noise(*source, 3)
    expected = apply(PIL.Image.fromarray(pixels))
    assert np.array_equal(resampled(pixels, geometry_of(apply, source)), expected)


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
def test_any_other_pipeline_has_no_geometry(apply):
    assert geometry_of(apply, (30, 40)) is None


def test_finding_a_geometry_leaves_pillow_alone_in_other_threads_and_afterwards():
    white, seen = PIL.Image.new("L", (4, 4), 255), []

    def apply(picture):
        with ThreadPoolExecutor(1) as pool:
            seen.append(pool.submit(white.resize, (1, 1)).result().tobytes())
        return picture.resize((8, 6))

    assert geometry_of(apply, (30, 40)) == Geometry((6, 8), (0, 0, 8, 6), "bicubic")
    assert seen == [white.resize((1, 1)).tobytes()] == [b"\xff"]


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
