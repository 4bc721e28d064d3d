"""The storage formats by name."""

from collections.abc import Callable

from gammacert.errors import UsageError
from gammacert.pipeline.codecs.custom import CustomStorage
from gammacert.pipeline.codecs.h264 import H264
from gammacert.pipeline.codecs.pictures import Jpeg, Webp
from gammacert.pipeline.codecs.sounds import Mp3, Ogg, Opus
from gammacert.pipeline.storage import Storage
from gammacert.python_code import is_code, load_code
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
        "opus": Opus,
    },
    "FILE.py:NAME",
)


def parse_storage(given: object) -> Storage:
    """Read a name with its setting, `FILE.py:NAME`, or a function that makes a file of an input."""
    if isinstance(given, Storage):
        return given
    if is_code(given):
        return CustomStorage.of(load_code(given))
    text = str(given)
    name, *ends = text.lower().split(":")
    if (axis := getattr(STORAGES[name], "axis", None)) is None:
        if ends:
            raise UsageError(f"The storage format {name} cannot be written as {text!r}.")
        return STORAGES[name]()
    if not ends and not getattr(STORAGES[name], "needs_quality", True):
        return STORAGES[name]()
    if len(ends) not in (1, 2):
        usual = min(max(getattr(STORAGES[name], "usual_quality", 0), axis.least), axis.most)
        example = f"`--store {name}:{usual:g}`"
        raise UsageError(f"{name} takes a quality after a colon, as in {example}, or LO:HI.")
    return STORAGES[name](axis.span(name, [ends[0], ends[-1]]))
