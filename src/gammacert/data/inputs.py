"""What every reader gives: inputs that load on demand, and data sets of those."""

import dataclasses
import hashlib
import pickle
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from itertools import chain
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from gammacert.data.signals import Signal
from gammacert.errors import UnreadableError, UsageError

Label = int | str | tuple[int | str, ...]
"""A class by index or name; or, for a multi-label model, several of those or a row of 0 and 1."""


@dataclass(frozen=True)
class Input:
    id: str
    label: Any
    """It is a `Label` or None, unless the data was loaded with its raw labels."""
    load: Callable[[], Signal]
    digest: Callable[[], bytes]
    """Changes whenever the content does."""


@dataclass(frozen=True)
class Dataset:
    name: str
    inputs: Callable[[], Iterator[Input]]
    size: int | None = None
    labels: frozenset[Label] = frozenset()
    """The distinct labels, as far as they are known without reading the inputs."""
    classes: tuple[str, ...] | None = None
    """The data's own names for its integer labels."""
    dicom: bool = False
    """Whether any input is DICOM or NIfTI, for which a claim must name the window."""
    repeatable: bool = True
    """False for a stream that can be read only once."""
    class_folders: bool = False
    """Whether the labels are the names of subfolders."""
    skipped: tuple[tuple[str, str], ...] = ()
    """What the source holds besides its inputs: each name, relative to it, and the reason."""
    available: int | None = None
    """How many inputs the source holds, before a limit or a sample."""
    selection: Literal["all", "first", "sample"] = "all"
    """It is "all" also where a limit or a sample leaves nothing out."""
    groups: Mapping[str, str] = dataclasses.field(default_factory=dict)
    """If the user asked for groups, that of each of the source's inputs: by id, and in order."""
    subgroups: Mapping[str, Mapping[str, str]] = dataclasses.field(default_factory=dict)
    """For the id of each of the source's inputs, its value in each column that `by` names."""
    likely_group: str | None = None
    """A column that seems to name patients or the like and repeats a value, if the user gave no
    --group. The inputs are then probably not independent."""
    label_notes: tuple[str, ...] = ()
    """What a summary should say about how the columns of findings were read."""

    def with_labels(self) -> "Dataset":
        """With all of its labels known, for which a collection in memory must be gone through."""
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
    """The first input that can be decoded and passes `check`, kept decoded; and all the inputs."""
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
