"""`train` and `export` on a simulated GPU, against their results on the CPU."""

import numpy as np
import pytest
import safetensors.torch
import torch
from torch import nn

import gammacert
from gammacert.engine import devices
from gammacert.training.examples import Examples
from gammacert.training.loop import Trainer

from samples import checkpoint, noise
from simulated_gpu import SimulatedGpu

IMAGES, LABELS = noise(10, 32, 32, 3), [0, 1] * 5
QUICK = {"labels": LABELS, "epochs": 1, "batch_size": 2, "validation": 0.2}


def small():
    torch.manual_seed(0)
    layers = nn.Conv2d(3, 8, 3), nn.ReLU(), nn.AdaptiveAvgPool2d(1), nn.Flatten()
    return nn.Sequential(*layers, nn.Linear(8, 2))


def weights(path):
    return torch.cat([one.flatten() for one in safetensors.torch.load_file(path).values()])


@pytest.mark.parametrize("room", [0, 10**9])
@pytest.mark.parametrize(
    "options",
    [
        lambda: {},
        lambda: {"start": small(), "noise": 0.1, "consistency": 5},
        lambda: {"start": small(), "vary": {"gamma": (0.5, 2)}, "store": "jpeg:75"},
        lambda: {"start": gammacert.Model(small(), prepare=lambda image: image.numpy() / 2)},
    ],
)
def test_a_gpu_gives_the_checkpoint_of_the_cpu(options, room, tmp_path, monkeypatch):
    monkeypatch.setattr(devices, "memory_for_inputs", lambda device: (room, 0))
    expected = gammacert.train(
        IMAGES, tmp_path / "a.safetensors", device="cpu", **options(), **QUICK
    )
    with SimulatedGpu() as gpu:
        found = gammacert.train(
            IMAGES, tmp_path / "b.safetensors", device="cuda", **options(), **QUICK
        )
    assert gpu.peak > 0 and found.epochs[0].loss == pytest.approx(expected.epochs[0].loss, 1e-4)
    assert torch.allclose(weights(found.path), weights(expected.path), atol=1e-4)


@pytest.mark.parametrize("memory", [10**2, 10**4, 10**5])
@pytest.mark.parametrize("start", [lambda: None, small])
def test_too_little_memory_names_the_remedies(start, memory, tmp_path):
    remedies = pytest.raises(gammacert.UsageError, match=r"out of memory.*batch_size.*device")
    with SimulatedGpu(memory), remedies:
        gammacert.train(IMAGES, tmp_path / "a.safetensors", start=start(), device="cuda", **QUICK)
    assert not (tmp_path / "a.safetensors").exists()


def test_a_smaller_batch_does_help(tmp_path):
    images, options = noise(64, 32, 32, 3), {"labels": [0, 1] * 32, "epochs": 1, "device": "cuda"}
    with SimulatedGpu(2 * 10**6):
        with pytest.raises(gammacert.UsageError, match="out of memory"):
            gammacert.train(images, tmp_path / "a.safetensors", start=small(), **options)
        gammacert.train(images, tmp_path / "a.safetensors", start=small(), batch_size=4, **options)


@pytest.mark.parametrize(("device", "touched"), [("cpu", set()), ("cuda:2", {"cuda:2"})])
def test_the_generators_of_other_gpus_are_left_alone(device, touched, tmp_path, monkeypatch):
    seen = set()
    with SimulatedGpu(count=4), monkeypatch.context() as patches:
        patches.setattr(torch.cuda, "get_rng_state", lambda device: seen.add(str(device)))
        patches.setattr(torch.cuda, "manual_seed_all", lambda seed: seen.add("all"))
        gammacert.train(IMAGES, tmp_path / "a.safetensors", device=device, **QUICK)
    assert seen == touched


@pytest.mark.parametrize(("room", "transform"), [(0, "gamma"), (10**9, "contrast:mean")])
def test_a_step_never_waits_for_the_device(room, transform, tmp_path, monkeypatch):
    waits, run_epoch = [], Trainer.run_epoch

    def watched(trainer, number, on_step):
        waits.append(gpu.waits.total())
        return run_epoch(trainer, number, lambda: waits.append(gpu.waits.total()))

    monkeypatch.setattr(devices, "memory_for_inputs", lambda device: (room, 0))
    monkeypatch.setattr(Trainer, "run_epoch", watched)
    # It asks for the gradients' device in C++, where the simulation cannot answer.
    monkeypatch.setattr(nn.utils, "clip_grad_norm_", lambda *given: None)
    with SimulatedGpu() as gpu:
        gammacert.train(IMAGES, tmp_path / "a.safetensors", transform=transform, noise=0.1, **QUICK)
    assert len(waits) == 5 and len(set(waits)) == 1 and gpu.waits.total() > waits[0], gpu.waits


def test_a_module_on_a_gpu_is_exported_as_from_the_cpu_and_stays_there(tmp_path):
    checkpoint(tmp_path / "net.safetensors")
    network = gammacert.load_model(tmp_path / "net.safetensors").forward
    expected = gammacert.export(network, tmp_path / "a.onnx", preprocess={"crop": 8})
    with SimulatedGpu():
        found = gammacert.export(network.cuda(), tmp_path / "b.onnx", preprocess={"crop": 8})
        assert next(network.parameters()).is_cuda
    assert found.read_bytes() == expected.read_bytes()


def test_levels_above_half_of_full_scale_survive_the_journey():
    levels = np.array([0, 32767, 32768, 65535], np.uint16).reshape(4, 1, 1, 1)
    values, _ = Examples(levels, np.arange(4), "", []).batch(np.arange(4), torch.device("cpu"))
    assert values.flatten().tolist() == pytest.approx(levels.ravel() / 65535)
