"""The model's answers on the unchanged inputs, under a task that has no classes.

A record cannot hold such an answer, which may be a whole mask. A stored run keeps each in a file of
its own, so that a later release's answers can be compared with it.
"""

import hashlib
import io
import zipfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from gammacert.criteria.comparison import Comparison
from gammacert.criteria.criterion import GROSS, agree
from gammacert.criteria.registry import CRITERIA
from gammacert.errors import InputError, UsageError, describe
from gammacert.models.model import Model
from gammacert.runs.manifest import Manifest
from gammacert.runs.store import ANSWERS, write_whole


class Variety:
    """Watches the answers of a run until the task's rule can tell one of them from the first."""

    def __init__(self, seen: bool) -> None:
        self._first, self._seen = None, seen

    def add(self, criterion: Comparison, answer: Any) -> bool:
        """Returns whether any two answers have differed so far."""
        if self._first is None:
            self._first = answer
        elif not self._seen:
            self._seen = not _alike(criterion.alike, self._first, answer)
        return self._seen


def save_answer(folder: Path, name: str, criterion: Comparison, answer: Any) -> None:
    np.savez_compressed(file := io.BytesIO(), *criterion.as_arrays(answer))
    write_whole(_path(folder, name), file.getvalue())


def has_answer(folder: Path | None, name: str) -> bool:
    return folder is not None and _path(folder, name).exists()


def same_answer(manifest: Manifest, before: Path, after: Path) -> Callable[[str], bool]:
    """Return a function that says whether two stored runs gave an input the same answer.

    A rule of the user's own is never run from a stored run. Its outputs must agree to within 2%.
    """
    kind = CRITERIA.get(manifest.settings.task)
    criterion = kind and kind.of(Model(lambda batch: batch), **manifest.settings.limits)

    def is_same(name: str) -> bool:
        old, new = _arrays(before, name), _arrays(after, name)
        if not isinstance(criterion, Comparison):
            return agree(old, new, GROSS)
        return _alike(criterion.alike, criterion.from_arrays(old), criterion.from_arrays(new))

    return is_same


def _alike(rule: Callable[[Any, Any], bool], one: Any, other: Any) -> bool:
    """Answers of different forms, such as vectors of two lengths, are not alike."""
    try:
        return rule(one, other)
    except (InputError, ValueError):
        return False


def _path(folder: Path, name: str) -> Path:
    return folder / ANSWERS / f"{hashlib.sha256(ascii(name).encode()).hexdigest()[:20]}.npz"


def _arrays(folder: Path, name: str) -> list[Any]:
    try:
        with np.load(path := _path(folder, name)) as file:
            return list(file.values())
    except (OSError, ValueError, EOFError, zipfile.BadZipFile) as error:
        raise UsageError(
            f"{path} cannot be read ({describe(error)}). Repeat that run with another `--out`."
        ) from error
