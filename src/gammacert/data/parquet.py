"""Parquet in the Hugging Face layout, streamed. An input's id is its row number."""

import json
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from gammacert.data import formats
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
from gammacert.data.inputs import Dataset
from gammacert.data.rows import Cell, Pair, from_rows
from gammacert.data.selection import Selection, at_rows
from gammacert.data.signals import DecodeOptions
from gammacert.data.walk import Contents
from gammacert.errors import UsageError, describe
from gammacert.extras import require

_SPLITS = ("train", "test", "val", "valid", "validation", "dev")


@dataclass(frozen=True)
class _Layout:
    inputs: str
    label: LabelColumn | None
    classes: tuple[str, ...] | None
    suffix: str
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
    options: DecodeOptions,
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
    labels = columns.cell_labels(table, layout.label, str(source)) if layout.label else None

    def read(rows: Sequence[int] | None = None) -> Iterator[Pair]:
        # An Arrow scalar is not copied until it is asked for its value.
        cells = ((path, cell) for path, part in _parts(paths, layout.inputs, 16) for cell in part)
        for path, cell in at_rows(cells, rows):
            yield Cell.of(cell.as_py(), path.parent, layout.suffix, layout.mode), None

    used = set(paths)
    if contents.inputs:
        used.update(cell.stored for cell, _ in read() if isinstance(cell.stored, Path))
    details = columns.divisions(table, range(size))
    details |= columns.remarks_on(table, layout.inputs, layout.label)
    details["classes"] = layout.classes
    details["dicom"] = next((_format(cell) for cell, _ in read()), None) is formats.DICOM
    details["skipped"] = contents.skipped(
        {Path(os.path.relpath(one, source)).as_posix() for one in used}
    )
    return from_rows(str(source), size, read, labels, selection, options, **details)


def _table(paths: list[Path], schema: Any) -> tuple[Table, dict[str, dict[str, Any]]]:
    """Return the columns, and what Hugging Face's metadata says about each."""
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
    return _Layout(inputs, label, tuple(names) if names else None, ".wav" if sound else "", mode)


def _format(cell: Cell) -> formats.Format | None:
    if isinstance(cell.stored, Path):
        return formats.format_of(cell.stored)
    return formats.by_content(cell.stored[: formats.HEAD_BYTES])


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
