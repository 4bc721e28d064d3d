"""A cell in the Hugging Face layout: an encoded file or its path, or a label."""

import dataclasses
import hashlib
import io
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import Any

import PIL.Image

from gammacert.data.files import decode, file_input
from gammacert.data.inputs import Input, Label
from gammacert.data.pictures import from_pil
from gammacert.data.signals import Image, Reading, Signal
from gammacert.errors import InputError


def cell_content(cell: Any) -> bytes | str:
    """The encoded file, or else its path."""
    parts = (cell.get("bytes"), cell.get("path")) if isinstance(cell, Mapping) else (cell,)
    return next((part for part in parts if isinstance(part, bytes | str)), b"")


def cell_input(
    name: str, label: Label | None, cell: Any, folder: Path, suffix: str, reading: Reading
) -> Input:
    content = cell_content(cell)
    if isinstance(content, str):
        return file_input(name, label, str(folder / content), reading)
    load = partial(decode, partial(io.BytesIO, content), suffix, reading)
    return Input(name, label, load, lambda: hashlib.sha256(content).digest())


def in_mode(one: Input, mode: str) -> Input:
    """As the feature `Image(mode=...)` decodes it."""
    # A picture is taken as RGB anyway, so only another mode makes it different data.
    mark = b"" if mode.startswith("RGB") else mode.encode()
    load = partial(_converted, one.load, mode)
    return dataclasses.replace(one, load=load, digest=lambda: one.digest() + mark)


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
