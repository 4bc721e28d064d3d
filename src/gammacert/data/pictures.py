"""Picture files and PIL images, upright and at their full depth.

Nothing here touches Pillow's global settings, so threads may decode at the same time.
"""

import struct
from contextlib import suppress
from dataclasses import replace
from typing import IO, Any

import numpy as np
import PIL.Image
from numpy.typing import NDArray
from PIL import ImageOps
from PIL.ExifTags import Base as Tag

from gammacert.data.signals import DecodeOptions, Image
from gammacert.errors import UnreadableError
from gammacert.extras import require

MOST_PIXELS = 250_000_000
BITS_KEY = "gammacert-bits"
"""A PNG's text under this key says how many of its 16 bits are in use."""
SEVERAL_FRAMES = "This file has several frames. Save each as its own image."
_FORMATS = ("PNG", "JPEG", "TIFF", "BMP", "WEBP", "AVIF", "GIF", "PPM")
_PREVIEW_OR_MASK = 0b101
_MOST_PAGES = 32


def check_size(width: int, height: int) -> None:
    if width * height > MOST_PIXELS:
        raise UnreadableError(
            f"{width} x {height} pixels is over the limit of {MOST_PIXELS:,}. Scale or tile it."
        )


def read_picture(file: IO[bytes], options: DecodeOptions) -> Image:
    picture, bits = _open(file), options.bits
    if picture.format == "TIFF":
        picture.seek(_main_page(picture))
    check_size(*picture.size)
    is_grey = picture.mode in ("1", "L", "LA") or picture.mode.startswith(("I", "F"))
    options.check_values(*picture.size, 1 if is_grey else 3)
    # A camera's MPO file is a JPEG followed by previews.
    if picture.format not in ("TIFF", "MPO") and getattr(picture, "n_frames", 1) > 1:
        raise UnreadableError(SEVERAL_FRAMES)
    if picture.format == "PPM" and _largest_level(picture) > 255:
        return _read_deep_ppm(file, picture, bits)
    if picture.format == "AVIF" and (depth := _avif_depth(file)) > 8:
        return _read_deep_colour(file, picture, depth)
    if _has_deep_colour(picture):
        return _read_deep_colour(file, picture, bits)
    if picture.format == "TIFF":
        # Pillow applies its own limit of size once more to a TIFF, unless the memory is there.
        size = picture.tag_v2[Tag.ImageWidth], picture.tag_v2[Tag.ImageLength]
        picture.im = PIL.Image.new(picture.mode, size).im
    return from_pil(picture, bits)


def from_pil(picture: PIL.Image.Image, bits: int | None, upright: bool = True) -> Image:
    """Palette and CMYK become RGB, and alpha is dropped, as in `convert("RGB")`.

    `upright` applies the EXIF orientation.
    """
    tags, signed = getattr(picture, "tag_v2", {}), picture.mode == "I" and picture.format != "PPM"
    deep = picture.mode.startswith(("I", "F"))
    # Pillow reads a signed byte as an unsigned one.
    if picture.mode == "L" and 2 in tags.get(Tag.SampleFormat, ()):
        raise UnreadableError("Signed pixels have no black. Save them as unsigned integers.")
    if tags.get(Tag.BitsPerSample) == (12,):
        bits = 12
    bits = int(picture.info.get(BITS_KEY, 0)) or bits
    picture.load()
    if upright and picture.getexif().get(Tag.Orientation, 1) != 1:
        picture = ImageOps.exif_transpose(picture)
    if picture.mode == "P" and "transparency" in picture.info:
        picture = picture.convert("RGBA")  # Going straight to RGB gives the same, with a warning.
    mode = "L" if picture.mode in ("1", "L", "LA") else "RGB"
    picture = picture if deep or picture.mode == mode else picture.convert(mode)
    pixels = np.atleast_3d(np.asarray(picture))
    if picture.mode == "I" and not signed:
        pixels = pixels.astype(np.uint16)
    image = Image.checked(pixels, bits, picture=True)
    # Pillow inverts white-is-zero TIFFs only up to 8 bits.
    if deep and tags.get(Tag.PhotometricInterpretation) == 0:
        return replace(image, pixels=image.full_scale - image.pixels)
    return image


def _open(file: IO[bytes]) -> Any:
    """Open a picture without the limit of `PIL.Image.open`, which large phone cameras exceed."""
    prefix = file.read(16)
    for name in _FORMATS:
        if name not in PIL.Image.OPEN:
            PIL.Image.init()
        factory, accepts = PIL.Image.OPEN[name]
        if accepts and accepts(prefix) is True:
            file.seek(0)
            with suppress(SyntaxError, IndexError, TypeError, struct.error):
                return factory(file, "")
    raise UnreadableError("This is not an image in a known format, or is damaged.")


def _main_page(tiff: Any) -> int:
    """Return the one page that is no preview. A preview is marked, or at most half the size."""
    if tiff.n_frames > _MOST_PAGES:
        raise UnreadableError(SEVERAL_FRAMES)
    sizes = {}
    for page in range(tiff.n_frames):
        tiff.seek(page)
        if tiff.n_frames == 1 or not tiff.tag_v2.get(Tag.NewSubfileType, 0) & _PREVIEW_OR_MASK:
            sizes[page] = np.array([tiff.tag_v2[Tag.ImageWidth], tiff.tag_v2[Tag.ImageLength]])
    largest = np.max(list(sizes.values()), axis=0, initial=0)
    pages = [page for page, size in sizes.items() if (2 * size > largest + 1).any()] or [*sizes]
    if len(pages) != 1:
        raise UnreadableError(SEVERAL_FRAMES)
    return pages[0]


def _largest_level(ppm: Any) -> int:
    arguments = ppm.tile[0].args
    if ppm.mode in ("1", "F"):
        return 1
    if isinstance(arguments, str):
        return 65535 if ppm.mode == "I" else 255
    return arguments[-1]


def _read_deep_ppm(file: IO[bytes], ppm: Any, bits: int | None) -> Image:
    """Read the stored levels, which Pillow stretches to 16 bits in grey and cuts to 8 in colour."""
    largest, shape = _largest_level(ppm), (ppm.height, ppm.width, len(ppm.getbands()))
    file.seek(ppm.tile[0].offset)
    levels: NDArray[Any]
    if ppm.tile[0].codec_name == "ppm_plain":
        levels = np.array(file.read().split(), np.uint16)
    else:
        levels = np.frombuffer(file.read(2 * int(np.prod(shape))), ">u2")
    if levels.size != np.prod(shape) or levels.max() > largest:
        raise UnreadableError("The file's values do not match its header. Copy it again.")
    if largest.bit_count() != largest.bit_length():
        levels, bits = np.rint(levels / largest * 65535), 16
    elif largest < 65535:
        bits = largest.bit_length()
    return Image.checked(levels.astype(np.uint16).reshape(shape), bits, picture=True)


def _avif_depth(file: IO[bytes]) -> int:
    """Read the depth in the first AV1 configuration box, since Pillow always gives 8 bits."""
    file.seek(0)
    box = file.read().partition(b"av1C")[2]
    high_bitdepth, twelve_bit = box[2] & 0x40, box[2] & 0x20
    return 12 if twelve_bit else 10 if high_bitdepth else 8


def _has_deep_colour(picture: Any) -> bool:
    """Whether Pillow would drop the low byte of each value."""
    if picture.mode not in ("RGB", "RGBA", "LA", "CMYK"):
        return False
    if picture.format == "TIFF":
        return max(picture.tag_v2.get(Tag.BitsPerSample, (8,))) > 8
    return picture.format == "PNG" and ";16" in picture.tile[0].args


def _read_deep_colour(file: IO[bytes], picture: Any, bits: int | None) -> Image:
    if picture.mode == "CMYK":
        raise UnreadableError("16-bit CMYK cannot be read. Save it as an RGB TIFF.")
    codecs = require("imagecodecs", "medical")
    orientation = picture.getexif().get(Tag.Orientation, 1)
    file.seek(0)
    if picture.format == "TIFF":
        pixels = codecs.tiff_decode(file.read(), index=picture.tell())
        if picture.tag_v2.get(Tag.PlanarConfiguration) == 2:
            pixels = np.moveaxis(pixels, 0, -1)
    else:
        decode = codecs.png_decode if picture.format == "PNG" else codecs.avif_decode
        pixels = np.atleast_3d(decode(file.read()))
    pixels = pixels[..., : 3 if pixels.shape[2] >= 3 else 1]
    if orientation in (5, 6, 7, 8):
        pixels = pixels.swapaxes(0, 1)
    pixels = pixels[:: -1 if orientation in (3, 4, 7, 8) else 1]
    pixels = pixels[:, :: -1 if orientation in (2, 3, 6, 7) else 1]
    return Image.checked(pixels, int(picture.info.get(BITS_KEY, 0)) or bits, picture=True)
