"""A table of paths and labels, and the files that its paths mean."""

import os
import re
import unicodedata
from collections import defaultdict
from itertools import islice, repeat
from pathlib import Path, PurePosixPath

from gammacert.data.columns import LISTED_INPUTS, LISTED_LABELS, Columns
from gammacert.data.files import Listed
from gammacert.data.formats import suffix_of
from gammacert.data.inputs import Details
from gammacert.data.text_tables import read_text_table
from gammacert.data.walk import walk
from gammacert.errors import UsageError


def read_label_table(path: Path, columns: Columns) -> tuple[list[Listed], Details]:
    """Paths are relative to the table's folder, and so are the ids where they can be."""
    table, lines = read_text_table(path, columns)
    inputs = columns.input_of(table, LISTED_INPUTS)
    label = columns.label_of(table, LISTED_LABELS, inputs)
    for column in (inputs, label) if isinstance(label, str) else (inputs,):
        cells = list(table.read(column))
        # Among findings a blank means none, unless the whole column was never filled in.
        may_be_blank = column == label and columns.findings is not None and any(cells)
        for line, cell in zip(lines, cells, strict=True):
            if cell is None or (cell == "" and not may_be_blank):
                raise UsageError(
                    f"Line {line} of {path} has nothing under {column}. Fill it in, or remove "
                    "the row."
                )
    labels = map(columns.read_label, columns.labels_in(table, label)) if label else repeat(None)
    names = [_as_on_disk(path.parent, str(cell)) for cell in table.read(inputs)]
    if not any(os.path.isfile(path.parent / name) for name in names):
        names = _search(path, names)

    files: dict[str, Listed] = {}
    for line, name, id_, one in zip(lines, names, _ids(path.parent, names), labels, strict=False):
        if id_ in files:
            raise UsageError(f"Line {line} of {path} lists {id_} again. Keep one of the rows.")
        files[id_] = Listed(id_, str(path.parent / name), one)
    details = columns.divisions(table, list(files)) | columns.remarks_on(table, inputs, label)
    return list(files.values()), details


def _as_on_disk(folder: Path, written: str) -> str:
    """macOS stores an accent apart from its letter, where a table usually has them as one."""
    name = os.path.normpath(written.replace("\\", "/")).replace(os.sep, "/")
    if name.isascii():
        return name
    forms = (name, unicodedata.normalize("NFC", name), unicodedata.normalize("NFD", name))
    return next((form for form in forms if os.path.exists(folder / form)), name)


def _search(table: Path, names: list[str]) -> list[str]:
    """Find files that are listed without their ending or subfolder, or as on another machine."""
    present = set(walk(table.parent).inputs)
    by_tail = defaultdict(list)
    for file in sorted(present):
        for tail in _tails(file):
            for key in {tail, tail.removesuffix(suffix_of(tail))}:
                by_tail[key].append(file)

    def find(name: str) -> str:
        if _is_absolute(name):
            return next((tail for tail in _tails(name) if tail in present), name)
        found = by_tail.get(name, [name])
        if len(found) > 1:
            raise UsageError(
                f"{table} lists {name}, which could be {found[0]} or {found[1]}. Write each path "
                "with its subfolder and ending, or move the table into that subfolder."
            )
        return found[0]

    found = list(map(find, names))
    if present.isdisjoint(found):
        found = _below_root(table.parent, names)
    if present.isdisjoint(found):
        raise UsageError(
            f"{table} lists no file that exists, starting with {names[0]}. Give paths relative "
            f"to {table.parent.resolve()}, or choose their column with `--input-column`."
        )
    return found


def _below_root(folder: Path, names: list[str]) -> list[str]:
    """CheXpert's tables start each path with the folder that holds the table itself.

    That folder may have been renamed. A bare file name is then too little to go by.
    """
    root = names[0].partition("/")[0]
    rests = [name.removeprefix(f"{root}/") for name in names]
    is_shared = all(name.startswith(f"{root}/") for name in names)
    is_sure = root == folder.resolve().name or all(rest.count("/") > 1 for rest in rests)
    return rests if is_shared and is_sure else names


def _tails(name: str) -> list[str]:
    """For a/b/c, these are a/b/c, b/c and c."""
    parts = name.split("/")
    return ["/".join(parts[at:]) for at in range(len(parts))]


def _is_absolute(name: str) -> bool:
    return re.match("([A-Za-z]:)?/", name) is not None


def _ids(folder: Path, names: list[str]) -> list[str]:
    """Ids get shared, so absolute paths lose the table's folder, or else their common one."""
    paths = {name: PurePosixPath(name) for name in names if _is_absolute(name)}
    roots = [Path(os.path.abspath(folder)).as_posix(), folder.resolve().as_posix()]
    outside = [path for path in paths.values() if not any(map(path.is_relative_to, roots))]
    parents = outside[0].parents if outside else ()
    common = (one for one in parents if all(path.is_relative_to(one) for path in outside))
    roots += map(str, islice(common, 1))

    def shortened(path: PurePosixPath) -> str:
        root = next(filter(path.is_relative_to, roots), None)
        return str(path if root is None else path.relative_to(root))

    return [shortened(paths[name]) if name in paths else name for name in names]
