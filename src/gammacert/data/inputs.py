"""What every reader gives: inputs that load on demand, and data sets of those."""

import dataclasses
import hashlib
import math
import pickle
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import chain
from typing import Any, Literal, TypedDict

import numpy as np
from numpy.typing import NDArray

from gammacert.data.signals import Signal
from gammacert.errors import UnreadableError, UsageError

Label = int | str | tuple[int | str, ...]
"""A label is a class's index or name or, for findings, several of those or a row of 0 and 1."""
Content = tuple[Callable[[], Signal], Callable[[], bytes]]
"""These are the `load` and the `digest` of an input."""


@dataclass(frozen=True)
class Input:
    id: str
    label: Any
    """It is a `Label` or None, unless the data was loaded with its raw labels."""
    load: Callable[[], Signal]
    digest: Callable[[], bytes]
    """Its result changes whenever the content does."""


@dataclass(frozen=True)
class Dataset:
    name: str
    inputs: Callable[[], Iterator[Input]]
    size: int | None = None
    labels: frozenset[Label] = frozenset()
    """These are the distinct labels, as far as they are known without reading the inputs."""
    classes: tuple[str, ...] | None = None
    """These are the data's own names for its integer labels."""
    dicom: bool = False
    """Whether any input is DICOM or NIfTI, for which a claim must name the window."""
    repeatable: bool = True
    """It is False for a stream that can be read only once."""
    class_folders: bool = False
    """Whether the labels are the names of subfolders."""
    skipped: tuple[tuple[str, str], ...] = ()
    """These are the source's other files, each with its relative name and the reason."""
    available: int | None = None
    """The source holds this many inputs, before a limit or a sample."""
    selection: Literal["all", "first", "sample"] = "all"
    """It is "all" also where a limit or a sample leaves nothing out."""
    groups: Mapping[str, str] = dataclasses.field(default_factory=dict)
    """If the user asked for groups, this maps each id of the source to its group, in order."""
    subgroups: Mapping[str, Mapping[str, str]] = dataclasses.field(default_factory=dict)
    """This maps each id of the source to its value in each column that `by` names."""
    likely_group: str | None = None
    """This column repeats a patient or the like, so the inputs are probably not independent."""
    label_notes: tuple[str, ...] = ()
    """These tell the summary how the columns of findings were read."""

    def with_labels(self) -> "Dataset":
        """Return it with all its labels known, which means going through data in memory."""
        if self.labels:
            return self
        if not self.repeatable:
            raise UsageError("This needs data that can be read twice. Give a list or a data set.")
        labels = distinct(one.label for one in self.inputs())
        return dataclasses.replace(self, labels=labels)

    def without_labels(self) -> "Dataset":
        def inputs() -> Iterator[Input]:
            return (dataclasses.replace(one, label=None) for one in self.inputs())

        return dataclasses.replace(self, inputs=inputs, labels=frozenset(), label_notes=())

    def fingerprint(self) -> str | None:
        if not self.repeatable:
            return None
        digest = hashlib.sha256(ascii(self.classes).encode())
        for one in self.inputs():
            digest.update(ascii((one.id, _spelled_out(one.label), one.digest())).encode())
            if self.groups:
                digest.update(ascii(self.groups[one.id]).encode())
            if self.subgroups:
                digest.update(ascii(sorted(self.subgroups[one.id].items())).encode())
        return digest.hexdigest()


class Details(TypedDict, total=False):
    """The fields of a `Dataset` that a reader finds besides its inputs and labels."""

    classes: tuple[str, ...] | None
    dicom: bool
    repeatable: bool
    class_folders: bool
    skipped: tuple[tuple[str, str], ...]
    groups: Mapping[str, str]
    subgroups: Mapping[str, Mapping[str, str]]
    likely_group: str | None
    label_notes: tuple[str, ...]


def as_label(value: Any) -> Label:
    if hasattr(value, "item") and math.prod(value.shape) == 1:
        value = value.item()
    if isinstance(value, bytes):
        return value.decode()
    if isinstance(value, str):
        return value
    if isinstance(value, int | float) and float(value).is_integer():
        return int(value)
    parts = value.tolist() if getattr(value, "ndim", 0) == 1 else value
    if isinstance(parts, list | tuple | set | frozenset):
        labels = [
            as_label(one) for one in (parts if isinstance(parts, Sequence) else sorted(parts))
        ]
        if len(single := [one for one in labels if not isinstance(one, tuple)]) == len(labels):
            return tuple(single)
    raise UsageError(
        f"The label {str(value)[:40]} is neither a class index nor a name. Give one label for "
        "each input, or for a multi-label model a row of 0 and 1."
    )


def distinct(labels: Iterable[Any]) -> frozenset[Label]:
    """Return the different labels, or none if they are raw ones that a set cannot hold."""
    try:
        return frozenset(label for label in labels if label is not None)
    except TypeError:
        return frozenset()


def digest_array(array: NDArray[Any]) -> bytes:
    return hashlib.sha256(f"{array.shape}{array.dtype}".encode() + array.tobytes()).digest()


def _spelled_out(label: Any) -> object:
    """Return a value whose `ascii` covers all of a label, which that of a large array does not."""
    if label is None or isinstance(label, int | float | str | bytes):
        return label
    if isinstance(label, Mapping):
        return {ascii(key): _spelled_out(value) for key, value in label.items()}
    if isinstance(label, tuple | list):
        return tuple(map(_spelled_out, label))
    if isinstance(label, set | frozenset):
        return sorted(ascii(_spelled_out(part)) for part in label)
    if hasattr(label, "detach"):
        label = label.detach().cpu()
        label = label.double() if label.is_floating_point() else label
    if hasattr(label, "__array__") or hasattr(label, "__array_interface__"):
        array = np.asarray(label)
        return _spelled_out(array.tolist()) if array.dtype.hasobject else [digest_array(array)]
    try:
        return [hashlib.sha256(pickle.dumps(label)).digest()]
    except (pickle.PicklingError, TypeError, AttributeError):
        raise UsageError(
            f"A label is a {type(label).__name__}, whose content cannot be compared between runs. "
            "Give numbers, texts, arrays, or lists and dictionaries of those."
        ) from None


def first_readable(
    dataset: Dataset, check: Callable[[Signal], object] = lambda signal: None
) -> tuple[Input | None, Iterator[Input]]:
    """Return the first input that decodes and passes `check`, kept decoded, and all the inputs."""
    inputs, seen = dataset.inputs(), []
    for one in inputs:
        try:
            check(signal := one.load())
        except UnreadableError:
            seen.append(one)
        else:
            decoded = dataclasses.replace(one, load=partial(_same, signal))
            return decoded, chain(seen, [decoded], inputs)
    if not seen:
        raise UsageError(f"There are no inputs in {dataset.name}. Give at least one.")
    return None, iter(seen)


def _same(signal: Signal) -> Signal:
    return signal
