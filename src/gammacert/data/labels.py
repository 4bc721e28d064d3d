"""Match the data's labels to the model's classes, by name or by index and never by guessing."""

import difflib
import re
import unicodedata
from collections.abc import Sequence
from typing import Any

from gammacert.data.inputs import Dataset, Label
from gammacert.errors import InputError, UsageError

_INDEX = re.compile(r"\d+([.,]0{1,2})?")
_NUMBERED = re.compile(r"(\d+) - (.+)")


class Labelling:
    """`names[i]` holds every name that class i answers to; `outputs` counts the classes."""

    def __init__(
        self, dataset: Dataset, names: Sequence[Sequence[str]], outputs: int | None
    ) -> None:
        self._outputs = outputs
        self._known = sorted(map(str, dataset.labels))
        self._indices: dict[str, set[int]] = {}
        for index, aliases in enumerate(names):
            for name in {*aliases, *(alias.split(",")[0] for alias in aliases)}:
                self._indices.setdefault(_normalised(name), set()).add(index)
        self._class_folders = dataset.class_folders
        self._data_classes = dataset.classes if names else None
        self._unmatched_classes = None if names else dataset.classes
        self._same_order = self._in_same_order(dataset.classes or (), len(names))
        # Where classes are called "1", "2", ..., a label "1" is a name.
        self._numbers_are_names = bool(names) and all(aliases[0].isdecimal() for aliases in names)
        self._labelled: bool | None = None
        self.how: set[str] = set()
        for label in sorted(dataset.labels, key=str):
            try:
                self.index(label)
            except InputError as error:
                raise UsageError(error.message) from None

    def index(self, label: Label | None) -> Any:
        """Return the label's class, as the model counts them."""
        if self._labelled is None:
            self._labelled = label is not None
        if self._labelled != (label is not None):
            raise InputError("Only some inputs have a label. Label all of them, or none.")
        return None if label is None else self._read(label)

    def _read(self, label: Label) -> int | tuple[int, ...]:
        if isinstance(label, tuple):
            raise UsageError(
                f"The label {str(list(label))[:40]} is neither a class index nor a name. Take the "
                "argmax of one-hot labels. If they are findings, give `--task multi-label`."
            )
        return self._class(label)

    def _class(self, label: int | str) -> int:
        if isinstance(label, int) and 0 <= label < len(self._data_classes or ()):
            if self._same_order:
                self.how.add("name")
                return label
            name = (self._data_classes or ())[label]
            # Folders called 0 to 11 sort as 0, 1, 10: it is the name that holds the index.
            return self._class(name)
        if isinstance(label, str):
            number = _INDEX.fullmatch(label.strip())
            if not number:
                return self._by_name(label)
            if self._numbers_are_names:
                return self._by_name(
                    label if _normalised(label) in self._indices else _whole(label)
                )
            label = int(_whole(label))
        if label < 0 or (self._outputs is not None and label >= self._outputs):
            raise InputError(
                f"The label {label} is not one of the model's {self._outputs} classes. "
                "Count classes from 0, and check that the model and the data belong together."
                + (f" {self._sorted_remedy()}" if self._class_folders else "")
            )
        self.how.add("index")
        return label

    def notes(self) -> list[str]:
        """Return what a summary should say about how the labels were matched."""
        if "index" not in self.how:
            return []
        if self._unmatched_classes:
            return [
                "The data names its classes and the model does not, so the model is taken to have "
                f"them in the data's order: {_listed(self._unmatched_classes)}. If it has not, "
                "give its own order with `--classes`."
            ]
        numbers = [int(name) for name in self._known if name.isdecimal()]
        if self._class_folders and numbers != sorted(numbers):
            return [
                "Each folder's number is taken as its class index, but ImageFolder sorts them as "
                f"text, in another order. {self._sorted_remedy()}"
            ]
        return []

    def _sorted_remedy(self) -> str:
        return (
            f"If the model was trained on sorted folder names: `--classes {_listed(self._known)}`"
        )

    def _in_same_order(self, classes: Sequence[str], count: int) -> bool:
        """Whether the data lists the model's classes, each at the model's own index.

        This tells apart classes of one name, such as ImageNet's two cranes. Libraries respell
        those ("crane2", "crane bird"), so 1 name in 100 may be unknown or a namesake's.
        """
        if len(classes) != count:
            return False
        matches = list(map(self._matches, classes))

        def is_namesake(index: int, other: int) -> bool:
            if matches[other]:
                return other in matches[other]
            return classes[other].startswith(classes[index])

        astray = [index for index, found in enumerate(matches) if index not in found]
        return len(astray) <= count // 100 and all(
            is_namesake(index, other) for index in astray for other in matches[index]
        )

    def _matches(self, label: str) -> set[int]:
        """Return the classes of that name, or of a part of "0 - zero" or "tench, Tinca tinca"."""
        numbered = _NUMBERED.fullmatch(label)
        parts = numbered.group(2, 1) if numbered else label.split(",")[:1]
        found = (self._indices.get(_normalised(name)) for name in (label, *parts))
        return next(filter(None, found), set())

    def _by_name(self, label: str) -> int:
        if not self._indices:
            raise InputError(
                f"The data has the label {label!r}, but the model has no class names. Give them "
                f"in the order of its outputs with `--classes`. {self._sorted_remedy()}"
            )
        indices = self._matches(label)
        if len(indices) > 1:
            raise InputError(f"The label {label!r} names the classes {sorted(indices)}. Use one.")
        if not indices:
            near = difflib.get_close_matches(_normalised(label), self._indices, n=5, cutoff=0)
            raise InputError(
                f"The label {label!r} is not one of the model's classes; the nearest are "
                f"{', '.join(near)}. Rename it, or name the model's classes with `--classes`."
            )
        self.how.add("name")
        return min(indices)


def _normalised(name: str) -> str:
    return " ".join(unicodedata.normalize("NFD", name).replace("_", " ").casefold().split())


def _listed(names: Sequence[str]) -> str:
    if len(names) > 30:
        return f"{','.join(names[:30])},... ({len(names)} in all)"
    return ",".join(names) or "FIRST,SECOND"


def _whole(number: str) -> str:
    return str(int(re.split("[.,]", number)[0]))
