"""DICOM images and volumes, as levels from black at 0 to white at the largest stored value."""

import zlib
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import cache, partial
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

from gammacert.data.formats import MOST_BYTES, decoding
from gammacert.data.pictures import check_size
from gammacert.data.signals import DecodeOptions, Image, Volume, check_voxels
from gammacert.data.windows import Display, UnitScale, Unwindowed, Window, describe_fit, displayed
from gammacert.errors import InputError, UnreadableError
from gammacert.extras import require

_RESCALE = "PixelValueTransformationSequence"
_NEEDED = ("Rows", "Columns", "BitsAllocated", "BitsStored", "PhotometricInterpretation")
_JPEG = "1.2.840.10008.1.2.4."
_CODECS = {
    _JPEG + ending: codec
    for codec, endings in {
        "jpeg8": ("50", "51", "57", "70"),
        "jpegls": ("80", "81"),
        "jpeg2k": ("90", "91", "201", "202", "203"),
    }.items()
    for ending in endings
}


def read_dicom(
    file: IO[bytes], options: DecodeOptions, open_again: Callable[[], IO[bytes]]
) -> Image:
    dataset, frames = _read(file, options)
    count, again = len(frames), None
    if _is_grey(dataset) and (options.window or _needs_window(dataset, count)):
        stored = _unwindowed(dataset, frames, options.window)
        levels = displayed(stored.values, stored.displays, is_ct=dataset.get("Modality") == "CT")
        images = (Image.checked(one, dataset.BitsStored, picture=True) for one in levels)
        again = partial(_read_unwindowed, open_again, options)
    else:
        images = (_as_image(frame, dataset) for frame in frames)
    whole = Volume.stacked(images, count) if count > 1 else list(images).pop()
    return replace(whole, unwindowed=again)


def _read(file: IO[bytes], options: DecodeOptions) -> tuple[Any, NDArray[Any]]:
    """Return the header, and the stored values of each frame."""
    pydicom = require("pydicom", "medical")
    try:
        _check_inflated_size(file, pydicom)
        dataset = pydicom.dcmread(file)
    except pydicom.errors.InvalidDicomError:
        raise UnreadableError("This file lacks the DICOM file header. Export it again.") from None
    count, channels = _checked_frames(dataset), 1 if _is_grey(dataset) else 3
    check_voxels((count, dataset.Rows, dataset.Columns, channels))
    options.check_values(dataset.Rows, dataset.Columns, channels)
    return dataset, _stored(dataset) if count > 1 else _stored(dataset)[None]


def _check_inflated_size(file: IO[bytes], pydicom: Any) -> None:
    """pydicom inflates a deflated file whole, before it shows the size of the image."""
    pydicom.filereader.read_preamble(file, force=False)
    meta = pydicom.filereader.read_dataset(
        file, False, True, stop_when=lambda tag, *_: tag >> 16 != 2
    )
    if meta.get("TransferSyntaxUID") == pydicom.uid.DeflatedExplicitVRLittleEndian:
        inflater, size = zlib.decompressobj(-zlib.MAX_WBITS), 0
        while not inflater.eof and (part := file.read(1 << 12)):
            if (size := size + len(inflater.decompress(part))) > MOST_BYTES:
                raise UnreadableError("Inflated, this is over the limit of 2 GiB. Scale it down.")
    file.seek(0)


def _read_unwindowed(open_file: Callable[[], IO[bytes]], options: DecodeOptions) -> Unwindowed:
    with decoding(open_file) as file:
        return _unwindowed(*_read(file, options), options.window)


def _unwindowed(dataset: Any, frames: NDArray[Any], window: Window | None) -> Unwindowed:
    bits, places = dataset.BitsStored, range(len(frames))
    least = -(2 ** (bits - 1)) if dataset.PixelRepresentation == 1 else 0
    limits = min(least, int(frames.min())), max(least + 2**bits - 1, int(frames.max()))
    rescales = [_rescale(_group(dataset, _RESCALE, place), limits) for place in places]
    displays = tuple(
        Display(rescales[place], found, bits, _inverted(dataset))
        for place in places
        if (found := window or _own_window(dataset, place))
    )
    if len(displays) < len(frames):
        ends = [end for place in places for end in rescales[place].ends(frames[place])]
        raise InputError(
            "Gamma is not defined on values that can be negative, or that each frame scales in its "
            f"own way, and this file has no linear window. {describe_fit(min(ends), max(ends))}"
        )
    return Unwindowed(frames[..., None], displays, limits)


def _rescale(group: Any, limits: tuple[int, int]) -> UnitScale:
    """The cases are those of pydicom's `apply_modality_lut`."""
    if group.get("ModalityLUTSequence"):
        every = np.arange(limits[0], limits[1] + 1)
        table = require("pydicom.pixels", "medical").apply_modality_lut(every, group)
        return UnitScale(intercept=-limits[0], lookup=table.astype(float).tobytes())
    if "RescaleSlope" in group and "RescaleIntercept" in group:
        return UnitScale(float(group.RescaleSlope), float(group.RescaleIntercept))
    return UnitScale()


def _inverted(dataset: Any) -> bool:
    """X-ray files give both marks for one inversion."""
    marks = dataset.PhotometricInterpretation, dataset.get("PresentationLUTShape")
    return "MONOCHROME1" in marks or "INVERSE" in marks


def _is_grey(dataset: Any) -> bool:
    indexed = dataset.PhotometricInterpretation == "PALETTE COLOR"
    return dataset.SamplesPerPixel == 1 and not indexed


def _as_image(pixels: NDArray[Any], dataset: Any) -> Image:
    """Return the image of a frame that needs no window, from its stored values."""
    bits = dataset.BitsStored
    if dataset.PhotometricInterpretation == "PALETTE COLOR":
        pixels, bits = _coloured(pixels, dataset)
    elif pixels.ndim == 2 and _inverted(dataset):
        pixels = 2**bits - 1 - pixels
    if pixels.min() < 0:
        raise UnreadableError("Signed colour has no black. Export the image as unsigned RGB.")
    pixels = np.atleast_3d(pixels.astype(np.uint8 if bits == 8 else np.uint16))
    return Image.checked(pixels, bits, picture=True)


def _checked_frames(dataset: Any) -> int:
    """Return the number of frames, and refuse a file whose header cannot be used."""
    if "FloatPixelData" in dataset or "DoubleFloatPixelData" in dataset:
        raise UnreadableError("This file stores floats, with no full scale. Export it in 16 bits.")
    if not dataset.get("PixelData"):
        raise UnreadableError(
            "This DICOM file holds no image: it is a report, a plan or the like, or is cut short. "
            "Leave it out."
        )
    missing = [name for name in _NEEDED if not dataset.get(name)]
    if missing or not dataset.file_meta.get("TransferSyntaxUID"):
        raise UnreadableError(
            f"This file's header lacks {', '.join(missing) or 'its transfer syntax'}. "
            "Export it again."
        )
    check_size(dataset.Columns, dataset.Rows)
    frames = str(dataset.get("NumberOfFrames") or 1).strip("+ ")
    if not frames.isdigit():
        raise UnreadableError("This file's number of frames is no number. Export it again.")
    if not 8 <= dataset.BitsStored <= 16:
        raise UnreadableError(
            f"This file stores {dataset.BitsStored}-bit values. Export it with 8 to 16 bits."
        )
    return max(int(frames), 1)


def _stored(dataset: Any) -> NDArray[Any]:
    """Return the stored values. pydicom takes a word's lowest bits, whatever HighBit says."""
    bits = dataset.BitsStored
    below = min((dataset.get("HighBit") or 0) + 1, dataset.BitsAllocated) - bits
    if below <= 0:
        return _decoded(dataset)
    words = _decoded(dataset, bits_stored=bits + below)
    if (words % 2**below).any() and words.max() < 2**bits:
        raise UnreadableError(
            f"HighBit is {dataset.HighBit}, but the values lie in the lowest {bits} bits. "
            f"Set it to {bits - 1}."
        )
    return words >> below


def _decoded(dataset: Any, **options: int) -> NDArray[Any]:
    """Decode with pydicom's own plug-ins or, where those are missing or fail, with imagecodecs."""
    pixels, syntax = require("pydicom.pixels", "medical"), dataset.file_meta.TransferSyntaxUID
    options = pixels.as_pixel_options(dataset, allow_excess_frames=False, **options)
    try:
        decoders = [pixels.get_decoder(syntax)]
    except NotImplementedError:
        raise UnreadableError(
            f"The compression {syntax.name} cannot be read. Export the file uncompressed."
        ) from None
    if is_available(syntax):
        decoders.append(_imagecodecs(syntax))
    for decoder in decoders:
        with suppress(RuntimeError, ValueError):
            return decoder.as_array(dataset, **options)[0]
    raise UnreadableError(
        f"The pixels ({syntax.name}) are damaged, cut short or not as the header describes them. "
        "Export the file again, uncompressed."
    )


def is_available(syntax: str) -> bool:
    return syntax in _CODECS


@cache
def _imagecodecs(syntax: str) -> Any:
    """Return a decoder with this module as a plug-in: `is_available` and `decode_frame`."""
    found = require("pydicom.pixels.decoders.base", "medical").Decoder(syntax)
    found.add_plugin("imagecodecs", (__name__, "decode_frame"))
    return found


def decode_frame(stream: bytes, runner: Any) -> bytes:
    codec, options = _CODECS[runner.transfer_syntax], {}
    if codec == "jpeg8" and runner.samples_per_pixel == 3:
        # The header knows the colour space and pydicom converts it, so libjpeg must not.
        options = {"colorspace": "RGB", "outcolorspace": "RGB"}
    pixels = getattr(require("imagecodecs", "medical"), f"{codec}_decode")(stream, **options)
    if pixels.ndim == 3:
        if pixels.shape != (runner.rows, runner.columns, runner.samples_per_pixel):
            pixels = np.moveaxis(pixels, 0, -1)
        runner.set_option("planar_configuration", 0)
    if runner.photometric_interpretation in ("YBR_ICT", "YBR_RCT"):
        runner.set_option("photometric_interpretation", "RGB")
    runner.set_option("bits_allocated", 8 * pixels.itemsize)
    return pixels.tobytes()


def _coloured(indices: NDArray[Any], dataset: Any) -> tuple[NDArray[Any], int]:
    """Return RGB and its depth. The entries decide, as 8 bits are often kept in 16-bit words."""
    every = np.arange(2**16)
    palette = require("pydicom.pixels", "medical").apply_color_lut(every, dataset)[:, :3]
    return palette[indices], 8 if palette.max() < 256 else 16


def _group(dataset: Any, name: str, place: int) -> Any:
    """Return the functional group `name` of an enhanced file, or the top level of any other."""
    own, shared = "PerFrameFunctionalGroupsSequence", "SharedFunctionalGroupsSequence"
    for groups, index in ((dataset.get(own), place), (dataset.get(shared), 0)):
        if groups and groups[index].get(name):
            return groups[index].get(name)[0]
    return dataset


def _needs_window(dataset: Any, count: int) -> bool:
    """Whether values can be negative, or a stored value means something else in each frame.

    Scanners store the same CT as signed values, or as unsigned ones with an intercept.
    """
    groups = [_group(dataset, _RESCALE, place) for place in range(count)]
    scales = {(one.get("RescaleIntercept") or 0, one.get("RescaleSlope") or 1) for one in groups}
    return dataset.PixelRepresentation == 1 or len(scales) > 1 or min(scales)[0] < 0


def _own_window(dataset: Any, place: int) -> Window | None:
    group = _group(dataset, "FrameVOILUTSequence", place)
    centre, width = group.get("WindowCenter"), group.get("WindowWidth")
    linear = group.get("VOILUTFunction", "LINEAR") == "LINEAR"
    if centre is None or width is None or not linear or np.ravel(width)[0] <= 1:
        return None
    return float(np.ravel(centre)[0]), float(np.ravel(width)[0])
