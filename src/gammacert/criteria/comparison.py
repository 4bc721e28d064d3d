"""Criteria under which an answer holds if it stays close to the model's own on the original."""

import copy
from abc import abstractmethod
from typing import Any, ClassVar

import numpy as np
import torch
from numpy.typing import NDArray

from gammacert.criteria.criterion import SLACK, Answer, Criterion, Judge, Rows
from gammacert.criteria.numbers import numbers
from gammacert.criteria.scores import tensor_in
from gammacert.errors import InputError, UsageError


class Comparison(Criterion):
    """Compares each output with the model's own on the original, which a method asks for first.

    The outcome is 0 where the answer holds, and 1 where it has changed.
    """

    holds_at_zero: ClassVar[bool] = False
    """Whether a margin of exactly 0 holds. Either way it is a tie, on which no proof rests."""

    @abstractmethod
    def margin(self, original: Any, changed: Any) -> float:
        """Return a number that is above 0 if the answer holds, and moves little with outputs."""

    def measure(self, original: Any, changed: Any) -> tuple[float, float]:
        """Return the margin, and how far it might move in another batch."""
        return self.margin(original, changed), SLACK

    def kept(self, row: Any) -> Any:
        """Copy what is remembered of the original, since a view would keep its batch in memory."""
        return copy.deepcopy(row)

    def holds(self, margins: Any) -> Any:
        return margins >= 0 if self.holds_at_zero else margins > 0

    def alike(self, one: Any, other: Any) -> bool:
        """Whether the rule takes two `kept` answers, of any inputs or models, for the same."""
        return bool(self.holds(self.margin(one, other)))

    def as_arrays(self, original: Any) -> list[NDArray[Any]]:
        """Convert an answer that `kept` returned to the arrays in which a run stores it."""
        return [original if isinstance(original, np.ndarray) else numbers(original)]

    def from_arrays(self, arrays: list[NDArray[Any]]) -> Any:
        return arrays[0]

    def is_empty(self, original: Any) -> bool:
        return False

    def change(self, original: Any, changed: Any) -> dict[str, Any]:
        """Describe a counterexample for its record, in words under "text" and also as data."""
        margin = self.margin(original, changed)
        return {"text": f"the margin falls to {margin:.4g}", "margin": margin}

    def rows(self, outputs: Any, count: int) -> Rows:
        outputs = tensor_in(outputs, "logits")
        if not isinstance(outputs, torch.Tensor) or outputs.shape[:1] != (count,):
            raise InputError("The model must return a tensor with one row for each input.")
        return outputs.float()

    def judge(self) -> Judge:
        return _ComparingJudge(self)


class _ComparingJudge(Judge):
    def __init__(self, comparison: Comparison) -> None:
        self._comparison = comparison

    def __call__(self, rows: Rows) -> Answer:
        comparison, begins = self._comparison, self.original is None
        if begins:
            self.original = comparison.kept(rows[0])
            self.found_nothing = comparison.is_empty(self.original)
        margins, slacks = np.array([comparison.measure(self.original, row) for row in rows]).T
        if np.isnan(margins).any():
            raise InputError("The model's output cannot be compared: it is NaN or infinite.")
        changed = ~comparison.holds(margins)
        # Otherwise every other change would have the original's outcome, and so seem to hold.
        if begins and changed[0]:
            raise InputError("The task does not take the original's answer to be equal to itself.")
        return Answer(changed.astype(np.int64), abs(margins), slacks)

    def scores(self, rows: Rows, label: Any) -> list[float]:
        comparison = self._comparison
        scores = [comparison.score_against(comparison.kept(row), label) for row in rows]
        for score in (score for score in scores if not 0 <= score <= 1):
            raise InputError(f"A score against a label must be from 0 to 1, and one is {score}.")
        return scores

    def prediction(self, outcome: int) -> None:
        return None

    def change(self, row: Any) -> dict[str, Any]:
        return self._comparison.change(self.original, row)


def between(flag: str, value: float, lowest: float, highest: float) -> float:
    """Refuse a tolerance at or past its limits, where all answers would hold or hardly any."""
    if not lowest < value < highest:
        raise UsageError(f"{flag} must be above {lowest:g} and below {highest:g}, not {value:g}.")
    return value
