"""Choose the reader for what a user calls their data."""

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from gammacert.data.columns import NO_GROUPS, Columns
from gammacert.data.files import Listed, from_files, is_input
from gammacert.data.folders import read_folder
from gammacert.data.inputs import Dataset
from gammacert.data.label_table import read_label_table
from gammacert.data.memory import from_memory
from gammacert.data.npz import read_npz
from gammacert.data.parquet import list_parquet, read_parquet
from gammacert.data.selection import Selection
from gammacert.data.signals import DecodeOptions
from gammacert.data.walk import Contents, walk
from gammacert.errors import UsageError


def load_data(
    data: Any,
    labels: Any = None,
    limit: int | None = None,
    options: DecodeOptions = DecodeOptions(),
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
    """Load all the inputs of `data`, or the first `limit`, or a `sample` that `seed` draws."""
    if independent := isinstance(group, str) and group.casefold() == NO_GROUPS:
        group = None
    selection = Selection(limit, sample, seed)
    by = (by,) if isinstance(by, str) else by or ()
    columns = Columns(
        input_column, label_column, group, findings, uncertain, independent, by, raw_labels
    )
    if isinstance(data, Dataset | str | os.PathLike):
        if not isinstance(group, str | None):
            raise UsageError("For data in files, `--group` is the name of a column.")
        if by and (isinstance(by, Mapping) or isinstance(data, Dataset)):
            raise UsageError("For data in files, `--by` names columns of their table.")
    if isinstance(data, Dataset):
        return selection.apply(replace(data, groups={}, likely_group=None) if independent else data)
    if not isinstance(data, str | os.PathLike):
        return from_memory(data, labels, columns, selection, options)

    path = Path(data)
    suffix = path.suffix.lower()
    if labels is not None:
        raise UsageError("`labels` goes with data in memory. Label files by folder or in a CSV.")
    if not path.exists():
        raise UsageError(f"{path} does not exist. Check the path of the data.")
    if path.is_dir():
        contents = walk(path)
        if shards := list_parquet(path, contents):
            return read_parquet(path, shards, contents, columns, selection, options)
        return selection.apply(read_folder(path, contents, columns, options))
    if not path.is_file():
        raise UsageError(f"{path} is a pipe or a device. Save its content as a file.")
    if suffix == ".parquet":
        return read_parquet(path, [path], Contents(), columns, selection, options)
    if suffix == ".npz":
        return read_npz(path, columns, selection, options)
    if suffix in (".csv", ".tsv", ".txt", ".jsonl"):
        files, details = read_label_table(path, columns)
    elif is_input(path):
        columns.check_unused(str(path))
        files, details = [Listed(path.name, str(path))], {}
    else:
        raise UsageError(
            f"{path} is not a known kind of data. Give an image, a sound, a video, a folder, or "
            "a .csv, .jsonl, .npz or .parquet file. Save a spreadsheet as 'CSV UTF-8'."
        )
    return selection.apply(from_files(str(path), files, options, **details))
