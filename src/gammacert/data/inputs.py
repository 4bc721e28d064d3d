"""What every reader gives: images, the inputs that load them, and data sets of those."""

import dataclasses
import hashlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import islice
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gammacert.errors import InputError, UsageError

Label = int | str


@dataclass(frozen=True)
class Image:
    """A decoded image: (height, width, 1 or 3) values from 0 to `full_scale`."""

    pixels: NDArray[Any]
    full_scale: int
    picture: bool = False
    """From a file or PIL, where grey is only a way of storing RGB. An array's shape is meant."""

    @classmethod
    def checked(cls, pixels: NDArray[Any], bits: int | None, *, picture: bool = False) -> "Image":
        """Refuse values that gamma is not defined on. `bits` narrows a 16-bit container."""
        if pixels.ndim != 3 or pixels.shape[2] not in (1, 3) or not pixels.size:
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
    load: Callable[[], Image]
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
