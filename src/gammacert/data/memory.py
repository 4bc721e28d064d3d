"""Data that is already in Python: arrays, tensors, PIL images, data sets and iterables."""

import dataclasses
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence, Sized
from contextlib import suppress
from functools import cached_property, partial
from numbers import Integral
from typing import Any

import numpy as np
import PIL.Image
import torch

from gammacert.data.columns import (
    AUDIO,
    CLASS_LABEL,
    DISCRETE,
    EMBEDDED_INPUTS,
    EMBEDDED_LABELS,
    IMAGE,
    NO_LABELS,
    OTHER,
    Columns,
    LabelColumn,
    Table,
)
from gammacert.data.formats import takes_window
from gammacert.data.inputs import Dataset, Details
from gammacert.data.rows import Pair, check_all, from_rows
from gammacert.data.selection import Selection, at_rows
from gammacert.data.signals import DecodeOptions, Sound, Video
from gammacert.data.torch_datasets import class_names, stored_labels, unwrapped
from gammacert.errors import UsageError, describe


def from_memory(
    data: Any, labels: Any, columns: Columns, selection: Selection, options: DecodeOptions
) -> Dataset:
    """`data` is one image, a batch, or a collection of images, batches or (image, label) pairs."""
    name = f"{type(data).__name__} in memory"
    is_array = isinstance(data, np.ndarray | torch.Tensor)
    if isinstance(data, PIL.Image.Image | Sound | Video) or (is_array and not _is_batch(data)):
        data = [data]
        labels = [labels] if labels is not None and np.ndim(labels) == 0 else labels
    elif isinstance(data, Mapping):
        raise UsageError(
            f"The data is a mapping with the keys {', '.join(map(str, data))[:80]}. Give one of "
            "its splits or columns, or a list of rows."
        )
    elif not isinstance(data, Iterable) and not hasattr(data, "__getitem__"):
        raise UsageError(f"A {type(data).__name__} is not data. Give a path, images or a data set.")
    if labels is not None and columns.label is not None:
        raise UsageError("Give `labels` or `label_column`, not both.")
    if labels is not None:
        columns = dataclasses.replace(columns, label=NO_LABELS)
    items = _Items(data, name, columns)
    size = items.size
    if labels is not None:
        labels = columns.read_labels(labels, len(labels) if size is None else size)
    details = items.divisions() | items.remarks(selection.first_row(size))
    paths = [os.fspath(one) for one, _ in items.listed or () if isinstance(one, str | os.PathLike)]
    details["dicom"] = any(map(takes_window, paths))
    details["classes"] = items.classes()
    details["repeatable"] = not isinstance(data, Iterator)
    read = partial(items.read, items.labels() if labels is None else labels)
    dataset = from_rows(name, size, read, labels, selection, options, **details)
    if is_array:
        check_all(dataset)
    return dataset


def _is_batch(array: Any) -> bool:
    return array.ndim == 4 or (array.ndim == 3 and not {array.shape[0], array.shape[2]} & {1, 3})


class _Items:
    """The items of a collection, which are inputs, pairs, rows or batches."""

    def __init__(self, data: Any, name: str, columns: Columns) -> None:
        self._data, self._name, self._columns = data, name, columns
        features = getattr(unwrapped(data), "features", None)
        self._features = features if isinstance(features, Mapping) else {}
        """These describe the columns of a Hugging Face data set."""
        self._chosen: dict[tuple[Any, ...], tuple[str, LabelColumn | None]] = {}
        self._peeked: dict[int, Any] = {}
        self._is_table = bool(self._features) and data is unwrapped(data)
        self._is_loaded = self._is_table or isinstance(data, list | tuple)
        """Whether its columns can be read without loading any input."""
        self._indexed = isinstance(data, Sized) and (
            isinstance(data, np.ndarray | torch.Tensor)
            or self._is_table
            or not isinstance(data, Iterable)
        )
        """Whether an item can be loaded without those before it."""
        self._declared: tuple[str | None, LabelColumn | None] = None, None
        # A transform may give the rows other keys. Those are chosen from, or refused, in turn.
        with suppress(UsageError):
            self._declared = self._choose(self._features)

    @cached_property
    def listed(self) -> list[Pair] | None:
        """The pairs of a list or a tuple, whose items may be batches."""
        if not isinstance(self._data, list | tuple):
            return None
        return [pair for item in self._data for pair in self._pairs(item)]

    @property
    def size(self) -> int | None:
        """The number of inputs. It is not known of a loader, whose length counts batches."""
        if isinstance(self._data, torch.utils.data.DataLoader) or not isinstance(self._data, Sized):
            return None
        return len(self._data if self.listed is None else self.listed)

    def read(self, labels: Sequence[Any] | None, rows: Sequence[int] | None) -> Iterator[Pair]:
        """Give the pairs at `rows`, or all. An item that fails to load gives its error."""
        if self.listed is not None:
            yield from at_rows(self.listed, rows)
            return
        if self._indexed:
            loaded = (self._load(row, labels) for row in rows or range(len(self._data)))
        else:
            loaded = (list(self._pairs(item)) for item in at_rows(self._data, rows))
        for pairs in loaded:
            if rows is not None and len(pairs) != 1:
                raise UsageError(f"A sample needs single inputs, and {self._name} holds batches.")
            yield from pairs

    def labels(self) -> list[Any] | None:
        """Return the label of each item, or None if only loading the items would tell."""
        inputs, label = self._declared
        if self.size is None or self.listed is not None:
            return None
        if self._is_table and label is not None:
            return self._columns.cell_labels(
                self._table(self._features), label, f"the {self._name}"
            )
        if self._is_table and inputs is not None:
            return [None] * self.size
        return stored_labels(self._data, self._columns.read_label)

    def divisions(self) -> Details:
        """Return the groups and the subgroups that the user asked for."""
        if self._columns.group is None and not self._columns.by:
            return {}
        if self.size is None:
            raise UsageError(
                f"Groups need data of a known size and order, and {self._name} is a stream. Give "
                "a list or a data set, such as a loader's `.dataset`."
            )
        named = self._columns.dividing
        first = (self._features or next(iter(self._data), {})) if named else {}
        if not isinstance(first, Mapping):
            raise UsageError(
                f"The {self._name} has no columns. Give {named[0][1]} a value for each input."
            )
        return self._columns.divisions(self._table(first), range(self.size))

    def remarks(self, row: int) -> Details:
        """Inspect the columns. Unless they are at hand, the item at `row` tells their names."""
        if not self._is_loaded:
            return {"likely_group": self._likely_group(row)}
        if self._is_table:
            return self._columns.remarks_on(self._table(self._features), *self._declared)
        if not isinstance(first := next(iter(self._data), None), Mapping):
            return {}
        return self._columns.remarks_on(self._table(first), *self._choose(first))

    def _likely_group(self, row: int) -> str | None:
        """Return None for a stream, which cannot be looked at beforehand."""
        data: Any = self._data
        if isinstance(data, torch.utils.data.DataLoader):
            return _Items(data.dataset, self._name, self._columns)._likely_group(row)
        is_settled = self._columns.independent or self._columns.group is not None
        if is_settled or not (self._indexed or self._is_loaded) or not len(data):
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

    def _load(self, row: int, labels: Sequence[Any] | None) -> list[Pair]:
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
        """Return the keys of the input and of the label."""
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
        rows = map(self._data.__getitem__, range(len(self._data))) if self._indexed else self._data
        return (row.get(name) if isinstance(row, Mapping) else None for row in rows)


def _kind(value: Any) -> str:
    """Return the kind of column that a value, or a Hugging Face feature, belongs to."""
    if type(value).__name__ in (IMAGE, AUDIO, CLASS_LABEL):
        return type(value).__name__
    stored = str(getattr(value, "dtype", ""))
    whole = any(word in stored for word in ("int", "bool", "str")) and getattr(value, "ndim", 0) < 2
    return DISCRETE if whole or isinstance(value, Integral | str) else OTHER
