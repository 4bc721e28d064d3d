"""`sweep` against a plain loop of Pillow and eager torch, and on very many inputs."""

import csv
import io
import resource
import tempfile
from itertools import product

import numpy as np
import PIL.Image
import torch

import gammacert

from measuring import PLAIN, TEST, main, timed

VARY = {"exposure": (0.5, 2), "gamma": (0.8, 1.25)}
CONDITIONS = {"vary": VARY, "store": "jpeg:75", "curve": "srgb", "progress": False}


def _changed(picture, exposure, gamma):
    values = np.arange(256) / 255
    light = np.where(values <= 0.04045, values / 12.92, ((values + 0.055) / 1.055) ** 2.4)
    light = np.minimum(light * exposure, 1)
    values = np.where(light <= 0.0031308, light * 12.92, 1.055 * light ** (1 / 2.4) - 0.055)
    table = np.rint(255 * values**gamma).astype(int).tolist()
    picture.point(table * 3).save(file := io.BytesIO(), "JPEG", quality=75)
    return PIL.Image.open(file)


def _plain_loop(network, prepare, pictures, labels, settings):
    """Return the accuracy at each setting. The setting None leaves the pictures unchanged."""
    right = dict.fromkeys(settings, 0)
    with torch.inference_mode():
        for start in range(0, len(labels), 32):
            some = [picture() for picture in pictures[start : start + 32]]
            for setting in settings:
                copies = [_changed(one, *setting) if setting else one for one in some]
                answers = network(torch.stack([*map(prepare, copies)])).argmax(1).numpy()
                right[setting] += np.sum(answers == labels[start : start + 32])
    return {setting: count / len(labels) for setting, count in right.items()}


def _compare(results, seconds, *arguments):
    summary = results.summary()
    found = {None: summary["unchanged"]}
    found |= {(one["value"], 1): one for one in summary["curves"]["exposure"]}
    found |= {(1, one["value"]): one for one in summary["curves"]["gamma"]}
    expected, looped = timed(_plain_loop, *arguments, [*found, *product(*VARY.values())])
    gaps = [abs(one["estimate"] - expected[setting]) for setting, one in found.items()]
    gaps.append(abs(summary["worst"]["estimate"] - min(expected.values())))
    print(
        f"{summary['passes'] / len(results):.0f} passes an input, {seconds:.1f} s on "
        f"{results.manifest.backend}. The loop takes {looped:.1f} s, so the ratio is "
        f"{seconds / looped:.2f}. The estimates differ by at most {max(gaps):.4f}."
    )


def cifar(folder, count=500):
    model, data = gammacert.load_model(folder / PLAIN), np.load(folder / TEST)
    mean, std = (
        torch.tensor(one)[:, None, None] for one in (model.preprocess.mean, model.preprocess.std)
    )
    images, labels = data["x"][:count], data["y"][:count]

    def prepare(picture):
        return (torch.tensor(np.asarray(picture)).permute(2, 0, 1) / 255 - mean) / std

    pictures = [lambda one=one: PIL.Image.fromarray(one) for one in images]
    swept = timed(gammacert.sweep, folder / PLAIN, images, labels=labels, **CONDITIONS)
    _compare(*swept, model.forward.eval(), prepare, pictures, labels)


def photos(folder):
    """The sweep's time includes loading the model, and the loop's does not."""
    import timm  # At the top, it would count in the memory of `scale`.

    table = folder / "imagenet-val/labels.csv"
    files, labels = zip(*list(csv.reader(table.read_text().splitlines()))[1:], strict=True)
    network = timm.create_model("resnet18.a1_in1k", pretrained=True).eval()
    prepare = timm.data.create_transform(**timm.data.resolve_model_data_config(network))
    pictures = [lambda one=one: PIL.Image.open(table.parent / one).convert("RGB") for one in files]
    swept = timed(gammacert.sweep, "timm:resnet18.a1_in1k", table, **CONDITIONS)
    _compare(*swept, network, prepare, pictures, np.array(labels, int))


def scale(folder):
    """A nearly free model, with the report. Run this part alone, for its own peak."""
    for count in (10_000, 100_000):
        images = np.random.default_rng(0).integers(0, 256, (count, 8, 8, 3), np.uint8)
        options = {"labels": images.mean((1, 2)).argmax(1), "vary": VARY, "progress": False}
        with tempfile.TemporaryDirectory() as out:
            _, seconds = timed(
                gammacert.sweep, lambda x: x.mean((2, 3)), images, out=out, **options
            )
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
        print(f"{count:,} inputs: {seconds:.1f} s, with a peak of {peak:.0f} MiB")


if __name__ == "__main__":
    main(__doc__, cifar, photos, scale)
