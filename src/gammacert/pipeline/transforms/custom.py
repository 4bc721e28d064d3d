"""A user's own transformation: a function of one input and one value."""

import hashlib
import inspect
import math
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import cycle
from typing import Any, Self

import numpy as np

from gammacert.errors import InputError, UsageError, describe
from gammacert.pipeline.queries import InputInfo
from gammacert.pipeline.transforms.probing import PATTERNS, SOUND, Probe, same
from gammacert.pipeline.transforms.transform import Transform
from gammacert.python_code import UserCode
from gammacert.theory.axes import FACTOR, Axis, Box, Span
from gammacert.theory.distributions import Distribution, Floats
from gammacert.theory.intervals import Interval

_ATTACKS = (1.05, 1.25, 1.5, 2.0, 3.0, 5.0, 10.0)
_BETAS = ((0.37, 2.3), (0.06, 1.3), (0.8, 7.0))
_PROBED_RATE, _REPEATS = 16_000, 6


@dataclass(frozen=True)
class CustomTransform(Transform):
    """`function` takes a float64 array, channels first, and a value. It keeps an image's shape."""

    function: Callable[..., Any] = field(compare=False)
    text: str = field(compare=False)
    fingerprint: str
    file_digest: str = field(default="", compare=False)
    checked: bool = field(default=False, compare=False)
    """Whether a claim rests on its composing, so that each input must be checked."""
    span: Span | None = field(default=None, compare=False)
    """The range that it is used on. Without one, its value is a factor."""
    keeps_length: bool = field(default=True, compare=False)
    rate: int | None = field(default=None, compare=False)

    suits_sound, thread_safe = True, False
    assumption = "It assumes that the transformation composes, which was checked only numerically."

    @classmethod
    def of(cls, code: UserCode) -> "CustomTransform":
        """It is recognised by its source and by what it makes of fixed patterns."""
        if not callable(code.value):
            raise UsageError(f"{code.name} must be a function of an input and a value.")
        found = cls(code.value, code.name, "", code.file_digest + code.imports_digest)
        digest = hashlib.sha256(code.source().encode())
        for shape in ((3, 8, 8), (1, 8, 8), (1, 256)):
            pattern = (np.arange(math.prod(shape)) * 0.618 % 1).astype(float).reshape(shape)
            for factor in (0.6, 1.7):
                with suppress(Exception):  # It need not accept every kind of input.
                    digest.update(_rounded(found.seeded(0)._call(pattern, factor)))
        return replace(found, fingerprint=digest.hexdigest())

    @property
    def name(self) -> str:
        return self.text

    @property
    def axis(self) -> Axis:  # type: ignore[override]
        return self.span.axis if self.span else FACTOR

    @property
    def changes_length(self) -> bool:  # type: ignore[override]
        return not self.keeps_length

    @cached_property
    def _parameters(self) -> list[inspect.Parameter]:
        """The parameters that follow the input, of which the first takes the value."""
        with suppress(TypeError, ValueError):
            return list(inspect.signature(self.function).parameters.values())[1:]
        return []

    @property
    def draws_noise(self) -> bool:  # type: ignore[override]
        return any(one.name == "rng" for one in self._parameters[1:])

    @property
    def _needs_rate(self) -> bool:
        later = self._parameters[1:]
        return any(one.name == "sample_rate" and one.default is one.empty for one in later)

    @property
    def _takes_whole_numbers(self) -> bool:
        return any(one.annotation in (int, "int") for one in self._parameters[:1])

    @property
    def _probe(self) -> Probe:
        heard = self.at_rate(_PROBED_RATE)
        return Probe(lambda pattern, value: heard.seeded(0).apply(pattern, value))

    def over(self, ends: object) -> Self:
        probe, default = self._probe, self._parameters and self._parameters[0].default
        span = probe.axis(self.name, ends, self._takes_whole_numbers, default).span(self.name, ends)
        values = (span.lower, span.upper)
        for pattern in PATTERNS:
            for value in values:
                results = [probe.result(pattern, value) for _ in range(_REPEATS)]
                if not _all_same([one for one in results if one is not None]):
                    raise UsageError(self._unrepeatable())
        heard = [probe.result(SOUND, value) for value in values]
        keeps_length = all(one is not None and one.shape == SOUND.shape for one in heard)
        found = replace(self, span=span, keeps_length=keeps_length)
        if span.axis.is_factor:
            return found
        # The factors that it was recognised by may mean nothing to it.
        digest = hashlib.sha256(f"{self.fingerprint}{self.file_digest}{span.axis}".encode())
        for result in (probe.result(one, value) for one in PATTERNS for value in values):
            digest.update(b"" if result is None else _rounded(result))
        return replace(found, fingerprint=digest.hexdigest())

    def at_rate(self, rate: int) -> Self:
        return replace(self, rate=rate)

    def settings(self) -> dict[str, Any]:
        return super().settings() | {"transform_code": self.fingerprint}

    def for_smoothing(self, distribution: Distribution) -> Self:
        if self.draws_noise or not self.axis.is_factor:
            cause = (
                "draws noise"
                if self.draws_noise
                else "changes its input at the factor 1, or takes no factor"
            )
            raise UsageError(
                f"{self.name} {cause}, so it cannot be smoothed. Use `sweep` or `audit`, and train "
                "with `--vary`."
            )
        return replace(self, checked=True)

    def _call(self, values: Floats, value: float) -> Floats:
        extras: dict[str, Any] = {"rng": self.rng} if self.draws_noise else {}
        if self._needs_rate:
            if self.rate is None:
                raise TypeError("`sample_rate` is given for sounds only, and not in Augmentation")
            extras["sample_rate"] = self.rate
        given = int(value) if self._takes_whole_numbers and value.is_integer() else value
        with np.errstate(all="ignore"):
            return np.asarray(self.function(values.copy(), given, **extras), float)

    def apply(self, values: Any, factors: Any) -> Any:
        if values.ndim == 4:
            return np.stack([self.apply(frame, factors) for frame in values])
        try:
            changed = self._call(values, float(factors))
        except Exception as error:
            raise InputError(
                f"The transformation {self.name} failed ({describe(error)})."
            ) from error
        # Smoothing compares copies value by value, so there a sound too must keep its length.
        any_length = values.ndim == changed.ndim == 2 and changed.size and not self.checked
        fits = len(changed) == len(values) if any_length else changed.shape == values.shape
        if not fits or np.isnan(changed).any():
            free = ", or in another length" if values.ndim == 2 and not self.checked else ""
            raise InputError(
                f"{self.name} must return numbers in the shape {values.shape} that it was given"
                f"{free}, and does not at {self.axis.text(float(factors))}."
            )
        return changed

    def _check_repeats(self, values: Floats) -> None:
        """The patterns may not have shown its noise, and the model would then be blamed for it."""
        # Both the ends and the middle of a range are often neutral.
        value = Box((self.span,)).at(np.array([[0.73]])).item() if self.span else 1.01
        if not _all_same([self.seeded(0).apply(values, value) for _ in range(2)]):
            raise InputError(self._unrepeatable())

    def _unrepeatable(self) -> str:
        remedy = "Draw all of it from `rng`"
        if not self.draws_noise:
            remedy = "Give it a parameter `rng`, and draw from that NumPy generator"
        return (
            f"{self.name} changes the same input in different ways, as if it drew noise of its "
            f"own, so a failure could not be repeated. {remedy}, or seed your library from it."
        )

    def info(self, values: Floats, lowest: int) -> InputInfo:
        """Find how far from 1 it composes, with all values staying from `lowest` to 1."""
        if not self.checked:
            self._check_repeats(values)
        if self.axis.is_factor and not same(self.seeded(0).apply(values, 1), values):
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
            composes = all(same(a.clip(lowest, 1), b.clip(lowest, 1)) for a, b in pairs)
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


def _all_same(results: list[Floats]) -> bool:
    return all(same(one, results[0]) for one in results[1:])


def _rounded(values: Floats) -> bytes:
    return bytes((values.round(6) + 0.0).tobytes())
