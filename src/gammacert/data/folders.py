"""A folder of images: flat, with one subfolder for each class, or with a labels.csv."""

import os
from collections.abc import Iterator
from pathlib import Path

from gammacert.data.files import SUFFIXES, Listed, is_input
from gammacert.data.label_table import read_label_table
from gammacert.errors import UsageError

_STRAY_FOLDERS = {"__MACOSX", "@eaDir", "__pycache__"}
# Listed although they cannot be decoded, so that they count as errors and do not vanish.
_UNDECODED = {".heic", ".heif", ".jxl", ".jp2", ".dng", ".cr2", ".cr3", ".nef", ".arw", ".exr"}


def list_folder(folder: Path) -> list[Listed]:
    names = sorted(_images(str(folder), "", frozenset()))
    if not names:
        raise UsageError(
            f"{folder} holds no images, sounds or videos. Give a folder with files ending in "
            f"{', '.join(sorted(SUFFIXES))}."
        )
    for table in folder.glob("[Ll][Aa][Bb][Ee][Ll][Ss].[Cc][Ss][Vv]"):
        files = read_label_table(table)
        if missing := set(names) - {file.id for file in files}:
            raise UsageError(
                f"{table} does not list {min(missing)}. Add it, or give the table itself as the "
                "data to use only the files that it lists."
            )
        return files
    loose = [name for name in names if "/" not in name]
    if 0 < len(loose) < len(names):
        raise UsageError(
            f"{folder} has images in subfolders, which name their classes, but {loose[0]} is in "
            "none. Move it into its class's folder, or list the files in a CSV."
        )
    return [
        Listed(name, os.path.join(folder, name), None if loose else name.partition("/")[0])
        for name in names
    ]


def _images(folder: str, prefix: str, parents: frozenset[str]) -> Iterator[str]:
    real = os.path.realpath(folder)
    # A run's own folder holds counterexamples, which are not data.
    if real in parents or (prefix and os.path.exists(os.path.join(folder, "run.json"))):
        return
    for entry in os.scandir(folder):
        if entry.name.startswith(".") or entry.name in _STRAY_FOLDERS:
            continue
        if entry.is_dir():
            yield from _images(entry.path, f"{prefix}{entry.name}/", parents | {real})
        elif is_input(entry.path) or os.path.splitext(entry.name)[1].lower() in _UNDECODED:
            yield prefix + entry.name
