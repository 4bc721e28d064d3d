"""Arrays of pixels and of labels."""

import math
from collections.abc import Iterable, Sequence
from functools import partial
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

from gammacert.data.inputs import Input, Label, digest_array
from gammacert.data.pictures import check_size
from gammacert.data.signals import Image, Reading
from gammacert.errors import InputError, UnreadableError, UsageError


def read_array(file: IO[bytes], reading: Reading) -> Image:
    """An .npy file. NumPy allocates whatever the header asks for, so that is checked first."""
    npy = np.lib.format
    # Version 3 differs from 2 only in how the names of a record's fields are encoded.
    is_first = npy.read_magic(file) == (1, 0)
    shape, _, dtype = (npy.read_array_header_1_0 if is_first else npy.read_array_header_2_0)(file)
    start, picture = file.tell(), shape[1:] if len(shape) == 4 else shape
    check_size(*sorted([1, 1, *picture])[-2:])
    if not dtype.hasobject and math.prod(shape) * dtype.itemsize > file.seek(0, 2) - start:
        raise UnreadableError(
            f"The file is too short for the shape {shape} that its header gives. Save it again."
        )
    reading.check_values(*picture, reading.frames if len(shape) == 4 else 1)
    file.seek(0)
    array = np.load(file)
    return from_frames(array, reading) if array.ndim == 4 else from_array(array, reading.bits)


def from_array(array: NDArray[Any], bits: int | None) -> Image:
    """One image as (H, W), (H, W, C) or (C, H, W). Where both would fit, channels come last."""
    if array.ndim == 2:
        array = array[..., None]
    elif array.ndim == 3 and array.shape[2] not in (1, 3) and array.shape[0] in (1, 3):
        array = array.transpose(1, 2, 0)
    return Image.checked(array, bits)


def from_frames(array: NDArray[Any], reading: Reading) -> Image:
    """The frames that are used, of a clip with its channels first or last."""
    if array.ndim != 4 or not len(array):
        raise UnreadableError(f"A clip is (frames, C, H, W), not {array.shape}.")
    frames = [from_array(array[place], reading.bits) for place in reading.frame_places(len(array))]
    return Image(np.stack([frame.pixels for frame in frames]), frames[0].full_scale)


def array_input(row: int, array: NDArray[Any], label: Label | None, bits: int | None) -> Input:
    return Input(str(row), label, partial(from_array, array, bits), partial(digest_array, array))


def check_all(inputs: Iterable[Input]) -> None:
    """Rows of one array share their preprocessing, so one bad row refuses them all."""
    for one in inputs:
        try:
            one.load()
        except InputError as error:
            raise UsageError(f"Input {one.id}: {error.message}") from None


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
