"""A model's own resizing and cropping."""

import dataclasses
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import PIL.Image

from gammacert.pipeline.transforms.rescale import RESAMPLERS

_MOST_ENLARGED_PIXELS = 2**25


@dataclass(frozen=True)
class Resize:
    """A model's resizing and cropping, and the words that describe it."""

    apply: Callable[[PIL.Image.Image], PIL.Image.Image]
    text: str
    channel_order: str = "rgb"
    """The order of the pipeline that `text` names, which so needs no further mention."""
    settings: dict[str, Any] | None = dataclasses.field(default=None, compare=False)
    """From which a file's reader builds it again: preprocessing keys, or a library's own."""


def resize_and_crop(
    size: int | tuple[int, int] | None, crop: tuple[int, int] | None, resampler: str
) -> Resize:
    """As torchvision's `Resize` and `CenterCrop` treat PIL images. One number is the short side."""

    def apply(picture: PIL.Image.Image) -> PIL.Image.Image:
        if isinstance(size, int):
            check_enlargement(picture, size)
            width, height = (int(size * side / min(picture.size)) for side in picture.size)
            picture = picture.resize((width, height), RESAMPLERS[resampler])
        elif size is not None:
            picture = picture.resize(size[::-1], RESAMPLERS[resampler])
        if crop is None:
            return picture
        spare = picture.width - crop[1], picture.height - crop[0]
        left, top = (round(room / 2) if room >= 0 else -(-room // 2) for room in spare)
        return picture.crop((left, top, left + crop[1], top + crop[0]))

    steps = {f"{resampler} resize to {size}": size, f"centre crop to {crop}": crop}
    keys = {"size": size, "resampler": resampler, "crop": crop}
    text = ", ".join(step for step, used in steps.items() if used)
    return Resize(apply, text, settings={key: value for key, value in keys.items() if value})


def check_enlargement(picture: PIL.Image.Image, short_side: int) -> PIL.Image.Image:
    """The picture, unless it is so thin that giving it this short side would take gigabytes."""
    long_side = short_side * max(picture.size) // min(picture.size)
    if short_side > min(picture.size) and short_side * long_side > _MOST_ENLARGED_PIXELS:
        raise ValueError(
            f"at {picture.height:,} x {picture.width:,}, a short side of {short_side:,} would "
            f"make it {long_side:,} pixels long; crop it first"
        )
    return picture
