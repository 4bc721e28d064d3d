"""One file as one input."""

import hashlib
import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import IO

import numpy as np

from gammacert.data import dicom, pictures
from gammacert.data.arrays import from_array
from gammacert.data.dicom import Window
from gammacert.data.inputs import Dataset, Image, Input, Label
from gammacert.errors import UnreadableError, UsageError, describe

MOST_BYTES = 2 * 1024**3

SUFFIXES = pictures.SUFFIXES | dicom.SUFFIXES | {".npy"}


@dataclass(frozen=True, slots=True)
class Listed:
    id: str
    path: str
    label: Label | None = None


def decode(
    open_file: Callable[[], IO[bytes]], suffix: str, bits: int | None, window: Window | None = None
) -> Image:
    try:
        with open_file() as file:
            if (size := file.seek(0, 2)) > MOST_BYTES:
                raise UnreadableError(f"{size:,} bytes is over the limit of 2 GiB. Scale it down.")
            file.seek(0)
            if suffix == ".dcm":
                return dicom.read_dicom(file, window)
            if suffix == ".npy":
                return from_array(np.load(file), bits)
            return pictures.read_picture(file, bits)
    except UsageError:
        raise
    except Exception as error:  # Decoders raise whatever a damaged file leads them into.
        raise UnreadableError(f"The file cannot be read ({describe(error)}).") from error


def is_image(path: str | Path) -> bool:
    return os.path.splitext(path)[1].lower() in SUFFIXES or dicom.is_dicom(path)


def read_file(path: str | Path, bits: int | None = None, window: Window | None = None) -> Image:
    suffix = ".dcm" if dicom.is_dicom(path) else Path(path).suffix.lower()
    return decode(lambda: open(path, "rb"), suffix, bits, window)


def digest_file(path: str | Path) -> bytes:
    try:
        with open(path, "rb") as file:
            if file.seek(0, 2) > MOST_BYTES:
                return b"too large"
            file.seek(0)
            return hashlib.file_digest(file, "sha256").digest()
    except OSError:
        return b"unreadable"


def from_files(
    name: str, files: Sequence[Listed], bits: int | None = None, window: Window | None = None
) -> Dataset:
    def as_input(file: Listed) -> Input:
        load = partial(read_file, file.path, bits, window)
        return Input(file.id, file.label, load, partial(digest_file, file.path))

    labels = frozenset(file.label for file in files if file.label is not None)
    has_dicom = any(dicom.is_dicom(file.path) for file in files)
    return Dataset(name, lambda: map(as_input, files), len(files), labels, dicom=has_dicom)
