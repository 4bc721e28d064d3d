"""JPEG and WebP, as Pillow writes them when it is given only a quality."""

import io
from dataclasses import dataclass
from typing import Any, ClassVar

import PIL.features
import PIL.Image

from gammacert.data.signals import Image
from gammacert.errors import InputError
from gammacert.pipeline.resizing import as_pictures
from gammacert.pipeline.storage import Storage
from gammacert.theory.axes import Axis


def check_eight_bits(image: Image, name: str, longest_side: int) -> None:
    if image.full_scale != 255:
        depth = f"has {image.full_scale.bit_length()}" if image.integer else "is in floating point"
        raise InputError(
            f"{name} holds 8 bits, and this input {depth}. Give it as uint8, or use "
            "`--store lossless`. With `--stage resized`, the resize must keep 8 bits."
        )
    if max(image.shape[-3:-1]) > longest_side:
        raise InputError(f"{name} holds at most {longest_side:,} pixels a side. Scale it down.")


@dataclass(frozen=True)
class PillowCodec(Storage):
    lossy, medium, axis = True, "image", Axis(None, "whole", least=0, most=100)
    format: ClassVar[str]
    suffix: ClassVar[str]
    longest_side: ClassVar[int]

    def describe(self) -> str:
        return f"as {self.format} of quality {self.qualities} with 4:2:0 chroma (by {self.encoder})"

    def check(self, signal: Any) -> None:
        check_eight_bits(signal, self.format, self.longest_side)

    def encode(self, signal: Any) -> tuple[str, bytes]:
        return self.suffix, self._saved(next(as_pictures(signal.pixels)))

    def reloaded(self, picture: PIL.Image.Image) -> PIL.Image.Image:
        """The picture as `PIL.Image.open` gives it from its file."""
        return PIL.Image.open(io.BytesIO(self._saved(picture)), formats=[self.format])

    def _saved(self, picture: PIL.Image.Image) -> bytes:
        picture.save(file := io.BytesIO(), self.format, quality=self.quality)
        return file.getvalue()


class Jpeg(PillowCodec):
    format, suffix, longest_side = "JPEG", ".jpg", 65_500

    @property
    def encoder(self) -> str:
        turbo = PIL.features.version("libjpeg_turbo")
        library = f"libjpeg-turbo {turbo}" if turbo else f"libjpeg {PIL.features.version('jpg')}"
        return f"Pillow {PIL.__version__} with {library}"

    def reloaded(self, picture: PIL.Image.Image) -> PIL.Image.Image:
        """By the decoder that `PIL.Image.open` would choose, without its parsing of the header."""
        mode = picture.mode
        return PIL.Image.frombytes(mode, picture.size, self._saved(picture), "jpeg", mode, "")


class Webp(PillowCodec):
    format, suffix, longest_side = "WebP", ".webp", 16_383

    @property
    def encoder(self) -> str:
        return f"Pillow {PIL.__version__} with libwebp {PIL.features.version('webp')}"
