"""One file as one input."""

import hashlib
import io
import os
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import IO, Any, Unpack

from gammacert.data import dicom, formats, nifti, pictures, sounds, videos
from gammacert.data.arrays import read_array
from gammacert.data.formats import MOST_BYTES
from gammacert.data.inputs import Content, Dataset, Details, Input, distinct
from gammacert.data.signals import DecodeOptions, Signal
from gammacert.errors import UnreadableError, UsageError


@dataclass(frozen=True, slots=True)
class Listed:
    id: str
    path: str
    label: Any = None


def decode(open_file: Callable[[], IO[bytes]], suffix: str, options: DecodeOptions) -> Signal:
    """Decode as the ending `suffix` says or, where that is unknown or empty, by the content."""
    with formats.decoding(open_file) as file:
        if (size := file.seek(0, 2)) > MOST_BYTES:
            raise UnreadableError(f"{size:,} bytes is over the limit of 2 GiB. Scale it down.")
        file.seek(0)
        head = file.read(formats.HEAD_BYTES)
        file.seek(0)
        match formats.choose(suffix, head):
            case formats.DICOM:
                return dicom.read_dicom(file, options, open_file)
            case formats.NIFTI:
                return nifti.read_nifti(file, options, open_file)
            case formats.ARRAY:
                return read_array(file, options)
            case formats.SOUND:
                return sounds.read_sound(file)
            case formats.VIDEO:
                clip = videos.read_video(file, options)
                return replace(clip, all_frames=partial(videos.all_frames, open_file))
        return pictures.read_picture(file, options)


def kind_of(path: str | Path) -> str:
    """Return `image`, `sound` or `video`. A file that is no input counts as an image."""
    return (formats.format_of(path) or formats.PICTURE).kind


def is_input(path: str | Path) -> bool:
    """Whether the ending or the content is an image's, a sound's or a video's."""
    return formats.format_of(path) is not None


def read_file(path: str | Path, options: DecodeOptions = DecodeOptions()) -> Signal:
    return decode(_Opener(os.fspath(path)), formats.suffix_of(path), options)


@dataclass(frozen=True)
class _Opener:
    path: str

    def __call__(self) -> IO[bytes]:
        return formats.open_regular(self.path)

    def __reduce__(self) -> tuple[Any, ...]:
        """A worker may not see our files, so it gets the content to decode."""
        with suppress(OSError, UnreadableError), self() as file:
            if os.path.getsize(self.path) <= MOST_BYTES:
                return partial, (io.BytesIO, file.read())
        return partial, (formats.open_regular, os.path.abspath(self.path))


def file_content(path: str, options: DecodeOptions) -> Content:
    load = partial(decode, _Opener(path), formats.suffix_of(path), options)
    return load, partial(digest_file, path)


def digest_file(path: str | Path) -> bytes:
    try:
        with formats.open_regular(path) as file:
            if file.seek(0, 2) > MOST_BYTES:
                return b"too large"
            file.seek(0)
            return hashlib.file_digest(file, "sha256").digest()
    except (OSError, UnreadableError):
        return b"unreadable"


def from_files(
    name: str,
    files: Sequence[Listed],
    options: DecodeOptions = DecodeOptions(),
    **details: Unpack[Details],
) -> Dataset:
    def as_input(file: Listed) -> Input:
        return Input(file.id, file.label, *file_content(file.path, options))

    kinds = {kind_of(file.path): file.id for file in files}
    if len(kinds) > 1:
        found = " and ".join(f"{kind}s, such as {one}" for kind, one in kinds.items())
        raise UsageError(f"{name} holds {found}. Separate them, or list one kind in a CSV.")
    details["dicom"] = any(formats.takes_window(file.path) for file in files)
    labels = distinct(file.label for file in files)
    return Dataset(name, lambda: map(as_input, files), len(files), labels, **details)
