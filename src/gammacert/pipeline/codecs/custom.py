"""A user's own storage: a function that makes a file of one input."""

import hashlib
import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

from gammacert.data.signals import Image, Signal, Sound
from gammacert.errors import InputError, UsageError, describe
from gammacert.pipeline.storage import Storage
from gammacert.python_code import UserCode


@dataclass(frozen=True, kw_only=True)
class CustomStorage(Storage):
    """`function` returns a file's ending and its bytes.

    It takes what Pillow and soundfile do: pixels with their channels last and no axis for grey, or
    float32 (samples, channels) and a rate.
    """

    function: Callable[..., Any] = field(compare=False)
    text: str = field(compare=False)
    fingerprint: str = ""

    lossy, thread_safe = True, False

    @classmethod
    def of(cls, code: UserCode) -> Self:
        """It is recognised by its source and by what it makes of fixed patterns."""
        function, name = code.value, code.name
        if not callable(function):
            raise UsageError(f"{name} must be a function that returns a file's ending and bytes.")
        storage = cls(function=function, text=name)
        if (results := storage._on_patterns()) != storage._on_patterns():
            raise UsageError(f"{name} stores the same input in different ways. Seed its encoder.")
        text = code.file_digest + code.imports_digest + code.source()
        return replace(storage, fingerprint=hashlib.sha256(text.encode() + results).hexdigest())

    def _on_patterns(self) -> bytes:
        """Store fixed patterns and decode them, because a file may hold a time or a number."""
        levels, results = (np.arange(6144) ** 2 // 7).astype(np.uint8), b""
        images: list[Signal] = [
            Image(levels.reshape(shape), 255) for shape in ((32, 64, 3), (2, 32, 32, 3))
        ]
        deep = Image(levels.reshape(64, 96, 1) * np.uint16(257), 65535)
        for pattern in (*images, deep, Sound(levels.astype(np.int16) * 64, 16_000)):
            with suppress(InputError):  # It need not accept every kind of input.
                found = self.decode(*self.encode(pattern), pattern)
                results += (found.samples if isinstance(found, Sound) else found.pixels).tobytes()
        return results

    @property
    def name(self) -> str:
        return self.text

    @property
    def encoder(self) -> str:
        return self.fingerprint

    def describe(self) -> str:
        return f"by {self.name} (which must always store the same input alike)"

    def encode(self, signal: Signal) -> tuple[str, bytes]:
        if isinstance(signal, Sound):
            given: tuple[Any, ...] = signal.samples.T.astype(np.float32), signal.rate
        else:
            given = (np.array(signal.pixels[..., 0] if signal.shape[-1] == 1 else signal.pixels),)
        try:
            file = self.function(*given)
        except Exception as error:
            raise InputError(f"The storage {self.name} failed ({describe(error)}).") from error
        match file:
            case (str(suffix), bytes(content)) if re.fullmatch(r"\.[A-Za-z0-9]{1,8}", suffix):
                return suffix, content
        raise InputError(f'{self.name} must return an ending and bytes, such as (".avif", data).')
