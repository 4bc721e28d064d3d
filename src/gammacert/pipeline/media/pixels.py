"""Pixels on their way through a model's own rounding and resizing."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import numpy as np
import PIL.Image
from numpy.typing import NDArray

from gammacert.data.signals import Image, Volume
from gammacert.errors import InputError, describe
from gammacert.pipeline.preprocessing import Preprocess
from gammacert.pipeline.resizing import as_pictures


def plane(image: Image, place: int) -> Image:
    """Return one slice of a volume or one frame of a clip. A still image is its own only plane."""
    if isinstance(image, Volume):
        return image.slice(place)
    return replace(image, pixels=image.pixels[place]) if image.is_clip else image


def middle_plane(image: Image) -> Image:
    return plane(image, image.shape[0] // 2)


def stacked(plane_at: Callable[[int], Image], like: Image) -> Image:
    """Put together a volume or a still image like this one from its planes, one at a time."""
    if not isinstance(like, Volume):
        return plane_at(0)
    return Volume.stacked(map(plane_at, range(like.shape[0])), like.shape[0], like.affine)


def check_fits(size: tuple[int, ...], steps: Preprocess) -> None:
    if steps.size is not None and size != steps.size:
        raise InputError(
            "The model takes {} x {} images, and this one is {} x {}. Give its resizing "
            "with `--preprocess`.".format(*steps.size, *size)
        )


def conformed(image: Image, steps: Preprocess) -> Image:
    """Return the image with no more channels than the model takes, or refuse it."""
    if steps.assumes_eight_bit and image.full_scale > 255:
        raise InputError(
            "This image has more than 8 bits. In the `--preprocess` file, say eight_bit = false if "
            "your pipeline resizes at full depth, or eight_bit = true if it rounds first."
        )
    if steps.channels != 1 or image.shape[-1] == 1:
        return image
    if (image.pixels != image.pixels[..., :1]).any():
        raise InputError(
            "The model takes grey images, and this one has colour. Convert it as your "
            "pipeline does, beforehand or in the model's `prepare`."
        )
    return replace(image, pixels=image.pixels[..., :1])


def full_shape(image: Image, steps: Preprocess) -> tuple[int, ...]:
    """Return the shape with grey repeated for a colour model, so that noise is drawn alike."""
    return (*image.shape[:-1], max(steps.channels or 1, image.shape[-1]))


def at_model_depth(values: NDArray[Any], full_scale: int, steps: Preprocess) -> NDArray[Any]:
    """Return what the model's pipeline starts from: 8-bit levels, or float32 shares."""
    if steps.eight_bit and values.dtype == np.uint8:
        return values
    shares = values if full_scale == 1 else values / full_scale
    if steps.eight_bit:
        return np.rint(shares.clip(0, 1) * 255).astype(np.uint8)
    return shares.astype(np.float32, copy=False)


def as_shares(values: NDArray[Any]) -> NDArray[np.float32]:
    return values / np.float32(255) if values.dtype == np.uint8 else values


@contextmanager
def _resizing() -> Iterator[None]:
    try:
        yield
    except (ValueError, MemoryError) as error:
        raise InputError(f"The image cannot be resized ({describe(error)}).") from error


@_resizing()
def resize_pictures(pictures: Iterable[PIL.Image.Image], steps: Preprocess) -> NDArray[Any]:
    assert steps.resize is not None
    if steps.resize.on_array:
        return np.dstack([steps.resize.on_array(np.atleast_3d(np.asarray(p))) for p in pictures])
    return np.dstack([np.asarray(steps.resize.apply(picture)) for picture in pictures])


def resize(pixels: NDArray[Any], steps: Preprocess) -> NDArray[Any]:
    if steps.resize is None:
        return pixels
    if pixels.ndim == 4:
        return np.stack([resize(frame, steps) for frame in pixels])
    if steps.resize.on_array is None:
        return resize_pictures(as_pictures(pixels), steps)
    with _resizing():
        return steps.resize.on_array(pixels)


def for_network(pixels: NDArray[Any], steps: Preprocess) -> NDArray[np.float32]:
    """Return resized pixels as float32 shares, channels first."""
    planes = as_shares(np.ascontiguousarray(np.moveaxis(pixels, -1, -3)))
    if steps.channels == 3 and planes.shape[-3] == 1:
        return planes.repeat(3, axis=-3)
    return planes
