"""Copies made on the device. NumPy and Pillow on the host are the reference."""

import numpy as np
import PIL.Image
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from torch.utils._python_dispatch import TorchDispatchMode

import gammacert
from gammacert.data.signals import Image
from gammacert.engine import device_renderer
from gammacert.engine.device_renderer import DeviceRenderer
from gammacert.engine.renderer import Piece, Renderer
from gammacert.pipeline.pipeline import Pipeline
from gammacert.pipeline.preprocessing import Preprocess, overridden
from gammacert.pipeline.queries import Noise, Query
from gammacert.pipeline.resizing import Geometry, Resize
from gammacert.pipeline.transforms.gamma import Gamma
from gammacert.pipeline.transforms.rescale import RESAMPLERS

from samples import brightness, noise
from simulated_gpu import SimulatedGpu

CPU, ON_DEVICE = torch.device("cpu"), "copies made on the device"
RESIZE = {"size": 9, "crop": 8, "resampler": "bicubic"}


@pytest.fixture(autouse=True)
def _device_is_faster(monkeypatch):
    monkeypatch.setattr(device_renderer, "seconds_for", lambda one, pieces: one.name is None)


def on_gpu(verb, *given, **options):
    with SimulatedGpu():
        return verb(*given, device="cuda", **options)


@given(
    st.lists(st.tuples(st.integers(5, 200), st.integers(5, 200)), min_size=1, max_size=3),
    st.integers(4, 60),
    st.integers(3, 50),
    st.sampled_from(sorted(RESAMPLERS)),
)
def test_a_batch_equals_pillow_bit_for_bit(sizes, side, crop, resampler):
    settings = {"size": [side, side + 3], "crop": crop, "resampler": resampler}
    pipeline = Pipeline(overridden(Preprocess(), settings), Gamma())
    images, factors = [noise(*size, 3) for size in sizes], np.array([0.3, 1, 2.2])
    pieces = [Piece(pipeline.open(Image(one, 255)), Query(factors), 0, 3) for one in images]
    renderer = DeviceRenderer(pipeline, CPU)
    found = iter(renderer.render(pieces))
    for pixels in images:
        for factor in factors:
            stored = PIL.Image.fromarray(np.rint(255 * (pixels / 255) ** factor).astype(np.uint8))
            wanted = np.asarray(pipeline.preprocess.resize.apply(stored)) / np.float32(255)
            assert np.array_equal(next(found).permute(1, 2, 0), wanted)
    assert renderer.name and all(map(renderer.takes, pieces))


def mixed(batch):
    """Three classes that depend on brightness, colour and position."""
    halves = [part.mean((1, 2, 3)) for part in batch.chunk(2, -1)]
    return torch.stack([halves[0] * 9, halves[1] ** 2 * 18, batch[:, 0].mean((1, 2)) * 5 + 2], 1)


INPUTS = {
    "8 bits": (noise(5, 6, 6, 3), {}),
    "16 bits": (noise(3, 6, 6, 3).astype(np.uint16) * 250, {}),
    "floats": (noise(3, 6, 6, 3) / 255, {}),
    "grey files": ([PIL.Image.fromarray(one) for one in noise(3, 6, 6)], {}),
    "photos": ([noise(130 + n, 140, 3, seed=n) for n in range(3)], {"preprocess": RESIZE}),
    "small, resized": (noise(4, 6, 7, 3), {"preprocess": RESIZE}),
    "clips": (
        [gammacert.Video(noise(2, 6, 7, 3, seed=n)) for n in range(2)],
        {"preprocess": RESIZE},
    ),
}
JOBS = {
    "map": (gammacert.certify, {"range": (0.5, 2)}),
    "channels": (gammacert.certify, {"per_channel": True, "passes": 30}),
    "mean": (gammacert.scan, {"transform": "contrast:mean", "step": 0.2, "range": (0.2, 3)}),
    "prove": (gammacert.prove, {"range": (0.5, 2), "passes": 60}),
}
REFUSED = {("floats", "prove"), ("clips", "mean")}


@pytest.mark.parametrize(("kind", "job"), sorted({(k, j) for k in INPUTS for j in JOBS} - REFUSED))
def test_it_gives_the_records_of_the_host(kind, job):
    (data, options), (verb, settings) = INPUTS[kind], JOBS[job]
    usual = verb(mixed, data, seed=0, **options, **settings)
    found = on_gpu(verb, mixed, data, seed=0, **options, **settings)
    assert ON_DEVICE in str(found) and not usual.errors
    for old, new in zip(usual, found, strict=True):
        assert vars_of(new) == vars_of(old) | {
            "least_margin": pytest.approx(old.least_margin, abs=1e-5)
        }


def vars_of(record):
    return {name: getattr(record, name) for name in record.__slots__}


def test_a_resize_that_comes_out_otherwise_stays_on_the_host(monkeypatch):
    real = Resize.geometry

    def with_another_filter(resize, size):
        return Geometry(real(resize, size).size, real(resize, size).box, "box")

    images = noise(2, 20, 30, 3)
    assert ON_DEVICE in str(on_gpu(gammacert.predict, brightness, images, preprocess=RESIZE))
    monkeypatch.setattr(Resize, "geometry", with_another_filter)
    assert ON_DEVICE not in str(on_gpu(gammacert.predict, brightness, images, preprocess=RESIZE))


def test_a_failure_on_the_device_falls_back_to_the_host(monkeypatch):
    images, tables, calls = noise(9, 6, 6, 3), DeviceRenderer._tables, []
    usual = gammacert.certify(mixed, images, range=(0.5, 2), seed=0)

    def failing(renderer, pieces):
        calls.append(pieces)
        return tables(renderer, pieces) if len(calls) < 3 else 1 / 0

    monkeypatch.setattr(DeviceRenderer, "_tables", failing)
    found = on_gpu(gammacert.certify, mixed, images, range=(0.5, 2), seed=0)
    assert len(calls) == 3 and found.records == usual.records and ON_DEVICE not in str(found)


def test_noise_is_gaussian_fresh_for_each_pass_and_the_same_in_any_batches():
    pipeline = Pipeline(Preprocess(channels=3), Gamma())
    source = pipeline.open(Image(np.full((60, 60, 1), 51, np.uint8), 255))

    def copies(*cuts):
        query, renderer = (
            Query(np.ones(50), noise=Noise(0.25, np.random.default_rng(0))),
            DeviceRenderer(pipeline, CPU),
        )
        spans = zip((0, *cuts), (*cuts, 50), strict=True)
        return torch.cat([renderer.render([Piece(source, query, *span)]) for span in spans])

    whole = copies()
    assert torch.equal(whole, copies(1, 24, 30))
    assert stats.kstest(whole.flatten()[::7], "norm", (0.2, 0.25)).pvalue > 0.01
    between = np.corrcoef(whole.flatten(0, 1).flatten(1))
    assert np.abs(between - np.eye(150)).max() < 0.09


def test_a_query_never_gets_the_noise_of_the_one_before_when_its_first_batch_has_failed():
    pipeline = Pipeline(Preprocess(channels=3), Gamma())
    source = pipeline.open(Image(np.full((4, 4, 3), 51, np.uint8), 255))
    renderer, drawn = DeviceRenderer(pipeline, CPU), Noise(0.25, np.random.default_rng(0))
    earlier, later = Query(np.ones(8), noise=drawn), Query(np.ones(8), noise=drawn)
    before = renderer.render([Piece(source, earlier, 0, 8)])
    second_half = renderer.render([Piece(source, later, 4, 8)])
    assert not (second_half == before[4:]).any()
    assert torch.equal(renderer.render([Piece(source, later, 0, 8)])[4:], second_half)


class Counting(TorchDispatchMode):
    operations = 0

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        self.operations += 1
        return func(*args, **kwargs or {})


@pytest.mark.parametrize("kind", [Renderer, DeviceRenderer])
@pytest.mark.parametrize("settings", [{}, RESIZE])
def test_tensor_operations_do_not_grow_with_the_small_inputs_in_a_batch(kind, settings):
    pipeline = Pipeline(overridden(Preprocess(), settings), Gamma())
    renderer, counts = kind(pipeline, CPU), []
    for inputs in (2, 2, 60):
        sources = [pipeline.open(Image(one, 255)) for one in noise(inputs, 12, 12, 3)]
        with Counting() as counting:
            renderer.render([Piece(one, Query(np.array([0.5, 2])), 0, 2) for one in sources])
        counts.append(counting.operations)
    assert counts[1] == counts[2] > 0
