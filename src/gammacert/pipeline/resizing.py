"""A model's own resizing and cropping, both as a function of a picture and as geometry."""

import math
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import PIL.Image
import torch
from numpy.typing import NDArray

from gammacert.pipeline.transforms.rescale import RESAMPLERS

Size = tuple[int, int]
"""A height and a width, in that order."""

_MOST_ENLARGED_PIXELS = 2**25
_SAMPLE_SIZES = ((90, 130), (101, 67), (407, 613), (40, 40), (21, 95))


@dataclass(frozen=True)
class Geometry:
    """What a model's resizing does to images of one size: one resize, and then one crop."""

    size: Size
    """The size after resizing."""
    box: tuple[int, int, int, int]
    """The left, top, right and bottom of the crop. Outside the image it holds zeros."""
    resampler: str
    """Pillow's name for the filter, in lower case."""
    library: str = "pillow"
    """Whose arithmetic it is: "pillow", or "torch" for its antialiased resize of uint8 tensors."""

    def apply(self, picture: PIL.Image.Image) -> PIL.Image.Image:
        if self.size == picture.size[::-1]:
            return picture.crop(self.box)
        if self.library == "pillow":
            return picture.resize(self.size[::-1], RESAMPLERS[self.resampler]).crop(self.box)
        batch = torch.tensor(np.atleast_3d(np.asarray(picture))).permute(2, 0, 1)[None]
        (new,) = torch.nn.functional.interpolate(
            batch, self.size, mode=self.resampler, antialias=True
        )
        return PIL.Image.fromarray(new.permute(1, 2, 0).squeeze(2).numpy()).crop(self.box)


@dataclass(frozen=True)
class Resize:
    """A model's resizing and cropping, and the words that describe it."""

    apply: Callable[[PIL.Image.Image], PIL.Image.Image]
    text: str
    channel_order: str = "rgb"
    """The order of the pipeline that `text` names, which so needs no further mention."""
    settings: dict[str, Any] | None = field(default=None, compare=False)
    """The preprocessing keys, or a library's own, from which a file's reader builds it again."""
    rule: Callable[[Size], Geometry] | None = field(default=None, compare=False)
    """Gives the geometry for an image's size, and raises ValueError for a size that has none."""
    on_array: Callable[[NDArray[Any]], NDArray[Any]] | None = field(default=None, compare=False)
    """Does the same to (H, W, C) uint8 levels or float32 shares, with all channels at once."""

    @classmethod
    def of_arrays(
        cls, on_array: Callable[[NDArray[Any]], NDArray[Any]], text: str, settings: dict[str, Any]
    ) -> "Resize":
        def apply(picture: PIL.Image.Image) -> PIL.Image.Image:
            return next(as_pictures(on_array(np.atleast_3d(np.asarray(picture)))))

        return cls(apply, text, settings=settings, on_array=on_array)

    def geometry(self, source: Size) -> Geometry | None:
        """Return exactly what `apply` does to an image of this size, or None if that is unknown."""
        with suppress(ValueError):
            return self.rule(source) if self.rule else None
        return None

    def on_samples(self, channels: int) -> list[PIL.Image.Image]:
        return [self.apply(picture) for picture in sample_pictures(channels)]

    def with_checked_rule(self, rule: Callable[[Size], Geometry], channels: int = 3) -> "Resize":
        """Adopt a rule that imitates a library, but only if it gives the library's own pixels."""
        ruled = replace(self, rule=rule)
        with suppress(Exception):  # The library's code runs here, on settings of any kind.
            for picture in sample_pictures(channels):
                geometry = ruled.geometry(picture.size[::-1])
                if geometry and geometry.apply(picture) != self.apply(picture):
                    return self
            return ruled
        return self


def resize_and_crop(size: int | Size | None, crop: Size | None, resampler: str) -> Resize:
    """Do what torchvision's `Resize` and `CenterCrop` do to PIL images."""

    def rule(source: Size) -> Geometry:
        resized = resized_size(source, size)
        return Geometry(resized, centre_box(resized, crop), resampler)

    def apply(picture: PIL.Image.Image) -> PIL.Image.Image:
        return rule(picture.size[::-1]).apply(picture)

    steps = {f"{resampler} resize to {size}": size, f"centre crop to {crop}": crop}
    keys = {"size": size, "resampler": resampler, "crop": crop}
    text = ", ".join(step for step, used in steps.items() if used)
    settings = {key: value for key, value in keys.items() if value}
    return Resize(apply, text, settings=settings, rule=rule)


def resized_size(source: Size, size: int | Size | None) -> Size:
    """Return an image's size after resizing it to `size`, where one number is the short side."""
    if not isinstance(size, int):
        return size or source
    check_enlargement(source, size)
    height, width = (int(size * side / min(source)) for side in source)
    return height, width


def _margin(room: int) -> int:
    return round(room / 2) if room >= 0 else math.ceil(room / 2)


def centre_box(
    size: Size, crop: Size | None, margin: Callable[[int], int] = _margin
) -> tuple[int, int, int, int]:
    """Return a centre crop's box. `margin` halves the spare room, by default as torchvision."""
    height, width = crop or size
    top, left = margin(size[0] - height), margin(size[1] - width)
    return left, top, left + width, top + height


def check_enlargement(source: Size, short_side: int) -> None:
    """Refuse an image so thin that giving it this short side would take gigabytes."""
    long_side = short_side * max(source) // min(source)
    if short_side > min(source) and short_side * long_side > _MOST_ENLARGED_PIXELS:
        raise ValueError(
            f"at {source[0]:,} x {source[1]:,}, a short side of {short_side:,} would "
            f"make it {long_side:,} pixels long; crop it first"
        )


def as_pictures(pixels: NDArray[Any]) -> Iterator[PIL.Image.Image]:
    """PIL holds 8-bit colour in one image, and floats only one channel at a time."""
    if pixels.dtype == np.uint8 and pixels.shape[2] == 3:
        return iter([PIL.Image.fromarray(pixels)])
    return (PIL.Image.fromarray(plane) for plane in np.moveaxis(pixels, 2, 0))


def sample_pictures(channels: int) -> Iterator[PIL.Image.Image]:
    """Yield seeded noise in a wide, a tall, a large, a square and a thin picture."""
    for size in _SAMPLE_SIZES:
        levels = np.random.default_rng(0).integers(0, 256, (*size, 3), np.uint8)
        yield PIL.Image.fromarray(levels if channels == 3 else levels[..., 0])
