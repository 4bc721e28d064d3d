"""Data that is already in Python: arrays, tensors, PIL images, data sets and iterables."""

import dataclasses
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence, Sized
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import PIL.Image
import torch

from gammacert.data.arrays import array_input, check_all, from_frames
from gammacert.data.cells import cell_input
from gammacert.data.columns import NO_LABELS, Columns
from gammacert.data.files import file_input
from gammacert.data.formats import takes_window
from gammacert.data.groups import as_groups, as_subgroups, by_row
from gammacert.data.inputs import Dataset, Input, Label, digest_array, distinct
from gammacert.data.items import Items, Pair
from gammacert.data.pictures import from_pil
from gammacert.data.selection import Selection, at_rows
from gammacert.data.signals import Reading, Sound, Video
from gammacert.errors import UnreadableError, UsageError, describe


def from_memory(
    data: Any,
    labels: Any,
    columns: Columns,
    selection: Selection,
    reading: Reading,
    groups: Any = None,
    subgroups: Mapping[str, Iterable[Any]] | None = None,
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
    if groups is not None:
        columns = dataclasses.replace(columns, independent=True)
    items = Items(data, name, columns)
    # A loader's length counts batches, and a list may hold some too.
    listed = list(items.pairs()) if isinstance(data, list | tuple) else None
    streamed = isinstance(data, torch.utils.data.DataLoader) or not isinstance(data, Sized)
    size = None if streamed else len(data if listed is None else listed)
    given = (
        None
        if labels is None
        else columns.read_labels(labels, len(labels) if size is None else size)
    )
    grouped, divided = {}, {}
    if groups is not None or columns.group is not None or subgroups or columns.by:
        if size is None:
            raise UsageError(
                f"Groups need data of a known size and order, and {name} is a stream. Give a list "
                "or a data set, such as a loader's `.dataset`."
            )
        if groups is not None:
            grouped = by_row(as_groups(np.atleast_1d(groups), "`--group`"), size)
        elif columns.group is not None:
            grouped = by_row(columns.groups_in(items.table("`--group`")), size)
        if subgroups or columns.by:
            values = (
                as_subgroups(subgroups)
                if subgroups
                else columns.subgroups_in(items.table("`--by`"))
            )
            divided = by_row(values, size, "values for `--by`")
    # An item that cannot be loaded still needs its label, for its record.
    known = given if given is not None or streamed or listed is not None else items.labels()

    def pick(rows: Sequence[int] | None = None) -> Iterator[Input]:
        numbered: Iterable[tuple[int, Pair]]
        if listed is None and (items.indexed or rows is not None):
            numbered = items.fetch(rows, known)
        else:
            numbered = enumerate(items.pairs() if listed is None else listed)
            numbered = numbered if rows is None else at_rows(numbered, rows)
        row = -1
        for row, (image, label) in numbered:
            if given is not None and row >= len(given):
                raise UsageError(f"There are more inputs than the {len(given)} labels.")
            if (grouped or divided) and row >= len(grouped or divided):
                raise UsageError(f"Groups need single inputs, and {name} holds batches.")
            yield _input(row, image, label if given is None else given[row], reading)
        if given is not None and rows is None and row + 1 < len(given):
            raise UsageError(f"There are {row + 1} inputs but {len(given)} labels.")

    paths = [os.fspath(one) for one, _ in listed or () if isinstance(one, str | os.PathLike)]
    dataset = Dataset(
        name,
        pick,
        size,
        distinct(given or ()),
        items.classes(),
        dicom=any(map(takes_window, paths)),
        repeatable=not isinstance(data, Iterator),
        groups=grouped,
        subgroups=divided,
        **items.remarks(selection.first_row(size)),
    )
    dataset = selection.apply(dataset, pick)
    if is_array:
        check_all(dataset.inputs())
    return dataset


def _is_batch(array: Any) -> bool:
    return array.ndim == 4 or (array.ndim == 3 and not {array.shape[0], array.shape[2]} & {1, 3})


def _is_sound(one: Any) -> bool:
    """Ours, or one of `datasets`: a dictionary up to its version 3, and then an `AudioDecoder`."""
    is_dictionary = isinstance(one, Mapping) and one.keys() >= {"array", "sampling_rate"}
    return isinstance(one, Sound) or is_dictionary or hasattr(one, "get_all_samples")


def _sound(one: Any) -> Sound:
    if isinstance(one, Mapping):
        one = Sound(one["array"], one["sampling_rate"])
    elif not isinstance(one, Sound):
        decoded = one.get_all_samples()
        one = Sound(decoded.data, decoded.sample_rate)
    return Sound(one.samples.copy(), one.rate, bits=one.bits)


def _input(row: int, image: Any, label: Label | None, reading: Reading) -> Input:
    if isinstance(image, OSError):
        return _unreadable_input(row, label, image)
    if isinstance(image, str | os.PathLike):
        return file_input(str(row), label, os.fspath(image), reading)
    if _is_sound(image):
        try:
            sound = _sound(image)
        except RuntimeError as error:  # What an AudioDecoder raises for a damaged file.
            return _unreadable_input(row, label, error)
        return Input(
            str(row), label, sound.checked, lambda: b"%d" % sound.rate + digest_array(sound.samples)
        )
    if isinstance(image, Mapping) and image.keys() >= {"bytes", "path"}:
        return cell_input(str(row), label, image, Path(), "", reading)
    if isinstance(image, Video):
        try:
            places = reading.frame_places(len(image.frames)) if len(image.frames) else []
            used = np.array([np.asarray(image.frames[place]) for place in places])
        except (TypeError, ValueError) as error:
            raise UsageError(
                f"Input {row} needs frames of one size ({describe(error)})."
            ) from error
        return Input(
            str(row), label, partial(from_frames, used, reading), partial(digest_array, used)
        )
    if isinstance(image, PIL.Image.Image):
        try:
            # The user's loader gives the model this very picture, so EXIF must not turn it.
            decoded = from_pil(image, reading.bits, upright=False)
        except OSError as error:
            return _unreadable_input(row, label, error)
        return Input(str(row), label, lambda: decoded, partial(digest_array, decoded.pixels))
    if isinstance(image, torch.Tensor):
        image = image.detach().cpu()
        image = (image.half() if image.dtype == torch.bfloat16 else image).numpy()
        if image.ndim == 3 and image.shape[0] in (1, 3):
            image = image.transpose(1, 2, 0)
    if not isinstance(image, np.ndarray):
        raise UsageError(
            f"Input {row} is a {type(image).__name__}. Give an array, a tensor, a PIL image, a "
            "gammacert.Sound or Video, a path, or a pair of one of these and its label."
        )
    # An iterator may fill the same buffer again while this input is still being worked on.
    return array_input(row, image.copy(), label, reading.bits)


def _unreadable_input(row: int, label: Label | None, error: Exception) -> Input:
    # The text of such an error often holds the file's whole path.
    cause = getattr(error, "strerror", None) or type(error).__name__
    return Input(str(row), label, partial(_unreadable, cause), bytes)


def _unreadable(cause: str) -> Any:
    raise UnreadableError(f"The input cannot be read ({cause}).")
