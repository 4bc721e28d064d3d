"""Labels of a multi-label model: `a|b`, a list of names or indices, or a row of 0 and 1."""

import difflib
from collections.abc import Sequence
from functools import cached_property

from gammacert.data.columns import plain
from gammacert.data.inputs import Dataset, Label
from gammacert.data.labels import Labelling
from gammacert.errors import InputError

_NOTHING = {"", "none", "nofinding", "nofindings"}


class FindingLabelling(Labelling):
    """Each label becomes the ascending indices of its findings."""

    def __init__(
        self, dataset: Dataset, names: Sequence[Sequence[str]], outputs: int | None
    ) -> None:
        rows = [label for label in dataset.labels if isinstance(label, tuple)]
        # With two findings, [0, 1] may be either. Only the data's other rows can tell.
        self._lists = bool(rows) and not all(_are_flags(row, outputs) for row in rows)
        self._has_blanks = False
        self._dataset, self._names = dataset, names
        super().__init__(dataset, names, outputs)

    def notes(self) -> list[str]:
        notes = [*super().notes(), *self._dataset.label_notes]
        if self._has_blanks:
            notes.append("A blank label was taken to mean that there is no finding.")
        if self._foreign:
            notes.append(
                "These findings are not the model's, and were left out of the labels: "
                f"{', '.join(sorted(self._foreign))}."
            )
        return notes

    def _read(self, label: Label) -> tuple[int, ...]:
        if self._outputs == 1 and label in (0, 1, "0", "1", "0.0", "1.0"):
            label = (int(float(str(label))),)
        if {-1, "-1", "-1.0"} & set(label if isinstance(label, tuple) else (label,)):
            raise InputError(
                f"The label {str(label)[:60]} marks a finding as uncertain. Replace each -1, or "
                "give each finding a column with its name in `--classes`, and give `--uncertain`."
            )
        if isinstance(label, tuple) and not self._lists and _are_flags(label, self._outputs):
            self.how.add("column")
            return tuple(index for index, flag in enumerate(label) if flag)
        self._has_blanks |= isinstance(label, str) and not label.strip()
        parts = [part for part in self._parts(label) if self._name(part) not in self._foreign]
        found = [self._class(part) for part in parts]
        # Such as a row of 0 and 1 of the wrong length.
        if len(set(found)) < len(found):
            raise InputError(
                f"The label {str(label)[:60]} repeats a finding. Give each once, or give a 0 or a "
                f"1 for each of the model's {self._outputs} outputs."
            )
        return tuple(sorted(found))

    def _parts(self, label: Label) -> Sequence[int | str]:
        if isinstance(label, str):
            return () if self._means_nothing(label) else label.split("|")
        return label if isinstance(label, tuple) else (label,)

    def _name(self, part: int | str) -> str:
        """Return the data's name for a finding, which is empty if it has only an index."""
        if isinstance(part, str):
            return part.strip() if any(map(str.isalpha, part)) else ""
        classes = self._data_classes if self._lists and not self._same_order else None
        return classes[part] if classes and 0 <= part < len(classes) else ""

    @cached_property
    def _foreign(self) -> set[str]:
        """The model lacks these findings of the data. One that may be misnamed is refused."""
        names = {self._name(part) for one in self._dataset.labels for part in self._parts(one)}
        foreign = {name for name in names if name and self._names and not self._matches(name)}
        named = {*names, *(self._data_classes or ())}
        met = {index for name in named for index in self._matches(name)}
        own = {plain(alias): aliases[0] for aliases in self._names for alias in aliases if alias}
        unmet = [aliases[0] for index, aliases in enumerate(self._names) if index not in met]
        for name in sorted(foreign):
            alike = difflib.get_close_matches(key := plain(name), own, cutoff=0.8)
            alike += [other for other in own if other in key or key in other]
            if doubts := [own[other] for other in alike] or unmet:
                raise InputError(
                    f"The label {name!r} is not one of the model's classes, but may mean its "
                    f"{' or '.join(list(dict.fromkeys(doubts))[:5])}. Name the model's classes as "
                    "the data does with `--classes`, or else rename or remove that label."
                )
        return foreign

    def _means_nothing(self, label: str) -> bool:
        """Some models have "No Finding" as an output of its own."""
        return plain(label) in _NOTHING and not self._matches(label)


def _are_flags(row: Sequence[int | str], outputs: int | None) -> bool:
    return outputs in (None, len(row)) and set(row) <= {0, 1}
