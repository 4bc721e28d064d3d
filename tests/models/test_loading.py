import sys

import numpy as np
import pytest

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
