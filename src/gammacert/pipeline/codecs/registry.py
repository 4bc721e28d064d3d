"""The storage formats by name."""

from collections.abc import Callable
from typing import Any

from gammacert.errors import UsageError
from gammacert.pipeline.codecs.custom import CustomStorage
from gammacert.pipeline.codecs.h264 import H264
from gammacert.pipeline.codecs.pictures import Jpeg, Webp
from gammacert.pipeline.codecs.sounds import Mp3, Ogg
from gammacert.pipeline.storage import Storage
from gammacert.python_code import imports_digest, load_object
from gammacert.registry import Registry

STORAGES: Registry[Callable[..., Storage]] = Registry(
    "storage format",
    {
        "lossless": Storage,
        "jpeg": Jpeg,
        "webp": Webp,
        "h264": H264,
        "mp3": Mp3,
        "ogg": Ogg,
    },
    "FILE.py:NAME",
)


def parse_storage(given: Any) -> Storage:
    """A name with its setting, `FILE.py:NAME`, or a function that makes a file of an input."""
    if isinstance(given, Storage):
        return given
    if callable(given):
        return CustomStorage.of(given, f"custom:{getattr(given, '__name__', type(given).__name__)}")
    if ".py:" in (text := str(given)).lower():
        function, digest = load_object(text)
        return CustomStorage.of(function, text, digest + (imports_digest(text) or ""))
    name, *ends = text.lower().split(":")
    if (axis := getattr(STORAGES[name], "axis", None)) is None:
        if ends:
            raise UsageError(f"The storage format {name} cannot be written as {text!r}.")
        return STORAGES[name]()
    if len(ends) not in (1, 2):
        example = f"`--store {name}:{(axis.least + 3 * axis.most) // 4:g}`"
        raise UsageError(f"{name} takes a quality after a colon, as in {example}, or LO:HI.")
    return STORAGES[name](axis.span(name, [ends[0], ends[-1]]))
