"""Resize by the factor, then back to the original size."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
import PIL.Image
from numpy.typing import NDArray

from gammacert.errors import InputError, UsageError
from gammacert.methods.search import Facts
from gammacert.theory.quantisation import Rule, Sizes

RESAMPLERS = {member.name.lower(): member for member in PIL.Image.Resampling}
_MOST_PIXELS = 1_000_000_000


@dataclass(frozen=True)
class Rescale:
    """Pillow's resampler of this name, which depends on the factor only through the size."""

    resampler: str = "bilinear"
    per_channel: ClassVar[bool] = False

    def __post_init__(self) -> None:
        if self.resampler not in RESAMPLERS:
            raise UsageError(f"Name one of Pillow's resamplers: rescale:{'|'.join(RESAMPLERS)}.")

    @property
    def name(self) -> str:
        return f"rescale:{self.resampler}"

    def staircase(self, facts: Facts, rounding: str) -> Sizes:
        """The rule rounds the intermediate height and width."""
        if rounding == "torchvision":
            raise InputError("A size is rounded to the nearest, or down. Use nearest or floor.")
        return Sizes(np.array(facts.size), Rule.named(rounding, 1))

    def through(self, pixels: NDArray[Any], size: NDArray[Any], full_scale: int) -> NDArray[Any]:
        """Each frame after a round trip through (height, width), stored after each step."""
        if pixels.ndim == 4:
            return np.stack([self.through(frame, size, full_scale) for frame in pixels])
        if int(size[0]) * int(size[1]) > _MOST_PIXELS:
            raise InputError(f"A size of {size[0]} x {size[1]} is too large. Narrow the range.")
        for height, width in (size, pixels.shape[:2]):
            planes = np.moveaxis(pixels if pixels.dtype == np.uint8 else pixels.astype("f4"), 2, 0)
            pictures = (PIL.Image.fromarray(plane) for plane in planes)
            resized = (
                one.resize((int(width), int(height)), RESAMPLERS[self.resampler])
                for one in pictures
            )
            values = np.dstack([np.asarray(one) for one in resized]).clip(0, full_scale)
            pixels = (np.rint(values) if full_scale > 255 else values).astype(pixels.dtype)
        return pixels
