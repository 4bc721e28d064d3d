"""The items of a collection in memory (inputs, pairs, rows or batches), as inputs and labels."""

from collections.abc import Iterable, Iterator, Mapping, Sequence, Sized
from contextlib import suppress
from functools import partial
from numbers import Integral
from typing import Any

import numpy as np
import torch

from gammacert.data.columns import (
    AUDIO,
    CLASS_LABEL,
    DISCRETE,
    EMBEDDED_INPUTS,
    EMBEDDED_LABELS,
    IMAGE,
    OTHER,
    Columns,
    LabelColumn,
    Remarks,
    Table,
)
from gammacert.data.inputs import Label
from gammacert.data.selection import at_rows
from gammacert.data.torch_datasets import class_names, stored_labels, unwrapped
from gammacert.errors import UsageError, describe

Pair = tuple[Any, Label | None]


class Items:
    def __init__(self, data: Any, name: str, columns: Columns) -> None:
        self._data, self._name, self._columns = data, name, columns
        features = getattr(unwrapped(data), "features", None)
        self._features = features if isinstance(features, Mapping) else {}
        """The description of the columns of a Hugging Face data set."""
        self._chosen: dict[tuple[Any, ...], tuple[str, LabelColumn | None]] = {}
        self._peeked: dict[int, Any] = {}
        self._is_array = isinstance(data, np.ndarray | torch.Tensor)
        self._is_table = bool(self._features) and data is unwrapped(data)
        self._is_loaded = self._is_table or isinstance(data, list | tuple)
        """Whether its columns can be read without loading any input."""
        self.indexed = isinstance(data, Sized) and (
            self._is_array or self._is_table or not isinstance(data, Iterable)
        )
        """Whether an item can be loaded without those before it."""
        self._declared: tuple[str | None, LabelColumn | None] = None, None
        # A transform may give the rows other keys. Those are chosen from, or refused, in turn.
        with suppress(UsageError):
            self._declared = self._choose(self._features)

    def pairs(self) -> Iterator[Pair]:
        return (pair for item in self._data for pair in self._pairs(item))

    def fetch(
        self, rows: Sequence[int] | None, labels: Sequence[Label | None] | None
    ) -> Iterator[tuple[int, Pair]]:
        """The numbered pairs at `rows`, or all. The error stands for an item that fails to load."""
        if rows is None:
            every = range(len(self._data))
            yield from enumerate(pair for row in every for pair in self._load(row, labels))
            return
        if self.indexed:
            loaded = (self._load(row, labels) for row in rows)
        else:
            loaded = (list(self._pairs(item)) for item in at_rows(self._data, rows))
        for row, pairs in zip(rows, loaded, strict=True):
            if len(pairs) != 1:
                raise UsageError(f"A sample needs single inputs, and {self._name} holds batches.")
            yield row, pairs[0]

    def labels(self) -> list[Label | None] | None:
        """The label of each item, or None if only loading the items would tell."""
        inputs, label = self._declared
        if self._is_array or (self._is_table and inputs is not None and label is None):
            return [None] * len(self._data)
        if self._is_table and label is not None:
            stored = self._columns.labels_in(self._table(self._features), label)
            labels = list(map(self._columns.read_cell, stored))
            if len({label is None for label in labels}) > 1:
                raise UsageError(
                    f"Only some rows of the {self._name} have a label. Label all of them, or none."
                )
            return labels
        return stored_labels(self._data, self._columns.read_label)

    def table(self, option: str) -> Table:
        """Return the columns, for an option that names some."""
        first: Any = self._features if self._features else next(iter(self._data), {})
        if not isinstance(first, Mapping):
            raise UsageError(
                f"The {self._name} has no columns. Give {option} a value for each input."
            )
        return self._table(first)

    def remarks(self, row: int) -> Remarks:
        """What the columns show. Unless they are at hand, the item at `row` tells their names."""
        if not self._is_loaded:
            return {"likely_group": self._likely_group(row)}
        if self._is_table:
            return self._columns.remarks_on(self._table(self._features), *self._declared)
        if not isinstance(first := next(iter(self._data), None), Mapping):
            return {}
        return self._columns.remarks_on(self._table(first), *self._choose(first))

    def _likely_group(self, row: int) -> str | None:
        """None for a stream, which cannot be looked at beforehand."""
        data: Any = self._data
        if isinstance(data, torch.utils.data.DataLoader):
            return Items(data.dataset, self._name, self._columns)._likely_group(row)
        if self._columns.independent or not (self.indexed or self._is_loaded) or not len(data):
            return None
        with suppress(OSError):  # An item that cannot be loaded gets a record of its own.
            self._peeked[row] = data[row]
            if isinstance(first := self._features or self._peeked[row], Mapping):
                return self._columns.likely_group(self._table(first))
        return None

    def classes(self) -> tuple[str, ...] | None:
        if self._columns.unlabelled or self._columns.raw_labels:
            return None
        feature = self._features.get(self._declared[1])
        names = getattr(getattr(feature, "feature", feature), "names", None)
        return tuple(map(str, names)) if names else class_names(self._data)

    def _load(self, row: int, labels: Sequence[Label | None] | None) -> list[Pair]:
        try:
            item = self._peeked.pop(row) if row in self._peeked else self._data[row]
        except OSError as error:
            if labels is None:
                raise UsageError(f"Item {row} cannot be loaded ({describe(error)}).") from error
            return [(error, None if self._columns.unlabelled else labels[row])]
        return list(self._pairs(item))

    def _pairs(self, item: Any) -> Iterator[Pair]:
        is_row = isinstance(item, Mapping)
        if is_row:
            inputs, labels = self._choose(item)
            image, label = item[inputs], item[labels] if isinstance(labels, str) else None
            if isinstance(labels, tuple):
                # No note could tell of the blanks in rows that are loaded one by one.
                flags = partial(self._columns.flags, labels, blanks=self._is_loaded)
                label = np.stack([np.asarray(item[name], object) for name in labels], -1)
                label = np.apply_along_axis(flags, -1, label)
        else:
            self._columns.check_unused(f"The {self._name}")
            parts = item if isinstance(item, tuple | list) and len(item) in (1, 2) else [item]
            labelled = len(parts) == 2 and not self._columns.unlabelled
            image, label = parts[0], parts[1] if labelled else None
        read = self._columns.read_cell if is_row else self._columns.read_label
        if getattr(image, "ndim", 0) != 4:
            yield image, None if label is None else read(label)
        elif label is None:
            yield from ((one, None) for one in image)
        else:
            yield from zip(
                image, map(read, self._columns.read_labels(label, len(image))), strict=True
            )

    def _choose(self, row: Mapping[str, Any]) -> tuple[str, LabelColumn | None]:
        """The keys of the input and of the label."""
        keys = tuple(row)
        if keys not in self._chosen:
            table = self._table(row)
            inputs = self._columns.input_of(table, EMBEDDED_INPUTS)
            self._chosen[keys] = inputs, self._columns.label_of(table, EMBEDDED_LABELS, inputs)
        return self._chosen[keys]

    def _table(self, row: Mapping[str, Any]) -> Table:
        kinds = {str(key): _kind(self._features.get(key, value)) for key, value in row.items()}
        return Table(f"the {self._name}", kinds, self._column)

    def _column(self, name: str) -> Iterable[Any]:
        if self._is_table:
            # Without its format, a data set does not transform the inputs to give their labels.
            return list(self._data.with_format(None)[name])
        rows = map(self._data.__getitem__, range(len(self._data))) if self.indexed else self._data
        return (row.get(name) if isinstance(row, Mapping) else None for row in rows)


def _kind(value: Any) -> str:
    """The kind of column that a value, or a Hugging Face feature, belongs to."""
    if type(value).__name__ in (IMAGE, AUDIO, CLASS_LABEL):
        return type(value).__name__
    stored = str(getattr(value, "dtype", ""))
    whole = any(word in stored for word in ("int", "bool", "str")) and getattr(value, "ndim", 0) < 2
    return DISCRETE if whole or isinstance(value, Integral | str) else OTHER
