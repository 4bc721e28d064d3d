"""What a run says about one input, and whether a stored line can be such a record."""

import json
import math
from dataclasses import dataclass
from functools import cache
from typing import ClassVar, NotRequired

import numpy as np
from pydantic import ConfigDict, JsonValue, TypeAdapter
from typing_extensions import TypedDict

from gammacert.criteria.criterion import Prediction
from gammacert.methods.method import Status
from gammacert.methods.sweep import Grid
from gammacert.runs.manifest import Manifest
from gammacert.theory.intervals import Interval

_COMPARED = ("measured", "observed", "passed", "proved", "refuted", "undecided")
"""With one of these, a record has an answer even under a task that has no classes."""


class Counterexample(TypedDict):
    factor: float | list[float] | dict[str, float]
    prediction: int | list[int] | None
    file: str | None
    seed: NotRequired[int]
    change: NotRequired[dict[str, JsonValue]]


@dataclass(frozen=True, slots=True)
class Record:
    """One line of results.jsonl. docs/runs.md defines the fields."""

    # How pydantic checks a record that was read from a file.
    __pydantic_config__: ClassVar[ConfigDict] = {
        "strict": True,
        "allow_inf_nan": False,
        "revalidate_instances": "always",
    }

    id: str
    status: Status
    label: Prediction = None
    prediction: Prediction = None
    plain_prediction: Prediction = None
    lower: float | list[float] | None = None
    upper: float | list[float] | None = None
    passes: int = 0
    reason: str | None = None
    label_name: str | None = None
    prediction_name: str | None = None
    plain_prediction_name: str | None = None
    least_margin: float | None = None
    counterexample: Counterexample | None = None
    group: str | None = None
    votes: int | None = None
    draws: int | None = None
    pa: float | None = None
    content: str | None = None
    score: float | None = None
    scores: list[float | None] | None = None
    answers: list[list[int] | None] | None = None
    stage: int | None = None
    subgroups: dict[str, str] | None = None

    def __post_init__(self) -> None:
        # JSON gives findings as lists. As tuples they can be counted and grouped like classes.
        for name in ("label", "prediction", "plain_prediction"):
            if isinstance(findings := getattr(self, name), list):
                object.__setattr__(self, name, tuple(findings))

    @property
    def interval(self) -> Interval | None:
        """The factors that are covered. With several, it is the interval in which all may lie."""
        if self.lower is None or self.upper is None:
            return None
        if isinstance(self.lower, list) or isinstance(self.upper, list):
            return Interval(float(np.max(self.lower)), float(np.min(self.upper)))
        return Interval(self.lower, self.upper)

    @property
    def log_width(self) -> float:
        """It is ln(upper / lower), or -1 without an interval."""
        ends = self.interval
        return math.log(ends.upper) - math.log(ends.lower) if ends else -1

    @property
    def right(self) -> bool:
        """Whether there is an answer, and no label says otherwise."""
        if self.prediction is None:
            return self.status in _COMPARED and not self.empty and self.score in (None, 1)
        return self.label in (None, self.prediction)

    @property
    def labelled(self) -> bool:
        return self.label is not None or self.score is not None

    @property
    def was_right(self) -> bool:
        """The same as `right`, for the answer of the model as it is on the unchanged input."""
        if self.plain_prediction is None:
            return self.right
        return self.label in (None, self.plain_prediction)

    @property
    def empty(self) -> bool:
        """Whether the model finds nothing on the original: no box, or a mask of one class."""
        return self.reason == "empty"

    def holds_on(self, span: Interval) -> bool:
        interval = self.interval
        return self.right and interval is not None and interval.covers(span)

    def to_json(self) -> str:
        return json.dumps({name: getattr(self, name) for name in self.__slots__}, allow_nan=False)


def subgroup_name(column: str, value: str) -> str:
    return f"{column}={value}"


_RECORD = TypeAdapter(Record)


_grid = cache(Grid)


def _check_scores(record: Record, manifest: Manifest) -> None:
    scores, columns = record.scores or [], _grid(manifest.box, manifest.settings.steps or 1).columns
    if len(scores) != columns.stop or len(record.answers or scores) != columns.stop:
        raise ValueError("it must have a score for each of the run's settings")
    if not all(0 <= score <= 1 if score is not None else record.stage for score in scores):
        raise ValueError("a score must be from 0 to 1, and is missing only in a later stage")
    if not 0 <= (record.stage or 0) <= len(manifest.stages):
        raise ValueError("the run has no such stage")


def parse_record(line: bytes, manifest: Manifest) -> Record:
    """Raise `ValueError` or `TypeError` with the reason if the run cannot have written the line."""
    # pydantic's own JSON parser refuses the escapes of a file name that is not UTF-8.
    record, verb = _RECORD.validate_python(Record(**json.loads(line))), manifest.verb
    if record.status not in (*verb.statuses, "empty", "error"):
        raise ValueError(f"this run cannot give the status {record.status}")
    if (record.scores is not None) != (record.status == "measured"):
        raise ValueError("it must have scores exactly if it was measured")
    if record.scores is not None:
        _check_scores(record, manifest)
    elif record.status == verb.statuses[0] and record.counterexample is not None:
        raise ValueError(f"an input with a counterexample cannot be {record.status}")
    if (record.group is None) != (manifest.group is None):
        raise ValueError("it must have a group exactly if the run has groups")
    interval = record.interval
    if record.status == "error" and (interval or record.prediction is not None):
        raise ValueError("an error cannot have a prediction or an interval")
    if record.status == "empty" and (interval or not record.empty):
        raise ValueError("an input on which nothing was found cannot have an interval")
    if interval is None:
        return record
    if not verb.has_intervals:
        raise ValueError(f"{verb.name} gives no interval")
    if min(interval) <= 0:
        raise ValueError("factors must be above 0")
    # The count method gets its whole interval at no extra cost, and keeps it.
    if manifest.box.spans and manifest.settings.method != "count":
        lowers, uppers = np.transpose([(span.lower, span.upper) for span in manifest.box.spans])
        if (np.array(record.lower) < lowers).any() or (np.array(record.upper) > uppers).any():
            raise ValueError(f"its interval lies outside the run's range, {manifest.scope}")
    return record
