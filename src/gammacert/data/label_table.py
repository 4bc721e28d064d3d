"""A CSV of paths and labels, as people and spreadsheets save it."""

import csv
import io
import os
import re
from pathlib import Path

from gammacert.data.files import Listed
from gammacert.errors import UsageError

_PATH_HEADS = {"file", "filename", "filepath", "path", "image", "imagepath", "imagename", "img"}
_LABEL_HEADS = {"label", "labels", "class", "classname", "category", "target", "y"}


def read_label_table(path: Path) -> list[Listed]:
    """Paths are relative to the table's folder."""
    try:
        text = path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise UsageError(f"{path} is not UTF-8 text. Save it as 'CSV UTF-8'.") from None
    header, rows = _find_table(path, text)
    path_column = _column(path, header, _PATH_HEADS)
    label_column = _column(path, header, _LABEL_HEADS)
    if label_column is None and sum(map(bool, header)) > 1:
        raise UsageError(
            f"{path} has the columns {', '.join(filter(None, header))}, and none is a label. "
            "Name one `label`, or keep only the paths."
        )

    files: dict[str, Listed] = {}
    for line, row in rows:
        cells = dict(enumerate(row))
        name, label = (
            cells.get(i, "") if i is not None else None for i in (path_column, label_column)
        )
        if [_plain(cell) for cell in row] == header:
            continue
        if not name or label == "" or any(row[len(header) :]):
            raise UsageError(
                f"Line {line} of {path} does not fit the header: {', '.join(row)[:80]}. Give each "
                "row a path and a label, and quote a cell that holds the separator."
            )
        name = os.path.normpath(name.replace("\\", "/")).replace(os.sep, "/")
        if name in files:
            raise UsageError(f"Line {line} of {path} lists {name} again. Keep one of the rows.")
        files[name] = Listed(name, str(path.parent / name), label)
    if not any(os.path.exists(file.path) for file in files.values()):
        raise UsageError(
            f"{path} lists no file that exists. Give paths relative to {path.parent.resolve()}."
        )
    return list(files.values())


def _find_table(path: Path, text: str) -> tuple[list[str], list[tuple[int, list[str]]]]:
    """The header and the numbered rows under it, whatever the separator and the title."""
    found = []
    for separator in ",;\t|":
        reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True)
        try:
            rows = [(reader.line_num, [cell.strip() for cell in row]) for row in reader]
        except csv.Error:
            continue
        rows = [(line, row) for line, row in rows if any(row)]
        for at, (_, row) in enumerate(rows[:50]):
            header = [_plain(cell) for cell in row]
            if _PATH_HEADS.intersection(header):
                found.append((bool(_LABEL_HEADS.intersection(header)), header, rows[at + 1 :]))
    if not found:
        raise UsageError(f"{path} has no header that names the paths. Start it with: file,label")
    return max(found, key=lambda table: (table[0], len(table[1])))[1:]


def _column(path: Path, header: list[str], heads: set[str]) -> int | None:
    columns = [column for column, head in enumerate(header) if head in heads]
    if len(columns) > 1:
        names = " and ".join(header[column] for column in columns)
        raise UsageError(f"In {path}, {names} could mean the same. Rename the one not to use.")
    return columns[0] if columns else None


def _plain(head: str) -> str:
    return re.sub(r"[\s_-]+", "", head).casefold()
