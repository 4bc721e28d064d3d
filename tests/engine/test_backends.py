import math
import threading
import time

import pytest
import timm
import torch
from safetensors.torch import save_file

import gammacert
from gammacert.engine import backends, tuning
from gammacert.engine.network import Network

from samples import brightness, checkpoint, noise, randomise, save_onnx


@pytest.fixture
def hurry(monkeypatch):
    """Every job seems long, and every candidate faster than the usual back end."""
    monkeypatch.setattr(tuning, "_LEAST_SECONDS", 0)
    monkeypatch.setattr(tuning, "_PAYBACK", 1e-12)
    monkeypatch.setattr(tuning, "seconds_each", lambda network, batch: 1 + (network.name is None))
    monkeypatch.setattr(backends.OwnThread, "is_due", lambda *arguments: False)


def linear():
    torch.manual_seed(1)
    return torch.nn.Sequential(torch.nn.Flatten(), torch.nn.Linear(48, 3))


def known(module):
    return gammacert.Model(module, movable=True, rewritable=True, layout_known=True)


@pytest.mark.parametrize("kind", ["checkpoint", "timm", "onnx"])
def test_onnx_runtime_is_used_and_gives_the_same_records(kind, tmp_path, request):
    """The tuner drops a back end that fails without a word, so only this test would notice."""
    images, options = noise(6, 32, 32, 3), {"range": (0.5, 2), "batch_size": 16, "device": "cpu"}
    if kind == "checkpoint":
        checkpoint(model := tmp_path / "a.safetensors")
    elif kind == "timm":
        torch.manual_seed(0)
        model, weights = "timm:test_resnet.r160_in1k", tmp_path / "a.safetensors"
        save_file(randomise(timm.create_model("test_resnet", num_classes=3)).state_dict(), weights)
        options |= {"weights": weights, "preprocess": {"crop": 32}}
    else:
        model = save_onnx(tmp_path / "a.onnx", noise(3072, 3) - 128.0, ("n", 3, 32, 32))
    threads = torch.get_num_threads()
    usual = gammacert.certify(model, images, seed=0, **options)
    request.getfixturevalue("hurry")
    fast = gammacert.certify(model, images, seed=0, **options)
    assert fast.records == usual.records and "ONNX Runtime" in str(fast)
    assert torch.get_num_threads() == threads


class Branching(torch.nn.Module):
    """A trace would keep only the branch that its example takes."""

    def forward(self, batch):
        rows = [row.mean() * (-1 if row.max() < 1e-3 else 1) for row in batch]
        return torch.stack([torch.stack(rows), torch.zeros(len(batch))], 1)


def backend_for(model):
    return gammacert.certify(model, noise(4, 4, 4, 3), device="cpu", seed=0).manifest.backend


def test_a_model_that_branches_on_its_input_is_never_traced(hurry):
    assert backend_for(known(Branching())) == "torch in two threads"


def test_a_users_own_module_is_only_ever_run_as_it_is(hurry):
    assert (backend_for(linear()), backend_for(known(linear()))) == (None, "ONNX Runtime")


def test_a_back_end_that_disagrees_is_not_used(hurry, monkeypatch):
    export = backends.exported
    other = torch.nn.Sequential(linear(), torch.nn.Tanh())
    monkeypatch.setattr(backends, "exported", lambda module, example: export(other, example))
    assert backend_for(known(linear())) == "torch in two threads"


def test_an_export_that_the_job_cannot_repay_is_left_out(hurry, monkeypatch):
    monkeypatch.setattr(backends, "export_seconds", lambda module: math.inf)
    assert backend_for(known(linear())) == "torch in two threads"


def test_a_batch_that_fails_on_the_fast_back_end_is_run_again_the_usual_way(hurry, monkeypatch):
    images, decide, faults, seen = noise(9, 4, 4, 3), Network.on_normalised, [], []
    options = {"batch_size": 7, "device": "cpu", "seed": 0}
    usual = gammacert.certify(linear(), images, **options)

    def flaky(network, batch):
        seen.extend([network] if network.threads else [])
        if network.threads and len(seen) > 4:
            faults.append(len(batch))
            raise MemoryError
        return decide(network, batch)

    monkeypatch.setattr(Network, "on_normalised", flaky)
    recovered = gammacert.certify(known(linear()), images, **options)
    assert faults and recovered.records == usual.records and recovered.manifest.backend is None


def test_a_model_that_waits_gets_one_thread_of_its_own(monkeypatch):
    callers, running = set(), []

    def waiting(batch):
        running.append(batch)
        time.sleep(0.01)
        callers.add((threading.current_thread(), len(running)))
        return brightness(running.pop())

    monkeypatch.setattr(tuning, "_LEAST_SECONDS", 0.02)
    monkeypatch.setattr(tuning, "_PAYBACK", 1e-12)
    options, images = {"range": (0.5, 2), "batch_size": 32, "seed": 0}, noise(20, 4, 4, 3)
    results = gammacert.prove(waiting, images, passes=40, **options)
    assert "thread of its own" in str(results) and len(callers) > 1
    assert {at_once for _, at_once in callers} == {1}
    assert results.records == gammacert.prove(brightness, images, passes=40, **options).records
