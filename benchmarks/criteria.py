"""What a task's criterion costs beside a real model's pass, in processor time on one thread.

tasks.py measures the same for a detector and an embedding.
"""

import time

import torch
import torchvision

import gammacert
from gammacert.criteria.registry import CRITERIA
from gammacert.data.loading import load_data
from gammacert.engine.network import Network
from gammacert.pipeline.pipeline import Pipeline

from measuring import main


def seconds(work, tries):
    times = []
    for _ in range(tries):
        began = time.process_time()
        work()
        times.append(time.process_time() - began)
    return min(times)


def compare(folder, model, task):
    torch.set_num_threads(1)
    criterion, cpu = CRITERIA[task].of(model), torch.device("cpu")
    photo = next(load_data(folder / "imagenet-sample").inputs()).load()
    batches = Pipeline.plain(model.preprocess, model.prepare).batch_at(photo, cpu, 1, 1.5)
    batches = Network(model, criterion, cpu).normalised(batches).split(1)
    judge = criterion.judge()

    def judged(outputs):
        rows = criterion.reduce(criterion.rows(outputs, 1))
        return judge(rows.numpy() if torch.is_tensor(rows) else rows)

    with torch.inference_mode():
        original, changed = map(model.forward, batches)
        judged(original)
        whole = seconds(lambda: model.forward(batches[1]), 1)
        own = seconds(lambda: judged(changed), 5)
    print(
        f"{task}, {model.name}: {1e3 * own:.2f} ms beside {1e3 * whole:.0f} ms, {own / whole:.2%}"
    )


def segmentation(folder):
    """The lightest and the usual torchvision segmenter at their own size, with random weights."""
    for name in ("lraspp_mobilenet_v3_large", "deeplabv3_resnet50"):
        torch.manual_seed(0)
        network = torchvision.models.get_model(name, weights_backbone=None)
        # In eval mode, random weights give scores so small that every pixel is a near-tie.
        for layer in network.modules():
            if isinstance(layer, torch.nn.BatchNorm2d):
                layer.momentum = 1
        with torch.no_grad():
            network(torch.rand(2, 3, 128, 128))
        given = gammacert.Model(network.eval(), name=name)
        compare(
            folder,
            gammacert.load_model(given, preprocess={"size": [520, 520], "resampler": "bilinear"}),
            "segmentation",
        )


def multi_label(folder):
    compare(folder, gammacert.load_model("timm:resnet18.a1_in1k", threshold=0), "multi-label")


if __name__ == "__main__":
    main(__doc__, segmentation, multi_label)
