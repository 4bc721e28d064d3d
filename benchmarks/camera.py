"""A camera's changes: how near they are to a real camera and to their formulas, and their cost."""

import resource
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import PIL.Image
import PIL.ImageDraw
import skimage.data

import gammacert
from gammacert.data.signals import Image
from gammacert.engine.devices import keep_freed_memory
from gammacert.options import Request
from gammacert.pipeline.conditions import Conditions
from gammacert.pipeline.pipeline import Pipeline
from gammacert.pipeline.preprocessing import Preprocess, overridden, read_settings
from gammacert.pipeline.queries import Query
from gammacert.pipeline.transforms.exposure import Exposure
from gammacert.theory.tone_curves import parse_curve

from measuring import PLAIN, TEST, main, mean_passes, trained

VARY = [
    "exposure=-1EV:1EV",
    "white-balance=4000K:7500K",
    "blur=0:0.5",
    "noise=0:6",
    "gamma=0.8:1.25",
    "rescale=0.85:1",
]
STORE = "jpeg:80:95"
PICTURED = """exposure=-1EV:1EV white-balance=4000K:7500K blur=0:1.5 noise=0:6 noise:gaussian=0:6
brightness=-0.1:0.1 saturation=0.5:1.5 gamma=0.8:1.25 contrast=0.7:1.4 gain=0.7:1.4
rescale=0.5:1"""


def bracket(folder):
    """Change the third frame's exposure to that of the frames two stops either side of it."""
    paths = sorted((folder / "exposure-bracket").iterdir())
    frames = [np.asarray(PIL.Image.open(path), float) for path in paths]
    darker, brighter = sorted((1, 3), key=lambda at: frames[at].mean())
    for name in ("camera", "srgb"):
        exposure = Exposure(curve=parse_curve(name))
        made = {
            at: exposure.apply(frames[2] / 255, k) for at, k in ((darker, 1 / 4), (brighter, 4))
        }
        errors = [np.abs(np.rint(255 * made[at]) - frames[at]).mean() for at in made]
        print(f"{name}: a mean error of {np.mean(errors):.1f} levels ({np.round(errors, 1)})")


def certified(folder):
    options = {"transform": "exposure", "range": ("-1EV", "1EV"), "limit": 300, "seed": 0}
    for curve in ("camera", "srgb"):
        results = gammacert.certify(folder / PLAIN, folder / TEST, curve=curve, **options)
        print(f"{curve}: {results.accuracy():.3f} in {mean_passes(results):.1f} passes")


def _photo(folder, size):
    first = min((folder / "imagenet-sample").glob("*.[jJ][pP]*[gG]"))
    return PIL.Image.open(first).convert("RGB").resize(size, PIL.Image.Resampling.BICUBIC)


def copies(folder):
    """Time one copy with all seven changes and a resize to 224 x 224, in the process's CPU time."""
    conditions = Conditions.of(Request(None, None, vary=VARY, store=STORE), None)
    steps = overridden(
        Preprocess(channels=3), read_settings({"size": 256, "crop": 224, "resampler": "bilinear"})
    )
    pipeline = Pipeline(steps, conditions.transform, rounding="nearest", storage=conditions.storage)
    keep_freed_memory()  # Every run does this.
    box, rng = conditions.box, np.random.default_rng(0)
    for size, count in (((500, 375), 300), ((2000, 1500), 20), ((4000, 3000), 7)):
        source = pipeline.open(Image(np.asarray(_photo(folder, size)), 255))
        query = Query.at(box, box.at(rng.random((count, len(box.spans)))), box.seeds(count, rng))
        seconds = []
        for row in range(count):
            began = time.process_time()
            source.prepared(query, row, row + 1)
            seconds.append(time.process_time() - began)
        taken = 1000 * statistics.median(seconds)
        print(f"{size}: {taken:.1f} ms, or {1e6 * taken / np.prod(size):.1f} ms a megapixel")


def memory(folder):
    """Audit one 12-megapixel photo with the command, and read its peak memory on Linux."""
    with tempfile.TemporaryDirectory() as scratch:
        _photo(folder, (4000, 3000)).save(photo := Path(scratch, "photo.jpg"), quality=95)
        (steps := Path(scratch, "steps.toml")).write_text(
            "size = 32\ncrop = 32\nresampler = 'bilinear'\n"
        )
        words = ["audit", folder / PLAIN, photo, "--preprocess", steps, "--store", STORE]
        words += [word for change in VARY for word in ("--vary", change)]
        words += ["--tolerance", "0.5", "--seed", "0", "--out", Path(scratch, "run")]
        subprocess.run([sys.executable, "-m", "gammacert", *map(str, words)], check=True)
    peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 2**20
    print(f"12 megapixels: {peak:.2f} GiB at the peak")


def swept(folder):
    options = {"vary": VARY, "store": STORE, "sample": 1000, "seed": 0}
    results = gammacert.sweep(folder / PLAIN, folder / TEST, **options)
    print(f"{results}\n{mean_passes(results):.1f} passes an input")


def mended(folder):
    """Sweep the first test images before and after training on the same changes."""
    changes = {"vary": VARY, "store": STORE, "seed": 0}
    options = {"start": folder / PLAIN, "bfloat16": True} | changes
    for model in (folder / PLAIN, trained("camera", folder / "cifar10-train", **options)):
        print(gammacert.sweep(model, folder / TEST, limit=1000, **changes))


def pictured(folder):
    """Draw the manual's picture of each change at both ends of its range, in the current folder."""
    photo, side = Image(skimage.data.astronaut()[30:330, 70:370][::2, ::2], 255), 150
    sheet = PIL.Image.new("RGB", (3 * (2 * side + 14), 4 * (side + 28)), "white")
    for place, change in enumerate(PICTURED.split()):
        conditions = Conditions.of(Request(None, None, vary=[change]), None)
        source = Pipeline(Preprocess(), conditions.transform, rounding="nearest").open(photo)
        query = Query.at(conditions.box, conditions.box.corners(), [0, 0])
        left, top = place % 3 * (2 * side + 14), place // 3 * (side + 28)
        PIL.ImageDraw.Draw(sheet).text((left, top + 4), change, "black", font_size=15)
        for end in range(2):
            copy = PIL.Image.fromarray(source.changed(query, end).pixels)
            sheet.paste(copy, (left + end * (side + 2), top + 24))
    sheet.save("changes.jpg", quality=92, subsampling=0)


if __name__ == "__main__":
    main(__doc__, bracket, certified, copies, memory, swept, mended, pictured)
