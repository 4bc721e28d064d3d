"""Thumbnails of a run's most fragile inputs and its counterexamples."""

import base64
import heapq
import io
import json
import math
from contextlib import suppress
from functools import singledispatch
from pathlib import Path
from typing import Any

import numpy as np
import PIL.Image
from pydantic import TypeAdapter

from gammacert.data.files import read_file
from gammacert.data.inputs import Dataset
from gammacert.data.signals import Image, Signal, Sound
from gammacert.data.writing import options_for
from gammacert.engine.evaluator import Evaluator
from gammacert.errors import InputError, UsageError
from gammacert.methods.sweep import REST
from gammacert.pipeline.media.pixels import middle_plane
from gammacert.pipeline.media.registry import key_frame, medium_of
from gammacert.pipeline.pipeline import Pipeline
from gammacert.pipeline.queries import Query
from gammacert.pipeline.resizing import as_pictures
from gammacert.reports.drawing import drawn_pair
from gammacert.reports.run import Run
from gammacert.runs.records import Record
from gammacert.runs.store import write_whole

_FILE, _SHOWN, _SIDE = "pictures.json", 8, 128
_OF_THE_RUN = ""
"""The key of the pictures that belong to no one input."""
Pictures = dict[str, dict[str, Any]]
_STORED = TypeAdapter(dict[str, dict[str, str | list[tuple[float, str]]]])


def fragile(run: Run) -> list[Record]:
    """Return the inputs that are right, but hold on the narrowest intervals."""
    short = (
        record
        for record in run.records
        if record.right
        and not record.counterexample
        and not (run.range and record.holds_on(run.range))
    )
    return (
        heapq.nsmallest(_SHOWN, short, key=lambda record: record.log_width)
        if run.has_intervals
        else []
    )


def refuted(run: Run) -> list[Record]:
    """Return inputs with a counterexample, first those that were right until the change."""
    found = (record for record in run.records if record.counterexample)
    return heapq.nsmallest(_SHOWN, found, key=lambda record: not record.right)


def save_pictures(folder: Path, run: Run, dataset: Dataset, evaluator: Evaluator) -> None:
    """Store the thumbnails with the run, so that a report can be made without the data."""
    wanted = {record.id: record for record in fragile(run) + refuted(run)}
    pictures: Pictures = {}
    for one in dataset.inputs() if dataset.repeatable and wanted else ():
        if one.id not in wanted:
            continue
        record = wanted.pop(one.id)
        try:
            signal = one.load()
            if record.counterexample and (file := record.counterexample["file"]):
                changed = read_file(folder / file, options_for(signal))
                pair = _pair(evaluator, signal, changed)
                pictures[one.id] = dict(zip(("original", "changed"), map(_png, pair), strict=True))
            else:
                factors = _strip_factors(record, run)
                strip = [
                    _png(_thumbnail(one)) for one in previews(evaluator.pipeline, signal, factors)
                ]
                pictures[one.id] = {"strip": list(zip(factors, strip, strict=True))}
        except InputError:
            pass
        if not wanted:
            break
    if run.manifest.verb.measures and dataset.repeatable:
        with suppress(InputError):
            pictures[_OF_THE_RUN] = _range_ends(run, dataset, evaluator.pipeline)
    write_whole(folder / _FILE, json.dumps(pictures).encode())


def _range_ends(run: Run, dataset: Dataset, pipeline: Pipeline) -> dict[str, str]:
    """Return thumbnails, by their captions, of one input at each end of each range."""
    judged = {record.id for record in run.records if record.scores}
    if (first := next((one for one in dataset.inputs() if one.id in judged), None)) is None:
        return {}
    signal, grid = first.load(), run.grid
    rows = {
        f"{span.name} {span.axis.text(grid.settings[column - REST, place], 3)}": column - REST
        for place, (span, curve) in enumerate(zip(grid.box.spans, grid.curves, strict=True))
        for column in (curve[0], curve[-1])
    }
    seeds = grid.box.seeds(len(rows), np.random.default_rng(0))
    query = Query.at(grid.box, grid.settings[list(rows.values())], seeds)
    source = pipeline.open(signal)
    ends = {name: _png(_thumbnail(source.stored(query, row))) for row, name in enumerate(rows)}
    return {"unchanged": _png(_thumbnail(signal))} | ends


def read_pictures(folder: Path) -> Pictures:
    path = folder / _FILE
    try:
        return _STORED.validate_python(json.loads(path.read_bytes())) if path.exists() else {}
    except ValueError as error:
        raise UsageError(
            f"{path} is damaged. Use `--no-pictures`, or repeat the run's command to write it "
            "again."
        ) from error


def _strip_factors(record: Record, run: Run) -> list[float]:
    """Return factors across the record's interval or, if that is empty, the run's range."""
    own = record.interval
    lower, upper = own if own and own.lower < own.upper else run.range or (0.5, 2)
    return sorted({lower, math.sqrt(lower), 1.0, math.sqrt(upper), upper})


def _pair(evaluator: Evaluator, original: Signal, changed: Signal) -> list[PIL.Image.Image]:
    # Drawing runs the user's model again, whose failure must not cost a finished run its report.
    with suppress(Exception):
        if drawn := drawn_pair(evaluator, original, changed):
            return drawn
    return [_thumbnail(original), _thumbnail(changed)]


def previews(pipeline: Pipeline, signal: Signal, factors: list[float]) -> list[Signal]:
    """Return copies of an input under each factor, in floating point, to make thumbnails of."""
    # A thumbnail is cheaper to change, but has lost the stored values.
    small = key_frame(signal) if pipeline.acts_before_window(signal) else _miniature(signal)
    transform = pipeline.transform
    source = Pipeline(medium_of(small).preprocess, transform).open(small)
    each = np.array(factors).repeat(transform.dimensions).reshape(len(factors), -1)
    seeds = [0] * len(factors) if transform.draws_noise else None
    query = Query(each if transform.dimensions > 1 else each[:, 0], seeds=seeds)
    return [source.changed(query, row) for row in range(len(factors))]


@singledispatch
def _miniature(signal: Signal) -> Signal:
    """Return the least of an input that its thumbnail needs."""
    return signal


@_miniature.register
def _(image: Image) -> Signal:
    return Image(np.atleast_3d(np.asarray(_thumbnail(image))), 255)


@singledispatch
def _thumbnail(image: Any) -> PIL.Image.Image:
    """Return a small 8-bit picture of an image, or of the middle of a clip or a volume."""
    still = middle_plane(image)
    step = max(1, max(still.shape[:2]) // (4 * _SIDE))
    levels = np.rint(still.pixels[::step, ::step] / still.full_scale * 255).astype(np.uint8)
    picture = next(as_pictures(levels))
    picture.thumbnail((_SIDE, _SIDE))
    return picture


@_thumbnail.register
def _peaks_over_time(sound: Sound) -> PIL.Image.Image:
    parts = np.array_split(sound.samples, _SIDE, axis=1)
    peaks = np.array([np.abs(part).max(initial=0) for part in parts])
    outside = np.abs(np.linspace(-1, 1, _SIDE // 2 + 1))[:, None] > peaks
    return PIL.Image.fromarray(np.where(outside, 235, 40).astype(np.uint8))


def _png(picture: PIL.Image.Image) -> str:
    picture.save(file := io.BytesIO(), "PNG")
    return base64.b64encode(file.getvalue()).decode()
