"""How a model's raw outputs become the outcomes and margins that a method sees."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar, Literal, NamedTuple, Protocol, Self

import numpy as np
from numpy.typing import NDArray

from gammacert.criteria.numbers import numbers, size_of
from gammacert.data.inputs import Dataset
from gammacert.errors import InputError
from gammacert.options import OPTIONS, Option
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

    def scores(self, rows: Rows, label: Any) -> list[float]:
        """Score reduced rows against a label of the criterion's own kind. Classes need none."""
        return []

    def prediction(self, outcome: int) -> Prediction:
        """What an outcome stands for, in terms that are the same for every input and run."""
        return outcome

    def change(self, row: Any) -> dict[str, Any] | None:
        """How a reduced row differs from the original's: in words under "text", and as data."""
        return None


class LabelReader(Protocol):
    """Turns the data's labels into the form in which a criterion compares answers with them."""

    how: set[str]
    """The ways in which labels were matched to classes, for the summary."""

    def index(self, label: Any) -> Any: ...
    def notes(self) -> list[str]: ...


@dataclass
class _OwnLabels:
    read: Callable[[Any], Any]
    how: set[str] = field(default_factory=set)
    labelled: bool | None = None

    def index(self, label: Any) -> Any:
        self.labelled = label is not None if self.labelled is None else self.labelled
        if self.labelled != (label is not None):
            raise InputError("Only some inputs have a label. Label all of them, or none.")
        return None if label is None else self.read(label)

    def notes(self) -> list[str]:
        return []


class Criterion(ABC):
    """Says what a model's answer is, when two answers are the same, and when one is right."""

    options: ClassVar[tuple[Option, ...]] = ()
    """Those that `of` takes. A run stores each as the criterion's attribute of that name."""
    takes_threshold: ClassVar[bool] = False
    labels: ClassVar[Literal["class", "findings", "own"] | None] = None
    """The kind of label that it reads. For its own kind it has `read_label` and `score_against`."""
    metric: ClassVar[str] = "accuracy"
    """The name of the mean of its scores against labels."""
    graded: ClassVar[bool] = True
    """Whether a score against a label of its own kind can lie between 0 and 1."""
    has_classes: ClassVar[bool] = False
    """Whether an outcome means the same whatever the input, which smoothing needs."""

    classes: int | None = None
    """How many there are, where that is known."""
    has_margins: ClassVar[bool] = True
    batches: ClassVar[bool] = True
    """False where near-ties cannot be seen, so that the model must run on one input a call."""
    over_frames: ClassVar[str] = ""
    """A sentence of the claim that says what `averaged` does, unless it takes the mean."""
    reduces_by_pixel: ClassVar[bool] = False
    """Whether frames may be reduced a few at a time, and then joined along the last axis."""

    code: str | None = None
    """A digest of the user's code that it runs, if it runs any."""

    def __init_subclass__(cls) -> None:
        """Make the options of a criterion from outside the package flags and keywords."""
        OPTIONS.update(
            {option.name: option for option in cls.options if option.name not in OPTIONS}
        )

    @classmethod
    def of(cls, model: Any, **given: Any) -> Self:
        """Build it for a `Model`, with those of its options that the user gave."""
        return cls(**given)

    def limits(self) -> dict[str, Any]:
        return {option.name: getattr(self, option.name) for option in self.options}

    def label_reader(self, dataset: Dataset, names: Sequence[Sequence[str]]) -> LabelReader:
        """`names` holds, for each of the model's classes, every name that it answers to."""
        return _OwnLabels(self.read_label)

    def read_label(self, label: Any) -> Any:
        """Return a label of the data in its own form, or raise `InputError`."""
        return label

    def score_against(self, answer: Any, label: Any) -> float:
        """Return how well an answer fits a label, from 0 to 1. Only a score of 1 is right."""
        return float(answer == label)

    @abstractmethod
    def describe(self) -> str:
        """Return a sentence of the claim that says what the answer is."""

    @abstractmethod
    def rows(self, outputs: Any, count: int) -> Rows:
        """Split what the model returned for so many inputs. Raise `InputError` for another form."""

    def averaged(self, rows: Rows, frames: int) -> Rows:
        """Combine the rows of so many frames into one for each clip."""
        if isinstance(rows, list) or not rows.is_floating_point():
            raise InputError("The frames' outputs cannot be averaged. Return logits.")
        return rows.double().unflatten(0, (-1, frames)).mean(1)

    def fitted(self, rows: Rows, on_extremes: Callable[[], Rows]) -> "Criterion":
        """Learn from the model's outputs on a few inputs, and refuse outputs of another kind."""
        return self

    def digest(self, rows: Rows) -> Floats:
        """Return numbers that stand for these outputs, and that move little when those do."""
        return numbers(rows)

    def agree(self, expected: Rows, found: Rows, share: float = SLACK / 10) -> bool:
        """Whether two runs on the same inputs differ by at most this share of the outputs' size."""
        return agree(self.digest(expected), self.digest(found), share)

    def reduce(self, rows: Rows) -> Rows:
        """Keep only what a judge needs, on the device. A tensor reaches the judge as an array."""
        return rows

    @abstractmethod
    def judge(self) -> Judge:
        """Return a new judge, for one input."""
