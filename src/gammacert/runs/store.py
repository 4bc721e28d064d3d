"""A run's folder, which one process writes and which survives being cut off at any moment."""

import json
import os
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path

from filelock import FileLock, Timeout
from pydantic import ValidationError

from gammacert.errors import UsageError, describe
from gammacert.runs.manifest import FORMAT, Manifest
from gammacert.runs.migration import migrate
from gammacert.runs.records import Record, parse_record

ANSWERS = "original-answers"
_MANIFEST, _RECORDS = "run.json", "results.jsonl"
_OURS = ("report.html", "counterexamples", ANSWERS)


def write_whole(path: Path, content: bytes | Iterable[bytes]) -> None:
    """Write a file so that, whatever happens, it is either as it was or complete."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{path.name}.part")
    try:
        with draft.open("wb") as file:
            file.writelines([content] if isinstance(content, bytes) else content)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def read_manifest(folder: Path) -> Manifest:
    try:
        content = json.loads((folder / _MANIFEST).read_bytes())
        version = int(content["format"])
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise UsageError(
            f"{folder} is not a run ({describe(error)}). Give a folder that `--out` wrote."
        ) from error
    if version > FORMAT:
        raise UsageError(f"{folder} was written by a later gammacert. Upgrade to read it.")
    try:
        return Manifest.model_validate(migrate(content))
    except (ValueError, TypeError, LookupError, AttributeError) as error:
        raise UsageError(
            f"{folder / _MANIFEST} is damaged ({first_problem(error)}). Restore it, or run again "
            "with another `--out`."
        ) from error


def first_problem(error: Exception) -> str:
    """Say in one line why a stored file could not be read."""
    if not isinstance(error, ValidationError):
        return f"{error.args[0]}: Field required" if isinstance(error, KeyError) else str(error)
    problem = error.errors()[0]
    return f"{'.'.join(map(str, problem['loc']))}: {problem['msg']}".removeprefix(": ")


def read_records(folder: Path) -> list[Record]:
    """Read every complete line. One without its newline was cut off, and does not count.

    A line that the run cannot have written is refused, since it would change every share.
    """
    path = folder / _RECORDS
    if not path.exists():
        return []
    manifest, records = read_manifest(folder), dict[str, Record]()
    with path.open("rb") as file:
        for number, line in enumerate(file, 1):
            if not (line.endswith(b"\n") and line.strip()):
                continue
            try:
                record = parse_record(line, manifest)
                if record.id in records:
                    raise ValueError(f"it is a second record of {record.id!r}")
            except (ValueError, TypeError) as error:
                raise UsageError(
                    f"Line {number} of {path} is damaged or from another run "
                    f"({first_problem(error)}). Delete that line, and the same command will "
                    "compute what is missing."
                ) from error
            records[record.id] = record
    inputs = manifest.data.inputs
    if inputs is not None and len(records) > inputs:
        raise UsageError(
            f"{path} has {len(records):,} records for {inputs:,} inputs, so some are from another "
            "run. Delete that file, and the same command will compute it again."
        )
    return list(records.values())


@contextmanager
def locked(target: Path, lock: Path) -> Iterator[None]:
    """Keep other processes from `target`. The system drops the lock however this one ends."""
    try:
        lock.parent.mkdir(parents=True, exist_ok=True)
        held = FileLock(lock).acquire(blocking=False)
    except Timeout:
        raise UsageError(f"Another process is writing {target}. Wait for it to end.") from None
    except OSError as error:
        raise UsageError(f"{target} cannot be written ({error}). Use another `--out`.") from error
    with held:
        yield


class Store:
    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def locked(self) -> AbstractContextManager[None]:
        return locked(self.folder, self.folder / ".lock")

    def manifest(self) -> Manifest | None:
        return read_manifest(self.folder) if (self.folder / _MANIFEST).exists() else None

    def earlier(self) -> Manifest | None:
        """Return the run that is already here, and refuse a folder with foreign files."""
        if (manifest := self.manifest()) is not None:
            return manifest
        for name in (_RECORDS, *_OURS):
            if (self.folder / name).exists():
                raise UsageError(f"{self.folder} holds a {name} of its own. Use another `--out`.")
        return None

    def resume(self, again: int = 0) -> list[Record]:
        """Return the records to keep, which are all but the first `again`.

        Errors are dropped too, since their cause may have passed.
        """
        records = [one for one in read_records(self.folder) if one.status != "error"][again:]
        self.rewrite(records)
        return records

    def rewrite(self, records: list[Record]) -> None:
        lines = (f"{record.to_json()}\n".encode() for record in records)
        write_whole(self.folder / _RECORDS, lines)

    def save(self, manifest: Manifest) -> None:
        content = json.dumps(manifest.model_dump(), indent=2)
        write_whole(self.folder / _MANIFEST, content.encode() + b"\n")

    def append(self, record: Record) -> None:
        with (self.folder / _RECORDS).open("ab") as file:
            file.write(record.to_json().encode() + b"\n")
