"""The answer is the set of outputs that are above their thresholds, and each set is a class."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from gammacert.criteria.criterion import SLACK, Answer, Criterion, Judge, Rows
from gammacert.criteria.scores import THRESHOLDS, refuse_idle_thresholds, returns_logits, vectors
from gammacert.data.findings import FindingLabelling
from gammacert.data.inputs import Dataset
from gammacert.errors import InputError, UsageError
from gammacert.models.model import Model


@dataclass(frozen=True)
class MultiLabel(Criterion):
    """The model reports any number of findings at once, and `classes` is how many it knows."""

    thresholds: tuple[float, ...]
    """There is one threshold for all outputs, or one for each."""
    named_classes: int | None = None
    returns_logits: bool = False
    classes: int | None = None

    has_classes, takes_threshold, labels = True, True, "findings"

    @classmethod
    def of(cls, model: Model, **given: Any) -> Self:
        known = returns_logits(model)
        if model.threshold is None and not known:
            raise UsageError(
                f"A multi-label model needs `--threshold`: {THRESHOLDS}, or one for each output, "
                "with commas between them."
            )
        thresholds = tuple(np.ravel(model.threshold or 0.0).tolist())
        return cls(thresholds, len(model.classes or ()) or None, known)

    def label_reader(self, dataset: Dataset, names: Sequence[Sequence[str]]) -> FindingLabelling:
        return FindingLabelling(dataset, names, self.classes)

    def describe(self) -> str:
        count = "" if self.classes is None else f" {self.classes:,}"
        limits = ", ".join(f"{threshold:g}" for threshold in self.thresholds)
        limits = limits if len(self.thresholds) == 1 else f"their thresholds ({limits})"
        outputs = "logits" if self.returns_logits else "outputs"
        return f"The model's answer is the set of its{count} {outputs} that are above {limits}."

    def rows(self, outputs: Any, count: int) -> Rows:
        return vectors("multi-label", outputs, count, "(N, K): a score for each finding")

    def fitted(self, rows: Rows, on_extremes: Callable[[], Rows]) -> Criterion:
        outputs = rows.shape[1]
        if len(self.thresholds) not in (1, outputs):
            raise UsageError(
                f"The model has {outputs} outputs, but `--threshold` has {len(self.thresholds)} "
                "values. Give one for all, or one for each."
            )
        if self.named_classes not in (None, outputs):
            raise UsageError(
                f"The model has {outputs} outputs, but {self.named_classes} class names. Give one "
                "name for each with `--classes`."
            )
        if not self.returns_logits:
            refuse_idle_thresholds(self.thresholds, rows, on_extremes)
        return replace(self, classes=outputs)

    def judge(self) -> Judge:
        return _SetJudge(np.array(self.thresholds))


class _SetJudge(Judge):
    """Numbers the sets as it meets them, since K findings make too many to number them all."""

    def __init__(self, thresholds: Any) -> None:
        self._thresholds = thresholds
        self._outcomes: dict[bytes, int] = {}

    def __call__(self, rows: Rows) -> Answer:
        leads = rows - self._thresholds
        margins = np.abs(leads).min(1)
        if not np.isfinite(margins).all() or np.isposinf(rows).any():
            raise InputError("The model's output names no findings: it is NaN or infinite.")
        met = self._outcomes
        outcomes = [met.setdefault(bits.tobytes(), len(met)) for bits in np.packbits(leads > 0, 1)]
        sizes = np.abs(np.nan_to_num(rows, neginf=0)).max(1, initial=1)
        return Answer(np.array(outcomes, np.int64), margins, SLACK * sizes)

    def prediction(self, outcome: int) -> tuple[int, ...]:
        bits = np.frombuffer(list(self._outcomes)[outcome], np.uint8)
        return tuple(np.flatnonzero(np.unpackbits(bits)).tolist())
