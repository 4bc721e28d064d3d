"""ONNX files, against plain arithmetic on the same weights."""

import os
import pickle
import shutil
import sys
from types import SimpleNamespace

import numpy as np
import onnx
import onnx.parser
import pytest
import torch

import gammacert
from gammacert import UsageError
from gammacert.models.onnx_network import onnx_runtime

from samples import noise, save, save_onnx, save_video


def graph(path, body, outputs="float[N,12] y", given="float[N,3,2,2] x"):
    """`body` starts from `row`, the input as one row of floats."""
    text = f"""<ir_version: 8, opset_import: ["" : 17]> net ({given}) => ({outputs}) {{
        real = Cast <to = 1> (x)
        row = Flatten (real)
        {body}
    }}"""
    onnx.save(onnx.parser.parse_model(text), path)
    return path


def linear(path, *sides):
    weights = np.random.default_rng(0).normal(size=(np.prod(sides), 5))
    return save_onnx(path, weights, ("n", *sides)), weights


def assert_margin(results, logits):
    second, first = np.sort(logits)[-2:]
    assert results[0].plain_prediction == np.argmax(logits)
    assert results[0].least_margin == pytest.approx(first - second, rel=1e-3)


@pytest.mark.parametrize("sides", [(28, 28), (784,), (784, 1), (1, 784)])
def test_a_grey_image_without_a_channel_axis(sides, tmp_path):
    (path, weights), pixels = linear(tmp_path / "net.onnx", *sides), noise(28, 28)
    results = gammacert.prove(path, save(tmp_path / "a.png", pixels), range=(1, 1))
    assert_margin(results, pixels.ravel() / 255 @ weights)


@pytest.mark.parametrize(("layout", "axes"), [("nchw", (2, 0, 1)), ("nhwc", (0, 1, 2))])
def test_a_flat_colour_image_in_the_order_that_is_given(layout, axes, tmp_path):
    (path, weights), pixels = linear(tmp_path / "net.onnx", 48), noise(4, 4, 3)
    results = gammacert.prove(path, pixels, range=(1, 1), preprocess={"layout": layout})
    assert_margin(results, pixels.transpose(axes).ravel() / 255 @ weights)


@pytest.mark.parametrize("axes", [(0, 3, 1, 2), (3, 0, 1, 2), (0, 1, 2, 3)])
def test_clips_in_each_order(axes, tmp_path):
    frames = noise(4, 6, 8, 3)
    path, weights = linear(tmp_path / "net.onnx", *frames.transpose(axes).shape)
    results = gammacert.prove(path, save_video(tmp_path / "a.mkv", frames), range=(1, 1))
    assert_margin(results, frames.transpose(axes).ravel() / 255 @ weights)


@pytest.mark.parametrize("samples", [700, 900])
@pytest.mark.parametrize("sides", [(800,), (1, 800), (800, 1)])
def test_a_sound_is_cut_or_padded_to_a_fixed_length(sides, samples, tmp_path):
    path, weights = linear(tmp_path / "net.onnx", *sides)
    sound = np.random.default_rng(1).uniform(-0.3, 0.3, samples)
    record = gammacert.scan(path, gammacert.Sound(sound, 8000), range=(0.99, 1))[0]
    assert record.plain_prediction == np.argmax(sound[:800] @ weights[:samples])
    assert "cut or padded to 800 samples" in gammacert.load_model(path).describe_preprocessing()


def test_int16_sound_has_its_own_levels_and_saturates(tmp_path):
    path = graph(tmp_path / "net.onnx", "y = Identity (row)", "float[N,3] y", "int16[N,3] x")
    model = gammacert.load_model(path)
    batch = torch.tensor([[-1, 0.25, 1]]) * model.preprocess.scale
    assert model.forward(batch).tolist() == [[-32768, 8192, 32767]]
    sound = gammacert.Sound(np.int16([3, 5, 4]), 8000)
    assert gammacert.scan(model, sound, range=(0.99, 1))[0].plain_prediction == 1


@pytest.mark.parametrize("steps", [{"mean": 120, "std": 60}, {"scale": 1}, {"std": 0.5}])
def test_normalised_values_are_refused_for_whole_numbers(steps, tmp_path):
    path = graph(tmp_path / "net.onnx", "y = Identity (row)", given="uint8[N,3,2,2] x")
    pixels = noise(2, 2, 3)
    assert_margin(gammacert.prove(path, pixels, range=(1, 1)), pixels.transpose(2, 0, 1).ravel())
    with pytest.raises(UsageError, match="takes uint8 whole numbers"):
        gammacert.load_model(path, preprocess=steps)


def test_external_weights_are_fingerprinted_and_travel(tmp_path):
    (folder := tmp_path / "model").mkdir()
    path, weights = linear(folder / "net.onnx", 3, 8, 8)
    onnx.save_model(onnx.load(path), path, save_as_external_data=True)
    (external,) = set(folder.iterdir()) - {path}
    model = gammacert.load_model(path)
    sent, before = pickle.dumps(model.forward), model.fingerprint()
    del model
    external.write_bytes(bytes(external.stat().st_size))
    assert gammacert.load_model(path).fingerprint() != before
    shutil.rmtree(folder)
    found = pickle.loads(sent)(torch.ones(1, 3, 8, 8))
    assert found[0] == pytest.approx(weights.sum(0), abs=1e-4)


def test_one_of_several_outputs_is_picked(tmp_path):
    body, outputs = "a = Neg (row) b = Identity (row)", "float[N,12] a, float[N,12] b"
    path, batch = graph(tmp_path / "net.onnx", body, outputs), torch.ones(1, 3, 2, 2)
    with pytest.raises(UsageError, match=r"returns a, b.*`output`"):
        gammacert.load_model(path)
    a, b, second = (gammacert.load_model(path, output=output) for output in ("a", "b", 1))
    assert a.fingerprint() != b.fingerprint() == second.fingerprint()
    assert a.forward(batch)[0, 0] == -1
    for network in (b.forward, b.forward.in_threads(2, 4), pickle.loads(pickle.dumps(b.forward))):
        assert network(batch)[0, 0] == 1


@pytest.mark.parametrize("rows", [1, 3])
def test_a_class_index_stays_an_integer(rows, tmp_path):
    path = graph(tmp_path / "net.onnx", "y = ArgMax <axis = 1, keepdims = 0> (row)", "int64[N] y")
    found = gammacert.load_model(path).forward(torch.eye(12)[5 : 5 + rows].view(-1, 3, 2, 2))
    assert found.dtype == np.int64 and found.ravel().tolist() == [5, 6, 7][:rows]


@pytest.mark.parametrize(
    ("body", "outputs", "task"),
    [
        ("y = Softmax (row)", "float[N,12] y", None),
        ("feature_logits = Neg (row)", "float[N,12] feature_logits", None),
        ("m = ReduceMax <axes = [1]> (row) y = Sigmoid (m)", "float[N,1] y", None),
        ("s = Sigmoid (row) y = Identity (s)", "float[N,12] y", "multi-label"),
        ("image_embeds = Neg (row)", "float[N,12] image_embeds", "embedding"),
        ("y = LpNormalization (row)", "float[N,12] y", "embedding"),
        ("n = ReduceL2 <axes = [1]> (row) y = Div (row, n)", "float[N,12] y", "embedding"),
        ("boxes = Neg (row) s = Abs (row)", "float[N,12] s, float[N,12] boxes", "detection"),
        ("y = Neg (real)", "float[N,3,2,2] y", None),
        ("y = Sigmoid (real)", "float[N,3,2,2] y", None),
        ("mask_protos = Neg (real)", "float[N,3,2,2] mask_protos", None),
        ("mask = Softmax (real)", "float[N,3,2,2] mask", "segmentation"),
    ],
)
def test_outputs_that_are_not_class_scores_are_recognised(body, outputs, task, tmp_path):
    model = gammacert.load_model(graph(tmp_path / "net.onnx", body, outputs))
    assert model.task == task and not model.quantised


def test_an_output_does_not_take_the_task_of_another(tmp_path):
    outputs = "float[N,3,2,2] mask, float[N,3,2,2] features"
    path = graph(tmp_path / "net.onnx", "mask = Neg (real) features = Abs (real)", outputs)
    assert gammacert.load_model(path, output="mask").task == "segmentation"
    assert gammacert.load_model(path, output="features").task == "embedding"


def test_quantisation_is_recognised(tmp_path):
    body = "q, s, z = DynamicQuantizeLinear (row) y = DequantizeLinear (q, s, z)"
    assert gammacert.load_model(graph(tmp_path / "net.onnx", body)).quantised


def test_telemetry_is_off_before_the_runtime_starts(monkeypatch):
    seen = []

    def start(*_):
        seen.append(os.environ.get("ORT_DISABLE_TELEMETRY"))
        return SimpleNamespace(disable_telemetry_events=lambda: seen.append("events off"))

    monkeypatch.delenv("ORT_DISABLE_TELEMETRY")
    monkeypatch.setattr(sys.modules[onnx_runtime.__module__], "require", start)
    onnx_runtime()
    assert seen == ["1", "events off"]
