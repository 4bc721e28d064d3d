import collections
import importlib
import os
import py_compile
import sys

import numpy as np
import pytest
import torch

import gammacert
from gammacert import UsageError

from samples import BRIGHTNESS_CODE, brightness, flat


def test_code_is_found_by_file_and_by_module(tmp_path, monkeypatch):
    (tmp_path / "sibling_of_test.py").write_text(BRIGHTNESS_CODE)
    (tmp_path / "own.py").write_text("from sibling_of_test import model\nready = model()")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    for spec in ("own.py:model", "own.py:ready", "sibling_of_test:model"):
        assert [record.prediction for record in gammacert.scan(spec, flat(9, 250))] == [0, 1]


def test_a_models_own_prepare_runs_after_the_transformation():
    model = gammacert.Model(brightness, prepare=lambda image: 1 - image[:, :2], classes=["p", "q"])
    record = gammacert.scan(model, flat(200))[0]
    assert (record.prediction_name, record.upper) == ("p", 2.85)


def test_a_preprocessing_file_is_applied_as_written(tmp_path):
    path, seen = tmp_path / "steps.toml", []
    path.write_text(
        'Layout = "NHWC"\nchannel_order = "bgr"\nscale = 255\nmean = [1, 2, 3]\nstd = 2'
    )

    def model(batch):
        seen.append(batch.clone())
        return batch[:, 0, 0]

    gammacert.scan(model, np.full((1, 4, 5, 3), (11, 22, 43), np.uint8), preprocess=path)
    assert seen[0].shape == (1, 4, 5, 3)
    assert seen[0][0, 0, 0].tolist() == pytest.approx([20, 10, 5])


def test_standardising_uses_each_inputs_own_mean_and_variance():
    seen = []

    def model(batch):
        seen.extend(batch.flatten(1).tolist())
        return batch[:, 0, 0]

    # Half of each image is one level, and half another, which lie one deviation from its mean.
    images = np.array([[[10, 20], [10, 20]], [[100, 250], [100, 250]]], np.uint8)[..., None]
    results = gammacert.scan(model, images, preprocess={"standardise": True, "std": 2})
    assert seen[-1] == pytest.approx([-0.5, 0.5] * (len(seen[-1]) // 2), abs=1e-4)
    assert "standardised" in str(results.manifest)


@pytest.mark.parametrize(
    ("model", "preprocess", "message"),
    [
        ("model.pkl", None, "not a known kind of model"),
        ("missing.py:model", None, "FileNotFoundError"),
        ("json:nothing", None, "defines no 'nothing'"),
        ("timm:no_such_net", None, "Check the name"),
        (3, None, "not a model"),
        (brightness, {"sise": 3}, "Unknown key 'sise'"),
        (brightness, {"size": 8}, "size and resampler together"),
        (brightness, {"std": [0, 1, 1]}, "above 0"),
        (
            brightness,
            {"Mean": [0, 1]},
            r"Mean in the preprocessing must be 1 or 3 numbers, not \[0",
        ),
        (brightness, {"scale": float("nan")}, "a number above 0"),
        (brightness, {"crop": True}, "a side or"),
        (brightness, {"size": 8, "resampler": "cubic"}, "one of nearest"),
        ("torchvision:resnet17", None, "no classifier, detector"),
        ("torchvision:resnet18.V9", None, "one of IMAGENET1K_V1"),
        (brightness, "missing.toml", "cannot be read"),
    ],
)
def test_bad_models_are_explained(model, preprocess, message):
    with pytest.raises(UsageError, match=message):
        gammacert.load_model(model, preprocess=preprocess)


def test_a_missing_extra_gives_its_install_command(monkeypatch):
    monkeypatch.setitem(sys.modules, "timm", None)
    with pytest.raises(UsageError, match=r'pip install ".\[timm\]"'):
        gammacert.load_model("timm:resnet18")


@pytest.mark.parametrize("threshold", [[0.5, 0.2], np.ones(2), torch.ones(2), "high", np.inf])
def test_a_classifiers_threshold_is_one_finite_number(threshold):
    with pytest.raises(UsageError, match=r"Several thresholds|must be a finite number"):
        gammacert.scan(brightness, flat(9), threshold=threshold)


def test_the_description_places_the_models_own_step():
    model = gammacert.load_model(gammacert.Model(brightness, prepare=abs), preprocess={"std": 2})
    assert model.describe_preprocessing() == (
        "values in [0, 1], then the model's own `prepare`, std [2.0], NCHW"
    )


Pair = collections.namedtuple("Pair", ["dark", "bright"])


@pytest.mark.parametrize(
    ("pack", "output"),
    [(tuple, 1), (list, "1"), (Pair._make, "bright"), (lambda two: Pair(*two)._asdict(), "bright")],
)
def test_one_of_several_outputs_is_picked(pack, output):
    def model(batch):
        return pack([-brightness(batch), brightness(batch)])

    assert gammacert.scan(model, flat(250), output=output)[0].prediction == 1
    assert gammacert.scan(model, flat(250), output=0)[0].prediction == 0
    with pytest.raises(UsageError, match="no output 2"):
        gammacert.scan(model, flat(250), output=2)


def linear():
    torch.manual_seed(0)
    return torch.nn.Sequential(torch.nn.Flatten(), torch.nn.Linear(48, 3)).eval()


def test_an_exported_program_answers_as_its_module_does():
    network, rows = linear(), {0: torch.export.Dim("rows")}
    program = torch.export.export(network, (torch.rand(2, 3, 4, 4),), dynamic_shapes=(rows,))
    right = network(torch.full((1, 3, 4, 4), 200 / 255)).argmax()
    for model in (program, program.module()):
        assert gammacert.scan(model, flat(200), range=(0.99, 1))[0].plain_prediction == right


def test_quantised_modules_are_recognised():
    whole, faked = linear(), linear().append(torch.ao.quantization.FakeQuantize())
    whole[1].register_buffer("weight_levels", torch.ones(3, dtype=torch.int8))
    dynamic = torch.nn.Sequential(torch.ao.nn.quantized.dynamic.Linear(48, 3))
    for network in (whole, faked, dynamic, lambda batch: faked(batch)):
        assert gammacert.load_model(network).quantised
    plain = linear().extend([torch.nn.BatchNorm1d(3), torch.ao.quantization.DeQuantStub()])
    assert not gammacert.load_model(plain).quantised


@pytest.fixture
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", [str(tmp_path), *sys.path])
    (tmp_path / "parts").mkdir()
    (tmp_path / "parts/__init__.py").write_text("")
    (tmp_path / "parts/cut.py").write_text("CUT = 1")
    (tmp_path / "parts/net.py").write_text("from .cut import CUT\nmodel = lambda batch: CUT")
    yield tmp_path
    for name in [name for name in sys.modules if name.split(".")[0] == "parts"]:
        del sys.modules[name]


@pytest.mark.parametrize("imported_before", [False, True])
@pytest.mark.parametrize(
    "code",
    [
        "from parts.net import model",
        "import importlib\nmodel = importlib.import_module('parts.net').model",
        "def model(batch):\n    from parts import net\n    return net.model(batch)",
        None,
    ],
)
def test_an_edit_of_imported_code_is_run_and_changes_the_digest(code, imported_before, project):
    spec, cut = "own.py:model" if code else "parts.net:model", project / "parts/cut.py"
    (project / "own.py").write_text(code or "")
    if imported_before:
        importlib.import_module("parts.net")
    old = gammacert.load_model(spec)
    assert old.forward(None) == 1 and old.imports == gammacert.load_model(spec).imports
    # With the same size and time, Python itself would go on using the bytecode.
    bytecode = py_compile.compile(cut)
    was = cut.stat()
    cut.write_text("CUT = 2")
    os.utime(cut, ns=(was.st_atime_ns, was.st_mtime_ns))
    new = gammacert.load_model(spec)
    assert new.forward(None) == 2 and os.path.exists(bytecode)
    assert new.imports != old.imports and new.fingerprint() == old.fingerprint()


def test_a_computed_import_counts_and_a_library_does_not(project):
    (project / "own.py").write_text("import json, numpy, gammacert\nmodel = abs")
    assert gammacert.load_model("own.py:model").imports is None
    (project / "own.py").write_text(
        "import importlib\nmodel = importlib.import_module('parts.' + 'net').model"
    )
    old = gammacert.load_model("own.py:model")
    (project / "parts/cut.py").write_text("CUT = 2")
    new = gammacert.load_model("own.py:model")
    assert new.forward(None) == 2 and new.imports != old.imports


def test_weights_fill_the_module_of_a_python_file(project):
    (project / "own.py").write_text(
        "from torch import nn\ndef net(): return nn.Sequential(nn.Flatten(), nn.Linear(48, 3))"
    )
    network, batch = linear(), torch.rand(2, 3, 4, 4)
    torch.save(network.state_dict(), "own.pth")
    model = gammacert.load_model("own.py:net", weights="own.pth")
    assert torch.equal(model.forward(batch), network(batch))
    with pytest.raises(UsageError, match="`weights` goes with"):
        gammacert.load_model("parts.net:model", weights="own.pth")
