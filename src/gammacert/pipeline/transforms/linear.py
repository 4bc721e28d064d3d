"""Gain and contrast: pivot + factor * (x - pivot), clipped to full scale."""

import math
from dataclasses import dataclass, replace
from fractions import Fraction
from typing import Any, Literal, Self

import numpy as np
import PIL.Image
import PIL.ImageStat

from gammacert.data.signals import Image
from gammacert.errors import InputError, UsageError
from gammacert.pipeline.queries import InputInfo
from gammacert.pipeline.transforms.precision import LEAST_FACTOR, least_factor
from gammacert.pipeline.transforms.transform import Scaling, Transform
from gammacert.theory.conversion import LinearEnvelope
from gammacert.theory.distributions import Distribution, Floats
from gammacert.theory.intervals import Interval
from gammacert.theory.quantisation import LinearTables

LUMA = (299, 587, 114)
"""In thousandths. They sum to 1, so contrast leaves the mean where it was."""
_SOUND_STEP = 2.0**-15


@dataclass(frozen=True)
class Linear(Scaling):
    """Gain has the pivot 0. With `about`, each input has a pivot of its own."""

    pivot: Fraction = Fraction(0)
    about: Literal["mean", "pillow"] | None = None

    default_upper = 1.2

    @classmethod
    def gain(cls) -> "Linear":
        return cls()

    @classmethod
    def contrast(cls, setting: str = "") -> "Linear":
        setting = setting.removeprefix("pivot=")
        if setting in ("mean", "pillow"):
            return cls(about="mean" if setting == "mean" else "pillow")
        try:
            if 0 <= float(Fraction(setting or "0.5")) <= 1:
                return cls(Fraction(setting or "0.5"))
        except (ValueError, ArithmeticError):
            pass
        raise UsageError(
            f"The pivot of contrast is mean, pillow or a share of full scale, not {setting!r}. "
            "Write, for instance, contrast:0.5 or contrast:128/255."
        )

    @property
    def name(self) -> str:
        exact = Fraction(repr(float(self.pivot))) == self.pivot
        pivot = self.about or (float(self.pivot) if exact else self.pivot)
        return f"contrast:{pivot}" if pivot else "gain"

    @property
    def suits_sound(self) -> bool:  # type: ignore[override]
        return self.name == "gain"

    @property
    def reads_whole_image(self) -> bool:
        return self.about is not None

    @property
    def default_rounding(self) -> str:
        return "floor" if self.about == "pillow" else "nearest"

    @property
    def default_distribution(self) -> str:
        return "rayleigh" if self.about else super().default_distribution

    @property
    def image_note(self) -> str:
        if self.name != "gain":
            return ""
        return "Gain scales the encoded values; `exposure` scales the light, as a camera does."

    def for_each_channel(self) -> Self:
        # The mean mixes the channels, so it is refused like any transformation that does.
        return Transform.for_each_channel(self) if self.about else super().for_each_channel()

    def for_smoothing(self, distribution: Distribution) -> Self:
        if self.about == "pillow":
            raise UsageError(
                "Pillow rounds the mean, so its contrast does not compose. Use contrast:mean, or "
                "`prove`."
            )
        # Clipping moves the mean, so contrast about it composes only until the attack clips.
        return self if self.about else super().for_smoothing(distribution)

    def fitted(self, image: Image) -> Self:
        pixels, full_scale = image.pixels, image.full_scale
        if self.about is None:
            return self
        if pixels.ndim != 3:
            raise InputError("Only some frames are read, so a clip has no mean. Use contrast:0.5.")
        if self.about == "pillow":
            if full_scale != 255:
                raise InputError("Pillow changes contrast in 8 bits only. Use contrast:mean.")
            grey = PIL.Image.fromarray(np.broadcast_to(pixels, (*pixels.shape[:2], 3))).convert("L")
            return replace(self, pivot=Fraction(int(PIL.ImageStat.Stat(grey).mean[0] + 0.5), 255))
        sums = pixels.sum((0, 1), float if pixels.dtype.kind == "f" else np.int64).tolist()
        total = sum(w * Fraction(one) for w, one in zip(LUMA, sums * 3, strict=False))
        return replace(self, pivot=Fraction(total, 1000 * full_scale * math.prod(pixels.shape[:2])))

    def apply(self, values: Any, factors: Any) -> Any:
        return self._around(float(self.pivot), values, factors)

    def augment(self, batch: Any, factors: Any) -> Any:
        if self.about is None:
            return super().augment(batch, factors)
        # A tensor of the weights would be copied to the device, which waits for it.
        channels = batch.mean((2, 3)).expand(-1, 3).T
        means: Any = sum(mean * weight / 1000 for mean, weight in zip(channels, LUMA, strict=True))
        return self._around(means.view(-1, 1, 1, 1), batch, factors.to(batch).view(-1, 1, 1, 1))

    def _around(self, pivots: Any, values: Any, factors: Any) -> Any:
        return (pivots + (values - pivots) * factors).clip(self._floor, 1)

    @property
    def _floor(self) -> int:
        """Gain also serves sound, which goes down to -1."""
        return 0 if self.about or self.pivot else -1

    def info(self, values: Floats, lowest: int) -> InputInfo:
        pivot, least, most = self.pivot, _exact(values.min()), _exact(values.max())
        rooms = [(1 - pivot) / (most - pivot)] if most > pivot else []
        rooms += [(pivot - self._floor) / (pivot - least)] if least < pivot else []
        exact = min([*rooms, Fraction(10**300)])
        room = float(exact) if float(exact) <= exact else math.nextafter(exact, 0)
        # Gain keeps the relative precision of floats, while contrast crowds values at its pivot.
        lower = least_factor(np.unique(values)) if pivot else LEAST_FACTOR
        return replace(self._composing(lower, room), pivot=pivot)

    def staircase(self, info: InputInfo, rounding: str) -> LinearTables:
        held = info.integers()
        rule = self._rule(rounding, held.full_scale)
        return LinearTables(held.levels, rule, held.full_scale, info.pivot)

    def envelope(self, info: InputInfo, span: Interval, rounding: str) -> LinearEnvelope:
        """Holds for the part of `span` in which it composes."""
        if info.before_window:
            raise InputError(
                "Gain acts before this input's window, where double smoothing has no bound on the "
                "error of rounding. Use `prove` or `audit`, or certify with `--method map`."
            )
        steps = self._slip(rounding)
        if info.samples:
            # The top of 16-bit sound is one whole step short of full scale.
            room = info.composable.upper * (1 - _SOUND_STEP)
            saturates = self.covers_clipping or span.upper > room
            values, slip = info.samples, (1 if saturates else steps) * _SOUND_STEP
        else:
            held = info.integers()
            values, slip = int(held.counts.sum()), steps / held.full_scale
        return LinearEnvelope(values, slip, span, bool(self.about), self._largest_beta)


def _exact(value: float) -> Fraction:
    """A stored level's share of full scale, or else the float itself."""
    level = Fraction(value).limit_denominator(65535)
    return level if float(level) == value else Fraction(value)
