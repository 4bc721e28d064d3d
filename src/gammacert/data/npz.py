"""An .npz file with images `x` and, optionally, labels `y` and their names `classes`."""

import math
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from gammacert.data.arrays import read_header
from gammacert.data.columns import DISCRETE, EMBEDDED_LABELS, OTHER, Columns, Table, plain
from gammacert.data.inputs import Dataset, as_label
from gammacert.data.pictures import check_size
from gammacert.data.rows import Pair, check_all, from_rows
from gammacert.data.selection import Selection
from gammacert.data.signals import DecodeOptions
from gammacert.errors import UsageError, describe

_INPUTS = ({"x"}, {"images", "image", "imgs", "img"})
_LABELS = ({"y"}, *EMBEDDED_LABELS)
_CLASS_NAMES = ("classes", "classnames", "labelnames", "targetnames")


def read_npz(path: Path, columns: Columns, selection: Selection, options: DecodeOptions) -> Dataset:
    with _opened(path) as archive:
        members = (name for name in archive.namelist() if name.endswith(".npy"))
        headers = {name.removesuffix(".npy"): read_header(archive.open(name)) for name in members}
    shapes = {name: header[0] for name, header in headers.items()}
    names = next((name for key in _CLASS_NAMES for name in shapes if plain(name) == key), None)
    counts = {shape[0] for shape in shapes.values() if len(shape) > 2}
    kinds = {
        name: DISCRETE if len(shape) in (1, 2) and shape[0] in counts else OTHER
        for name, shape in shapes.items()
        if name != names or name == columns.label
    }

    def read(name: str) -> list[Any]:
        with _opened(path) as archive:
            return list(np.atleast_1d(np.load(archive.open(f"{name}.npy"))))

    table = Table(str(path), kinds, read)
    images = columns.input_of(table, _INPUTS)
    shape, _, dtype = headers[images]
    if len(shape) not in (3, 4) or not math.prod(shape) or dtype.hasobject:
        raise UsageError(
            f"{images} in {path} is {dtype} of shape {shape}. Save (N, H, W, C) pixels."
        )
    check_size(*sorted(shape[1:])[-2:])
    label = columns.label_of(table, _LABELS, images)
    if label is None and names and shapes[names] == shape[:1] and not columns.unlabelled:
        raise UsageError(
            f"{path} has no y, and its {names} could be the labels. Say so with "
            f"`--label-column {names}`, or go without labels: `--label-column none`"
        )
    labels = columns.read_labels(columns.labels_in(table, label), shape[0]) if label else None
    classes = tuple(str(as_label(one)) for one in read(names)) if names and names != label else None
    others = [name for name in shapes if len(shapes[name]) > 2 and name not in (images, label)]
    one_for_each_row = {
        name: kind
        for name, kind in kinds.items()
        if shapes[name] in (shape[:1], (shape[0], 1)) and not headers[name][2].hasobject
    }
    details = columns.divisions(table, range(shape[0]))
    details |= columns.remarks_on(replace(table, kinds=one_for_each_row), images, label)
    details["classes"] = classes or None
    details["skipped"] = tuple((name, f"another array than {images}") for name in others)
    rows = partial(_rows, path, images)
    dataset = from_rows(str(path), shape[0], rows, labels, selection, options, **details)
    if dtype != np.uint8:
        check_all(dataset)
    return dataset


def _rows(path: Path, name: str, rows: Sequence[int] | None) -> Iterator[Pair]:
    """Read one image at a time, so that memory does not grow with the file."""
    with _opened(path) as archive, archive.open(f"{name}.npy") as member:
        shape, column_major, dtype = read_header(member)
        rows = rows or range(shape[0])
        if column_major:
            whole = np.load(archive.open(f"{name}.npy"))
            yield from ((whole[row], None) for row in rows)
            return
        start, length = member.tell(), math.prod(shape[1:]) * dtype.itemsize
        for row in rows:
            if member.tell() != start + row * length:
                member.seek(start + row * length)
            yield np.frombuffer(member.read(length), dtype).reshape(shape[1:]), None


@contextmanager
def _opened(path: Path) -> Iterator[zipfile.ZipFile]:
    try:
        with zipfile.ZipFile(path) as archive:
            yield archive
    except (OSError, ValueError, EOFError, zipfile.BadZipFile, zlib.error) as error:
        raise UsageError(
            f"{path} cannot be read ({describe(error)}). Save it again with numpy.savez."
        ) from error
