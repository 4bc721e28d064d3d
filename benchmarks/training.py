"""The recipes of docs/training.md, a model mended for its audit, and the cost of an epoch."""

import json
import statistics
import tempfile
import time
from itertools import islice, product
from pathlib import Path

import numpy as np
import torch

import gammacert
from gammacert.data.loading import load_data
from gammacert.models.weights import read_metadata
from gammacert.training.loop import Trainer

from measuring import PLAIN, TEST, main, mean_passes, trained


def floating_point(folder):
    """With auto_gamma: as it is and fine-tuned, and what the step gains in an audit of 8 bits."""
    steps, span = {"preprocess": {"auto_gamma": True}}, (0.154, 2.44)
    recipe = {"range": span, "epochs": 2, "learning_rate": 0.002, "bfloat16": True}
    tuned = trained("auto", folder / "cifar10-train", start=folder / PLAIN, **recipe | steps)
    for (model, options), asked in product(
        ((folder / PLAIN, steps), (tuned, {})), (span, (0.25, 4))
    ):
        results = gammacert.certify(
            model, folder / TEST, range=asked, limit=1000, seed=0, **options
        )
        print(f"{model.name} {asked}: {_figures(results)}")
    for options in ({}, steps):
        results = gammacert.audit(
            folder / PLAIN, folder / TEST, range=(0.5, 2), limit=300, seed=0, **options
        )
        print(f"audit {options}: {_figures(results)}")


def double_smoothing(folder):
    data = folder / "cifar10-train"
    recipe = {"range": (0.71, 1.33), "noise": 0.12, "distribution": "log-normal:sigma=0.3"}
    recipe |= {"consistency": 5, "bfloat16": True}
    first = trained("noisy-a", data, start=folder / PLAIN, epochs=12, batch_size=256, **recipe)
    for model in (first, trained("noisy-b", data, start=first, epochs=10, **recipe)):
        print(f"{model}: {_figures(gammacert.certify(model, folder / TEST, limit=300, seed=0))}")


def _figures(results):
    plain = results.summary()["plain_accuracy"]
    return f"{results.accuracy():.3f} in {mean_passes(results):.1f} passes; plain {plain:.3f}"


OWN_MODEL = """
from gammacert.models.cifar_resnet import CifarResNet

def network():
    return CifarResNet("cifar-resnet20", 10)
"""


def mended(folder):
    """Audit, train, export and audit again, with the undefended ResNet-20 as a user's own code."""
    Path("resnet20.py").write_text(OWN_MODEL)
    model, metadata = "resnet20.py:network", read_metadata(folder / PLAIN)
    steps = {key: json.loads(metadata[key]) for key in ("mean", "std", "classes")}
    undefended = {"weights": folder / PLAIN, "preprocess": steps}
    changes = {"vary": {"exposure": ("-1EV", "1EV"), "gamma": (0.8, 1.25)}, "store": "jpeg:75"}
    changes |= {"curve": "srgb"}
    weights = trained(
        "mended", folder / "cifar10-train", start=model, bfloat16=True, **undefended | changes
    )
    exported = gammacert.export(model, "mended.onnx", weights=weights)
    for name, given, options in (("before", model, undefended), ("after", exported, {})):
        records = gammacert.audit(
            given, folder / TEST, limit=500, seed=0, out=name, **options | changes
        )
        right = [record for record in records if record.prediction == record.label]
        lost = sum(record.status != "passed" for record in right)
        print(
            f"{name}: plain accuracy {len(right) / len(records):.3f}, lost {lost} of {len(right)}"
        )


def bare_epoch(folder, images, labels):
    """As fast as we know how: channels-last, and everything already in memory."""
    network = gammacert.load_model(folder / PLAIN).forward.to(memory_format=torch.channels_last)
    optimiser = torch.optim.SGD(network.parameters(), 0.01, momentum=0.9, weight_decay=5e-4)
    pixels, labels = torch.tensor(images).permute(0, 3, 1, 2) / 255, torch.tensor(labels)
    began = time.perf_counter()
    for rows in torch.randperm(len(labels)).split(128):
        optimiser.zero_grad()
        torch.nn.functional.cross_entropy(network(pixels[rows]), labels[rows]).backward()
        optimiser.step()
    return time.perf_counter() - began


def epoch(folder):
    """Ours includes the augmentation and the validation."""
    inputs = list(islice(load_data(folder / "cifar10-train").inputs(), 3840))
    images, labels = np.stack([one.load().pixels for one in inputs]), [one.label for one in inputs]
    ratios, run_epoch = [], Trainer.run_epoch

    def timed_beside_bare(*arguments):
        began = time.perf_counter()
        result = run_epoch(*arguments)
        ratios.append((time.perf_counter() - began) / bare_epoch(folder, images, labels))
        return result

    Trainer.run_epoch = timed_beside_bare
    with tempfile.TemporaryDirectory() as out:
        options = {"start": folder / PLAIN, "labels": labels, "range": (0.154, 4), "epochs": 5}
        gammacert.train(images, Path(out, "a.safetensors"), **options)
    print(
        f"ours / bare: {[round(one, 2) for one in ratios]}, median {statistics.median(ratios):.2f}"
    )


if __name__ == "__main__":
    main(__doc__, floating_point, double_smoothing, mended, epoch)
