"""Thumbnails of a run's most fragile inputs and its counterexamples."""

import base64
import heapq
import io
import json
import math
from contextlib import suppress
from pathlib import Path
from typing import Any

import PIL.Image
from pydantic import TypeAdapter

from gammacert.data.files import read_file
from gammacert.data.inputs import Dataset
from gammacert.data.signals import Signal
from gammacert.data.writing import reading_for
from gammacert.engine.evaluator import Evaluator
from gammacert.errors import InputError, UsageError
from gammacert.pipeline.media.registry import medium_of
from gammacert.reports.drawing import drawn_pair
from gammacert.reports.run import Run
from gammacert.runs.records import Record
from gammacert.runs.store import write_whole

_FILE, _SHOWN = "pictures.json", 8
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
    """Those that were right until the change come first."""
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
                changed = read_file(folder / file, reading_for(signal))
                pair = _pair(evaluator, signal, changed)
                pictures[one.id] = dict(zip(("original", "changed"), map(_png, pair), strict=True))
            else:
                factors = _strip_factors(record, run)
                strip = [
                    _png(_thumbnail(one)) for one in evaluator.pipeline.previews(signal, factors)
                ]
                pictures[one.id] = {"strip": list(zip(factors, strip, strict=True))}
        except InputError:
            pass
        if not wanted:
            break
    write_whole(folder / _FILE, json.dumps(pictures).encode())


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
    """Across the record's interval, or where that is empty, across what was asked for."""
    own = record.interval
    lower, upper = own if own and own.lower < own.upper else run.range or (0.5, 2)
    return sorted({lower, math.sqrt(lower), 1.0, math.sqrt(upper), upper})


def _pair(evaluator: Evaluator, original: Signal, changed: Signal) -> list[PIL.Image.Image]:
    # Drawing runs the user's model again, whose failure must not cost a finished run its report.
    with suppress(Exception):
        if drawn := drawn_pair(evaluator, original, changed):
            return drawn
    return [_thumbnail(original), _thumbnail(changed)]


def _thumbnail(signal: Signal) -> PIL.Image.Image:
    pixels = medium_of(signal).thumbnail(signal).pixels
    return PIL.Image.fromarray(pixels if pixels.shape[2] == 3 else pixels[..., 0])


def _png(picture: PIL.Image.Image) -> str:
    picture.save(file := io.BytesIO(), "PNG")
    return base64.b64encode(file.getvalue()).decode()
