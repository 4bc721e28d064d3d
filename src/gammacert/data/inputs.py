"""What every reader gives: images and sounds, the inputs that load them, and data sets of those."""

import dataclasses
import hashlib
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import islice
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gammacert.errors import InputError, UnreadableError, UsageError

Label = int | str


@dataclass(frozen=True)
class Image:
    """(height, width, 1 or 3) values from 0 to `full_scale`. A clip has its frames before those."""

    pixels: NDArray[Any]
    full_scale: int
    picture: bool = False
    """From a file or PIL, where grey is only a way of storing RGB. An array's shape is meant."""

    @classmethod
    def checked(cls, pixels: NDArray[Any], bits: int | None, *, picture: bool = False) -> "Image":
        """Refuse values that gamma is not defined on. `bits` narrows a 16-bit container."""
        if pixels.ndim not in (3, 4) or pixels.shape[-1] not in (1, 3) or not pixels.size:
            raise InputError(f"An image needs 1 or 3 channels; this has the shape {pixels.shape}.")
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
                "Convert them to uint8, uint16, or floats in [0, 1]."
            )
        if pixels.itemsize == 1:
            return cls(pixels, 255, picture)
        if pixels.max() >= 2 ** (bits or 16):
            raise InputError(f"The value {pixels.max()} needs more than {bits} bits. Raise --bits.")
        return cls(pixels.astype(np.uint16, copy=False), 2 ** (bits or 16) - 1, picture)

    @property
    def integer(self) -> bool:
        return self.pixels.dtype.kind == "u"

    @property
    def shape(self) -> tuple[int, ...]:
        return self.pixels.shape

    @property
    def is_clip(self) -> bool:
        return self.pixels.ndim == 4


class Sound:
    """Audio in memory: (samples,) or (channels, samples), as int16 or as floats in [-1, 1]."""

    def __init__(self, samples: Any, rate: int) -> None:
        given = np.atleast_2d(np.asarray(samples))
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
Window = tuple[float, float]
"""For DICOM: a centre and a width, in the file's rescaled units, such as Hounsfield's."""
FRAMES = 8


@dataclass(frozen=True)
class Reading:
    """How files are decoded."""

    bits: int | None = None
    window: Window | None = None
    frames: int = FRAMES

    def __post_init__(self) -> None:
        if self.bits is not None and not 9 <= self.bits <= 16:
            raise UsageError(
                f"--bits is how many of 16 stored bits are in use: 9 to 16, not {self.bits}."
            )
        if self.window and not (math.isfinite(self.window[0]) and 1 < self.window[1] < math.inf):
            raise UsageError("A window is a centre and a width above 1, such as --window 40 400.")

    def frame_places(self, total: int) -> list[int]:
        """The middle frames of equal parts of a clip. A short clip repeats some."""
        return [(2 * part + 1) * total // (2 * self.frames) for part in range(self.frames)]


def _remedy(least: float, most: float) -> str:
    if np.isnan(least):
        return "Remove the NaN values."
    if least >= 0 and most > 4:
        return "Divide them by their full scale, or pass them as uint8 or uint16."
    return "Undo any normalisation or overshoot, and normalise inside the model instead."


@dataclass(frozen=True)
class Input:
    id: str
    label: Label | None
    load: Callable[[], Signal]
    digest: Callable[[], bytes]
    """Changes whenever the content does."""


@dataclass(frozen=True)
class Dataset:
    name: str
    inputs: Callable[[], Iterator[Input]]
    size: int | None = None
    labels: frozenset[Label] = frozenset()
    """The distinct labels, as far as they are known without reading the inputs."""
    classes: tuple[str, ...] | None = None
    """The data's own names for its integer labels."""
    dicom: bool = False
    """Whether any input is DICOM, for which a claim must say where the transformation acts."""
    sound: bool = False
    """Whether it is known to hold sounds."""
    repeatable: bool = True
    """False for a stream that can be read only once."""

    def first(self, limit: int | None) -> "Dataset":
        if limit is None:
            return self
        if limit < 1:
            raise UsageError(f"The limit must be at least 1, not {limit}.")
        size = None if self.size is None else min(self.size, limit)
        return dataclasses.replace(self, inputs=lambda: islice(self.inputs(), limit), size=size)

    def with_labels(self) -> "Dataset":
        """With all of its labels known, for which a collection in memory must be gone through."""
        if self.labels:
            return self
        if not self.repeatable:
            raise UsageError("This needs data that can be read twice. Give a list or a data set.")
        labels = frozenset(one.label for one in self.inputs() if one.label is not None)
        return dataclasses.replace(self, labels=labels)

    def fingerprint(self) -> str | None:
        if not self.repeatable:
            return None
        digest = hashlib.sha256(ascii(self.classes).encode())
        for one in self.inputs():
            digest.update(ascii((one.id, one.label, one.digest())).encode())
        return digest.hexdigest()
