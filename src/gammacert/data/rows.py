"""Data whose ids are row numbers: an .npz file, Parquet files, or a collection in memory."""

import hashlib
import io
import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import count
from pathlib import Path
from typing import Any, NoReturn, Unpack

import numpy as np
import PIL.Image
import torch

from gammacert.data.arrays import from_array, from_frames
from gammacert.data.files import decode, file_content
from gammacert.data.inputs import Content, Dataset, Details, Input, digest_array, distinct
from gammacert.data.pictures import from_pil
from gammacert.data.selection import Selection
from gammacert.data.signals import DecodeOptions, Image, Signal, Sound, Video
from gammacert.errors import InputError, UnreadableError, UsageError, describe

Pair = tuple[Any, Any]
"""An input as its source holds it, and the label that it comes with or None."""


def from_rows(
    name: str,
    size: int | None,
    read: Callable[[Sequence[int] | None], Iterable[Pair]],
    labels: Sequence[Any] | None,
    selection: Selection,
    options: DecodeOptions,
    **details: Unpack[Details],
) -> Dataset:
    """Return the selected rows. `read` gives those at ascending numbers, or all of them for None.

    `labels` has one for each row, and takes the place of those that come with the inputs.
    """
    divided = len(details.get("groups") or details.get("subgroups") or ())

    def pick(rows: Sequence[int] | None = None) -> Iterator[Input]:
        row = -1
        for row, (value, label) in zip(rows or count(), read(rows), strict=False):
            if labels is not None and row >= len(labels):
                raise UsageError(f"There are more inputs than the {len(labels)} labels.")
            if 0 < divided <= row:
                raise UsageError(f"Groups need single inputs, and {name} holds batches.")
            label = label if labels is None else labels[row]
            yield Input(str(row), label, *_content(row, value, options))
        if labels is not None and rows is None and row + 1 < len(labels):
            raise UsageError(f"There are {row + 1} inputs but {len(labels)} labels.")

    return selection.apply(Dataset(name, pick, size, distinct(labels or ()), **details), pick)


def check_all(dataset: Dataset) -> None:
    """Refuse all the rows of an array if one is bad, since they share their preprocessing."""
    for one in dataset.inputs():
        try:
            one.load()
        except InputError as error:
            raise UsageError(f"Input {one.id}: {error.message}") from None


@dataclass(frozen=True)
class Cell:
    """An input in the Hugging Face layout."""

    stored: bytes | Path
    """It is the encoded file, or else its path."""
    suffix: str = ""
    mode: str | None = None
    """This is the mode to which the feature `Image(mode=...)` converts a picture."""

    @classmethod
    def of(cls, value: Any, folder: Path, suffix: str = "", mode: str | None = None) -> "Cell":
        parts = (value.get("bytes"), value.get("path")) if isinstance(value, Mapping) else (value,)
        stored = next((part for part in parts if isinstance(part, bytes | str)), b"")
        return cls(folder / stored if isinstance(stored, str) else stored, suffix, mode)

    def content(self, options: DecodeOptions) -> Content:
        if isinstance(stored := self.stored, Path):
            load, digest = file_content(str(stored), options)
        else:
            load = partial(decode, partial(io.BytesIO, stored), self.suffix, options)
            digest = partial(_digest_bytes, stored)
        if not self.mode:
            return load, digest
        # A picture is taken as RGB anyway, so only another mode makes it different data.
        mark = b"" if self.mode.startswith("RGB") else self.mode.encode()
        return partial(_converted, load, self.mode), lambda: digest() + mark


def _digest_bytes(content: bytes) -> bytes:
    return hashlib.sha256(content).digest()


def _converted(load: Callable[[], Signal], mode: str) -> Signal:
    image = load()
    if not isinstance(image, Image) or image.is_clip:
        return image
    if image.full_scale != 255 and mode.startswith(("I", "F")):
        return image
    if image.full_scale != 255 or mode not in ("1", "L", "LA", "RGB", "RGBA"):
        raise InputError(
            f"The column is declared as Image(mode={mode!r}), which changes this picture's depth "
            "or colour space. Store the converted pictures, or declare no mode."
        )
    pixels = image.pixels[..., 0] if image.shape[2] == 1 else image.pixels
    return from_pil(PIL.Image.fromarray(pixels).convert(mode), None)


def _content(row: int, value: Any, options: DecodeOptions) -> Content:
    if isinstance(value, torch.Tensor):
        value = value.detach().cpu()
        value = (value.half() if value.dtype == torch.bfloat16 else value).numpy()
        if value.ndim == 3 and value.shape[0] in (1, 3):
            value = value.transpose(1, 2, 0)
    match value:
        case np.ndarray():
            # An iterator may fill the same buffer again while this input is still being worked on.
            array = value.copy()
            return partial(from_array, array, options.bits), partial(digest_array, array)
        case Cell():
            return value.content(options)
        case OSError():
            return _unreadable(value)
        case str() | os.PathLike():
            return file_content(os.fspath(value), options)
        case Sound():
            sound = Sound(value.samples.copy(), value.rate, bits=value.bits)
            return sound.checked, lambda: b"%d" % sound.rate + digest_array(sound.samples)
        # `datasets` gives a sound as a dictionary up to its version 3, and then as a decoder.
        case {"array": samples, "sampling_rate": rate}:
            return _content(row, Sound(samples, rate), options)
        case _ if hasattr(value, "get_all_samples"):
            try:
                decoded = value.get_all_samples()
            except RuntimeError as error:
                return _unreadable(error)
            return _content(row, Sound(decoded.data, decoded.sample_rate), options)
        case {"bytes": _, "path": _}:
            return Cell.of(value, Path()).content(options)
        case Video(frames):
            try:
                places = options.frame_places(len(frames)) if len(frames) else []
                used = np.array([np.asarray(frames[place]) for place in places])
            except (TypeError, ValueError) as error:
                raise UsageError(
                    f"Input {row} needs frames of one size ({describe(error)})."
                ) from error
            return partial(from_frames, used, options), partial(digest_array, used)
        case PIL.Image.Image():
            try:
                # The user's loader gives the model this very picture, so EXIF must not turn it.
                image = from_pil(value, options.bits, upright=False)
            except OSError as error:
                return _unreadable(error)
            return lambda: image, partial(digest_array, image.pixels)
    raise UsageError(
        f"Input {row} is a {type(value).__name__}. Give an array, a tensor, a PIL image, a "
        "gammacert.Sound or Video, a path, or a pair of one of these and its label."
    )


def _unreadable(error: Exception) -> Content:
    # The text of such an error often holds the file's whole path.
    return partial(_refuse, getattr(error, "strerror", None) or type(error).__name__), bytes


def _refuse(cause: str) -> NoReturn:
    raise UnreadableError(f"The input cannot be read ({cause}).")
