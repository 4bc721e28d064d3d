"""Images and clips that are stored as NumPy arrays."""

import math
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

from gammacert.data.pictures import check_size
from gammacert.data.signals import DecodeOptions, Image
from gammacert.errors import UnreadableError


def read_header(file: IO[bytes]) -> tuple[tuple[int, ...], bool, np.dtype[Any]]:
    """Return the shape of an .npy file, whether it is in column-major order, and its type."""
    npy = np.lib.format
    # Version 3 differs from 2 only in how the names of a record's fields are encoded.
    is_first = npy.read_magic(file) == (1, 0)
    return (npy.read_array_header_1_0 if is_first else npy.read_array_header_2_0)(file)


def read_array(file: IO[bytes], options: DecodeOptions) -> Image:
    """Read an .npy file. NumPy allocates what the header asks for, so that is checked first."""
    shape, _, dtype = read_header(file)
    start, picture = file.tell(), shape[1:] if len(shape) == 4 else shape
    check_size(*sorted([1, 1, *picture])[-2:])
    if not dtype.hasobject and math.prod(shape) * dtype.itemsize > file.seek(0, 2) - start:
        raise UnreadableError(
            f"The file is too short for the shape {shape} that its header gives. Save it again."
        )
    options.check_values(*picture, options.frames if len(shape) == 4 else 1)
    file.seek(0)
    array = np.load(file)
    return from_frames(array, options) if array.ndim == 4 else from_array(array, options.bits)


def from_array(array: NDArray[Any], bits: int | None) -> Image:
    """Take (H, W), (H, W, C) or (C, H, W) as an image. Where both fit, channels come last."""
    if array.ndim == 2:
        array = array[..., None]
    elif array.ndim == 3 and array.shape[2] not in (1, 3) and array.shape[0] in (1, 3):
        array = array.transpose(1, 2, 0)
    return Image.checked(array, bits)


def from_frames(array: NDArray[Any], options: DecodeOptions) -> Image:
    """Take the frames that the model uses from a clip, whose channels are first or last."""
    if array.ndim != 4 or not len(array):
        raise UnreadableError(f"A clip is (frames, C, H, W), not {array.shape}.")
    frames = [from_array(array[place], options.bits) for place in options.frame_places(len(array))]
    return Image(np.stack([frame.pixels for frame in frames]), frames[0].full_scale)
