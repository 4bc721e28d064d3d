"""The media that `train` takes besides still images, and the models that it refuses."""

import re
from types import SimpleNamespace

import nibabel
import numpy as np
import pytest
import torch
from torch import nn

import gammacert
from gammacert.models.weights import read_metadata

from samples import checkpoint, noise, save, save_video

CHANGES = [{}, {"vary": {"gamma": (0.8, 1.25), "exposure": (0.5, 2)}, "curve": "camera"}]


def small(outputs=2):
    torch.manual_seed(0)
    layers = nn.Conv2d(3, 4, 3), nn.ReLU(), nn.AdaptiveMaxPool2d(1), nn.Flatten()
    return nn.Sequential(*layers, nn.Linear(4, outputs))


def stacks(kind, folder):
    """Write clips or volumes, and their middle frames as pictures. Return the two folders."""
    for number in range(4):
        name = f"{'ab'[number % 2]}/{number}"
        frames = noise(5, 32, 32, 3 if kind == "clips" else 1, seed=number)
        (folder / kind / name).parent.mkdir(parents=True, exist_ok=True)
        if kind == "clips":
            save_video(folder / kind / f"{name}.mkv", frames)
        else:
            volume = nibabel.Nifti1Image(frames[..., 0].T, np.eye(4))
            nibabel.save(volume, folder / kind / f"{name}.nii.gz")
        save(folder / "middles" / f"{name}.png", frames[2].squeeze())
    return folder / kind, folder / "middles"


@pytest.mark.parametrize("changes", CHANGES)
@pytest.mark.parametrize("start", ["scratch", "checkpoint", "module"])
@pytest.mark.parametrize("kind", ["clips", "volumes"])
def test_clips_and_volumes_train_as_their_middle_frames_do(kind, start, changes, tmp_path):
    options = {"epochs": 1, "validation": 0.25, **changes}
    if start == "checkpoint":
        checkpoint(tmp_path / "start.safetensors")
        options["start"] = tmp_path / "start.safetensors"
    elif start == "module":
        options |= {"start": small(), "classes": "a,b"}
    found, expected = (
        gammacert.train(data, f"{data}.safetensors", **options) for data in stacks(kind, tmp_path)
    )
    assert found.epochs[0].loss == pytest.approx(expected.epochs[0].loss, 1e-3)
    model = {"model": options["start"], "weights": found} if "module" in start else {"model": found}
    results = gammacert.audit(**model, data=tmp_path / kind, range=(0.9, 1.1), tolerance=0.5)
    assert "error" not in {one.status for one in results}


@pytest.mark.parametrize("kind", ["clips", "volumes"])
def test_a_network_of_whole_stacks_is_refused(kind, tmp_path):
    network = nn.Sequential(nn.Conv3d(3, 2, 3), nn.AdaptiveMaxPool3d(1), nn.Flatten())
    options = {"start": network, "preprocess": {"layout": "ncthw", "channels": 3}, "classes": "a,b"}
    with pytest.raises(gammacert.UsageError, match="whole clips or volumes"):
        gammacert.train(stacks(kind, tmp_path)[0], tmp_path / "a.safetensors", **options)


@pytest.mark.parametrize(
    "options",
    [
        {"start": nn.Sequential(small(outputs=3), nn.Sigmoid())},
        {"start": gammacert.Model(small(), task="regression")},
        {"start": nn.Conv2d(3, 2, 1)},
        {"start": small(), "threshold": 0},
        {"start": small(), "threshold": [0, 1]},
        {"start": small(), "labels": [[0, 1], [1, 1]]},
        {"labels": [[0, 1], [1, 1]]},
    ],
)
def test_another_task_is_refused_without_naming_an_option_that_train_lacks(options, tmp_path):
    with pytest.raises(gammacert.UsageError, match="only classifiers") as refusal:
        gammacert.train(
            noise(2, 32, 32, 3), tmp_path / "a.safetensors", **{"labels": [0, 1]} | options
        )
    assert not re.search("`task|task=|--task", str(refusal.value))


def test_a_train_method_that_starts_a_job_is_never_called(tmp_path):
    jobs = []

    class Facade(nn.Sequential):
        def train(self, trainer=None, **options):
            jobs.append(trainer)

        def forward(self, batch):
            return SimpleNamespace(logits=super().forward(batch))

    network, images = Facade(small()), noise(4, 8, 8, 3)
    done = gammacert.train(images, tmp_path / "a.safetensors", start=network, labels=[0, 1] * 2)
    gammacert.export(network, tmp_path / "a.onnx", weights=done)
    assert jobs == []


def test_gain_before_a_window_is_trained_only_with_vary(tmp_path):
    data, path = stacks("volumes", tmp_path)[0], tmp_path / "a.safetensors"
    options = {"start": small(), "classes": "a,b", "window": (100, 100), "epochs": 1}
    with pytest.raises(gammacert.UsageError, match="has a window"):
        gammacert.train(data, path, transform="gain", **options)
    gammacert.train(data, path, vary={"gain": (0.9, 1.1)}, **options)
    assert "before the window" in read_metadata(path)["training"]
