"""Records as CSV."""

import csv
import io
import json
from collections.abc import Iterable
from dataclasses import fields
from itertools import chain, starmap
from typing import Any

from gammacert.reports.privacy import PublicText
from gammacert.runs.records import Record

_NAMES = [field.name for field in fields(Record)]
_FIELDS = _NAMES[: _NAMES.index("counterexample")]
_OPTIONAL = _NAMES[len(_FIELDS) + 1 :]
_FOUND = ("factor", "prediction", "file", "change")


def records_csv(rows: Iterable[tuple[str, Record]], public: PublicText) -> bytes:
    """One row for each record, after the name of its run."""

    def cells(run: str, record: Record) -> list[object]:
        found: dict[str, Any] = dict(record.counterexample or {})
        if found.get("file") and public.shortens(record.id):
            # The file is named after the id, folders included. Its digest is enough to find it.
            found["file"] = f"counterexamples/*-{found['file'].rpartition('-')[2]}"
        if isinstance(found.get("prediction"), list):
            found["prediction"] = tuple(found["prediction"])
        found["change"] = found.get("change", {}).get("text")
        values = [run, *(getattr(record, name) for name in _FIELDS), *map(found.get, _FOUND)]
        values += [getattr(record, name) for name in _OPTIONAL]
        values = list(map(_flat, values))
        return [public(value) if isinstance(value, str) else value for value in values]

    header = ["run", *_FIELDS, *(f"counterexample_{key}" for key in _FOUND), *_OPTIONAL]
    return as_csv(chain([header], starmap(cells, rows)))


def _flat(value: object) -> object:
    if isinstance(value, tuple):
        return "|".join(map(str, value)) or "none"
    return json.dumps(value, ensure_ascii=False) if isinstance(value, dict | list) else value


def as_csv(rows: Iterable[Iterable[object]]) -> bytes:
    """With the mark that lets Excel see UTF-8."""
    text = io.StringIO()
    csv.writer(text).writerows(map(_inert, row) for row in rows)
    return text.getvalue().encode("utf-8-sig")


def _inert(value: object) -> object:
    """Spreadsheets run text that starts like a formula, unless an apostrophe comes first."""
    is_formula = isinstance(value, str) and value.lstrip().startswith(("=", "+", "-", "@"))
    return f"'{value}" if is_formula else value
