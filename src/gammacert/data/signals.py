"""Decoded images, clips, volumes and sounds, and the options for decoding them."""

import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gammacert.data.windows import Unwindowed, Window
from gammacert.errors import InputError, UnreadableError, UsageError

AS_NIFTI = "A volume is read only from a NIfTI file (.nii.gz) or a DICOM file with several frames"


@dataclass(frozen=True)
class Image:
    """It has (height, width, 1 or 3) values from 0 to `full_scale`. A clip has frames first."""

    pixels: NDArray[Any]
    full_scale: int
    picture: bool = False
    """Whether it came from a file or PIL and not an array, so that grey may become RGB."""
    frame_rate: float | None = None
    """A video file has this mean number of frames a second, before any are left out."""
    depth_assumed: bool = False
    """Whether it has 16-bit words, and neither the file nor the user said how many are in use."""
    all_frames: Callable[[], Iterator[NDArray[np.uint8]]] | None = None
    """This reads a video file again, with the frames that were left out."""
    unwindowed: Callable[[], Unwindowed] | None = None
    """If the file was read through a window, this reads the values that it stores."""

    @classmethod
    def checked(cls, pixels: NDArray[Any], bits: int | None, *, picture: bool = False) -> "Image":
        """Refuse values that gamma is not defined on. `bits` narrows a 16-bit container."""
        if pixels.ndim not in (3, 4) or pixels.shape[-1] not in (1, 3) or not pixels.size:
            volume = f" {AS_NIFTI}, so save one as NIfTI." if pixels.ndim > 2 else ""
            raise InputError(
                f"An image needs 1 or 3 channels; this has the shape {pixels.shape}.{volume}"
            )
        if pixels.dtype.kind == "f" and pixels.itemsize < 4:
            raise InputError(
                "Dark values underflow in float16. Keep pixels in float32 or integers."
            )
        if pixels.dtype.kind == "f":
            least, most = float(pixels.min()), float(pixels.max())
            if not 0 <= least <= most <= 1:
                raise InputError(
                    f"Pixels run from {least:g} to {most:g}, but must be raw values in [0, 1]. "
                    + _remedy(least, most)
                )
            return cls(pixels, 1, picture)
        if pixels.dtype.kind != "u" or pixels.itemsize > 2:
            raise InputError(
                f"Pixels of type {pixels.dtype} have no known full scale. "
                "Convert them to uint8, uint16, or floats in [0, 1]. Save a CT or MR volume as "
                "NIfTI (.nii.gz), which takes `--window`."
            )
        if pixels.itemsize == 1:
            return cls(pixels, 255, picture)
        if pixels.max() >= 2 ** (bits or 16):
            raise InputError(
                f"The value {pixels.max()} needs more than {bits} bits. Raise `--bits`."
            )
        pixels = pixels.astype(np.uint16, copy=False)
        return cls(pixels, 2 ** (bits or 16) - 1, picture, depth_assumed=bits is None)

    @property
    def integer(self) -> bool:
        return self.pixels.dtype.kind == "u"

    @property
    def shape(self) -> tuple[int, ...]:
        return self.pixels.shape

    @property
    def is_clip(self) -> bool:
        return self.pixels.ndim == 4


@dataclass(frozen=True)
class Volume(Image):
    """A volume is (slices, height, width, 1 or 3) values, with every slice that the file has."""

    affine: NDArray[Any] | None = None
    """In a NIfTI file, this takes a voxel's indices to its place in the scanner."""

    @classmethod
    def stacked(cls, slices: Iterable[Image], count: int, affine: Any = None) -> "Volume":
        """Stack `count` slices of one depth, holding only one of them at a time."""
        first = next(rest := iter(slices))
        pixels = np.empty((count, *first.shape), first.pixels.dtype.newbyteorder("="))
        pixels[0] = first.pixels
        for place, one in enumerate(rest, 1):
            pixels[place] = one.pixels
        return cls(pixels, first.full_scale, depth_assumed=first.depth_assumed, affine=affine)

    def slice(self, place: int) -> Image:
        stored = self.unwindowed and partial(_stored_slice, self.unwindowed, place)
        return Image(self.pixels[place], self.full_scale, unwindowed=stored)


def _stored_slice(read: Callable[[], Unwindowed], place: int) -> Unwindowed:
    return read().slice(place)


def check_voxels(shape: tuple[int, ...]) -> None:
    if not 0 < math.prod(shape) <= MOST_VOXELS:
        raise UnreadableError(
            f"A volume may have from 1 to {MOST_VOXELS:,} values, and this one has the shape "
            f"{shape}. Crop it, or leave it out."
        )


class Sound:
    """Audio in memory: (samples,) or (channels, samples), as int16 or as floats in [-1, 1]."""

    def __init__(self, samples: Any, rate: int, *, bits: int | None = None) -> None:
        given = np.atleast_2d(np.asarray(samples))
        self.bits = 16 if given.dtype == np.int16 else bits
        """The integers were stored at this depth. It is None for floats and lossy codecs."""
        self.samples = given / np.float32(2**15) if given.dtype == np.int16 else given
        self.rate = int(rate)

    def checked(self) -> "Sound":
        if not self.samples.size:
            raise UnreadableError("The sound has no samples. Leave it out.")
        if len(self.shape) != 2 or self.shape[0] > 64 or not 1 <= self.rate <= 1_000_000:
            raise UnreadableError(
                f"A sound is (channels, samples), at a rate in hertz. This has the shape "
                f"{self.shape} and the rate {self.rate}. Transpose (samples, channels)."
            )
        if self.samples.dtype not in (np.float32, np.float64):
            raise UnreadableError(f"Give samples as int16 or float32, not {self.samples.dtype}.")
        if not -1 <= self.samples.min() <= self.samples.max() <= 1:
            peak = np.abs(self.samples).max()
            raise UnreadableError(f"Samples must lie in [-1, 1], and reach {peak:g}. Scale them.")
        return self

    @property
    def shape(self) -> tuple[int, ...]:
        return self.samples.shape


@dataclass(frozen=True)
class Video:
    """A clip in memory: (frames, C, H, W) or (frames, H, W, C), with pixels as for an image."""

    frames: Any


Signal = Image | Sound
FRAMES = 8
MOST_VOXELS = 500_000_000
_MOST_UNRESIZED = 100_000_000
"""Several copies of an input that is not resized are held at once, in floating point."""


def check_unresized(values: int) -> None:
    if values > _MOST_UNRESIZED:
        raise UnreadableError(
            f"The input has {values:,} values, and the limit without a resize is "
            f"{_MOST_UNRESIZED:,}. Give the model's resizing with `--preprocess`."
        )


@dataclass(frozen=True)
class DecodeOptions:
    bits: int | None = None
    window: Window | None = None
    frames: int = FRAMES
    unresized: bool = False
    """Whether the model is known to take its inputs without a resize."""

    def __post_init__(self) -> None:
        if self.bits is not None and not 9 <= self.bits <= 16:
            raise UsageError(
                f"`--bits` is how many of 16 stored bits are in use: 9 to 16, not {self.bits}."
            )
        if self.window and not (math.isfinite(self.window[0]) and 1 < self.window[1] < math.inf):
            raise UsageError("A window is a centre and a width above 1, such as `--window 40 400`.")

    def check_values(self, *sides: int) -> None:
        """Refuse by its header a picture, a clip or a slice that the model could not take."""
        if self.unresized:
            check_unresized(math.prod(sides))

    def frame_places(self, total: int) -> list[int]:
        """Return the middle frames of equal parts of a clip. A short clip repeats some."""
        return [(2 * part + 1) * total // (2 * self.frames) for part in range(self.frames)]


def _remedy(least: float, most: float) -> str:
    if np.isnan(least):
        return "Remove the NaN values."
    if least >= 0 and most > 4:
        return "Divide them by their full scale, or pass them as uint8 or uint16."
    return "Undo any normalisation or overshoot, and normalise inside the model instead."
