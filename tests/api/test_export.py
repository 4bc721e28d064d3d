import json
from pathlib import Path

import nibabel
import numpy as np
import onnx
import onnxruntime
import PIL.Image
import pytest
import timm
import torch
from torch import nn

import gammacert
from gammacert import UsageError
from gammacert.api import export as exporting
from gammacert.training.loop import Trainer

from samples import brightness, checkpoint, noise, run, save_transformer, tone


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    torch.manual_seed(0)


def small(outputs=2):
    layers = nn.Conv2d(3, 4, 3), nn.ReLU(), nn.AdaptiveAvgPool2d(1), nn.Flatten()
    return nn.Sequential(*layers, nn.Linear(4, outputs))


def logits(path, batch):
    session = onnxruntime.InferenceSession(path)
    return session.run(None, {session.get_inputs()[0].name: np.asarray(batch)})[0]


def test_a_checkpoint_becomes_valid_onnx_with_its_outputs_and_its_description():
    network, batch = checkpoint("net.safetensors"), torch.randn(5, 3, 32, 32)
    done = run("export", "net.safetensors", "--out", "net.onnx")
    assert done.exit_code == 0 and "Wrote net.onnx" in done.stdout
    onnx.checker.check_model("net.onnx", full_check=True)
    assert np.allclose(logits("net.onnx", batch), network(batch).detach(), atol=1e-4)
    (entry,) = onnx.load("net.onnx").metadata_props
    described = json.loads(entry.value)
    assert described["classes"] == ["a", "b", "c"]
    assert described["preprocess"]["std"] == [0.2, 0.25, 0.3]
    assert gammacert.load_model("net.onnx", preprocess={"std": 2}).preprocess.std == (2,)


def test_trained_weights_give_the_same_records_as_onnx_without_options():
    images, network = noise(4, 6, 6, 3), small(1)
    options = {"threshold": 0.1, "classes": ["no", "yes"], "distribution": "log-normal"}
    steps = {"scale": 255, "mean": [90, 120, 150], "std": 9, "channel_order": "bgr"}
    trained = gammacert.train(
        images, "a.safetensors", start=network, labels=[0, 1] * 2, preprocess=steps, **options
    )
    path = gammacert.export(network, "a.onnx", weights=trained)
    theirs = gammacert.certify(network, images, weights=trained, method="count", seed=0)
    ours = gammacert.certify(path, images, method="count", seed=0)
    assert list(ours) == list(theirs) and "log-normal" in ours.claim and "above 0.1" in ours.claim


@pytest.mark.parametrize("mode", ["center", "squash", "border"])
def test_timms_resizing_is_carried(mode, monkeypatch):
    network = small().eval()
    config = {"input_size": (3, 20, 20), "crop_pct": 0.9, "interpolation": "bicubic"}
    network.pretrained_cfg = config = config | {"crop_mode": mode, "label_names": ["a", "b"]}
    monkeypatch.setattr(timm, "create_model", lambda name, pretrained: network)
    steps = gammacert.load_model(gammacert.export("timm:small", "a.onnx")).preprocess
    theirs = timm.data.create_transform(**timm.data.resolve_data_config(pretrained_cfg=config))
    picture = PIL.Image.fromarray(noise(47, 31, 3))
    ours = (np.asarray(steps.resize.apply(picture)) / 255 - steps.mean) / steps.std
    assert np.allclose(ours, theirs(picture).permute(1, 2, 0), atol=1e-5)


def test_a_transformer_is_exported_with_its_processor_and_without_this_machines_folders():
    name, images = f"hf:{save_transformer('hub')}", noise(2, 31, 47, 3)
    path = gammacert.export(name, "a.onnx")
    theirs, ours = (gammacert.scan(one, images, range=(0.9, 1.1), seed=0) for one in (name, path))
    assert list(ours) == list(theirs) and ours[0].prediction_name in ("cat", "dog")
    assert "ViTImageProcessor" in str(gammacert.load_model(path).preprocess)
    assert b"modeling_resnet.py" not in path.read_bytes()


def test_the_network_for_sound_is_exported():
    sounds = [gammacert.Sound(tone(peak).T, 8000) for peak in (0.01, 0.5)]
    trained = gammacert.train(sounds, "a.safetensors", labels=["quiet", "loud"], epochs=1)
    theirs, ours = map(gammacert.load_model, (trained, gammacert.export(trained, "a.onnx")))
    assert str(ours.preprocess) == str(theirs.preprocess)
    batch = torch.randn(2, 1, 8000) / 10
    assert np.allclose(logits("a.onnx", batch), theirs.forward.eval()(batch).detach(), atol=1e-3)


def test_only_an_export_of_the_same_model_is_replaced():
    network, steps = small(), {"crop": 8}
    for _ in range(2):
        before = gammacert.export(network, "a.onnx", preprocess=steps).read_bytes()
    Path("notes.onnx").write_text("mine")
    for model, name in ((small(), "a.onnx"), (network, "notes.onnx")):
        with pytest.raises(UsageError, match="left as it is"):
            gammacert.export(model, name, preprocess=steps)
    assert Path("a.onnx").read_bytes() == before and Path("notes.onnx").read_text() == "mine"
    assert network.training


def test_a_graph_with_other_outputs_is_not_written(monkeypatch):
    exported = exporting.exported
    monkeypatch.setattr(exporting, "exported", lambda module, batch: exported(small(), batch))
    with pytest.raises(UsageError, match="gives other outputs"):
        gammacert.export(small(), "a.onnx", preprocess={"crop": 8})
    assert not Path("a.onnx").exists()


class Branching(nn.Module):
    def forward(self, batch):
        return batch.flatten(1) if batch.sum() > 0 else -batch.flatten(1)


@pytest.mark.parametrize(
    ("model", "steps", "message"),
    [
        (brightness, {"crop": 8}, "Only a torch module"),
        (gammacert.Model(small(), prepare=abs), {"crop": 8}, "`prepare` step"),
        (small(), None, "one shape"),
        (small(), {"size": 8, "resampler": "box"}, "one shape"),
        (Branching(), {"crop": 8}, "cannot be exported"),
    ],
)
def test_what_cannot_be_exported_is_explained(model, steps, message):
    with pytest.raises(UsageError, match=message):
        gammacert.export(model, "a.onnx", preprocess=steps)


@pytest.mark.parametrize(("text", "message"), [("{", "damaged"), ('{"format": 9}', "later")])
def test_a_description_that_cannot_be_read_is_refused_and_not_ignored(text, message):
    file = onnx.load(gammacert.export(small(), "a.onnx", preprocess={"crop": 8}))
    file.metadata_props[0].value = text
    onnx.save(file, "a.onnx")
    with pytest.raises(UsageError, match=message):
        gammacert.load_model("a.onnx")


def test_an_export_that_was_edited_since_is_not_replaced():
    network = small()
    file = onnx.load(path := gammacert.export(network, "a.onnx", preprocess={"crop": 8}))
    file.doc_string = "Tuned for the phone."
    onnx.save(file, path)
    with pytest.raises(UsageError, match="left as it is"):
        gammacert.export(network, path, preprocess={"crop": 8})
    assert onnx.load(path).doc_string == file.doc_string


class ThroughALambda(nn.Module):
    def __init__(self):
        super().__init__()
        self.layers = small()
        self.run = lambda batch: self.layers(batch)

    def forward(self, batch):
        return self.run(batch)


def test_weights_are_refused_where_a_copy_would_still_run_the_old_layers():
    torch.save(ThroughALambda().state_dict(), "new.pt")
    with pytest.raises(UsageError, match=r"cannot be copied.*`run`"):
        gammacert.load_model(ThroughALambda(), weights="new.pt")


def audited(path, data=None):
    data = noise(2, 8, 8, 3) if data is None else data
    return gammacert.audit(path, data, range=(0.99, 1.01), tolerance=0.5, seed=0)


@pytest.mark.parametrize(
    "options", [{"threshold": [-9, 9, -9]}, {"task": "Multi_Label", "threshold": [-9, 9, -9]}]
)
def test_a_multi_label_model_keeps_its_task(options):
    results = audited(gammacert.export(small(3), "a.onnx", preprocess={"crop": 8}, **options))
    assert results.summary()["task"] == "multi-label" and results[0].prediction == (0, 2)


def test_known_logits_keep_their_threshold_of_zero():
    checkpoint("net.safetensors")
    written = gammacert.load_model(
        gammacert.export("net.safetensors", "a.onnx", task="multi-label")
    )
    assert (written.task, written.threshold) == ("multi-label", 0)


class Segmenter(nn.Conv2d):
    def forward(self, batch):
        return {"aux": batch, "out": super().forward(batch)}


def test_a_segmenter_keeps_its_task():
    path = gammacert.export(
        Segmenter(3, 2, 1), "a.onnx", preprocess={"crop": 8}, task="segmentation"
    )
    assert audited(path).summary()["task"] == "segmentation"


@pytest.mark.parametrize(
    ("network", "options", "message"),
    [
        (nn.Conv2d(3, 2, 1), {}, "task.*segmentation"),
        (nn.Sequential(small(3), nn.Sigmoid()), {}, "task.*multi-label"),
        (small(3), {"threshold": 0}, "task.*multi-label"),
        (small(3), {"task": "multi-label"}, "threshold"),
        (small(1), {}, "threshold.*task"),
        (small(), {"task": "painting"}, "segmentation"),
        (small(), {"task": "rule.py:same"}, "task of your own"),
    ],
)
def test_a_file_that_would_not_stand_alone_is_not_written(network, options, message):
    with pytest.raises(UsageError, match=message):
        gammacert.export(network, "a.onnx", preprocess={"crop": 8}, **options)
    assert not Path("a.onnx").exists()


def test_a_network_of_volumes_is_exported_once_its_shape_is_given():
    layers = nn.Conv3d(1, 2, 3), nn.AdaptiveAvgPool3d(1), nn.Flatten(), nn.Linear(2, 2)
    network, steps = nn.Sequential(*layers), {"crop": 8, "channels": 1, "layout": "ncdhw"}
    for lacking in ({"crop": 8}, steps):
        with pytest.raises(UsageError, match="`frames` the number of frames or slices"):
            gammacert.export(network, "a.onnx", preprocess=lacking)
    path = gammacert.export(network, "a.onnx", preprocess=steps | {"frames": 5})
    values = noise(8, 8, 5)
    nibabel.save(nibabel.Nifti1Image(values, np.eye(4)), "scan.nii")
    expected = network(torch.tensor(values.T / 255).float()[None, None]).argmax()
    assert audited(path, "scan.nii")[0].prediction == expected


def test_an_unfinished_checkpoint_is_exported_with_a_warning(monkeypatch):
    run_epoch, network = Trainer.run_epoch, nn.Sequential(small(), nn.LogSoftmax(1))

    def interrupted(trainer, number, on_step):
        if number == 1:
            raise KeyboardInterrupt
        return run_epoch(trainer, number, on_step)

    monkeypatch.setattr(Trainer, "run_epoch", interrupted)
    with pytest.raises(KeyboardInterrupt):
        gammacert.train(
            noise(4, 6, 6, 3), "a.safetensors", start=network, labels=[0, 1] * 2, epochs=3
        )
    with pytest.warns(UserWarning, match="unfinished: it holds epoch 1 of 3"):
        gammacert.export(network, "a.onnx", weights="a.safetensors")
