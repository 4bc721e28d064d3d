"""Thumbnails of a run's most fragile inputs and its counterexamples."""

import base64
import heapq
import io
import json
import math
from pathlib import Path
from typing import Any

import numpy as np
import PIL.Image

from gammacert.data.files import read_file
from gammacert.data.inputs import Dataset, Image
from gammacert.errors import InputError
from gammacert.reports.summary import Run
from gammacert.runs.records import Record
from gammacert.runs.store import write_whole
from gammacert.transforms.rescale import Rescale
from gammacert.transforms.smoothing import Transform

_FILE, _SHOWN, _SIDE = "pictures.json", 8, 128
Pictures = dict[str, dict[str, Any]]


def fragile(run: Run) -> list[Record]:
    """The inputs that are right, but hold on the narrowest intervals."""
    short = (
        record
        for record in run.records
        if record.right
        and not record.counterexample
        and not (run.range and record.holds_on(run.range))
    )
    return (
        heapq.nsmallest(_SHOWN, short, key=lambda record: record.log_width) if run.measure else []
    )


def refuted(run: Run) -> list[Record]:
    """Those that were right until the change come first."""
    found = (record for record in run.records if record.counterexample)
    return heapq.nsmallest(_SHOWN, found, key=lambda record: not record.right)


def save_pictures(folder: Path, run: Run, dataset: Dataset, transform: Transform) -> None:
    """Store the thumbnails with the run, so that a report can be made without the data."""
    wanted = {record.id: record for record in fragile(run) + refuted(run)}
    pictures: Pictures = {}
    for one in dataset.inputs() if dataset.repeatable and wanted else ():
        if one.id not in wanted:
            continue
        record = wanted.pop(one.id)
        try:
            image = one.load()
            if record.counterexample:
                changed = read_file(
                    folder / record.counterexample["file"], run.manifest["settings"]["bits"]
                )
                pictures[one.id] = {"original": _png(image), "changed": _png(changed)}
            else:
                small = _thumbnail(image)
                strip = [
                    (f, _png(_changed(small, transform, f))) for f in _strip_factors(record, run)
                ]
                pictures[one.id] = {"strip": strip}
        except InputError:
            pass
        if not wanted:
            break
    write_whole(folder / _FILE, json.dumps(pictures).encode())


def read_pictures(folder: Path) -> Pictures:
    path = folder / _FILE
    return json.loads(path.read_bytes()) if path.exists() else {}


def _strip_factors(record: Record, run: Run) -> list[float]:
    """Across the record's interval, or where that is empty, across what was asked for."""
    own = record.interval
    lower, upper = own if own and own.lower < own.upper else run.range or (0.5, 2)
    return sorted({lower, math.sqrt(lower), 1.0, math.sqrt(upper), upper})


def _changed(small: Image, transform: Transform, factor: float) -> Image:
    if isinstance(transform, Rescale):
        size = np.maximum(np.rint(np.multiply(small.pixels.shape[:2], min(factor, 8))), 1)
        return Image(transform.through(small.pixels, size, 255), 255)
    return Image(transform.apply(np.arange(256) / 255, factor)[small.pixels], 1)


def _thumbnail(image: Image) -> Image:
    step = max(1, max(image.pixels.shape[:2]) // (4 * _SIDE))
    pixels = np.rint(image.pixels[::step, ::step] / image.full_scale * 255).astype(np.uint8)
    picture = PIL.Image.fromarray(pixels if pixels.shape[2] == 3 else pixels[..., 0])
    picture.thumbnail((_SIDE, _SIDE))
    return Image(np.atleast_3d(np.asarray(picture)), 255)


def _png(image: Image) -> str:
    pixels, file = _thumbnail(image).pixels, io.BytesIO()
    PIL.Image.fromarray(pixels if pixels.shape[2] == 3 else pixels[..., 0]).save(file, "PNG")
    return base64.b64encode(file.getvalue()).decode()
