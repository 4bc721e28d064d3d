"""What every transformation offers, and the abilities that only some have."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, Self

import numpy as np

from gammacert.data.signals import Image
from gammacert.errors import UsageError
from gammacert.pipeline.queries import InputInfo
from gammacert.theory.axes import FACTOR, Axis, Span
from gammacert.theory.conversion import Envelope, ExposureEnvelope, LinearEnvelope
from gammacert.theory.distributions import Distribution, Floats
from gammacert.theory.intervals import Interval, Stops
from gammacert.theory.quantisation import Ints, Rule, Staircase
from gammacert.theory.tone_curves import ToneCurve


@dataclass(frozen=True, kw_only=True)
class Transform(ABC):
    """A change of an input, whose strength is a value on its `axis`.

    `name` and `apply` are enough for `audit`. The other methods are optional abilities, and a verb
    that needs one that is absent is refused.
    """

    per_channel: bool = field(default=False, repr=False)
    """Whether red, green and blue each have a factor of their own."""
    rng: np.random.Generator | None = field(default=None, repr=False, compare=False)
    """What a random change draws from. `seeded` gives it one for each setting."""

    axis: ClassVar[Axis] = FACTOR
    draws_noise: ClassVar[bool] = False
    suits_sound: ClassVar[bool] = False
    suits_images: ClassVar[bool] = True
    changes_length: ClassVar[bool] = False
    """Whether the copies of a sound may be shorter or longer than the sound."""
    thread_safe: ClassVar[bool] = True
    in_camera: ClassVar[bool] = False
    """Whether it is one of a camera's changes that no single table can make."""
    needs_colour: ClassVar[bool] = False
    has_staircase: ClassVar[bool] = False
    always_stored: ClassVar[bool] = False
    """Whether it has no form in floating point, so that every copy is rounded."""
    clips: ClassVar[bool] = True
    """Whether it can take values past full scale."""
    assumption: ClassVar[str] = ""
    """What a certificate takes on trust about it, as a sentence."""

    @property
    @abstractmethod
    def name(self) -> str:
        """The text from which the registry builds an equal value."""

    @abstractmethod
    def apply(self, values: Any, factors: Any) -> Any:
        """One float64 image (C, H, W) or sound (channels, samples) under its factor."""

    @property
    def dimensions(self) -> int:
        """How many factors it takes at once."""
        return 3 if self.per_channel else 1

    @property
    def reads_whole_image(self) -> bool:
        """Whether it must be `fitted` to an image before it is applied."""
        return False

    @property
    def default_rounding(self) -> str:
        return "nearest"

    @property
    def default_distribution(self) -> str:
        """What it is smoothed with, unless the user or a checkpoint says otherwise."""
        return "rayleigh"

    @property
    def covers_clipping(self) -> bool:
        """Whether it composes with its smoothing even where the attack clips."""
        return False

    @property
    def image_note(self) -> str:
        """What a claim about images must add, as a sentence, lest the name mislead."""
        return ""

    def seeded(self, seed: int | list[int]) -> Self:
        return replace(self, rng=np.random.default_rng(seed))

    def over(self, ends: object) -> Self:
        """Return it for the range that a user gave, from which a user's own takes its axis."""
        return self

    def at_rate(self, rate: int) -> Self:
        """Return it for a sound with so many samples a second."""
        return self

    def unchanged(self) -> Span:
        """Return the range that holds only its neutral value, for a user who gave none."""
        if self.axis.neutral is None:
            raise UsageError(f"No value of {self.name} leaves an input as it is. Add `--range`.")
        return self.axis.span(self.name, [self.axis.neutral] * 2)

    def with_curve(self, curve: ToneCurve) -> Self:
        """Return it for values under this tone curve, which only a change of the light needs."""
        return self

    def settings(self) -> dict[str, Any]:
        """How a run or a checkpoint records it."""
        return {"transform": self.name, "per_channel": self.per_channel or None}

    def describe(self, span: object) -> str:
        """The changes that a claim covers."""
        each = " for each of red, green and blue" if self.per_channel else ""
        return f"{self.name}{' factor' if self.axis.is_factor else ''} in {span}{each}"

    def describe_rounding(self, rounding: str) -> str | None:
        """For a transformation that rounds something else than its values."""
        return None

    def fitted(self, image: Image) -> Self:
        """With whatever it takes from the whole image worked out."""
        return self

    def check_as_default(self, span: Span) -> None:
        """Someone who gives stops and no transformation means exposure."""
        if span.axis.unit == Stops.unit and self.name != "exposure":
            raise UsageError(
                f"The range is in stops, but the transformation would be {self.name}. Add "
                "`--transform exposure`, or name the one that you mean."
            )

    def for_each_channel(self) -> Self:
        raise UsageError(
            f"{self.name} does not act on each channel alone. Use `--per-channel` with gamma, "
            "exposure, gain, or contrast about a fixed pivot."
        )

    def for_smoothing(self, distribution: Distribution) -> Self:
        """Smoothing needs a transformation that composes: a and then b must equal a * b."""
        raise UsageError(
            f"{self.name} is not known to compose, so it cannot be smoothed. Use `sweep` or "
            "`audit` for it, and `--vary` to train for it."
        )

    def info(self, values: Floats, lowest: int) -> InputInfo:
        """Where it composes on an input with these values, which may go from `lowest` to 1."""
        return InputInfo()

    def staircase(self, info: InputInfo, rounding: str) -> Staircase:
        """Every distinct result that storing can make of it, for `prove`."""
        raise self._rounding_unknown()

    def from_staircase(self, image: Image, result: Ints) -> Image:
        """The image that one of those results stands for."""
        raise self._rounding_unknown()

    def envelope(
        self, info: InputInfo, span: Interval, rounding: str
    ) -> Envelope | LinearEnvelope | ExposureEnvelope:
        """A bound on the error of storing, for double smoothing."""
        raise self._rounding_unknown()

    def conversion_error(
        self, image: Image, info: InputInfo, span: Interval, rounding: str
    ) -> Callable[[float], float]:
        """The paper's error of storing an attack in `span`, by the smoothing factor."""
        raise UsageError(
            "The conversion error is estimated for gamma and rescaling. For exposure, gain and "
            "contrast it is known for each input: use double smoothing with its default accounting."
        )

    def augment(self, batch: Any, factors: Any) -> Any:
        """A torch batch with each input under its own row of factors, for training."""
        pairs = zip(
            batch.double().numpy(force=True), factors.squeeze(1).numpy(force=True), strict=True
        )
        return batch.new_tensor(np.array([self.apply(*pair) for pair in pairs]))

    def _rounding_unknown(self) -> UsageError:
        return UsageError(
            f"What rounding does to {self.name} is not known. Use `sweep` or `audit`, which carry "
            "it out."
        )


@dataclass(frozen=True, kw_only=True)
class Pointwise(Transform):
    """Treats each value on its own, so that a copy of an image is a table look-up.

    Its `apply` takes NumPy arrays or torch tensors of any shapes that broadcast.
    """

    def for_each_channel(self) -> Self:
        return replace(self, per_channel=True)

    def tables(self, values: Any, factors: Any) -> Any:
        """What each pass makes of these values, as (passes, 1 or 3 channels, values)."""
        return self.apply(values, factors.reshape(len(factors), -1, 1))

    def augment(self, batch: Any, factors: Any) -> Any:
        return self.apply(batch, factors.to(batch).view(*factors.shape, *[1] * (batch.ndim - 2)))


@dataclass(frozen=True, kw_only=True)
class Scaling(Pointwise):
    """Moves each value away from a fixed point as the factor grows, and clips it at full scale.

    A value that the attack clipped stays at full scale under any beta >= 1, and the product of the
    two factors clips it as well. So smoothing that is never below 1 composes with every attack.
    """

    smoothing: Distribution | None = field(default=None, repr=False, compare=False)

    has_staircase = True
    default_upper: ClassVar[float]
    """The largest smoothing factor by default. benchmarks/widths.py chooses it."""

    @property
    def default_distribution(self) -> str:
        # The passes for a box grow with the cube of its side over the smoothing's width.
        upper = self.default_upper**2 if self.per_channel else self.default_upper
        return f"log-uniform:upper={upper:.3g}"

    def for_smoothing(self, distribution: Distribution) -> Self:
        return replace(self, smoothing=distribution)

    @property
    def covers_clipping(self) -> bool:
        return self.smoothing is not None and self.smoothing.never_below_one

    @property
    def _largest_beta(self) -> float:
        if self.smoothing is None or not self.covers_clipping:
            return math.inf
        return math.exp(self.smoothing.upper_quantile(0))

    def _composing(self, lower: float, headroom: float) -> InputInfo:
        """For an input that begins to clip at the factor `headroom`."""
        upper = math.inf if self.covers_clipping else max(headroom, 1.0)
        return InputInfo(Interval(lower, upper), ("underflow", "clipping"))

    @staticmethod
    def _rule(rounding: str, full_scale: int) -> Rule:
        # Unlike its gamma, torchvision's brightness and contrast simply round down.
        return Rule.named("floor" if rounding == "torchvision" else rounding, full_scale)

    @staticmethod
    def _slip(rounding: str) -> float:
        """How many levels storing can move a value."""
        return 0.5 if rounding == "nearest" else 1.0
