"""Which column of a table holds the inputs, and which the labels, whatever the table's format."""

import re
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from gammacert.data.groups import GROUP_NAMES, MISSING, as_groups, as_subgroups, by_id, has_repeats
from gammacert.data.inputs import Details, as_label
from gammacert.errors import UsageError

NO_LABELS = "none"
"""As the label column, this says that the data is to be taken as unlabelled."""
NO_GROUPS = "none"
"""As the group column, this says that the inputs are independent."""

# The kinds of column. The first three are the names of Hugging Face's features.
IMAGE, AUDIO, CLASS_LABEL, DISCRETE, OTHER = "Image", "Audio", "ClassLabel", "Discrete", "Other"

LabelColumn = str | tuple[str, ...]
"""This names the column of the labels, or a column of 0 and 1 for each finding."""
_ABSENT, _PRESENT, _UNCERTAIN, _BLANK = "absent", "present", "uncertain", "blank"
_MARKS = dict.fromkeys(MISSING, _BLANK) | {"false": _ABSENT, "true": _PRESENT}
_MARKS |= {
    number + decimals: mark
    for number, mark in (("0", _ABSENT), ("1", _PRESENT), ("-1", _UNCERTAIN))
    for decimals in ("", ".0", ",0", ".00", ",00")
}

Preferences = Sequence[Collection[str]]
"""Each set holds kinds, or names as `plain` gives them. The first set with a match decides."""

PATH_NAMES = frozenset(
    {"file", "filename", "filepath", "path", "image", "imagepath", "imagename", "img"}
)
ID_NAMES = frozenset({"id", "imageid", "imgid", "idcode", "fileid"})
_MORE_PATH_NAMES = {"fname", "imgpath", "imagefile", "audio", "audiopath", "video", "videopath"}
_LABEL_NAMES = {"label", "labels", "class", "classname", "category", "target", "y"}
_MORE_LABEL_NAMES = {"classid", "classindex", "labelid", "labelname", "categoryid", "targets"}

LISTED_INPUTS: Preferences = (PATH_NAMES, _MORE_PATH_NAMES, ID_NAMES, {"imageindex"})
LISTED_LABELS: Preferences = (_LABEL_NAMES, _MORE_LABEL_NAMES, {"findinglabels"})
EMBEDDED_INPUTS: Preferences = (
    {"image", "img"},
    {IMAGE},
    {"audio"},
    {AUDIO},
    {"x", "images", "video"},
    PATH_NAMES,
)
EMBEDDED_LABELS: Preferences = ({"label", "labels"}, {CLASS_LABEL}, *LISTED_LABELS)

_NEVER_LABELS = {
    *PATH_NAMES,
    *_MORE_PATH_NAMES,
    *ID_NAMES,
    *("", "ids", "idx", "index", "key", "name", "names", "files", "filenames", "paths", "url"),
    *("text", "caption", "sentence", "transcription", "note", "notes", "split", "width", "height"),
}


@dataclass(frozen=True)
class Table:
    """The columns of a CSV, of Parquet files, of an .npz file or of rows in memory."""

    name: str
    kinds: Mapping[str, str]
    """This maps each column's name to its kind. `DISCRETE` is for whole numbers and text."""
    read: Callable[[str], Iterable[Any]]
    """This returns all the values of one column."""

    def find(self, name: str, option: str) -> str:
        """Return the column that the user calls `name`, spelled exactly or nearly so."""
        found = name if name in self.kinds else self.preferred([{plain(name)}], option)
        if found is None:
            raise UsageError(f"{self.describe()}, but no {name}. Give one of them to {option}.")
        return found

    def preferred(self, preferences: Preferences, option: str) -> str | None:
        for group in preferences:
            found = [
                name for name, kind in self.kinds.items() if plain(name) in group or kind in group
            ]
            if len(found) > 1:
                raise UsageError(
                    f"In {self.name}, {' and '.join(found)} could mean the same. "
                    f"Choose one with {option}."
                )
            if found:
                return found[0]
        return None

    def describe(self) -> str:
        return f"{self.name} has the columns {', '.join(filter(None, self.kinds)) or '(none)'}"


@dataclass(frozen=True)
class Columns:
    """The columns that the user named. None leaves the choice to their usual names."""

    input: str | None = None
    label: str | None = None
    group: Any = None
    """It is the name of a column or, for data in memory, a value for each input."""
    findings: tuple[str, ...] | None = None
    """For a multi-label model, these are the names of its outputs, as far as it has any."""
    uncertain: str | None = None
    """Whether -1 in a finding's column means "absent" or "present"."""
    independent: bool = False
    """Whether no column of groups is to be looked for, as after --group none."""
    by: Sequence[str] | Mapping[str, Iterable[Any]] = ()
    """These columns divide the inputs into subgroups. A mapping also gives their values."""
    raw_labels: bool = False
    """Whether labels are kept as they are in the data, for a criterion that reads them itself."""

    @property
    def unlabelled(self) -> bool:
        return self.label is not None and self.label.casefold() == NO_LABELS

    @property
    def dividing(self) -> list[tuple[str, str]]:
        """The columns that the user named for groups and subgroups, each with its option."""
        named = [(self.group, "`--group`")] if isinstance(self.group, str) else []
        return named + [(name, "`--by`") for name in self.by if not isinstance(self.by, Mapping)]

    def input_of(self, table: Table, preferences: Preferences) -> str:
        if self.input is not None:
            return table.find(self.input, "`--input-column`")
        if found := table.preferred(preferences, "`--input-column`"):
            return found
        raise UsageError(
            f"{table.describe()}, and none has a usual name for inputs, such as `image`. "
            "Choose one with `--input-column`."
        )

    def label_of(self, table: Table, preferences: Preferences, inputs: str) -> LabelColumn | None:
        """Return None only if the user says so, or if no other column could hold labels."""
        if self.unlabelled:
            return None
        if each := self._one_for_each_finding(table):
            return each
        if self.label is not None:
            return table.find(self.label, "`--label-column`")
        if found := table.preferred(preferences, "`--label-column`"):
            return found
        taken = [inputs, *(table.find(name, option) for name, option in self.dividing)]
        for name, kind in table.kinds.items():
            could_be = kind == DISCRETE or re.search("label|class|target", plain(name))
            if (
                (could_be or self.raw_labels)
                and name not in taken
                and plain(name) not in _NEVER_LABELS
            ):
                raise UsageError(
                    f"{table.describe()}, and none is a label by its name. Choose one, as in "
                    f"`--label-column {name}`, or go without labels: `--label-column {NO_LABELS}`"
                )
        return None

    def read_label(self, value: Any) -> Any:
        return value if self.raw_labels else as_label(value)

    def read_cell(self, value: Any) -> Any:
        """Return the label in a row. Hugging Face marks a row without a class with -1."""
        if self.raw_labels or value is None:
            return value
        return None if (label := as_label(value)) == -1 else label

    def read_labels(self, values: Any, count: int) -> list[Any]:
        """Return the labels of so many inputs. A loader collates mappings into one of batches."""
        if self.raw_labels and isinstance(values, Mapping):
            parts = [self.read_labels(part, count) for part in values.values()]
            values = [dict(zip(values, row, strict=True)) for row in zip(*parts, strict=True)]
        labels = list(map(self.read_label, values))
        if len(labels) != count:
            raise UsageError(
                f"There are {count} inputs but {len(labels)} labels. Give one for each."
            )
        return labels

    def cell_labels(self, table: Table, label: LabelColumn, source: str) -> list[Any]:
        """Return the label of each row in the Hugging Face layout, where all may lack one."""
        labels = list(map(self.read_cell, self.labels_in(table, label)))
        if len({one is None for one in labels}) > 1:
            raise UsageError(
                f"Only some rows of {source} have a label. Label all of them, or none."
            )
        return labels

    def labels_in(self, table: Table, label: LabelColumn) -> list[Any]:
        """Return the label of each row: its cell, or a 0 or a 1 for each finding."""
        if isinstance(label, str):
            return list(table.read(label))
        return [self.flags(label, row) for row in zip(*map(table.read, label), strict=True)]

    def flags(
        self, columns: Sequence[str], cells: Sequence[Any], blanks: bool = True
    ) -> tuple[int, ...]:
        """Return a 0 or a 1 for each finding of a row. With `blanks`, a blank means absent."""
        flags = []
        for column, cell in zip(columns, cells, strict=True):
            if (mark := _mark(cell)) is None or (mark == _BLANK and not blanks):
                raise UsageError(
                    f"The column {column} holds {str(cell)[:40]!r}, and a finding is 0 or 1. "
                    f"Replace such cells, or go without labels: `--label-column {NO_LABELS}`"
                )
            if mark == _UNCERTAIN and self.uncertain not in (_ABSENT, _PRESENT):
                raise UsageError(
                    f"The column {column} holds -1, which marks a finding as uncertain. Say how "
                    "to count it: `--uncertain absent`, or `--uncertain present`"
                )
            flags.append(int((self.uncertain if mark == _UNCERTAIN else mark) == _PRESENT))
        return tuple(flags)

    def remarks_on(self, table: Table, inputs: str | None, label: LabelColumn | None) -> Details:
        """Return any column that looks like groups, and notes on the columns of findings."""
        notes = self._notes_on_findings(table, label) if isinstance(label, tuple) else ()
        return {"likely_group": self.likely_group(table, (inputs, label)), "label_notes": notes}

    def likely_group(self, table: Table, taken: Collection[object] = ()) -> str | None:
        """Return a column, other than those `taken`, that the user may have to group by."""
        if self.group is not None or self.independent:
            return None
        free = [name for name in table.kinds if name not in taken]
        named = (name for usual in GROUP_NAMES for name in free if usual.fullmatch(plain(name)))
        return next((name for name in named if has_repeats(table.read(name))), None)

    def _notes_on_findings(self, table: Table, label: tuple[str, ...]) -> tuple[str, ...]:
        marks = Counter(_mark(cell) for name in label for cell in table.read(name))
        if set(marks) == {_BLANK}:
            raise UsageError(
                f"The columns of the findings in {table.name} are blank throughout. Fill them "
                f"in, or go without labels: `--label-column {NO_LABELS}`"
            )
        notes = [
            f"{what} in the columns of the findings were taken as {meaning} ({marks[mark]:,})."
            for mark, what, meaning in (
                (_BLANK, "Blank cells", _ABSENT),
                (_UNCERTAIN, "Uncertain cells (-1)", self.uncertain),
            )
            if marks[mark]
        ]
        others = [
            name
            for name, kind in table.kinds.items()
            if name not in label
            and plain(name) not in map(plain, self.by)
            and not any({plain(name), kind} & {*names} for names in EMBEDDED_INPUTS)
            and plain(name) not in _NEVER_LABELS
            and all(map(_mark, table.read(name)))
        ]
        if others:
            notes.append(
                "These columns look like findings but are not the model's, and were left out: "
                f"{', '.join(others)}."
            )
        return tuple(notes)

    def divisions(self, table: Table, ids: Sequence[int | str]) -> Details:
        """Return the groups and the subgroups of the rows, as far as the user asked for them."""
        found: Details = {}
        if isinstance(self.group, str):
            column = table.find(self.group, "`--group`")
            groups = as_groups(table.read(column), f"the column {column} of {table.name}")
            found["groups"] = by_id(groups, ids, "groups")
        elif self.group is not None:
            found["groups"] = by_id(
                as_groups(np.atleast_1d(self.group), "`--group`"), ids, "groups"
            )
        if values := self.by:
            if not isinstance(values, Mapping):
                values = {name: table.read(table.find(name, "`--by`")) for name in values}
            found["subgroups"] = by_id(as_subgroups(values), ids, "values for `--by`")
        return found

    def _one_for_each_finding(self, table: Table) -> tuple[str, ...]:
        """Return the findings' columns in the order of the model's outputs, or else as listed."""
        if self.findings is None:
            return ()
        if self.label is not None and self.label in table.kinds:
            # One column holds names or indices, unless it is said to hold uncertain cells.
            return (self.label,) if self.uncertain and len(self.findings) == 1 else ()
        wanted = list(map(plain, self.findings))
        if self.label is None:
            listed = [name for name in table.kinds if plain(name) in wanted]
        else:
            listed = [
                table.find(name.strip(), "`--label-column`") for name in self.label.split(",")
            ]
        if len(listed) < 2 and len(wanted) != 1:
            return ()
        if not (wanted and listed):
            return tuple(listed)
        if sorted(map(plain, listed)) != sorted(wanted):
            raise UsageError(
                f"{table.name} needs one column for each of the model's findings "
                f"({', '.join(self.findings)}), and has {', '.join(listed)}. Add the others, "
                "name the model's outputs as the table does with `--classes`, or go without "
                f"labels: `--label-column {NO_LABELS}`"
            )
        return tuple(sorted(listed, key=lambda name: wanted.index(plain(name))))

    def check_unused(self, source: str) -> None:
        """Refuse the name of a column for a source that has none, where it would be ignored."""
        for _, option in self.dividing:
            raise UsageError(
                f"{source} has no columns for {option}. List the inputs and their groups in a CSV."
            )
        if self.input is not None or not (self.label is None or self.unlabelled):
            raise UsageError(
                f"{source} has no columns. Leave out `--input-column`, `--label-column`."
            )


def _mark(cell: Any) -> str | None:
    """Return what a cell says of a finding, or None if it is no such cell."""
    value = cell.item() if getattr(cell, "shape", None) in ((), (1,)) else cell
    return _MARKS.get(str(value).lower())


def plain(name: str) -> str:
    return re.sub(r"[\s_-]+", "", name).casefold()
