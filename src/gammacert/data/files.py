"""One file as one input."""

import hashlib
import io
import os
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import IO, Any

from gammacert.data import dicom, formats, nifti, pictures, sounds, videos
from gammacert.data.arrays import read_array
from gammacert.data.formats import MOST_BYTES
from gammacert.data.inputs import Dataset, Input, Label, distinct
from gammacert.data.signals import Reading, Signal
from gammacert.errors import UnreadableError, UsageError

SUFFIXES = formats.SUFFIXES


@dataclass(frozen=True, slots=True)
class Listed:
    id: str
    path: str
    label: Label | None = None
    group: str | None = None
    subgroup: dict[str, str] | None = None


def decode(open_file: Callable[[], IO[bytes]], suffix: str, reading: Reading) -> Signal:
    """Decode as the ending `suffix` says or, where that is unknown or empty, by the content."""
    with formats.decoding(open_file) as file:
        if (size := file.seek(0, 2)) > MOST_BYTES:
            raise UnreadableError(f"{size:,} bytes is over the limit of 2 GiB. Scale it down.")
        file.seek(0)
        return _decode(file, suffix, reading, open_file)


def _decode(
    file: IO[bytes], suffix: str, reading: Reading, open_again: Callable[[], IO[bytes]]
) -> Signal:
    head = file.read(formats.HEAD_BYTES)
    file.seek(0)
    named, found = formats.by_suffix(suffix), formats.by_content(head)
    # Phones and downloads leave HEIC and JPEG under each other's ending. Raw files open as TIFF.
    if named and named.refusal and found is formats.PICTURE and head[:2] not in (b"II", b"MM"):
        named = found
    for one in (named, found):
        if one and one.refusal:
            raise UnreadableError(one.refusal)
    match named or found:
        case formats.DICOM:
            return dicom.read_dicom(file, reading, open_again)
        case formats.NIFTI:
            return nifti.read_nifti(file, reading, open_again)
        case formats.ARRAY:
            return read_array(file, reading)
        case formats.SOUND:
            return sounds.read_sound(file)
        case formats.VIDEO:
            clip = videos.read_video(file, reading)
            return replace(clip, all_frames=partial(videos.all_frames, open_again))
    return pictures.read_picture(file, reading)


def kind_of(path: str | Path) -> str:
    """`image`, `sound` or `video`. A file that is no input counts as an image."""
    return (formats.format_of(path) or formats.PICTURE).kind


def is_input(path: str | Path) -> bool:
    """Whether the ending or the content is an image's, a sound's or a video's."""
    return formats.format_of(path) is not None


def read_file(path: str | Path, reading: Reading = Reading()) -> Signal:
    return decode(_Opener(os.fspath(path)), formats.suffix_of(path), reading)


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


def file_input(name: str, label: Label | None, path: str, reading: Reading) -> Input:
    load = partial(decode, _Opener(path), formats.suffix_of(path), reading)
    return Input(name, label, load, partial(digest_file, path))


def digest_file(path: str | Path) -> bytes:
    try:
        with formats.open_regular(path) as file:
            if file.seek(0, 2) > MOST_BYTES:
                return b"too large"
            file.seek(0)
            return hashlib.file_digest(file, "sha256").digest()
    except (OSError, UnreadableError):
        return b"unreadable"


def from_files(name: str, files: Sequence[Listed], reading: Reading = Reading()) -> Dataset:
    def as_input(file: Listed) -> Input:
        return file_input(file.id, file.label, file.path, reading)

    labels = distinct(file.label for file in files)
    has_dicom = any(formats.takes_window(file.path) for file in files)
    kinds = {kind_of(file.path): file.id for file in files}
    if len(kinds) > 1:
        found = " and ".join(f"{kind}s, such as {one}" for kind, one in kinds.items())
        raise UsageError(f"{name} holds {found}. Separate them, or list one kind in a CSV.")
    return Dataset(
        name,
        lambda: map(as_input, files),
        len(files),
        labels,
        dicom=has_dicom,
        groups={file.id: file.group for file in files if file.group is not None},
        subgroups={file.id: file.subgroup for file in files if file.subgroup},
    )
