"""Choose the reader for what a user calls their data."""

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from gammacert.data.columns import NO_GROUPS, Columns, Remarks
from gammacert.data.files import Listed, from_files, is_input
from gammacert.data.folders import read_folder
from gammacert.data.inputs import Dataset
from gammacert.data.label_table import read_label_table
from gammacert.data.memory import from_memory
from gammacert.data.npz import read_npz
from gammacert.data.parquet import list_parquet, read_parquet
from gammacert.data.selection import Selection
from gammacert.data.signals import Reading
from gammacert.data.walk import Contents, walk
from gammacert.errors import UsageError


def load_data(
    data: Any,
    labels: Any = None,
    limit: int | None = None,
    reading: Reading = Reading(),
    *,
    sample: int | None = None,
    seed: int = 0,
    input_column: str | None = None,
    label_column: str | None = None,
    group: Any = None,
    by: Sequence[str] | Mapping[str, Iterable[Any]] | None = None,
    findings: tuple[str, ...] | None = None,
    raw_labels: bool = False,
    uncertain: str | None = None,
) -> Dataset:
    """All the inputs of `data`, or the first `limit`, or a `sample` that `seed` draws."""
    if independent := isinstance(group, str) and group.casefold() == NO_GROUPS:
        group = None
    group_column, groups = (group, None) if isinstance(group, str) else (None, group)
    selection = Selection(limit, sample, seed)
    subgroups = by if isinstance(by, Mapping) else None
    by_columns = (by,) if isinstance(by, str) else () if subgroups else tuple(by or ())
    columns = Columns(
        input_column,
        label_column,
        group_column,
        findings,
        uncertain,
        independent,
        by_columns,
        raw_labels,
    )
    if (subgroups and isinstance(data, str | os.PathLike)) or (by and isinstance(data, Dataset)):
        raise UsageError("For data in files, `--by` names columns of their table.")
    if groups is not None and isinstance(data, Dataset | str | os.PathLike):
        raise UsageError("For data in files, `--group` is the name of a column.")
    if isinstance(data, Dataset):
        return selection.apply(replace(data, groups={}, likely_group=None) if independent else data)
    if not isinstance(data, str | os.PathLike):
        return from_memory(data, labels, columns, selection, reading, groups, subgroups)

    path = Path(data)
    suffix = path.suffix.lower()
    if labels is not None:
        raise UsageError("`labels` goes with data in memory. Label files by folder or in a CSV.")
    if not path.exists():
        raise UsageError(f"{path} does not exist. Check the path of the data.")
    if path.is_dir():
        contents = walk(path)
        if shards := list_parquet(path, contents):
            return read_parquet(path, shards, contents, columns, selection, reading)
        return selection.apply(read_folder(path, contents, columns, reading))
    if not path.is_file():
        raise UsageError(f"{path} is a pipe or a device. Save its content as a file.")
    if suffix == ".parquet":
        return read_parquet(path, [path], Contents(), columns, selection, reading)
    if suffix == ".npz":
        return read_npz(path, columns, selection, reading.bits)
    if suffix in (".csv", ".tsv", ".txt", ".jsonl"):
        files, remarks = read_label_table(path, columns)
    elif is_input(path):
        columns.check_unused(str(path))
        files, remarks = [Listed(path.name, str(path))], Remarks()
    else:
        raise UsageError(
            f"{path} is not a known kind of data. Give an image, a sound, a video, a folder, or "
            "a .csv, .jsonl, .npz or .parquet file. Save a spreadsheet as 'CSV UTF-8'."
        )
    dataset = replace(from_files(str(path), files, reading), **remarks)
    return selection.apply(dataset)
