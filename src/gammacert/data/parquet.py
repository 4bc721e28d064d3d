"""Parquet in the Hugging Face layout, streamed. An input's id is its row number."""

import json
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from gammacert.data import formats
from gammacert.data.cells import cell_content, cell_input, in_mode
from gammacert.data.columns import (
    AUDIO,
    CLASS_LABEL,
    DISCRETE,
    EMBEDDED_INPUTS,
    EMBEDDED_LABELS,
    IMAGE,
    OTHER,
    Columns,
    LabelColumn,
    Table,
)
from gammacert.data.groups import by_row
from gammacert.data.inputs import Dataset, Input, distinct
from gammacert.data.selection import Selection, at_rows
from gammacert.data.signals import Reading
from gammacert.data.walk import Contents
from gammacert.errors import UsageError, describe
from gammacert.extras import require

_SPLITS = ("train", "test", "val", "valid", "validation", "dev")


@dataclass(frozen=True)
class _Layout:
    inputs: str
    label: LabelColumn | None
    classes: tuple[str, ...] | None
    sound: bool
    mode: str | None


def list_parquet(folder: Path, contents: Contents) -> list[Path]:
    paths = sorted(folder / name for name in contents.others if name.lower().endswith(".parquet"))
    prefixes = ((path.parent, path.stem.split("-")[0]) for path in paths)
    named = {(parent, prefix if prefix in _SPLITS else "") for parent, prefix in prefixes}
    if len(named) > 1:
        raise UsageError(
            f"{folder} holds Parquet files of several splits or subsets, from {paths[0].name} to "
            f"{paths[-1].name}. Give one file, or a folder that holds one split."
        )
    return paths


def read_parquet(
    source: Path,
    paths: list[Path],
    contents: Contents,
    columns: Columns,
    selection: Selection,
    reading: Reading,
) -> Dataset:
    """`source` is the one file in `paths`, or the folder that holds them and `contents`."""
    layouts, size = set(), 0
    for path in paths:
        with _opened(path) as file:
            table, features = _table(paths, file.schema_arrow)
            size += file.metadata.num_rows
        layouts.add(_layout(replace(table, name=str(path)), features, columns))
    if len(layouts) > 1:
        raise UsageError(f"The files in {source} differ in their columns or classes. Give one set.")
    layout = layouts.pop()
    stored = columns.labels_in(table, layout.label) if layout.label else [None] * size
    labels = list(map(columns.read_cell, stored))
    if len({label is None for label in labels}) > 1:
        raise UsageError(f"Only some rows of {source} have a label. Label all of them, or none.")

    def cells() -> Iterator[tuple[Path, Any]]:
        """Each as an Arrow scalar, which is not copied until it is asked for its value."""
        parts = _parts(paths, layout.inputs, 16)
        return ((path.parent, cell) for path, part in parts for cell in part)

    def pick(rows: Sequence[int] | None = None) -> Iterator[Input]:
        numbered = enumerate(cells()) if rows is None else at_rows(enumerate(cells()), rows)
        suffix = ".wav" if layout.sound else ""
        for row, (folder, cell) in numbered:
            one = cell_input(str(row), labels[row], cell.as_py(), folder, suffix, reading)
            yield in_mode(one, layout.mode) if layout.mode else one

    used = set(paths)
    if contents.inputs:
        held = ((folder, cell_content(cell.as_py())) for folder, cell in cells())
        used.update(folder / content for folder, content in held if isinstance(content, str))
    first = next((_format(folder, cell.as_py()) for folder, cell in cells()), None)
    dataset = Dataset(
        str(source),
        pick,
        size,
        distinct(labels),
        layout.classes,
        dicom=first is formats.DICOM,
        skipped=contents.skipped({Path(os.path.relpath(one, source)).as_posix() for one in used}),
        groups=by_row(columns.groups_in(table), size),
        subgroups=by_row(columns.subgroups_in(table), size),
        **columns.remarks_on(table, layout.inputs, layout.label),
    )
    return selection.apply(dataset, pick)


def _table(paths: list[Path], schema: Any) -> tuple[Table, dict[str, dict[str, Any]]]:
    """The columns, and what Hugging Face's metadata says about each."""
    types = require("pyarrow", "parquet").types
    described = json.loads((schema.metadata or {}).get(b"huggingface", b"{}"))
    listed = described.get("info", {}).get("features", {})
    features = {name: one for name, one in listed.items() if isinstance(one, dict)}
    discrete = (types.is_integer, types.is_boolean, types.is_dictionary)
    text = (types.is_string, types.is_large_string)

    def kind(column: Any) -> str:
        declared: str = features.get(column.name, {}).get("_type", "")
        if declared in (IMAGE, AUDIO, CLASS_LABEL):
            return declared
        return DISCRETE if any(test(column.type) for test in discrete + text) else OTHER

    def read(name: str) -> Iterator[Any]:
        return (value for _, part in _parts(paths, name, 1024) for value in part.to_pylist())

    return Table(str(paths[0]), {column.name: kind(column) for column in schema}, read), features


def _layout(table: Table, features: dict[str, dict[str, Any]], columns: Columns) -> _Layout:
    inputs = columns.input_of(table, EMBEDDED_INPUTS)
    label = columns.label_of(table, EMBEDDED_LABELS, inputs)
    feature = features.get(label, {}) if isinstance(label, str) else {}
    # A list of findings has its names one level down.
    names = feature.get("feature", feature).get("names")
    sound = table.kinds[inputs] == AUDIO or inputs.lower() == "audio"
    mode = features.get(inputs, {}).get("mode")
    return _Layout(inputs, label, tuple(names) if names else None, sound, mode)


def _format(folder: Path, cell: Any) -> formats.Format | None:
    content = cell_content(cell)
    if isinstance(content, str):
        return formats.format_of(folder / content)
    return formats.by_content(content[: formats.HEAD_BYTES])


def _parts(paths: list[Path], column: str, rows: int) -> Iterator[tuple[Path, Any]]:
    for path in paths:
        with _opened(path) as file:
            for batch in file.iter_batches(rows, columns=[column], use_threads=False):
                yield path, batch[0]


@contextmanager
def _opened(path: Path) -> Iterator[Any]:
    arrow, parquet = require("pyarrow", "parquet"), require("pyarrow.parquet", "parquet")
    try:
        with parquet.ParquetFile(path, buffer_size=1 << 20, pre_buffer=False) as file:
            yield file
    except (arrow.ArrowException, OSError, json.JSONDecodeError) as error:
        raise UsageError(
            f"{path} cannot be read as Parquet ({describe(error)}). Copy it again."
        ) from error
