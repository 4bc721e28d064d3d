"""A user's own function says whether two of the model's outputs are the same answer."""

import copy
import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from gammacert.criteria.comparison import Comparison
from gammacert.criteria.criterion import GROSS, SLACK, Criterion, Rows
from gammacert.criteria.numbers import numbers, size_of
from gammacert.criteria.scores import misfit
from gammacert.errors import InputError, describe

_FORM = (
    "a tensor or an array with a batch axis, a list with an entry for each input, or a tuple or "
    "mapping of those"
)


@dataclass(frozen=True)
class Custom(Comparison):
    """A user's `function` compares two inputs' outputs, on the host and in the model's own form."""

    function: Callable[[Any, Any], Any]
    name: str
    code: str | None = None

    over_frames = "This must hold in each frame or slice."

    def describe(self) -> str:
        return f"The answer is unchanged if {self.name} accepts it beside the original's."

    def rows(self, outputs: Any, count: int) -> Rows:
        """Put each input's output in a tuple, so that `averaged` can join those of its frames."""
        try:
            return [(_part(outputs, row, count),) for row in range(count)]
        except TypeError as error:
            raise misfit(self.name, outputs, count, _FORM) from error

    def averaged(self, rows: Rows, frames: int) -> Rows:
        return [sum(rows[start : start + frames], ()) for start in range(0, len(rows), frames)]

    def fitted(self, rows: Rows, on_extremes: Callable[[], Rows]) -> Criterion:
        first = self.reduce(rows[:1])
        self.judge()(first)
        is_yes_or_no = self._said(first[0][0], first[0][0]).dtype == torch.bool
        return _YesOrNo(self.function, self.name, self.code) if is_yes_or_no else self

    def agree(self, expected: Rows, found: Rows, share: float = SLACK / 10) -> bool:
        """Also ask the function, which alone knows whether outputs in another order differ."""
        pairs = zip(self.reduce(expected), self.reduce(found), strict=True)
        return super().agree(expected, found, share) or (
            share >= GROSS and all(self.margin(*pair) > 0 for pair in pairs)
        )

    def reduce(self, rows: Rows) -> Rows:
        return _mapped(lambda one: one.to("cpu", copy=True) if torch.is_tensor(one) else one, rows)

    def margin(self, original: Any, changed: Any) -> float:
        said = (self._said(*pair) for pair in zip(original, changed, strict=True))
        return min(2 * float(one) - 1 if one.dtype == torch.bool else float(one) for one in said)

    def measure(self, original: Any, changed: Any) -> tuple[float, float]:
        # A rule such as equal argmax would accept NaN, so the rule never sees it.
        if np.isnan(values := numbers(changed)).any():
            return math.nan, 0
        margin = self.margin(original, changed)
        return margin, SLACK * max(abs(margin), size_of(values))

    def _said(self, original: Any, changed: Any) -> torch.Tensor:
        try:
            # Copies, since the function may work in place.
            said = self.function(copy.deepcopy(original), copy.deepcopy(changed))
        except Exception as error:
            raise InputError(f"The task {self.name} failed ({describe(error)}).") from error
        if isinstance(said, int | float | np.generic | np.ndarray):
            said = torch.from_numpy(np.array(said))
        if not (torch.is_tensor(said) and said.numel() == 1 and math.isfinite(said)):
            raise InputError(
                f"The task {self.name} must return True, False or one finite number that is above "
                f"0 if the answer holds, not {str(said)[:60]}."
            )
        return said


@dataclass(frozen=True)
class _YesOrNo(Custom):
    has_margins = batches = False

    def change(self, original: Any, changed: Any) -> dict[str, Any]:
        return {"text": "the task's function rejects the answer"}


def _part(outputs: Any, row: int, count: int) -> Any:
    if isinstance(outputs, Mapping | tuple):
        return _rebuilt(outputs, lambda one: _part(one, row, count))
    if outputs is None:
        return None
    if not isinstance(outputs, list | torch.Tensor | np.ndarray) or len(outputs) != count:
        raise TypeError
    return outputs[row]


def _mapped(function: Callable[[Any], Any], outputs: Any) -> Any:
    if isinstance(outputs, Mapping | tuple | list):
        return _rebuilt(outputs, lambda one: _mapped(function, one))
    return function(outputs)


def _rebuilt(holder: Any, function: Callable[[Any], Any]) -> Any:
    if isinstance(holder, Mapping):
        return {key: function(one) for key, one in holder.items()}
    return getattr(holder, "_make", list if isinstance(holder, list) else tuple)(
        map(function, holder)
    )
