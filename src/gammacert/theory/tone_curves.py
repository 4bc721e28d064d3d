"""How an image's values relate to light. The functions take NumPy arrays and torch tensors.

Each curve is continuous and rising, and keeps 0 and 1 exactly where they are. Its `encode` and
`decode` are exact inverses, which is why an exposure composes under any of them.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from decimal import Context, Decimal, localcontext
from fractions import Fraction
from functools import lru_cache
from typing import Any

from gammacert.errors import UsageError
from gammacert.registry import Registry, build

_SLOPE, _SCALE, _POWER = 12.92, 1.055, 2.4
_JOIN = 0.0404482362771082
"""The encoded value at which sRGB's two pieces meet."""


class ToneCurve(ABC):
    @property
    @abstractmethod
    def name(self) -> str:
        """The text from which `parse_curve` builds an equal curve."""

    @property
    @abstractmethod
    def words(self) -> str:
        """What a claim says that the values are taken as."""

    @abstractmethod
    def decode(self, values: Any) -> Any:
        """Return the light, as a share of white's."""

    @abstractmethod
    def encode(self, light: Any) -> Any:
        """Return the values for this light. It does not clip."""

    @abstractmethod
    def steepest(self, least: float, most: float) -> float:
        """Bound the slope of encode(k * decode(x)) in x, for every k from `least` to `most`.

        docs/double-smoothing.md derives the bounds.
        """

    def light_ratio(self, top: Fraction, bottom: Fraction) -> Fraction:
        """Return decode(top) / decode(bottom), so that equal ratios come out equal."""
        return top / bottom


@dataclass(frozen=True)
class LinearCurve(ToneCurve):
    name, words = "linear", "linear in light"

    def decode(self, values: Any) -> Any:
        return values

    def encode(self, light: Any) -> Any:
        return light

    def steepest(self, least: float, most: float) -> float:
        return most


@dataclass(frozen=True)
class CameraCurve(ToneCurve):
    """With the shoulder h, the light of the value v is h v / (1 + h - v)."""

    shoulder: float = 0.125

    @classmethod
    def named(cls, setting: str = "0.125") -> "CameraCurve":
        # Below 0.01, float64 no longer has the breakpoints as closely as `Staircase` needs.
        try:
            if 0.01 <= (shoulder := float(Fraction(setting))) <= 100:
                return cls(shoulder)
        except (ValueError, ArithmeticError):
            pass
        raise UsageError(
            f"The shoulder of a camera's curve is a number from 0.01 to 100, not {setting!r}. "
            "Write, for instance, `--curve camera:0.125`."
        )

    @property
    def name(self) -> str:
        return f"camera:{self.shoulder!r}"

    @property
    def words(self) -> str:
        return f"a camera's, under a tone curve with the shoulder {self.shoulder!r}"

    def decode(self, values: Any) -> Any:
        return self.shoulder * values / (self.shoulder + (1 - values))

    def encode(self, light: Any) -> Any:
        return (1 + self.shoulder) * light / (light + self.shoulder)

    def steepest(self, least: float, most: float) -> float:
        """The slope is greatest at black, where it is k, or at white, where it peaks at k = h."""
        worst = min(max(self.shoulder, least), most)
        at_white = worst * ((1 + self.shoulder) / (worst + self.shoulder)) ** 2
        return max(most, at_white) if least < 1 else most

    def light_ratio(self, top: Fraction, bottom: Fraction) -> Fraction:
        limit = 1 + Fraction(repr(self.shoulder))
        return top * (limit - bottom) / (bottom * (limit - top))


@dataclass(frozen=True)
class SrgbCurve(ToneCurve):
    """The two pieces are joined where they meet.

    The standard changes from its straight piece to its power at 0.04045 one way and at 0.0031308
    the other, where the two differ slightly, so that its two directions are not exact inverses.
    """

    name, words = "srgb", "sRGB"

    def decode(self, values: Any) -> Any:
        curved = (1 + (values - 1) / _SCALE) ** _POWER
        return (values <= _JOIN) * values / _SLOPE + (values > _JOIN) * curved

    def encode(self, light: Any) -> Any:
        join = _JOIN / _SLOPE
        curved = 1 + _SCALE * (light.clip(join, None) ** (1 / _POWER) - 1)
        return (light <= join) * light * _SLOPE + (light > join) * curved

    def steepest(self, least: float, most: float) -> float:
        return max(most, 1.02 * float(most ** (1 / _POWER)))

    def light_ratio(self, top: Fraction, bottom: Fraction) -> Fraction:
        """It is computed to 70 digits, and rounded to 50."""
        return Fraction(Context(50).divide(_precise_light(top), _precise_light(bottom)))


@lru_cache(maxsize=4096)
def _precise_light(share: Fraction) -> Decimal:
    slope, scale, power = (Decimal(repr(one)) for one in (_SLOPE, _SCALE, _POWER))
    with localcontext(Context(70)):
        value = Decimal(share.numerator) / share.denominator
        return value / slope if share <= _JOIN else (1 + (value - 1) / scale) ** power


_CURVES: Registry[Any] = Registry(
    "curve", {"camera": CameraCurve.named, "srgb": SrgbCurve, "linear": LinearCurve}
)


def parse_curve(text: str) -> ToneCurve:
    """Return the curve that `--curve` names.

    >>> parse_curve("camera:1/4").name
    'camera:0.25'
    """
    return build(_CURVES, text)
