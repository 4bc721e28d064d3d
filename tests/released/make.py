"""Store the runs, checkpoints and ONNX files of a release, and what it reported about them.

    git archive COMMIT --prefix=old/ src | tar -x
    PYTHONPATH=old/src python tests/released/make.py VERSION

Version 0.1.0 is the commit 5dbd096, and 0.2.0 is 945dae8. Only the public API and the command
are used. `tests/runs/test_released.py` makes the same models and data with `make_project`.
"""

import contextlib
import dataclasses
import io
import json
import math
import os
import runpy
import shutil
import sys
import tempfile
import wave
from pathlib import Path
from unittest import mock

import numpy as np
import PIL.Image
import torch
from safetensors import safe_open
from safetensors.numpy import load_file, save_file

import gammacert

HERE = Path(__file__).resolve().parent

# A run recognises its model by the bytes of this text, so any edit of it orphans the examples.
NETWORKS = """\
import numpy as np
import torch
from torch import nn


class Network(nn.Module):
    def __init__(self, channels):
        super().__init__()
        self.pool, self.head = nn.AdaptiveAvgPool2d(2), nn.Linear(4 * channels, 2)
        jitter = np.random.RandomState(0).randint(-8, 9, (2, 2 * channels)) / 64
        weight = np.hstack([jitter, -jitter]) + np.array([[-1.5], [1.5]]) / channels
        self.head.weight.data = torch.tensor(weight, dtype=torch.float32)
        self.head.bias.data = torch.tensor([3.0, -3.0])

    def forward(self, batch):
        return self.head(self.pool(batch).flatten(1))


def colour():
    return Network(3)


def grey():
    return Network(1)


def findings(batch):
    return batch.mean((2, 3))


def boxes(batch):
    corners = torch.tensor([[0.0, 0, 4, 4], [3, 3, 7, 7], [1, 4, 5, 8]])
    return [
        {"boxes": corners + 8 * level[:, None], "scores": level + 0.05, "labels": torch.arange(3)}
        for level in batch.mean((2, 3))
    ]


def masks(batch):
    excess = batch[:, 2] - 0.43
    return 8 * torch.stack([-excess, excess], 1)


def loudness(batch):
    excess = batch.abs().amax((1, 2)) - 0.1
    return torch.stack([-excess, excess], 1)
"""
STEPS = """\
size = 10
crop = 8
resampler = "bicubic"
mean = [0.03, 0.02, 0.01]
std = [0.95, 0.96, 0.97]
"""

COLOUR, NAMES = "networks.py:colour", "--classes dark,pale"
IMAGES = f"{COLOUR} images {NAMES}"
NEAR = "--range 0.8 1.25"
DOUBLE = "--method double-smoothing --noise 0.1 --distribution log-normal:sigma=0.3"
RUNS = {
    "0.1.0": {
        "scan": f"scan {IMAGES} --range 0.5 2 --step 0.05",
        "prove": f"prove {IMAGES} {NEAR}",
        "certify": f"certify {IMAGES} {NEAR}",
        "count": f"certify {IMAGES} --method count --passes 200",
        "gain": f"certify {IMAGES} --transform gain --method count --passes 200",
        "resize": f"certify {COLOUR} photos {NAMES} --preprocess steps.toml {NEAR} --stage resized",
        "double": f"certify {IMAGES} {NEAR} {DOUBLE}",
        "predict": f"predict {IMAGES}",
        "checkpoint": "certify resnet.safetensors images --method count --passes 30",
    }
}
RUNS["0.2.0"] = RUNS["0.1.0"] | {
    "audit": f"audit {IMAGES} {NEAR}",
    "vary": f"audit {IMAGES} --vary exposure=-0.5EV:0.5EV --vary gamma=0.9:1.1 --store jpeg:75",
    "grouped": f"audit {COLOUR} patients.csv {NAMES} {NEAR} --group patient --require 0.1 "
    "--confidence 0.8",
    "detection": f"audit networks.py:boxes flat --task detection --score 0.5 --iou 0.7 {NEAR}",
    "segmentation": f"audit networks.py:masks flat --task segmentation {NEAR}",
    "multi-label": "audit networks.py:findings findings.csv --task multi-label --classes a,b,c "
    f"--threshold 0.3,0.5,0.42 {NEAR}",
    "sound": "audit networks.py:loudness sounds --classes quiet,loud --range -3dB 3dB",
    "grey": f"certify networks.py:grey grey {NAMES} {NEAR}",
    "gain": f"certify {IMAGES} --transform gain {NEAR}",
    "onnx": f"certify exported.onnx photos {NEAR}",
}

QUICK = {"epochs": 2, "batch_size": 4, "validation": 0.25}
TUNED = QUICK | {"start": COLOUR, "classes": ["dark", "pale"], "preprocess": "steps.toml"}
SMALL = {"size": [32, 32], "resampler": "bilinear"}
# A training without `start` makes a large file, of which only an outline is stored.
TRAININGS = {
    "0.1.0": {
        "resnet": QUICK
        | {"data": "images", "preprocess": SMALL, "range": (0.5, 2), "learning_rate": 0.001},
        "sound": QUICK | {"data": "sounds", "range": ("-3dB", "3dB"), "learning_rate": 0.001},
        "timm": QUICK | {"data": "images", "architecture": "timm:test_resnet", "preprocess": SMALL},
    }
}
TRAININGS["0.2.0"] = TRAININGS["0.1.0"] | {
    "tuned": TUNED | {"data": "photos", "range": (0.8, 1.25), "distribution": "log-normal"},
    "mended": TUNED | {"data": "photos", "vary": {"exposure": ("-1EV", "1EV")}, "store": "jpeg:75"},
}


def make_project(folder):
    """Write the models and the data, in formats whose bytes depend on no compressor."""
    random = np.random.RandomState(0)
    patients, findings = ["file,label,patient"], ["file,label"]
    inputs = [(25, 0.02, "none"), (112, 0.09, "a"), (190, 0.3, "a|b"), (230, 0.6, "a|b|c")]
    for row, (level, peak, found) in enumerate(inputs):
        label = "dark" if row < 2 else "pale"
        for name, shape in (("images", (8, 8, 3)), ("photos", (12, 16, 3)), ("grey", (8, 8))):
            path = folder / name / label / f"{row}.bmp"
            path.parent.mkdir(parents=True, exist_ok=True)
            pixels = level + random.randint(-20, 21, shape)
            PIL.Image.fromarray(pixels.astype(np.uint8)).save(path)
        # Some tasks store large thumbnails, which compress well only if they have no noise.
        flat = np.full((8, 8, 3), level, np.uint8)
        flat[:, :4, 2] = 10
        (folder / "flat").mkdir(exist_ok=True)
        PIL.Image.fromarray(flat).save(folder / "flat" / f"{row}.bmp")
        path = folder / "sounds" / ("quiet" if row < 2 else "loud") / f"{row}.wav"
        path.parent.mkdir(parents=True, exist_ok=True)
        with wave.open(str(path), "wb") as file:
            file.setparams((1, 2, 8000, 0, "NONE", ""))
            largest = round(peak * 2**15)
            file.writeframes(random.randint(-largest, largest, 800).astype("<i2").tobytes())
        patients.append(f"images/{label}/{row}.bmp,{label},P{min(row, 2)}")
        findings.append(f"flat/{row}.bmp,{found}")
    texts = {"networks.py": NETWORKS, "steps.toml": STEPS}
    texts |= {"patients.csv": "\n".join(patients), "findings.csv": "\n".join(findings)}
    for name, text in texts.items():
        (folder / name).write_bytes(text.encode())


def rebuild(outline, path):
    """Write a checkpoint with the outline's metadata, and seeded tensors of its names and types."""
    random, tensors = np.random.RandomState(0), {}
    for name, text in outline["tensors"].items():
        kind, *sides = text.split()
        shape = tuple(map(int, sides))
        values = random.randint(-64, 65, shape) / 64 / math.sqrt(math.prod(shape[1:]))
        if name.startswith("optimiser."):
            values = np.abs(values) / 100 if shape else 1
        elif name.endswith("running_var") or (name.endswith("weight") and len(shape) == 1):
            values = 1 + values / 4
        elif len(shape) < 2:
            values = values / 8
        tensors[name] = np.array(values, kind)
    save_file(tensors, path, outline["metadata"])


def command(*words):
    """Run the command in this process, and return its exit status and all that it printed."""
    printed = io.StringIO()
    with (
        mock.patch.object(sys, "argv", ["gammacert", *words]),
        contextlib.redirect_stdout(printed),
        contextlib.redirect_stderr(printed),
    ):
        try:
            runpy.run_module("gammacert", run_name="__main__")
        except SystemExit as stop:
            return stop.code or 0, printed.getvalue()
    return 0, printed.getvalue()


def as_json(value):
    return json.loads(json.dumps(value, default=dataclasses.asdict))


def served(line, folder):
    """What `predict --from` and `Smoothed` answer for a certified run, on the run's own data."""
    _, model, data, *_ = line.split()
    predicted = gammacert.predict(model, data, from_run=folder, seed=1)
    return {
        "predict": [record.prediction for record in predicted],
        "Smoothed": gammacert.Smoothed(model, from_run=folder, seed=1)(data),
    }


def behaviour(model, data, **options):
    """What a model file answers, under the preprocessing and the smoothing that it brings."""
    proved = gammacert.prove(model, data, range=(1, 1), **options) if data != "sounds" else []
    counted = gammacert.certify(model, data, method="count", passes=20, seed=1, limit=2, **options)
    loaded = gammacert.load_model(model, **options)
    found = {
        "classes": list(loaded.classes),
        "margins": [record.least_margin for record in proved],
        "certificates": [[one.prediction, one.lower, one.upper] for one in counted],
    }
    if data == "sounds":
        sound = np.random.RandomState(0).uniform(-0.5, 0.5, (1, 1, 8000))
        with torch.no_grad():
            found["outputs"] = loaded.forward.eval()(torch.tensor(sound).float())[0].tolist()
    return found


def checkpoint_behaviour(path, options):
    if "start" in options:
        return behaviour(options["start"], options["data"], weights=path)
    return behaviour(path, options["data"])


def finish_training(path, options):
    """Resume a training, and return its figures and the summed size of the weights' changes."""
    before = load_file(path)
    epochs = as_json(gammacert.train(out=path, **options).epochs)
    for epoch in epochs:
        epoch.pop("seconds", None)
    moved = sum(np.abs(one - before[name]).sum() for name, one in load_file(path).items())
    return {"epochs": epochs, "moved": float(moved)}


def _interrupt_training(path, options):
    """Stop a training as Ctrl-C would, just after it has saved its first epoch."""
    replace = os.replace

    def replace_and_stop(source, target):
        replace(source, target)
        if Path(target).name == path:
            raise KeyboardInterrupt

    with mock.patch("os.replace", replace_and_stop), contextlib.suppress(KeyboardInterrupt):
        gammacert.train(out=path, **options)
        raise RuntimeError("The training was not interrupted.")


def _write(path, content):
    path.write_text(json.dumps(content, indent=1) + "\n")


def _store_checkpoint(name, options, target):
    path = f"{name}.safetensors"
    _interrupt_training(path, options)
    if "start" in options:
        shutil.copy(path, target)
    else:
        with safe_open(path, "np") as file:
            metadata = dict(sorted(file.metadata().items()))
        tensors = {
            key: " ".join(map(str, (one.dtype, *one.shape)))
            for key, one in sorted(load_file(path).items())
        }
        _write(
            target / f"{name}.outline.json", outline := {"metadata": metadata, "tensors": tensors}
        )
        rebuild(outline, path)
    expected = {"behaviour": checkpoint_behaviour(path, options)}
    expected["finished"] = finish_training(shutil.copy(path, f"finished-{path}"), options)
    _write(target / f"{name}.expected.json", expected)


def _store_run(name, line, target):
    status, printed = command(*line.split(), "--seed", "7", "--out", name)
    if status:
        raise RuntimeError(f"The run {name} failed: {printed}")
    results = gammacert.load_run(name)
    summary = as_json(results.summary())
    expected = {"claim": results.claim, "summary": summary, "records": as_json(list(results))}
    if line.startswith("certify"):
        expected["served"] = served(line, name)
    shutil.copytree(name, target / name, ignore=shutil.ignore_patterns("report.html", ".*"))
    _write(target / f"{name}.expected.json", expected)


def main(version):
    runs, trainings, target = RUNS[version], TRAININGS[version], HERE / version
    shutil.rmtree(target, ignore_errors=True)
    for part in ("runs", "models"):
        (target / part).mkdir(parents=True)
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        # A run records the installed version, which is not that of the source on PYTHONPATH.
        (installed := Path(folder, "installed", f"gammacert-{version}.dist-info")).mkdir(
            parents=True
        )
        (installed / "METADATA").write_text(f"Name: gammacert\nVersion: {version}\n")
        sys.path.insert(0, str(installed.parent))
        make_project(Path())
        for name, options in trainings.items():
            _store_checkpoint(name, options, target / "models")
        if "onnx" in runs:
            path = gammacert.export(COLOUR, "exported.onnx", weights="finished-tuned.safetensors")
            shutil.copy(path, target / "models")
            _write(target / "models/exported.expected.json", behaviour("exported.onnx", "photos"))
        for name, line in runs.items():
            _store_run(name, line, target / "runs")


if __name__ == "__main__":
    main(sys.argv[1])
