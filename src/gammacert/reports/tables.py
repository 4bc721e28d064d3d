"""Records as CSV."""

import csv
import io
from collections.abc import Iterable
from dataclasses import fields

from gammacert.reports.text import printable
from gammacert.runs.records import Record

_FIELDS = [field.name for field in fields(Record) if field.name != "counterexample"]
_FOUND = ("factor", "prediction", "file")


def records_csv(rows: Iterable[tuple[str, Record]]) -> bytes:
    """One row for each record, after the name of its run. The mark lets Excel see UTF-8."""
    text = io.StringIO()
    writer = csv.writer(text)
    writer.writerow(["run", *_FIELDS, *(f"counterexample_{key}" for key in _FOUND)])
    for run, record in rows:
        found = map((record.counterexample or {}).get, _FOUND)
        writer.writerow(map(_cell, [run, *(getattr(record, name) for name in _FIELDS), *found]))
    return text.getvalue().encode("utf-8-sig")


def _cell(value: object) -> object:
    """Spreadsheets run text that starts like a formula, unless an apostrophe comes first."""
    if not isinstance(value, str):
        return value
    text = printable(value)
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) else text
