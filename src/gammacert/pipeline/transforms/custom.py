"""A user's own transformation: a function of one input and one factor."""

import hashlib
import math
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import cycle
from typing import Any, Self

import numpy as np

from gammacert.errors import InputError, describe
from gammacert.pipeline.queries import InputInfo
from gammacert.pipeline.transforms.transform import Transform
from gammacert.python_code import UserCode
from gammacert.theory.distributions import Distribution, Floats
from gammacert.theory.intervals import Interval

_ATTACKS = (1.05, 1.25, 1.5, 2.0, 3.0, 5.0, 10.0)
_BETAS = ((0.37, 2.3), (0.06, 1.3), (0.8, 7.0))
_TOLERANCE = 1e-6


@dataclass(frozen=True)
class CustomTransform(Transform):
    """`function` takes a float64 array, channels first, and a factor, and keeps the shape."""

    function: Callable[[Floats, float], Any] = field(compare=False)
    text: str = field(compare=False)
    fingerprint: str
    checked: bool = field(default=False, compare=False)
    """Whether a claim rests on its composing, so that each input must be checked."""

    suits_sound, thread_safe = True, False
    assumption = "It assumes that the transformation composes, which was checked only numerically."

    @property
    def name(self) -> str:
        return self.text

    def settings(self) -> dict[str, Any]:
        return super().settings() | {"transform_code": self.fingerprint}

    def for_smoothing(self, distribution: Distribution) -> Self:
        return replace(self, checked=True)

    @classmethod
    def of(cls, code: UserCode) -> "CustomTransform":
        """It is recognised by its source and by what it makes of fixed patterns."""
        digest = hashlib.sha256(code.source().encode())
        for shape in ((3, 8, 8), (1, 8, 8), (1, 256)):
            pattern = (np.arange(math.prod(shape)) * 0.618 % 1).astype(float).reshape(shape)
            for factor in (0.6, 1.7):
                with suppress(Exception):  # It need not accept every kind of input.
                    changed = np.asarray(code.value(pattern.copy(), factor), np.float64)
                    digest.update((changed.round(6) + 0.0).tobytes())
        return cls(code.value, code.name, digest.hexdigest())

    def apply(self, values: Any, factors: Any) -> Any:
        if values.ndim == 4:
            return np.stack([self.apply(frame, factors) for frame in values])
        try:
            with np.errstate(all="ignore"):
                changed = np.asarray(self.function(values.copy(), float(factors)), float)
        except Exception as error:
            raise InputError(
                f"The transformation {self.name} failed ({describe(error)})."
            ) from error
        if changed.shape != values.shape or np.isnan(changed).any():
            raise InputError(
                f"{self.name} must return numbers in the shape {values.shape} that it was given, "
                f"and does not at the factor {factors:g}."
            )
        return changed

    def info(self, values: Floats, lowest: int) -> InputInfo:
        """Find how far from 1 it composes, with all values staying from `lowest` to 1."""
        if not _same(self.apply(values, 1), values):
            raise InputError(f"{self.name} changes its input at the factor 1. It must not.")
        if not self.checked:
            return InputInfo()
        (lower, below), (upper, above) = (self._reach(values, lowest, power) for power in (-1, 1))
        if lower == upper and "composition" in (below, above):
            raise InputError(
                f"{self.name} does not compose: applying a and then b differs from applying a * b, "
                "so smoothing certifies nothing about it. Take any rounding or clipping out of "
                "it, or use `audit`."
            )
        return InputInfo(Interval(lower, upper), (below, above))

    def _reach(self, values: Floats, lowest: int, power: int) -> tuple[float, str]:
        def fault(attack: float, betas: tuple[float, ...]) -> str | None:
            attacked = self.apply(values, attack)
            if attacked.min() < lowest - 1e-12 or attacked.max() > 1 + 1e-12:
                return "clipping"
            pairs = ((self.apply(attacked, b), self.apply(values, attack * b)) for b in betas)
            composes = all(_same(a.clip(lowest, 1), b.clip(lowest, 1)) for a, b in pairs)
            return None if composes else "composition"

        good = 1.0
        for size, betas in zip(_ATTACKS, cycle(_BETAS)):
            if (cause := fault(bad := size**power, betas)) is not None:
                # Close enough to 1, anything would pass.
                for _ in range(6 if good != 1 or cause == "clipping" else 0):
                    middle = math.sqrt(good * bad)
                    good, bad = (good, middle) if fault(middle, betas) else (middle, bad)
                return good, cause
            good = bad
        return good, "unchecked"


def _same(first: Floats, second: Floats) -> bool:
    return bool(np.abs(first - second).max() <= _TOLERANCE)
