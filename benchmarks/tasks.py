"""A real detector and a real backbone, beside transformers' own pipelines.

The runs go to the folders `detr` and `dino`, in the current one.
"""

import threading
import time
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import psutil
import scipy.sparse
import torch
import torchvision.ops
import transformers

import gammacert
from gammacert.criteria.registry import CRITERIA
from gammacert.data.files import read_file
from gammacert.data.signals import DecodeOptions
from gammacert.engine.launching import fetching
from gammacert.pipeline.normalising import Normaliser
from gammacert.pipeline.pipeline import Pipeline

from measuring import main

DETR, DINO = "facebook/detr-resnet-50", "facebook/dinov2-small"
PHOTOS = "imagenet-sample"
CHANGE = {"transform": "exposure", "range": ("-1EV", "1EV"), "store": "jpeg:75", "seed": 0}
CHANGE |= {"curve": "srgb"}
COSINE = 0.9
CPU = torch.device("cpu")


def detr(folder):
    theirs = transformers.pipeline("object-detection", DETR, device="cpu")

    def boxes(path):
        """Before the pipeline cuts the corners to whole pixels."""
        outputs = theirs.forward(theirs.preprocess(str(path)))
        finish = theirs.image_processor.post_process_object_detection
        return finish(outputs, 0.0, outputs["target_size"])[0]

    def differs(one, other):
        return not (_partnered(one, other) and _partnered(other, one))

    photos = folder / "coco-val" / "val2017"
    results = _measure("detr", DETR, photos, boxes, differs, {}, sample=10, tolerance=0.25)
    refuted = [record for record in results if record.counterexample]
    print(f"{sum(r.counterexample['factor'] == 1 for r in refuted)} are refuted by the JPEG alone")
    true = 0
    for record in refuted:
        files = photos / record.id, Path("detr", record.counterexample["file"])
        before, after = (theirs(str(file), threshold=0.5) for file in files)
        named = record.counterexample["change"]["boxes"]
        sides = {"lost": (before, after), "new": (after, before)}
        true += all(_is_true(box, *sides[box["kind"]]) for box in named)
        print(record.id, record.counterexample["change"]["text"])
    print(f"{true} of {len(refuted)} texts are true of their files in transformers' pipeline")


def _is_true(named, own, other):
    """Whether the box is on its own side, and is missing on the other or has too few partners."""

    def near(found, overlap):
        corners = torch.tensor([list(one["box"].values()) for one in found]).view(-1, 4).float()
        # The pipeline cuts corners to whole pixels, so the named box is cut likewise.
        overlaps = torchvision.ops.box_iou(torch.tensor([named["box"]]).trunc(), corners)[0]
        pairs = zip(found, overlaps, strict=True)
        return [one for one, iou in pairs if one["label"] == named["name"] and iou >= overlap]

    is_there = any(abs(one["score"] - named["score"]) < 0.005 for one in near(own, 0.99))
    left = len(near(other, 0.5))
    return is_there and (left > 0 and len(near(own, 0.25)) > 1 if named["rivals"] else left == 0)


def dino(folder):
    theirs = transformers.pipeline("image-feature-extraction", DINO, device="cpu")

    def embedding(path):
        return theirs(str(path), pool=True, return_tensors=True)[0]

    def differs(one, other):
        return torch.cosine_similarity(one, other, 0) < COSINE

    limits = {"cosine": COSINE}
    _measure("dino", DINO, folder / PHOTOS, embedding, differs, limits, sample=30, tolerance=0.1)


def memory(folder):
    """Stand-ins that cost almost nothing, so that a leak would show over very many passes."""
    corners = torch.rand(100, 2, generator=torch.Generator().manual_seed(0)) * 200
    found = {"boxes": torch.cat([corners, corners + 20], 1), "labels": torch.arange(100) % 5}
    found["scores"] = torch.linspace(0, 0.9, 100)
    tasks = {
        "detection": (lambda batch: [found] * len(batch), {}),
        "embedding": (lambda batch: batch.flatten(1) + 1, {"cosine": COSINE}),
    }
    photo = min((folder / PHOTOS).glob("*.JPEG"))
    for task, (model, limits) in tasks.items():
        steps = {"size": [64, 64], "resampler": "bilinear"}
        with _memory() as megabytes:
            (record,) = gammacert.audit(
                model, photo, task=task, preprocess=steps, tolerance=0.002, **CHANGE, **limits
            )
        print(f"{task}, {record.passes:,} passes. {_peaks(megabytes)}")


def _peaks(megabytes):
    peaks = [f"{quarter.max():,.0f}" for quarter in np.array_split(megabytes, 4)]
    return f"Peak memory in each quarter of the run: {', '.join(peaks)} MiB"


def _partnered(own, other):
    """Whether each sure box of `own` has a partner of its own, without gammacert's matching."""
    sure = own["scores"] > 0.5
    fits = torchvision.ops.box_iou(own["boxes"][sure], other["boxes"]) >= 0.5
    fits &= (own["labels"][sure, None] == other["labels"]) & (other["scores"] > 0.5)
    graph = scipy.sparse.csr_array(fits.numpy())
    return (scipy.sparse.csgraph.maximum_bipartite_matching(graph, "column") >= 0).all()


def _measure(out, name, photos, theirs, differs, limits, **options):
    with _memory() as megabytes:
        results = gammacert.audit(f"hf:{name}", photos, out=out, **CHANGE, **limits, **options)
    print(results, f"\n{sum(record.passes for record in results)} passes")
    print(_peaks(megabytes))
    refuted = [record for record in results if record.counterexample]
    files = [(photos / one.id, Path(out, one.counterexample["file"])) for one in refuted]
    recurring = sum(bool(differs(*map(theirs, pair))) for pair in files)
    print(f"{recurring} of {len(files)} counterexamples recur from their files in transformers")
    model = gammacert.load_model(f"hf:{name}")
    criterion = CRITERIA[model.task].of(model, **limits)
    for record in list(results)[:3]:
        _one_pass(model, criterion, photos / record.id, theirs(photos / record.id))
    return results


def _one_pass(model, criterion, path, expected):
    batch = Pipeline.plain(model.preprocess).batch_at(read_file(path, DecodeOptions()), CPU, 1)
    batch = Normaliser(model.preprocess, CPU, torch.contiguous_format)(batch)
    began = time.process_time()
    with torch.inference_mode():
        outputs = model.forward(batch)
    passed, judge = time.process_time(), criterion.judge()
    for _ in range(100):
        judge(fetching(criterion.reduce(criterion.rows(outputs, 1)))())
    one_pass, judging = passed - began, (time.process_time() - passed) / 100
    found = outputs[0]
    pairs = (
        [(found[k], expected[k]) for k in found] if isinstance(found, dict) else [(found, expected)]
    )
    print(
        f"{path.name}: largest difference from transformers "
        f"{max((ours - other).abs().max() for ours, other in pairs):.1e}; in CPU time, "
        f"a pass {one_pass:.2f} s, the criterion {judging * 1e3:.2f} ms ({judging / one_pass:.2%})"
    )


@contextmanager
def _memory():
    """This process's resident memory, five times a second."""
    megabytes, done = [], threading.Event()

    def watch():
        while not done.wait(0.2):
            megabytes.append(psutil.Process().memory_info().rss / 2**20)

    threading.Thread(target=watch, daemon=True).start()
    yield megabytes
    done.set()


if __name__ == "__main__":
    main(__doc__, detr, dino, memory)
