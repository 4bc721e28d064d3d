"""The answer is one class: the largest output, one output's side of a threshold, or an index."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import torch

from gammacert.criteria.criterion import SLACK, Answer, Criterion, Judge, Rows
from gammacert.criteria.scores import (
    as_rows,
    one_threshold,
    refusal,
    refuse_idle_thresholds,
    refuse_other_outputs,
    returns_logits,
)
from gammacert.data.inputs import Dataset
from gammacert.data.labels import Labelling
from gammacert.errors import InputError, UsageError
from gammacert.models.model import Model


@dataclass(frozen=True)
class Classify(Criterion):
    """The model's answer is the class with the largest score. Ties go to the lowest class."""

    threshold: float | None = None
    named_classes: int | None = None
    returns_logits: bool = False
    """Whether gammacert built the model, and so knows that its outputs are class scores."""
    classes: int | None = None

    has_classes, takes_threshold, labels = True, True, "class"

    @classmethod
    def of(cls, model: Model, **given: Any) -> Self:
        # One output and a threshold make a yes or a no of any score.
        if model.task is not None and model.threshold is None:
            raise UsageError(refusal(model.task, f"The task of {model.name} is {model.task}"))
        named = len(model.classes or ()) or None
        return cls(one_threshold(model), named, returns_logits(model))

    def label_reader(self, dataset: Dataset, names: Sequence[Sequence[str]]) -> Labelling:
        return Labelling(dataset, names, self.classes)

    def describe(self) -> str:
        if self.threshold is not None:
            return f"The model's answer is whether its output is above {self.threshold:g}."
        count = "" if self.classes is None else f" {self.classes:,}"
        return f"The model's answer is the largest of its{count} outputs."

    def rows(self, outputs: Any, count: int) -> Rows:
        return as_rows(outputs, count)

    def fitted(self, rows: Rows, on_extremes: Callable[[], Rows]) -> Criterion:
        if rows.shape[1] == 1 and not rows.is_floating_point():
            if self.threshold is not None:
                raise InputError(
                    "The model returns an integer, which is its class. Leave out `--threshold`."
                )
            return ClassIndex(classes=self.named_classes)
        self._check_width(rows.shape[1])
        if self.threshold is not None and not self.returns_logits:
            refuse_idle_thresholds([self.threshold], rows, on_extremes)
        if not self.returns_logits:
            refuse_other_outputs(rows.cpu().double(), lambda: on_extremes().cpu().double())
        classes = max(rows.shape[1], 2)
        if self.named_classes not in (None, classes):
            raise UsageError(
                f"The model tells {classes} classes apart, but has {self.named_classes} class "
                "names. Give one name for each with `--classes`."
            )
        return replace(self, classes=classes)

    def _check_width(self, outputs: int) -> None:
        if outputs == 1 and self.threshold is None:
            raise InputError(
                "The model has one output, so it needs `--threshold`: 0 for a logit, 0.5 for a "
                "probability."
            )
        if outputs > 1 and self.threshold is not None:
            evidence = f"A threshold on {outputs} outputs makes a multi-label model"
            raise InputError(
                f"{refusal('multi-label', evidence)} If it does choose one class, leave out "
                "`--threshold`."
            )

    def reduce(self, rows: Rows) -> Rows:
        """Keep each row's class, its two largest outputs, and its largest finite magnitude."""
        self._check_width(rows.shape[1])
        scores = rows.double()
        if self.threshold is not None:
            scores = torch.nn.functional.pad(scores, (1, 0), value=self.threshold)
        sizes = scores.nan_to_num(0, 0, 0).abs().amax(1, keepdim=True)
        # topk puts NaN first, but promises no order among ties, as argmax does.
        return torch.cat([scores.argmax(1, keepdim=True), scores.topk(2).values, sizes], 1)

    def judge(self) -> Judge:
        return _ClassJudge()


class _ClassJudge(Judge):
    def __call__(self, rows: Rows) -> Answer:
        classes, top, runner_up, sizes = rows.T
        if not np.isfinite(top).all():
            raise InputError(
                "The model's output names no class: it is NaN, infinite or a negative index."
            )
        return Answer(classes.astype(np.int64), top - runner_up, SLACK * np.maximum(sizes, 1))


@dataclass(frozen=True)
class ClassIndex(Classify):
    has_margins = False

    def describe(self) -> str:
        return "The model's answer is the class index that it returns."

    def reduce(self, rows: Rows) -> Rows:
        index = rows.double()
        lead = torch.where(index < 0, torch.nan, 1.0)
        return torch.cat([index, lead, torch.zeros_like(index), torch.zeros_like(index)], 1)
