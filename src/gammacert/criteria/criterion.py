"""How a model's raw outputs become the outcomes and margins that a method sees."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, ClassVar, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gammacert.criteria.numbers import numbers, size_of
from gammacert.errors import InputError
from gammacert.theory.distributions import Floats

Outcomes = NDArray[np.int64]
Rows = Any
"""One entry for each input of a batch: a tensor, or a list of anything."""

SLACK = 2e-4
"""How far a margin might move in another batch, as a share of the outputs' size.

Batching and folding move outputs by about a millionth.
"""
GROSS = 0.02
"""Outputs that differ by this share of their size differ by more than any noise of batching."""

Prediction = int | tuple[int, ...] | None
"""A class, the findings of a multi-label model, or None under a task that has no classes."""


def agree(expected: Any, found: Any, share: float = SLACK / 10) -> bool:
    """Whether outputs of any form are the same, to within this share of the largest."""
    wanted, got = numbers(expected), numbers(found)
    return wanted.shape == got.shape and np.allclose(
        wanted, got, rtol=0, atol=share * size_of(wanted), equal_nan=True
    )


class Answer(NamedTuple):
    outcomes: Outcomes
    """Small whole numbers, which are equal where the model's answer is the same."""
    margins: Floats
    """How far each output is from another outcome."""
    slacks: Floats
    """How far each margin might move in another batch."""


class Judge(ABC):
    """Reads the passes of one input."""

    found_nothing = False
    """Whether the model's answer on the original is empty, so that keeping it shows nothing."""
    original: Any = None
    """Under a task without classes, the model's answer on the original, once it is known."""

    @abstractmethod
    def __call__(self, rows: Rows) -> Answer:
        """Reduced rows, in the order of their passes. Raises `InputError` for invalid ones."""

    def prediction(self, outcome: int) -> Prediction:
        """What an outcome stands for, in terms that are the same for every input and run."""
        return outcome

    def change(self, row: Any) -> dict[str, Any] | None:
        """How a reduced row differs from the original's: in words under "text", and as data."""
        return None


class Criterion(ABC):
    has_classes: ClassVar[bool] = False
    """Whether an outcome means the same whatever the input, which labels and smoothing need."""

    classes: int | None = None
    """How many there are, where that is known."""
    has_margins: ClassVar[bool] = True
    batches: ClassVar[bool] = True
    """False where near-ties cannot be seen, so that the model must run on one input a call."""
    over_frames: ClassVar[str] = ""
    """What `averaged` does, as a sentence of the claim, if it does not take the mean."""
    reduces_by_pixel: ClassVar[bool] = False
    """Whether frames may be reduced a few at a time, and then joined along the last axis."""

    def settings(self) -> dict[str, Any]:
        """The options that build it again, with their defaults filled in."""
        return {}

    @abstractmethod
    def describe(self) -> str:
        """What "the answer" is, as a sentence of the claim."""

    @abstractmethod
    def rows(self, outputs: Any, count: int) -> Rows:
        """What the model returned for so many inputs. Raises `InputError` for another form."""

    def averaged(self, rows: Rows, frames: int) -> Rows:
        """One row for each clip, from one for each of its frames."""
        if isinstance(rows, list) or not rows.is_floating_point():
            raise InputError("The frames' outputs cannot be averaged. Return logits.")
        return rows.double().unflatten(0, (-1, frames)).mean(1)

    def fitted(self, rows: Rows, on_extremes: Callable[[], Rows]) -> "Criterion":
        """With what the model's outputs on a few inputs show. Refuses outputs of another kind."""
        return self

    def digest(self, rows: Rows) -> Floats:
        """Numbers that stand for these outputs, and that move little when those do."""
        return numbers(rows)

    def agree(self, expected: Rows, found: Rows, share: float = SLACK / 10) -> bool:
        """Whether two runs on the same inputs differ by at most this share of the outputs' size."""
        return agree(self.digest(expected), self.digest(found), share)

    def reduce(self, rows: Rows) -> Rows:
        """As little as a judge needs, worked out on the device. A tensor reaches it as an array."""
        return rows

    @abstractmethod
    def judge(self) -> Judge:
        """A new judge, for one input."""
