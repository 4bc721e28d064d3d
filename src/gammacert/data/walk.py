"""Everything under a folder, as inputs, other files, and what is passed over unopened."""

import os
from dataclasses import dataclass, field
from pathlib import Path

from gammacert.data.files import is_input
from gammacert.errors import UsageError

_SYSTEM_FOLDERS = {"__MACOSX", "@eaDir", "__pycache__"}
_RUN_FILES = {"run.json", "results.jsonl", "report.html", "pictures.json"}
_RUN_FILES |= {"counterexamples", "original-answers"}


@dataclass
class Contents:
    """The names are sorted and relative to the folder. A skipped subfolder's name ends in /."""

    inputs: list[str] = field(default_factory=list)
    others: list[str] = field(default_factory=list)
    """These are the regular files that are no image, sound or video."""
    passed_over: list[tuple[str, str]] = field(default_factory=list)

    def skipped(self, used: set[str]) -> tuple[tuple[str, str], ...]:
        """Return each name that is not in `used`, with the reason."""
        unused = [(name, "not listed in the table") for name in self.inputs]
        unused += [(name, "not an image, sound or video") for name in self.others]
        return tuple(sorted(one for one in unused + self.passed_over if one[0] not in used))


def walk(folder: Path) -> Contents:
    contents = Contents()
    try:
        _add(contents, str(folder), "", frozenset())
    except OSError as error:
        raise UsageError(f"{error.filename} cannot be listed: {error.strerror}.") from error
    return Contents(sorted(contents.inputs), sorted(contents.others), contents.passed_over)


def _add(contents: Contents, folder: str, prefix: str, parents: frozenset[str]) -> None:
    parents |= {os.path.realpath(folder)}
    # A run's counterexamples are not data, even where it was stored in the data's own folder.
    run_files = _RUN_FILES if _holds_run(folder) else ()
    with os.scandir(folder) as entries:
        for entry in entries:
            is_folder = os.path.isdir(entry.path) if entry.is_symlink() else entry.is_dir()
            name = f"{prefix}{entry.name}/" if is_folder else prefix + entry.name
            if entry.name.startswith(".") or entry.name in _SYSTEM_FOLDERS:
                contents.passed_over.append((name, "hidden, or the system's own"))
            elif entry.name in run_files or (is_folder and _holds_run(entry.path)):
                contents.passed_over.append((name, "a stored run"))
            elif is_folder and os.path.realpath(entry.path) in parents:
                contents.passed_over.append((name, "a link to a folder that holds it"))
            elif is_folder:
                _add(contents, entry.path, name, parents)
            elif is_input(entry.path):
                contents.inputs.append(name)
            elif os.path.isfile(entry.path):
                contents.others.append(name)
            else:
                contents.passed_over.append((name, "a pipe, a device or a broken link"))


def _holds_run(folder: str) -> bool:
    """Other tools write a run.json too, but not our records or lock beside it."""
    manifest, *ours = (os.path.join(folder, one) for one in ("run.json", "results.jsonl", ".lock"))
    return os.path.exists(manifest) and any(map(os.path.exists, ours))
