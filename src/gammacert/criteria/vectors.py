"""The answer is a row of numbers: estimates that may move a little, or an embedding."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from gammacert.criteria.comparison import Comparison, between
from gammacert.criteria.criterion import SLACK, Rows
from gammacert.criteria.numbers import size_of
from gammacert.criteria.scores import misfit, name_of, vectors
from gammacert.errors import InputError, UsageError
from gammacert.models.model import Model
from gammacert.options import OPTIONS
from gammacert.theory.distributions import Floats


@dataclass(frozen=True)
class Regression(Comparison):
    within: float
    names: Sequence[str] = ()

    options, holds_at_zero = (OPTIONS["within"],), True

    @classmethod
    def of(cls, model: Model, **given: Any) -> Self:
        if (within := given.get("within")) is None:
            raise UsageError(
                "The task regression needs `--within`: how far an output may move, in its own "
                "units."
            )
        return cls(between("`--within`", within, 0, math.inf), model.classes or ())

    def describe(self) -> str:
        return f"The answer is unchanged if no output moves by more than {self.within:g}."

    def rows(self, outputs: Any, count: int) -> Rows:
        return vectors("regression", outputs, count, "(N, k): a row of numbers for each input")

    def margin(self, original: Floats, changed: Floats) -> float:
        if not np.isfinite([original, changed]).all():
            return math.nan
        return self.within - float(np.abs(changed - original).max())

    def measure(self, original: Floats, changed: Floats) -> tuple[float, float]:
        return self.margin(original, changed), SLACK * size_of(changed)

    def change(self, original: Floats, changed: Floats) -> dict[str, Any]:
        output = int(np.abs(changed - original).argmax())
        before, after = float(original[output]), float(changed[output])
        text = f"output {name_of(output, self.names)} moves from {before:.6g} to {after:.6g}"
        return {"text": text, "output": output, "original": before, "changed": after}


@dataclass(frozen=True)
class Embedding(Comparison):
    cosine: float

    options, holds_at_zero = (OPTIONS["cosine"],), True

    @classmethod
    def of(cls, model: Model, **given: Any) -> Self:
        if (cosine := given.get("cosine")) is None:
            raise UsageError(
                "The task embedding needs the least similarity at which your system takes two "
                "inputs to be the same. Add, for instance, `--cosine 0.9`."
            )
        return cls(between("`--cosine`", cosine, -1, 1))

    def describe(self) -> str:
        return (
            "The answer is unchanged if the embedding's cosine with the original's is at least "
            f"{self.cosine:g}."
        )

    def rows(self, outputs: Any, count: int) -> Rows:
        expected = "(N, D): one vector of at least two numbers for each input"
        rows = vectors("embedding", outputs, count, expected)
        if rows.shape[1] < 2:
            raise misfit("embedding", rows, count, expected)
        return rows

    def kept(self, row: Floats) -> Floats:
        if not row.any():
            raise InputError("The embedding is all zeros, so it has no direction to keep.")
        return row.copy()

    def margin(self, original: Floats, changed: Floats) -> float:
        lengths = float(np.linalg.norm(original) * np.linalg.norm(changed))
        if not math.isfinite(lengths):
            return math.nan
        # A vector of zeros resembles nothing.
        return (float(original @ changed) / lengths if lengths else -1) - self.cosine

    def change(self, original: Floats, changed: Floats) -> dict[str, Any]:
        cosine = self.margin(original, changed) + self.cosine
        return {"text": f"the cosine falls to {cosine:.4f}", "cosine": cosine}
