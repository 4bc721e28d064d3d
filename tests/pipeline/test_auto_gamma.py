import math

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

import gammacert
from gammacert import UsageError
from gammacert.pipeline.normalising import auto_gamma

from samples import brightness, checkpoint, noise

ON = {"auto_gamma": True}


def test_the_values_above_black_get_a_geometric_mean_of_one_over_e():
    logs = torch.tensor([[-math.inf, 0, -2, -4], [-0.1, -0.1, -0.3, -0.3]])
    expected = torch.tensor([[-math.inf, 0, -1, -2], [-0.5, -0.5, -1.5, -1.5]])
    assert torch.allclose(auto_gamma(logs.exp()), expected.exp())


def test_black_and_white_stay_and_noise_beyond_them_is_clipped():
    batch = torch.tensor([[0.0, 0], [1, 1], [0, 1], [-0.2, 1.3]])
    assert auto_gamma(batch).tolist() == [[0, 0], [1, 1], [0, 1], [0, 1]]


@given(arrays(np.uint8, (2, 3, 4, 4)), st.floats(0.05, 12))
def test_no_gamma_changes_the_result(levels, gamma):
    changed = torch.from_numpy((levels / 255) ** gamma).float()
    plain = torch.from_numpy(levels / 255).float()
    assert torch.allclose(auto_gamma(changed), auto_gamma(plain), atol=1e-3)


def test_a_model_that_fails_under_gamma_holds_with_it():
    def has_contrast(batch):
        lead = batch.amax((1, 2, 3)) - batch.amin((1, 2, 3)) - 0.5
        return torch.stack([-lead, lead], 1)

    images = np.array([[[40, 220], [90, 160]]], np.uint8)[..., None]
    (without,) = gammacert.prove(has_contrast, images, range=(0.3, 2))
    (held,) = gammacert.prove(has_contrast, images, range=(0.3, 2), preprocess=ON)
    assert (without.status, held.status) == ("refuted", "proved")


def test_a_checkpoint_and_its_export_keep_it(tmp_path):
    checkpoint(start := tmp_path / "start.safetensors")
    options = {"labels": [0, 1, 2, 0], "epochs": 1, "start": start, "preprocess": ON}
    trained = gammacert.train(noise(4, 32, 32, 3), tmp_path / "a.safetensors", **options)
    for model in (trained, gammacert.export(trained, tmp_path / "a.onnx")):
        assert "automatic gamma" in gammacert.load_model(model).describe_preprocessing()


def test_it_is_refused_where_the_values_may_not_be_an_images():
    with pytest.raises(UsageError, match="for images"):
        gammacert.load_model(brightness, preprocess=ON | {"sample_rate": 8000})
    with pytest.raises(UsageError, match="`prepare` step"):
        gammacert.load_model(gammacert.Model(brightness, prepare=torch.neg), preprocess=ON)
