"""One file as one input."""

import hashlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import IO

import numpy as np

from gammacert.data import pictures
from gammacert.data.arrays import from_array
from gammacert.data.inputs import Dataset, Image, Input, Label
from gammacert.errors import UnreadableError, UsageError, describe

MOST_BYTES = 2 * 1024**3

Decoder = Callable[[IO[bytes], int | None], Image]


def _read_npy(file: IO[bytes], bits: int | None) -> Image:
    return from_array(np.load(file), bits)


DECODERS: dict[str, Decoder] = {
    **dict.fromkeys(pictures.SUFFIXES, pictures.read_picture),
    ".npy": _read_npy,
}


@dataclass(frozen=True)
class Listed:
    id: str
    path: str
    label: Label | None = None


def decode(open_file: Callable[[], IO[bytes]], suffix: str, bits: int | None) -> Image:
    try:
        with open_file() as file:
            if (size := file.seek(0, 2)) > MOST_BYTES:
                raise UnreadableError(f"{size:,} bytes is over the limit of 2 GiB. Scale it down.")
            file.seek(0)
            return DECODERS.get(suffix.lower(), pictures.read_picture)(file, bits)
    except UsageError:
        raise
    except Exception as error:  # Decoders raise whatever a damaged file leads them into.
        raise UnreadableError(f"The file cannot be read ({describe(error)}).") from error


def read_file(path: str | Path, bits: int | None = None) -> Image:
    return decode(lambda: open(path, "rb"), Path(path).suffix, bits)


def digest_file(path: str | Path) -> bytes:
    try:
        with open(path, "rb") as file:
            if file.seek(0, 2) > MOST_BYTES:
                return b"too large"
            file.seek(0)
            return hashlib.file_digest(file, "sha256").digest()
    except OSError:
        return b"unreadable"


def from_files(name: str, files: Sequence[Listed], bits: int | None) -> Dataset:
    def as_input(file: Listed) -> Input:
        load = partial(read_file, file.path, bits)
        return Input(file.id, file.label, load, partial(digest_file, file.path))

    labels = frozenset(file.label for file in files if file.label is not None)
    return Dataset(name, lambda: map(as_input, files), len(files), labels)
