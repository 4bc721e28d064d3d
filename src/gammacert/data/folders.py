"""A folder of inputs: flat, with one subfolder for each class, or with a table of labels."""

import dataclasses
import os
import re
from contextlib import suppress
from pathlib import Path

from gammacert.data.columns import NO_LABELS, Columns, Remarks
from gammacert.data.files import SUFFIXES, Listed, from_files
from gammacert.data.inputs import Dataset
from gammacert.data.label_table import read_label_table
from gammacert.data.signals import Reading
from gammacert.data.text_tables import read_text_table
from gammacert.data.walk import Contents
from gammacert.errors import UsageError

_OWN_TABLES = (r"labels\.csv", r"(labels?|metadata)\.(csv|tsv|jsonl)")
_OTHER_TABLE = r".*\.(csv|tsv|jsonl|xlsx?|ods)|.*(label|annotation|truth|metadata).*"
_NOT_CLASSES = {"images", "imgs", "audio", "videos", "data"}
_SPLIT = r"(train(ing)?|val(id(ation)?)?|test(ing)?|dev|eval)([ _-]?(images|audio|data|set|\d+))?"


def read_folder(folder: Path, contents: Contents, columns: Columns, reading: Reading) -> Dataset:
    names = contents.inputs
    if not names:
        raise UsageError(
            f"{folder} holds no images, sounds or videos. Give a folder with files ending in "
            f"{', '.join(sorted(SUFFIXES))}."
        )
    files = [Listed(name, os.path.join(folder, name)) for name in names]
    divided = columns.group or columns.by
    table = None if columns.unlabelled and not divided else _own_table(folder, contents)
    if table is None:
        columns.check_unused(str(folder))
    elif listed := _labelled_by(folder, table, names, columns):
        return dataclasses.replace(
            _dataset(folder, listed[0], contents, reading, table), **listed[1]
        )
    # Metadata that gives no labels may still give the groups.
    used = table if divided else None
    if used:
        files, _ = _listed(folder / used, names, columns)
    classes = set() if columns.unlabelled else _class_folders(folder, names)
    if not columns.unlabelled and classes <= _NOT_CLASSES:
        _refuse_unread_table(folder, [name for name in contents.others if name != table])
    if classes:
        files = [dataclasses.replace(file, label=file.id.partition("/")[0]) for file in files]
    dataset = _dataset(folder, files, contents, reading, used)
    likely = _likely_group(folder, contents, columns)
    return dataclasses.replace(dataset, class_folders=bool(classes), likely_group=likely)


def _likely_group(folder: Path, contents: Contents, columns: Columns) -> str | None:
    """That of a table which gives no labels, and which therefore need not be readable."""
    for name in contents.others:
        if re.fullmatch(_OWN_TABLES[-1], name.lower()):
            with suppress(UsageError):
                if found := columns.likely_group(read_text_table(folder / name, columns)[0]):
                    return found
    return None


def _dataset(
    folder: Path, files: list[Listed], contents: Contents, reading: Reading, table: str | None
) -> Dataset:
    skipped = contents.skipped({file.id for file in files} | {table or ""})
    return dataclasses.replace(from_files(str(folder), files, reading), skipped=skipped)


def _own_table(folder: Path, contents: Contents) -> str | None:
    for pattern in _OWN_TABLES:
        found = [name for name in contents.others if re.fullmatch(pattern, name.lower())]
        if len(found) > 1:
            raise UsageError(f"{folder} has {' and '.join(found)}. Give one of them as the data.")
        if found:
            return found[0]
    return None


def _labelled_by(
    folder: Path, table: str, names: list[str], columns: Columns
) -> tuple[list[Listed], Remarks] | None:
    """The files as the table lists them, or None if it is metadata that gives no labels."""
    if not table.lower().startswith("metadata"):
        return _listed(folder / table, names, columns)
    try:
        files, remarks = _listed(folder / table, names, columns)
    except UsageError:
        # Where the subfolders name the classes, metadata may be about anything.
        names_none = not (columns.input or columns.label or columns.group or columns.uncertain)
        names_none = names_none and not columns.by
        if names_none and len(_class_folders(folder, names)) > 1:
            return None
        raise
    return None if files[0].label is None else (files, remarks)


def _listed(table: Path, names: list[str], columns: Columns) -> tuple[list[Listed], Remarks]:
    files, remarks = read_label_table(table, columns)
    if missing := set(names) - {file.id for file in files}:
        raise UsageError(
            f"{table} does not list {min(missing)}. Add it, or give the table itself as the "
            "data to use only the files that it lists."
        )
    return files, remarks


def _class_folders(folder: Path, names: list[str]) -> set[str]:
    classes = {name.partition("/")[0] for name in names if "/" in name}
    splits = sorted(one for one in classes if re.fullmatch(_SPLIT, one.lower()))
    nested = {name.partition("/")[0] for name in names if name.count("/") > 1}
    # Among other classes, "train" is a vehicle.
    if splits and (len(splits) == len(classes) or len(nested.intersection(splits)) > 1):
        raise UsageError(
            f"{folder} is the root of a data set: its subfolders {', '.join(splits)} are splits, "
            f"not classes. Give one split, such as {folder / splits[-1]}, or its table of labels."
        )
    loose = [name for name in names if "/" not in name]
    if classes and loose:
        raise UsageError(
            f"{folder} has images in subfolders, which name their classes, but {loose[0]} is in "
            "none. Move it into its class's folder, or list the files in a CSV."
        )
    return classes


def _refuse_unread_table(folder: Path, others: list[str]) -> None:
    """Without its labels, a model that is always wrong would count as right."""
    for name in others:
        if "/" not in name and re.fullmatch(_OTHER_TABLE, name.lower()):
            raise UsageError(
                f"{folder} holds {name}, which may be its labels. Give that table as the data, "
                f"as CSV or JSON Lines, or go without labels: `--label-column {NO_LABELS}`"
            )
