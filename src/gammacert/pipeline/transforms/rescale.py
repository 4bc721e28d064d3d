"""Resize by the factor, then back to the original size."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import PIL.Image
from numpy.typing import NDArray

from gammacert.data.signals import Image
from gammacert.errors import InputError, UsageError
from gammacert.pipeline.queries import InputInfo
from gammacert.pipeline.transforms.transform import Transform
from gammacert.theory.distributions import Distribution
from gammacert.theory.intervals import Interval
from gammacert.theory.quantisation import Ints, Rule, Sizes

RESAMPLERS = {member.name.lower(): member for member in PIL.Image.Resampling}
_MOST_PIXELS = 1_000_000_000
_GRID = 17


@dataclass(frozen=True)
class Rescale(Transform):
    """Pillow's resampler of this name, which depends on the factor only through the size."""

    resampler: str = "bilinear"

    has_staircase = always_stored = True
    clips = False

    @classmethod
    def named(cls, setting: str = "bilinear") -> "Rescale":
        if (resampler := setting.removeprefix("resampler=")) not in RESAMPLERS:
            raise UsageError(f"Name one of Pillow's resamplers: rescale:{'|'.join(RESAMPLERS)}.")
        return cls(resampler)

    @property
    def name(self) -> str:
        return f"rescale:{self.resampler}"

    def describe_rounding(self, rounding: str) -> str:
        resampler = f"Pillow's {self.resampler} resampler"
        return f"there and back with {resampler}, the size rounded by `{rounding}`"

    def for_smoothing(self, distribution: Distribution) -> Self:
        raise UsageError(
            "Rescaling does not compose: halving and then doubling blurs, while a factor of 1 "
            "does not. So smoothing certifies nothing about it. Use `prove --transform "
            "rescale`, which tries every intermediate size."
        )

    def apply(self, values: Any, factors: Any) -> Any:
        return np.moveaxis(
            self.of_image(Image(np.moveaxis(values, 0, -1), 1), factors).pixels, -1, 0
        )

    def of_image(self, image: Image, factor: float) -> Image:
        """Rescale an image at its own depth, by way of the nearest size."""
        return self.from_staircase(image, _nearest_size(image.shape[-3:-1], factor))

    def of_picture(self, picture: PIL.Image.Image, factor: float) -> PIL.Image.Image:
        """The same for an image in Pillow."""
        return self._there_and_back(picture, _nearest_size(picture.size[::-1], factor))

    def staircase(self, info: InputInfo, rounding: str) -> Sizes:
        """The rule rounds the intermediate height and width."""
        if rounding == "torchvision":
            raise InputError("A size is rounded to the nearest, or down. Use nearest or floor.")
        return Sizes(np.array(info.size), Rule.named(rounding, 1))

    def from_staircase(self, image: Image, result: Ints) -> Image:
        return replace(image, pixels=self._through(image.pixels, result, image.full_scale))

    def conversion_error(
        self, image: Image, info: InputInfo, span: Interval, rounding: str
    ) -> Callable[[float], float]:
        """Rescaling by r and then beta, against rescaling once by their product, on a grid of r."""
        sizes = self.staircase(info, rounding)

        def distance(attack: float, beta: float) -> float:
            twice = self.from_staircase(
                self.from_staircase(image, sizes.at(attack)), sizes.at(beta)
            )
            once = self.from_staircase(image, sizes.at(beta * attack))
            return float(np.sqrt(np.square(twice.pixels.astype(float) - once.pixels).sum()))

        grid = np.geomspace(span.lower, span.upper, _GRID)
        return lambda beta: max(distance(attack, beta) for attack in grid) / image.full_scale

    def augment(self, batch: Any, factors: Any) -> Any:
        # Enlarging further and shrinking back changes nothing more, and takes memory.
        return super().augment(batch, factors.clamp(max=8))

    def _through(self, pixels: NDArray[Any], size: NDArray[Any], full_scale: int) -> NDArray[Any]:
        """Each frame after a round trip through (height, width), stored after each step."""
        if pixels.ndim == 4:
            return np.stack([self._through(frame, size, full_scale) for frame in pixels])
        if pixels.dtype == np.uint8 and pixels.shape[2] == 3:  # Pillow holds these as one image.
            return np.asarray(self._there_and_back(PIL.Image.fromarray(pixels), size))
        for goal in (size, pixels.shape[:2]):
            planes = np.moveaxis(pixels if pixels.dtype == np.uint8 else pixels.astype("f4"), 2, 0)
            resized = (self._resized(PIL.Image.fromarray(plane), goal) for plane in planes)
            values = np.dstack([np.asarray(one) for one in resized]).clip(0, full_scale)
            pixels = (np.rint(values) if full_scale > 255 else values).astype(pixels.dtype)
        return pixels

    def _there_and_back(self, picture: PIL.Image.Image, size: NDArray[Any]) -> PIL.Image.Image:
        return self._resized(self._resized(picture, size), picture.size[::-1])

    def _resized(self, picture: PIL.Image.Image, size: Any) -> PIL.Image.Image:
        height, width = map(int, size)
        if height * width > _MOST_PIXELS:
            raise InputError(f"A size of {height} x {width} is too large. Narrow the range.")
        return picture.resize((width, height), RESAMPLERS[self.resampler])


def _nearest_size(size: tuple[int, ...], factor: float) -> NDArray[Any]:
    return np.asarray(np.maximum(np.rint(np.multiply(size, factor)), 1))
