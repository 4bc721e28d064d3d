"""A folder of inputs: flat, with one subfolder for each class, or with a table of labels."""

import dataclasses
import os
import re
from contextlib import suppress
from pathlib import Path

from gammacert.data.columns import NO_LABELS, Columns
from gammacert.data.files import Listed, from_files
from gammacert.data.formats import SUFFIXES
from gammacert.data.inputs import Dataset, Details
from gammacert.data.label_table import read_label_table
from gammacert.data.signals import DecodeOptions
from gammacert.data.text_tables import read_text_table
from gammacert.data.walk import Contents
from gammacert.errors import UsageError

_OWN_TABLES = (r"labels\.csv", r"(labels?|metadata)\.(csv|tsv|jsonl)")
_OTHER_TABLE = r".*\.(csv|tsv|jsonl|xlsx?|ods)|.*(label|annotation|truth|metadata).*"
_NOT_CLASSES = {"images", "imgs", "audio", "videos", "data"}
_SPLIT = r"(train(ing)?|val(id(ation)?)?|test(ing)?|dev|eval)([ _-]?(images|audio|data|set|\d+))?"


def read_folder(
    folder: Path, contents: Contents, columns: Columns, options: DecodeOptions
) -> Dataset:
    names = contents.inputs
    if not names:
        raise UsageError(
            f"{folder} holds no images, sounds or videos. Give a folder with files ending in "
            f"{', '.join(sorted(SUFFIXES))}."
        )
    table = None if columns.unlabelled and not columns.dividing else _own_table(folder, contents)
    if table is None:
        columns.check_unused(str(folder))
    listed = _listed_by(folder, table, names, columns) if table else None
    files, details = listed or ([Listed(name, os.path.join(folder, name)) for name in names], {})
    if not listed or (files[0].label is None and _is_metadata(table)):
        classes = set() if columns.unlabelled else _class_folders(folder, names)
        if not columns.unlabelled and classes <= _NOT_CLASSES:
            _refuse_unread_table(folder, [name for name in contents.others if name != table])
        if classes:
            files = [dataclasses.replace(file, label=file.id.partition("/")[0]) for file in files]
        details["class_folders"] = bool(classes)
        details["likely_group"] = _likely_group(folder, contents, columns)
    used = {file.id for file in files} | {table if table and listed else ""}
    details["skipped"] = contents.skipped(used)
    return from_files(str(folder), files, options, **details)


def _likely_group(folder: Path, contents: Contents, columns: Columns) -> str | None:
    """Look for a column of groups in a table that gives no labels and so need not be readable."""
    for name in contents.others:
        if re.fullmatch(_OWN_TABLES[-1], name.lower()):
            with suppress(UsageError):
                if found := columns.likely_group(read_text_table(folder / name, columns)[0]):
                    return found
    return None


def _own_table(folder: Path, contents: Contents) -> str | None:
    for pattern in _OWN_TABLES:
        found = [name for name in contents.others if re.fullmatch(pattern, name.lower())]
        if len(found) > 1:
            raise UsageError(f"{folder} has {' and '.join(found)}. Give one of them as the data.")
        if found:
            return found[0]
    return None


def _is_metadata(table: str | None) -> bool:
    return table is not None and table.lower().startswith("metadata")


def _listed_by(
    folder: Path, table: str, names: list[str], columns: Columns
) -> tuple[list[Listed], Details] | None:
    """Return the files as the table lists them, or None if it is metadata that is of no use."""
    try:
        files, details = read_label_table(folder / table, columns)
        if missing := set(names) - {file.id for file in files}:
            raise UsageError(
                f"{folder / table} does not list {min(missing)}. Add it, or give the table itself "
                "as the data to use only the files that it lists."
            )
    except UsageError:
        # Where the subfolders name the classes, metadata may be about anything.
        is_needed = columns.input or columns.label or columns.dividing or columns.uncertain
        if _is_metadata(table) and not is_needed and len(_class_folders(folder, names)) > 1:
            return None
        raise
    is_useful = not _is_metadata(table) or files[0].label is not None or columns.dividing
    return (files, details) if is_useful else None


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
