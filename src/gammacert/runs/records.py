"""What a run says about one input."""

import json
import math
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from gammacert.criteria.criterion import Prediction
from gammacert.methods.method import Status
from gammacert.theory.intervals import Interval

_COMPARED = ("observed", "passed", "proved", "refuted", "undecided")
"""With one of these, a record has an answer even under a task that has no classes."""


@dataclass(frozen=True, slots=True)
class Record:
    """One line of results.jsonl. docs/runs.md defines the fields."""

    # How pydantic checks a record that was read from a file.
    __pydantic_config__: ClassVar[dict[str, Any]] = {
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
    counterexample: dict[str, Any] | None = None
    group: str | None = None
    votes: int | None = None
    draws: int | None = None
    pa: float | None = None
    content: str | None = None

    def __post_init__(self) -> None:
        # JSON gives findings as lists. As tuples they can be counted and grouped like classes.
        for name in ("label", "prediction", "plain_prediction"):
            if isinstance(findings := getattr(self, name), list):
                object.__setattr__(self, name, tuple(findings))

    @property
    def interval(self) -> Interval | None:
        """With a factor for each channel, the interval in which all may lie."""
        if self.lower is None or self.upper is None:
            return None
        if isinstance(self.lower, list) or isinstance(self.upper, list):
            return Interval(float(np.max(self.lower)), float(np.min(self.upper)))
        return Interval(self.lower, self.upper)

    @property
    def log_width(self) -> float:
        """ln(upper / lower), or -1 without an interval."""
        ends = self.interval
        return math.log(ends.upper) - math.log(ends.lower) if ends else -1

    @property
    def right(self) -> bool:
        """Whether there is an answer, and no label says otherwise."""
        if self.prediction is None:
            return self.status in _COMPARED and not self.empty
        return self.label in (None, self.prediction)

    @property
    def empty(self) -> bool:
        """Whether the model finds nothing on the original: no box, or a mask of one class."""
        return self.reason == "empty"

    def holds_on(self, span: Interval) -> bool:
        interval = self.interval
        return self.right and interval is not None and interval.covers(span)

    def to_json(self) -> str:
        return json.dumps({name: getattr(self, name) for name in self.__slots__}, allow_nan=False)
