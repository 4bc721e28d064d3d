"""Which decoder a file needs: by its ending, or by its first bytes where the ending is unknown."""

import os
import re
import stat
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from io import BufferedReader
from pathlib import Path
from typing import IO

from gammacert.errors import UnreadableError, UsageError, describe

HEAD_BYTES = 132
MOST_BYTES = 2 * 1024**3


@dataclass(frozen=True)
class Format:
    kind: str
    """It is `image`, `sound` or `video`."""
    suffixes: str
    signature: bytes = rb"(?!)"
    """This pattern matches the first `HEAD_BYTES` of a file."""
    refusal: str | None = None
    """A format without a decoder has this message. Its files are inputs, and count as errors."""


DICOM = Format("image", ".dcm .dicom .ima", rb".{128}DICM")
NIFTI = Format("image", ".nii .nii.gz")
ARRAY = Format("image", ".npy", rb"\x93NUMPY")
PICTURE = Format(
    "image",
    ".png .jpg .jpeg .jfif .tif .tiff .bmp .webp .avif .gif .ppm .pgm",
    rb"\x89PNG|\xff\xd8\xff|II[*+]\0|MM\0[*+]|BM.{12}[\x0c-\x7c]\0\0\0|RIFF....WEBP|GIF8[79]a"
    rb"|....ftyp(.{4}){0,6}avi[fs]|P[1-6]\s+(#|\d+\s+\d+\s)",
)
SOUND = Format(
    "sound",
    ".wav .flac .aif .aiff .ogg .mp3",
    rb"(RIF[FX]|RF64)....WAVE|riff\x2e\x91|fLaC|FORM....AIF[FC]|\.snd\0|caff\0\x01|NIST_1A"
    rb"|OggS.{24}(\x01vorbis|OpusHead)|ID3[\x02-\x04]|\xff[\xe2\xe3\xf2\xf3\xfa\xfb]",
)
VIDEO = Format(
    "video", ".mp4 .m4v .mov .mkv .webm .avi", rb"....ftyp|\x1a\x45\xdf\xa3|RIFF....AVI "
)
_REFUSED = (
    Format(
        "image",
        ".heic .heif",
        rb"....ftyp(hei[cxms]|hev[cx]|m[is]f1)",
        "HEIC pictures cannot be read. Convert them to PNG or JPEG.",
    ),
    Format(
        "image",
        ".jxl .jp2 .exr",
        rb"\0\0\0\x0c(JXL |jP  )|\x76\x2f\x31\x01",
        "JPEG XL, JPEG 2000 and OpenEXR pictures cannot be read. Convert them to PNG or TIFF.",
    ),
    # Most of these are TIFF inside, and Pillow would return their preview.
    Format(
        "image",
        ".dng .cr2 .cr3 .nef .nrw .arw .sr2 .pef .srw .orf .rw2 .raf",
        rb"....ftypcrx ",
        "A camera's raw files cannot be read. Convert them to PNG or TIFF.",
    ),
    Format(
        "image",
        ".nrrd .nhdr .mha .mhd .mgh .mgz .mnc",
        rb"NRRD000|ObjectType ?= ?Image",
        "NRRD, MetaImage, MGH and MINC volumes cannot be read. Convert them to NIfTI (.nii.gz), "
        "for instance with SimpleITK or nibabel.",
    ),
    Format(
        "sound",
        ".m4a .aac .wma",
        rb"....ftypM4[AB] ",
        "AAC and WMA sounds cannot be read. Convert them to WAV or FLAC.",
    ),
)
# The first match counts: DICOM may open as a TIFF does, and AVIF, HEIC and MP4 share a container.
_FORMATS = (DICOM, NIFTI, ARRAY, PICTURE, SOUND, *_REFUSED, VIDEO)
_BY_SUFFIX = {suffix: one for one in _FORMATS for suffix in one.suffixes.split()}
SUFFIXES = frozenset(suffix for suffix, one in _BY_SUFFIX.items() if not one.refusal)
# An apostrophe in a name neither opens a quotation nor closes one.
_QUOTED = re.compile(r"""(?<![^\s(\[=:,])(['"])(.*?)\1(?![^\s)\]>:,;.])""")
_ROOTED_FOLDERS = re.compile(r"(?<!\S)(/[^\s/]+)+/")


def open_regular(path: str | Path) -> BufferedReader:
    """Open a file for reading, but no pipe or device, which could block for ever."""
    if not stat.S_ISREG(os.stat(path).st_mode):
        raise UnreadableError("This is a pipe, device or folder. Save its content as a file.")
    return open(path, "rb")


@contextmanager
def decoding(open_file: Callable[[], IO[bytes]]) -> Iterator[IO[bytes]]:
    """Open a file, and turn any failure to read or decode it into an `UnreadableError`."""
    try:
        with open_file() as file:
            yield file
    except UsageError:
        raise
    except Exception as error:  # Decoders raise whatever a damaged file leads them into.
        # Records are shared, so they name no folders.
        cause = getattr(error, "strerror", None) or without_folders(describe(error))
        raise UnreadableError(f"The file cannot be read ({cause}).") from error


def without_folders(text: str) -> str:
    """Cut each quoted or absolute path in a text to its file's name."""
    return _ROOTED_FOLDERS.sub("", _QUOTED.sub(_name_only, text))


def _name_only(quoted: re.Match[str]) -> str:
    return quoted[1] + re.split(r"[/\\](?!['\"]|$)", quoted[2])[-1] + quoted[1]


def suffix_of(path: str | Path) -> str:
    name = os.fspath(path)
    return name[-7:] if name.lower().endswith(".nii.gz") else os.path.splitext(name)[1]


def choose(suffix: str, head: bytes) -> Format | None:
    """Return the format of a file with this ending and these first bytes, or refuse it."""
    named, found = _BY_SUFFIX.get(suffix.lower()), by_content(head)
    # Phones and downloads leave HEIC and JPEG under each other's ending. Raw files open as TIFF.
    if named and named.refusal and found is PICTURE and head[:2] not in (b"II", b"MM"):
        named = found
    for one in (named, found):
        if one and one.refusal:
            raise UnreadableError(one.refusal)
    return named or found


def by_content(head: bytes) -> Format | None:
    return next((one for one in _FORMATS if re.match(one.signature, head, re.DOTALL)), None)


def takes_window(path: str | Path) -> bool:
    return format_of(path) in (DICOM, NIFTI)


def format_of(path: str | Path) -> Format | None:
    if known := _BY_SUFFIX.get(suffix_of(path).lower()):
        return known
    # A DICOMDIR is an index of other files, and has no image of its own.
    if os.path.basename(path) == "DICOMDIR":
        return None
    try:
        with open_regular(path) as file:
            return by_content(file.read(HEAD_BYTES))
    except (OSError, UnreadableError):
        return None
