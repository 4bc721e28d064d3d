"""Whether a stored line is a record that its run could have written."""

import json

import numpy as np
from pydantic import BaseModel, TypeAdapter

from gammacert.runs.manifest import Manifest
from gammacert.runs.records import Record
from gammacert.theory.intervals import Interval

_STATUSES = {
    "audit": ("passed", "refuted"),
    "certify": ("certified", "uncertified"),
    "prove": ("proved", "refuted", "undecided"),
    "scan": ("observed", "refuted"),
    "predict": ("predicted", "abstained"),
}
_RECORD = TypeAdapter(Record)


class _Counterexample(BaseModel, strict=True):
    factor: float | list[float] | dict[str, float]
    prediction: int | list[int] | None
    file: str | None


def statuses(manifest: Manifest) -> tuple[str, ...]:
    """Those that this run can give. The first is that of an input for which its claim holds."""
    if manifest.spec.accounting not in (None, "per-image"):
        return ("estimated", "uncertified", "error")
    return (*_STATUSES[manifest.command], "empty", "error")


def parse_record(line: bytes, manifest: Manifest) -> Record:
    """Raises `ValueError` or `TypeError` with the reason why the line does not belong."""
    # pydantic's own JSON parser refuses the escapes of a file name that is not UTF-8.
    record = _RECORD.validate_python(Record(**json.loads(line)))
    if record.counterexample is not None:
        _Counterexample.model_validate(record.counterexample)
    if record.status not in statuses(manifest):
        raise ValueError(f"this run cannot give the status {record.status}")
    if record.status in ("passed", "proved", "observed") and record.counterexample is not None:
        raise ValueError(f"an input with a counterexample cannot be {record.status}")
    if (record.group is None) != (manifest.group is None):
        raise ValueError("it must have a group exactly if the run has groups")
    interval, asked = record.interval, manifest.range
    if record.status == "error" and (interval or record.prediction is not None):
        raise ValueError("an error cannot have a prediction or an interval")
    if record.status == "empty" and (interval or not record.empty):
        raise ValueError("an input on which nothing was found cannot have an interval")
    if interval is None:
        return record
    if manifest.command == "audit":
        raise ValueError("an audit gives no interval")
    if min(interval) <= 0:
        raise ValueError("factors must be above 0")
    if manifest.varied:
        sides = zip(np.atleast_1d(record.lower or 0), np.atleast_1d(record.upper or 0), strict=True)
        pairs = zip(manifest.varied.values(), sides, strict=True)
        if not all(span.covers(Interval(*side)) for span, side in pairs):
            raise ValueError(f"its box lies outside the run's, {manifest.scope}")
    lowest, highest = np.min(record.lower or 0), np.max(record.upper or 0)
    # The count method gets its whole interval at no extra cost, and keeps it.
    confined = asked and manifest.spec.method != "count"
    if asked and confined and not (asked[0] <= lowest and highest <= asked[1]):
        raise ValueError(f"its interval lies outside the run's range, {asked}")
    return record
