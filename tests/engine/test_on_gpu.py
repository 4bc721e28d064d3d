"""Every verb and task on the simulated GPU. The same run on the CPU is the reference."""

import copy
import gc
import socket
from collections import Counter
from dataclasses import replace
from functools import cache
from itertools import pairwise

import nibabel
import numpy as np
import onnxruntime
import pytest
import task_models
import torch
import transformers
from torch import nn

import gammacert
from gammacert.engine import backends, device_renderer, launching, tuning

from samples import brightness, checkpoint, flat, noise, save_onnx, save_transformer, tone
from simulated_gpu import SimulatedGpu

PLENTY = 2**34
# The answers on the two bright images hold, and those on the others change.
IMAGES = np.concatenate([noise(2, 8, 8, 3), 255 - noise(2, 8, 8, 3) // 6])
RANGE = {"range": (0.5, 2)}
AUDIT = RANGE | {"tolerance": 0.05}


@pytest.fixture(autouse=True)
def _device_is_faster(monkeypatch):
    monkeypatch.setattr(device_renderer, "seconds_for", lambda one, pieces: one.name is None)


class Hungry(nn.Module):
    """Holds 1 MiB for each row while `head` reads the batch, so that memory limits the rows."""

    def __init__(self, head):
        super().__init__()
        self.head, self.one, self.asked = head, nn.Parameter(torch.ones(())), []

    def forward(self, batch):
        self.asked.append(len(batch))
        # In two steps, so that a failed batch holds memory that its next try needs.
        held = [batch.new_empty(len(batch), 2**17) for _ in range(2)]
        outputs = self.head(batch * self.one)
        del held
        return outputs


TOO_LITTLE = 8 * 2**20


def means(batch):
    return batch.flatten(2).mean(2)


def scores(batch):
    level = batch.flatten(1).mean(1)
    return torch.stack([level * 9, level**2 * 16, level * 0 + 3.5], 1)


def boxes(batch):
    box, label = batch.new_tensor([[1.0, 1, 6, 6]]), batch.new_ones(1, dtype=torch.int64)
    return [
        {"boxes": box, "scores": (1.4 * one.mean()[None]).clamp(0, 1), "labels": label}
        for one in batch
    ]


def masks(batch):
    return torch.cat([batch[:, :1], 1 - batch[:, :1]], 1)


JOBS = {
    "certify": (gammacert.certify, scores, RANGE),
    "count": (gammacert.certify, scores, {"method": "count", "passes": 200}),
    "predict": (gammacert.predict, scores, {}),
    "prove": (gammacert.prove, scores, RANGE | {"passes": 60}),
    "audit": (gammacert.audit, scores, AUDIT),
    "vary": (gammacert.audit, scores, {"vary": ["gamma=0.8:1.25", "gain=0.9:1.1"]}),
    "jpeg": (gammacert.audit, scores, AUDIT | {"store": "jpeg:75"}),
    "sweep": (gammacert.sweep, scores, {"vary": ["gamma=0.5:2", "gain=0.8:1.2"]}),
    "sweep-jpeg": (gammacert.sweep, scores, RANGE | {"store": "jpeg:40:90"}),
    "scan": (gammacert.scan, scores, RANGE | {"step": 0.05}),
    "multi-label": (gammacert.certify, means, RANGE | {"task": "multi-label", "threshold": 0.4}),
    "regression": (gammacert.audit, means, AUDIT | {"task": "regression", "within": 0.17}),
    "embedding": (gammacert.audit, means, AUDIT | {"task": "embedding", "cosine": 0.999}),
    "detection": (gammacert.audit, boxes, AUDIT | {"task": "detection", "range": (0.7, 1.3)}),
    "segmentation": (gammacert.audit, masks, AUDIT | {"task": "segmentation", "iou": 0.4}),
}


def assert_same_records(found, expected):
    assert not expected.errors and len(found) == len(expected) > 0
    for new, old in zip(found, expected, strict=True):
        assert replace(new, least_margin=None) == replace(old, least_margin=None)
        assert new.least_margin == pytest.approx(old.least_margin, abs=1e-4)


def check_against_cpu(verb, head, data, memory, **options):
    network = Hungry(head)
    expected = verb(network, data, seed=0, **options)
    network.asked.clear()
    with SimulatedGpu(memory) as gpu:
        found = verb(network, data, seed=0, device="cuda", **options)
        assert network.one.device.type == "cpu" and found.manifest.device == "cuda"
    assert_same_records(found, expected)
    assert max(network.asked) * 2**20 > TOO_LITTLE and gpu.peak > 0


@pytest.mark.parametrize("memory", [PLENTY, TOO_LITTLE])
@pytest.mark.parametrize("job", JOBS)
def test_each_verb_and_task_gives_the_records_of_the_cpu(job, memory):
    verb, head, options = JOBS[job]
    check_against_cpu(verb, head, IMAGES, memory, **options)


@pytest.mark.parametrize("memory", [PLENTY, TOO_LITTLE])
@pytest.mark.parametrize("medium", ["sound", "clip", "slices", "3-D"])
def test_each_medium_gives_the_records_of_the_cpu(medium, memory, tmp_path):
    options = {"range": (0.9, 1.1), "tolerance": 0.15}
    if medium == "sound":
        data = [gammacert.Sound(tone(0.5).T.astype(np.float32), 8000)]
    elif medium == "clip":
        data, options["preprocess"] = [gammacert.Video(noise(2, 6, 6, 3))], {"frames": 2}
        options["batch_size"] = 16
        if memory == TOO_LITTLE:
            memory *= 1.5  # The model check runs five clips of two frames at once.
    else:
        # Twenty slices are too many for one batch, even of a single pass.
        data = tmp_path / "a.nii"
        nibabel.save(nibabel.Nifti1Image(noise(6, 6, 20), np.eye(4)), data)
        options["preprocess"] = {"layout": "ncdhw" if medium == "3-D" else "nchw"}
        options["batch_size"] = 32
    check_against_cpu(gammacert.audit, scores, data, memory, **options)


def test_noise_and_so_the_certificates_do_not_depend_on_the_memory():
    options = {"method": "double-smoothing", "noise": 0.25, "passes": 1500, "seed": 0}
    results = []
    for memory in (PLENTY, 40 * 2**20):
        with SimulatedGpu(memory):
            network = Hungry(brightness).cuda()
            results.append(gammacert.certify(network, flat(10, 136), range=(0.9, 1.1), **options))
    assert_same_records(*results)
    assert results[0][0].prediction == 0 and max(network.asked) > 40


@pytest.mark.parametrize("memory", [PLENTY, TOO_LITTLE])
def test_a_served_model_answers_as_on_the_cpu(memory):
    expected = gammacert.Smoothed(Hungry(scores), seed=0)
    with SimulatedGpu(memory):
        found = gammacert.Smoothed(Hungry(scores), seed=0, device="cuda")
        answers = found(IMAGES), found.votes(IMAGES, 50)
    assert answers == (expected(IMAGES), expected.votes(IMAGES, 50))


@pytest.mark.parametrize("memory", [PLENTY, 64])
def test_an_export_is_the_file_that_the_cpu_writes(memory, tmp_path):
    torch.manual_seed(0)
    network = nn.Sequential(nn.Conv2d(3, 1, 1), nn.AdaptiveAvgPool2d(1), nn.Flatten())
    options = {"preprocess": {"crop": 8}, "threshold": 0.1}
    expected = gammacert.export(network, tmp_path / "cpu.onnx", **options)
    with SimulatedGpu(memory):
        found = gammacert.export(network.cuda(), tmp_path / "gpu.onnx", **options)
        assert network[0].weight.is_cuda
    assert found.read_bytes() == expected.read_bytes()


@pytest.fixture(scope="module")
def resnet20(tmp_path_factory):
    checkpoint(path := tmp_path_factory.mktemp("resnet") / "a.safetensors")
    return cache(lambda memory: certify_with(path, memory))


def certify_with(path, memory):
    options = {"method": "count", "passes": 40, "seed": 0}
    if memory is None:
        return gammacert.certify(path, noise(2, 32, 32, 3), device="cpu", **options), None
    with SimulatedGpu(memory) as gpu:
        return gammacert.certify(path, noise(2, 32, 32, 3), **options), gpu.peak


# Its weights take 1.1 MB, and each row about 0.3 MB.
@pytest.mark.parametrize("memory", np.geomspace(2.8e6, 18e6, 10).astype(int).tolist())
def test_a_resnet_finishes_in_any_memory_down_to_a_few_rows(memory, resnet20):
    assert_same_records(resnet20(memory)[0], resnet20(None)[0])
    assert resnet20(PLENTY)[1] > memory


def test_memory_that_only_a_reference_cycle_holds_is_used_again():
    network = Hungry(scores)
    expected = gammacert.predict(network, IMAGES, seed=0)

    def litter(batch):
        if len(batch) > 5 and not littered:
            littered.append(True)
            cycle = [torch.empty(gpu.memory - gpu.used, dtype=torch.uint8, device="cuda")]
            cycle.append(cycle)
        return network(batch)

    littered = []
    gc.disable()
    try:
        with SimulatedGpu(TOO_LITTLE) as gpu:
            network.cuda()
            found = gammacert.predict(litter, IMAGES, seed=0, device="cuda")
    finally:
        gc.enable()
    assert littered
    assert_same_records(found, expected)


def test_weights_that_do_not_fit_stop_the_run_and_go_home():
    network = nn.Sequential(nn.Conv2d(3, 3, 1), nn.Flatten(), nn.Linear(192, 100))
    with SimulatedGpu(10_000):
        with pytest.raises(gammacert.StoppedError, match=r"weights do not fit.*device"):
            gammacert.scan(network, IMAGES, device="cuda")
        assert {one.device.type for one in network.parameters()} == {"cpu"}


def test_memory_for_less_than_the_model_check_names_the_batch_size_which_then_works():
    network, options = Hungry(scores), {"seed": 0, "device": "cuda"}
    with SimulatedGpu(2 * 2**20):
        with pytest.raises(gammacert.StoppedError, match=r"Memory ran out.*batch.size"):
            gammacert.predict(network, IMAGES, **options)
        found = gammacert.predict(network, IMAGES, batch_size=1, **options)
    assert_same_records(found, gammacert.predict(network, IMAGES, seed=0))


@pytest.mark.parametrize("first_side", [16, 600])
def test_a_photo_too_large_for_the_device_is_resized_on_the_host(first_side):
    photos = [noise(first_side, first_side, 3), noise(600, 600, 3, seed=1)]
    options = {"preprocess": {"size": 8, "crop": 8, "resampler": "bilinear"}, "seed": 0}
    with SimulatedGpu(2**20):
        found = gammacert.predict(scores, photos, device="cuda", **options)
    assert_same_records(found, gammacert.predict(scores, photos, **options))


def test_prepare_gets_host_tensors_and_costs_no_wait_for_each_batch():
    mean = torch.tensor([0.1, 0.0, 0.2]).view(3, 1, 1)
    model, waits = gammacert.Model(scores, prepare=lambda one: one - mean), []
    for count in (2, 20):
        with SimulatedGpu() as gpu:
            found = gammacert.predict(model, noise(count, 8, 8, 3), device="cuda", seed=0)
        waits.append(gpu.waits.total())
    assert_same_records(found, gammacert.predict(model, noise(20, 8, 8, 3), seed=0))
    assert waits[0] == waits[1]


def test_a_served_module_goes_to_the_gpu_once_and_the_users_stays_at_home():
    network = Hungry(scores)
    with SimulatedGpu() as gpu:
        smoothed = gammacert.Smoothed(network, device="cuda", seed=0)
        smoothed(IMAGES)
        gpu.waits.clear()
        smoothed(IMAGES)
        assert not gpu.waits and network.one.device.type == "cpu"


def test_a_module_on_an_apple_gpu_is_refused_with_a_way_out_that_works():
    network = Hungry(scores)
    expected = gammacert.audit(network, IMAGES, seed=0, **AUDIT)
    with SimulatedGpu(kind="mps"):
        with pytest.raises(gammacert.UsageError, match=r"Apple GPU.*device.*cpu"):
            gammacert.audit(network.to("mps"), IMAGES, **AUDIT)
        found = gammacert.audit(network, IMAGES, device="cpu", seed=0, **AUDIT)
        assert network.one.device.type == "mps"
        wrapped = gammacert.audit(lambda batch: network(batch.to("mps")), IMAGES, seed=0, **AUDIT)
    assert_same_records(found, expected)
    assert_same_records(wrapped, expected)


@pytest.mark.parametrize("raises", [False, True])
def test_onnx_runtime_that_lists_cuda_but_cannot_start_it_runs_on_the_cpu(
    raises, monkeypatch, tmp_path
):
    path = save_onnx(tmp_path / "a.onnx", noise(192, 3) - 128.0, ("n", 3, 8, 8))
    expected, session = gammacert.predict(path, IMAGES, seed=0), onnxruntime.InferenceSession

    def without_cuda(source, options, providers):
        if raises and providers != ["CPUExecutionProvider"]:
            raise RuntimeError("libcudnn.so.9: cannot open shared object file")
        return session(source, options, providers=["CPUExecutionProvider"])

    monkeypatch.setattr(onnxruntime, "InferenceSession", without_cuda)
    monkeypatch.setattr(onnxruntime, "get_available_providers", lambda: ["CUDAExecutionProvider"])
    with SimulatedGpu():
        found = gammacert.predict(path, IMAGES, seed=0)
        with pytest.raises(gammacert.UsageError, match=r"device.*cpu"):
            gammacert.predict(path, IMAGES, device="cuda")
    assert found.manifest.device == "cpu"
    assert_same_records(found, expected)


HF_MODELS = {
    "resnet": (save_transformer, {}),
    "vit": (task_models.save_vit, {}),
    "dino": (task_models.save_dino, {"cosine": 0.9}),
    "clip": (task_models.save_clip, {"cosine": 0.9}),
    "detr": (task_models.save_detr, {"score": 0.2}),
    "segformer": (task_models.save_segformer, {}),
}


@pytest.mark.parametrize("name", HF_MODELS)
def test_a_hugging_face_model_fetches_nothing_and_gives_the_records_of_the_cpu(
    name, monkeypatch, tmp_path
):
    save, options = HF_MODELS[name]
    model, photos = f"hf:{save(tmp_path)}", [noise(40, 50, 3)]
    options = options | {"range": (0.8, 1.25), "tolerance": 0.5, "seed": 0}
    expected, unwanted = gammacert.audit(model, photos, device="cpu", **options), []
    base, train = transformers.PreTrainedModel, transformers.PreTrainedModel.train

    def refuse(*given, **named):
        unwanted.append("a connection")
        raise ConnectionRefusedError

    def watched(network, mode=True):
        unwanted.extend(["training mode"] if mode else [])
        return train(network, mode)

    monkeypatch.setattr(socket, "getaddrinfo", refuse)
    monkeypatch.setattr(socket.socket, "connect", refuse)
    monkeypatch.setattr(base, "train", watched)
    monkeypatch.setattr(base, "set_use_kernels", lambda _, on, *rest: on and unwanted.append(on))
    with SimulatedGpu():
        found = gammacert.audit(model, photos, **options)
    assert not unwanted and found.manifest.device == "cuda"
    assert [(one.status, one.prediction, one.passes) for one in found] == [
        (one.status, one.prediction, one.passes) for one in expected
    ]
    assert not expected.errors


def test_the_host_waits_once_for_a_batch_and_never_for_the_one_just_launched(monkeypatch):
    events, fetching = [], launching.fetching

    def watched(rows):
        events.append(("launched", number := len(events)))
        pending = fetching(rows)
        return lambda: events.append(("awaited", number)) or pending()

    monkeypatch.setattr(launching, "fetching", watched)
    with SimulatedGpu() as gpu:
        results = gammacert.predict(brightness, flat(*[250] * 300), batch_size=64, device="cuda")
    launched = [number for what, number in events if what == "launched"]
    assert sorted(number for what, number in events if what == "awaited") == launched
    assert max(gpu.waits.values()) < len(launched) < results.summary()["passes"] / 64 + 4
    at_once = [now for last, now in pairwise(events) if now == ("awaited", last[1])]
    assert len(at_once) <= 2  # Only the last rounds have nothing else to wait behind.


@pytest.fixture
def long_job(monkeypatch):
    """Every job seems long, and the back end with the longest name seems the fastest."""
    monkeypatch.setattr(tuning, "_LEAST_SECONDS", 0)
    monkeypatch.setattr(tuning, "_PAYBACK", 1e-12)
    monkeypatch.setattr(tuning, "seconds_each", lambda network, batch: 1 / len(network.name or "-"))


def watched_convolution():
    torch.manual_seed(0)
    network = nn.Sequential(nn.Conv2d(3, 3, 2), nn.AdaptiveAvgPool2d(1), nn.Flatten())
    unwatched, seen = copy.deepcopy(network), []
    network.register_forward_pre_hook(lambda module, batch: seen.append(batch[0]))
    return network, unwatched, seen


def test_a_long_job_gets_one_padded_shape_in_the_faster_layout(long_job):
    (network, unwatched, seen), images = watched_convolution(), noise(90, 4, 4, 3)
    with SimulatedGpu():
        found = gammacert.certify(network, images, batch_size=50, seed=0, device="cuda", **RANGE)
    assert "batches of 50, channels last" in str(found)
    in_layout = [one for one in seen if one.is_contiguous(memory_format=torch.channels_last)]
    assert Counter(map(len, in_layout))[50] > len(seen) / 2
    assert_same_records(found, gammacert.certify(unwatched, images, batch_size=1, seed=0, **RANGE))


@pytest.mark.parametrize("precision", [None, "tf32"])
def test_mixed_sizes_are_hardly_padded(precision, long_job):
    network, _, seen = watched_convolution()
    images = [noise(4 + (number % 3 == 2), 4, 3, seed=number) for number in range(450)]
    options = {"batch_size": 64, "seed": 0, "precision": precision, "device": "cuda"}
    with SimulatedGpu():
        results = gammacert.certify(network, images, **options, **RANGE)
    assert precision or "batches of 64" in str(results)
    assert not results.errors and sum(map(len, seen)) < 1.2 * results.summary()["passes"]


def test_a_padded_back_end_that_runs_out_of_memory_is_given_up(long_job):
    network, images = Hungry(scores), noise(90, 4, 4, 3)
    expected = gammacert.certify(network, images, seed=0, **RANGE)
    with SimulatedGpu() as gpu:

        def fill_the_gpu(module, batch):
            gpu.memory = TOO_LITTLE if len(network.asked) > 25 else gpu.memory

        network.asked.clear()
        network.register_forward_pre_hook(fill_the_gpu)
        found = gammacert.certify(network, images, seed=0, device="cuda", batch_size=50, **RANGE)
    assert_same_records(found, expected)
    assert "batches of" not in found.manifest.backend and network.asked[26:].count(50) < 5


@pytest.mark.parametrize(
    ("wrong", "used"),
    [(lambda logits: logits, True), (lambda logits: logits + 0.01, False), (None, False)],
)
def test_a_compiled_model_is_frozen_and_used_only_if_it_agrees(wrong, used, long_job, monkeypatch):
    from torch._inductor import config

    frozen = []

    def compile_(forward, **options):
        def compiled(batch):
            frozen.append(torch._dynamo.utils.is_parameter_freezing())
            return wrong(forward(batch))

        return compiled

    model = gammacert.Model(watched_convolution()[1]).as_built_here()
    with SimulatedGpu(), monkeypatch.context() as patches:
        patches.setattr(backends.torch, "compile", compile_)
        results = gammacert.certify(model, IMAGES, batch_size=8, seed=0, **RANGE)
    assert frozen and all(frozen) and not config.freezing
    assert not results.errors and ("compiled" in results.manifest.backend) == used
