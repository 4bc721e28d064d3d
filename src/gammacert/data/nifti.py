"""NIfTI files. The third axis of nibabel's array holds the slices, and the first the columns."""

import gzip
import io
import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import IO, Any

import numpy as np
from numpy.lib.recfunctions import structured_to_unstructured
from numpy.typing import NDArray

from gammacert.data.formats import decoding
from gammacert.data.signals import DecodeOptions, Image, Volume, check_voxels
from gammacert.data.windows import Display, UnitScale, Unwindowed, describe_fit, displayed
from gammacert.errors import InputError, UnreadableError
from gammacert.extras import require

_WINDOW_BITS = 16


def read_nifti(
    file: IO[bytes], options: DecodeOptions, open_again: Callable[[], IO[bytes]]
) -> Volume:
    """Read one slice at a time, since scaled values are float64."""
    nifti = _open(file)
    shape, proxy = _shape(nifti), nifti.dataobj
    channels = 3 if proxy.dtype.names else shape[3]
    check_voxels((*shape[:3], channels))
    options.check_values(*shape[:2], channels)
    if options.window is not None and channels == 1:
        display = Display(UnitScale(proxy.slope, proxy.inter), options.window, _WINDOW_BITS)
        displays = (display,) * shape[2]
        levels = displayed(_slices(_unscaled(nifti)), displays)
        volume = Volume.stacked(
            (Image.checked(one, _WINDOW_BITS) for one in levels), shape[2], nifti.affine
        )
        return replace(volume, unwindowed=partial(_read_unwindowed, open_again, displays))
    voxels = proxy.reshape(shape)
    if shape[3] == 3:  # A slice's colours lie far apart, and gzip cannot seek backwards.
        voxels = np.asarray(voxels)
    images = (_as_image(one, voxels, options.bits) for one in _slices(voxels))
    return Volume.stacked(images, shape[2], nifti.affine)


def _shape(nifti: Any) -> tuple[int, ...]:
    """Return the numbers of columns, rows, slices and channels."""
    shape = (*nifti.shape, 1, 1, 1, 1)
    if math.prod(shape[3:]) != shape[4] or shape[4] not in (1, 3):
        raise UnreadableError(
            f"This file has the shape {nifti.shape}, which is not one volume. Several sequences, "
            "modalities or time points of one case are not supported. Only a model that takes "
            "one of them can be tested, on a file that holds that one."
        )
    return (*shape[:3], shape[4])


def _unscaled(nifti: Any) -> Any:
    """Return the stored values, which are read as they are indexed."""
    proxy = nifti.dataobj
    return type(proxy)(proxy.file_like, (_shape(nifti), proxy.dtype, proxy.offset), mmap=False)


def _read_unwindowed(
    open_file: Callable[[], IO[bytes]], displays: tuple[Display, ...]
) -> Unwindowed:
    with decoding(open_file) as file:
        values = np.asarray(_unscaled(_open(file))).transpose(2, 1, 0, 3)
    if values.dtype.kind == "f":
        return Unwindowed(values, displays, None)
    return Unwindowed(values, displays, (np.iinfo(values.dtype).min, np.iinfo(values.dtype).max))


def _open(file: IO[bytes]) -> Any:
    compressed = file.read(2) == b"\x1f\x8b"
    file.seek(0)
    stream = gzip.GzipFile(fileobj=file, mode="rb") if compressed else file
    nibabel, head = require("nibabel", "medical"), stream.read(540)
    stream.seek(0)
    for kind in (nibabel.Nifti1Image, nibabel.Nifti2Image):
        if kind.header_class.may_contain_header(head):
            return kind.from_stream(stream)
    raise UnreadableError("This file lacks the NIfTI header. Export it again.")


def _slices(voxels: Any) -> Iterator[NDArray[Any]]:
    """Give each slice as (rows, columns, channels)."""
    for place in range(voxels.shape[2]):
        values = voxels[:, :, place]
        if values.dtype.names:
            values = structured_to_unstructured(values[..., 0])[..., :3]
        if values.dtype.kind == "c" or np.isnan(values).any():
            raise UnreadableError(
                "The volume holds NaN or complex values. Replace them by real ones."
            )
        yield values.swapaxes(0, 1)


def _as_image(values: NDArray[Any], voxels: Any, bits: int | None) -> Image:
    """Return the image of one slice of `voxels`, without a window."""
    try:
        return Image.checked(values, bits)
    except InputError:
        if values.dtype.kind == "u" and values.itemsize <= 2:
            raise
    ends = [float(end) for one in _slices(voxels) for end in (one.min(), one.max())]
    raise InputError(
        f"Values of type {values.dtype} have no black and white. "
        + describe_fit(min(ends), max(ends))
    )


def encode_nifti(volume: Volume) -> bytes:
    """Return a .nii.gz file. Colour goes on the fifth axis, where NIfTI keeps vectors."""
    voxels = volume.pixels.transpose(2, 1, 0, 3)
    voxels = voxels[..., 0] if volume.shape[-1] == 1 else voxels[:, :, :, None]
    nifti = require("nibabel", "medical").Nifti1Image(voxels, volume.affine)
    with gzip.GzipFile(None, "wb", 1, file := io.BytesIO(), mtime=0) as stream:
        nifti.to_stream(stream)
    return file.getvalue()
