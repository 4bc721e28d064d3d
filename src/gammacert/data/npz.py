"""An .npz file with images `x` and, optionally, labels `y` and their names `classes`."""

import math
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.lib import format as npy
from numpy.typing import NDArray

from gammacert.data.arrays import array_input, as_label, check_all
from gammacert.data.columns import DISCRETE, EMBEDDED_LABELS, OTHER, Columns, Table, plain
from gammacert.data.groups import by_row
from gammacert.data.inputs import Dataset, Input, distinct
from gammacert.data.pictures import check_size
from gammacert.data.selection import Selection
from gammacert.errors import UsageError, describe

_INPUTS = ({"x"}, {"images", "image", "imgs", "img"})
_LABELS = ({"y"}, *EMBEDDED_LABELS)
_CLASS_NAMES = ("classes", "classnames", "labelnames", "targetnames")


def read_npz(path: Path, columns: Columns, selection: Selection, bits: int | None) -> Dataset:
    with _opened(path) as archive:
        members = (name for name in archive.namelist() if name.endswith(".npy"))
        headers = {name.removesuffix(".npy"): _header(archive.open(name)) for name in members}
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
    labels = columns.read_labels(columns.labels_in(table, label), shape[0]) if label else []
    classes = tuple(str(as_label(one)) for one in read(names)) if names and names != label else None

    def pick(rows: Sequence[int] = range(shape[0])) -> Iterator[Input]:
        for row, array in zip(rows, _rows(path, images, rows), strict=True):
            yield array_input(row, array, labels[row] if labels else None, bits)

    others = [name for name in shapes if len(shapes[name]) > 2 and name not in (images, label)]
    skipped = tuple((name, f"another array than {images}") for name in others)
    groups = by_row(columns.groups_in(table), shape[0])
    beside = replace(
        table,
        kinds={
            name: kind
            for name, kind in kinds.items()
            if shapes[name] in (shape[:1], (shape[0], 1)) and not headers[name][2].hasobject
        },
    )
    dataset = Dataset(
        str(path),
        pick,
        shape[0],
        distinct(labels),
        classes or None,
        skipped=skipped,
        groups=groups,
        subgroups=by_row(columns.subgroups_in(table), shape[0], "values for `--by`"),
        **columns.remarks_on(beside, images, label),
    )
    dataset = selection.apply(dataset, pick)
    if dtype != np.uint8:
        check_all(dataset.inputs())
    return dataset


def _header(member: IO[bytes]) -> tuple[tuple[int, ...], bool, np.dtype[Any]]:
    old = npy.read_magic(member) == (1, 0)
    return (npy.read_array_header_1_0 if old else npy.read_array_header_2_0)(member)


def _rows(path: Path, name: str, rows: Sequence[int]) -> Iterator[NDArray[Any]]:
    """One image at a time, so that memory does not grow with the file."""
    with _opened(path) as archive, archive.open(f"{name}.npy") as member:
        shape, column_major, dtype = _header(member)
        if column_major:
            whole = np.load(archive.open(f"{name}.npy"))
            yield from (whole[row] for row in rows)
            return
        start, length = member.tell(), math.prod(shape[1:]) * dtype.itemsize
        for row in rows:
            if member.tell() != start + row * length:
                member.seek(start + row * length)
            yield np.frombuffer(member.read(length), dtype).reshape(shape[1:])


@contextmanager
def _opened(path: Path) -> Iterator[zipfile.ZipFile]:
    try:
        with zipfile.ZipFile(path) as archive:
            yield archive
    except (OSError, ValueError, EOFError, zipfile.BadZipFile, zlib.error) as error:
        raise UsageError(
            f"{path} cannot be read ({describe(error)}). Save it again with numpy.savez."
        ) from error
