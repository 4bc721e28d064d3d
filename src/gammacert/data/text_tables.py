"""CSV as people and spreadsheets save it, and JSON Lines."""

import csv
import io
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from gammacert.data.columns import (
    DISCRETE,
    LISTED_INPUTS,
    LISTED_LABELS,
    PATH_NAMES,
    Columns,
    Table,
    plain,
)
from gammacert.data.formats import SUFFIXES, suffix_of
from gammacert.errors import UsageError

_MOST_TITLE_LINES = 50

_RowsByLine = dict[int, dict[str, Any]]
"""This holds the cells by column, under the number of the line on which their row starts."""


def read_text_table(path: Path, columns: Columns) -> tuple[Table, list[int]]:
    """Return the table, and the line on which each of its rows starts."""
    try:
        lines = io.StringIO(path.read_text(encoding="utf-8-sig")).readlines()
    except UnicodeDecodeError:
        raise UsageError(f"{path} is not UTF-8 text. Save it as 'CSV UTF-8'.") from None
    except OSError as error:
        raise UsageError(f"{path} cannot be read: {error.strerror}.") from error
    is_json = path.suffix.lower() == ".jsonl"
    rows = _json_rows(path, lines) if is_json else _csv_rows(path, lines, columns)
    if not rows:
        raise UsageError(f"{path} has no rows. List at least one file.")
    kinds = {name: DISCRETE for row in rows.values() for name in row}
    table = Table(str(path), kinds, lambda name: [row.get(name) for row in rows.values()])
    return table, list(rows)


def _json_rows(path: Path, lines: list[str]) -> _RowsByLine:
    rows = {}
    for number, line in enumerate(lines, 1):
        if not line.strip():
            continue
        try:
            rows[number] = dict(json.loads(line))
        except (ValueError, TypeError, RecursionError):
            raise UsageError(
                f"Line {number} of {path} is not a JSON object. Write each row as in "
                '{"file_name": "a.png", "label": 0}.'
            ) from None
    return rows


def _csv_rows(path: Path, lines: list[str], columns: Columns) -> _RowsByLine:
    start, separator = _find_header(path, lines, columns)
    records = _records(path, lines, start, separator)
    _, header = next(records)
    # A repeated name gets a space, so that choosing it is seen to be ambiguous.
    names = [name + " " * header[:at].count(name) if name else "" for at, name in enumerate(header)]
    plain_header, rows = list(map(plain, header)), {}
    for number, cells in records:
        if not any(cells) or list(map(plain, cells)) == plain_header:
            continue
        if any(cells[len(header) :]):
            raise UsageError(
                f"Line {number} of {path} does not fit the header: {', '.join(cells)[:80]}. "
                "Quote a cell that holds the separator."
            )
        rows[number] = dict(zip(names, cells + [""] * len(names), strict=False))
    return rows


def _find_header(path: Path, lines: list[str], columns: Columns) -> tuple[int, str]:
    """Return the header's place among the lines and its separator, whatever title is above it."""
    inputs = {plain(columns.input)} if columns.input else set().union(*LISTED_INPUTS)
    labels = set().union(*LISTED_LABELS, [plain(columns.label)] if columns.label else [])
    filled = [at for at, line in enumerate(lines) if line.strip(",;|\t\n ")]
    ranks = {}
    for separator in ",;\t|":
        for at in filled[:_MOST_TITLE_LINES]:
            heads = [plain(cell).strip('"') for cell in lines[at].split(separator)]
            if inputs.intersection(heads):
                has_label, has_path = (not one.isdisjoint(heads) for one in (labels, PATH_NAMES))
                ranks[at, separator] = has_label, has_path, len(heads)
    if not ranks:
        raise UsageError(
            f"{path} has no header that names {columns.input or 'the paths'}. Start it with "
            "`file,label`, or name the column of paths with `--input-column`."
        )
    return max(ranks, key=lambda place: ranks[place])


def _records(
    path: Path, lines: list[str], start: int, separator: str
) -> Iterator[tuple[int, list[str]]]:
    reader = csv.reader(lines[start:], delimiter=separator, skipinitialspace=True)
    begin = start
    try:
        for cells in reader:
            end = start + reader.line_num
            if end - begin > 1:
                _check_quotes(lines[begin:end], separator)
            yield begin + 1, [cell.strip() for cell in cells]
            begin = end
    except csv.Error:
        raise UsageError(
            f'Line {begin + 1} of {path} opens a quote (") that it does not close, which hides '
            "the rows after it. Close the quote or remove it."
        ) from None


def _check_quotes(lines: list[str], separator: str) -> None:
    """A cell may run over several lines, if it is closed and those are not rows of their own."""
    cells = next(csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True))
    for number, line in enumerate(lines[1:], 2):
        parts = line.split(separator)
        names_file = any(suffix_of(part.strip()).lower() in SUFFIXES for part in parts)
        # The last line of a true cell is followed by the rest of its row, so it can be as wide.
        if len(parts) >= len(cells) and (names_file or number < len(lines)):
            raise csv.Error
