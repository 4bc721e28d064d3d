"""What happens to an input between the transformation and the network."""

import dataclasses
import os
import tomllib
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import PIL.Image

from gammacert.errors import UsageError
from gammacert.transforms.rescale import RESAMPLERS


@dataclass(frozen=True)
class Resize:
    """A model's resizing and cropping, and the words that describe it."""

    apply: Callable[[PIL.Image.Image], PIL.Image.Image]
    text: str


@dataclass(frozen=True)
class Preprocess:
    """The steps in order: round to 8 bits, resize, scale, normalise, reorder.

    `mean` and `std` are in RGB order, and apply after values in [0, 1] are multiplied by `scale`.
    """

    resize: Resize | None = None
    eight_bit: bool = False
    """Whether the model's pipeline starts from 8-bit integers, as PIL's usually does."""
    size: tuple[int, int] | None = None
    """The only height and width that the network takes."""
    channels: int | None = None
    scale: float = 1.0
    mean: tuple[float, ...] = (0.0,)
    std: tuple[float, ...] = (1.0,)
    channel_order: str = "rgb"
    layout: str = "nchw"
    assumes_eight_bit: bool = False
    """Nobody said `eight_bit`, so a deeper input is refused and not rounded."""
    frames: int | None = None
    """How many frames of a clip are used; None for a model of still images."""
    sound: bool = False
    """A sound is mixed down if `channels` is 1, resampled, and cut or padded to `length`."""
    sample_rate: int | None = None
    length: int | None = None

    @property
    def takes_clips(self) -> bool:
        """Otherwise the network takes each frame alone, and their logits are averaged."""
        return "t" in self.layout

    def __str__(self) -> str:
        if self.sound:
            rate = f"{self.sample_rate} Hz" if self.sample_rate else "the file's own rate"
            length = f"cut or padded to {self.length} samples" if self.length else "at full length"
            channels = "mixed to mono" if self.channels == 1 else "with the file's channels"
            return f"sound {channels}, {rate}, {length}, {self.layout.upper()}"
        averaged = "" if self.takes_clips else " with their logits averaged"
        steps = {
            f"{self.frames} evenly spaced frames{averaged}": self.frames,
            {1: "grey", 3: "RGB"}.get(self.channels or 0): self.channels,
            "rounded to 8 bits": self.eight_bit,
            self.resize and self.resize.text: self.resize,
            "{} x {} only".format(*self.size or (0, 0)): self.size and not self.resize,
            f"values in [0, {self.scale:g}]": True,
            f"mean {list(self.mean)}": any(self.mean),
            f"std {list(self.std)}": set(self.std) != {1},
            "BGR": self.channel_order == "bgr",
            self.layout.upper(): True,
        }
        return ", ".join(str(step) for step, used in steps.items() if used)


def resize_and_crop(
    size: int | tuple[int, int] | None, crop: tuple[int, int] | None, resampler: str
) -> Resize:
    """As torchvision's `Resize` and `CenterCrop` treat PIL images. One number is the short side."""

    def apply(picture: PIL.Image.Image) -> PIL.Image.Image:
        if isinstance(size, int):
            width, height = (int(size * side / min(picture.size)) for side in picture.size)
            picture = picture.resize((width, height), RESAMPLERS[resampler])
        elif size is not None:
            picture = picture.resize(size[::-1], RESAMPLERS[resampler])
        if crop is None:
            return picture
        spare = picture.width - crop[1], picture.height - crop[0]
        left, top = (round(room / 2) if room >= 0 else -(-room // 2) for room in spare)
        return picture.crop((left, top, left + crop[1], top + crop[0]))

    steps = [f"{resampler} resize to {size}"] * bool(size) + [f"centre crop to {crop}"] * bool(crop)
    return Resize(apply, ", ".join(steps))


def _is_numbers(value: Any, counts: tuple[int, ...], kind: Any, least: float) -> bool:
    values = value if isinstance(value, list) else [value]
    return len(values) in counts and all(
        isinstance(one, kind) and not isinstance(one, bool) and least < one < 1e5 for one in values
    )


_LAYOUTS = ("nchw", "nhwc", "ntchw", "ncthw", "ncl", "nl")
_SIZE = "a side or [height, width]", lambda value: _is_numbers(value, (1, 2), int, 0)
_KEYS: dict[str, tuple[str, Callable[[Any], bool]]] = {
    "size": _SIZE,
    "crop": _SIZE,
    "resampler": (f"one of {', '.join(RESAMPLERS)}", lambda value: value in list(RESAMPLERS)),
    "eight_bit": ("true or false", lambda value: isinstance(value, bool)),
    "channels": ("1 or 3", lambda value: value in (1, 3)),
    "scale": ("a number above 0", lambda value: _is_numbers([value], (1,), int | float, 0)),
    "mean": ("1 or 3 numbers", lambda value: _is_numbers(value, (1, 3), int | float, -1e5)),
    "std": ("1 or 3 numbers above 0", lambda value: _is_numbers(value, (1, 3), int | float, 0)),
    "channel_order": ("rgb or bgr", lambda value: value in ("rgb", "bgr")),
    "layout": (f"one of {', '.join(_LAYOUTS)}", lambda value: value in _LAYOUTS),
    "frames": ("from 1 to 1024", lambda value: type(value) is int and 0 < value <= 1024),
    "sample_rate": ("in hertz", lambda value: type(value) is int and 1000 <= value <= 10**6),
    "length": ("a number of samples", lambda value: type(value) is int and 0 < value <= 10**8),
    "classes": ("a list of names", lambda value: isinstance(value, list)),
}


def read_settings(source: str | os.PathLike[str] | dict[str, Any]) -> dict[str, Any]:
    """The checked keys of a preprocessing file, or of a dictionary like one."""
    if isinstance(source, dict):
        raw, where = source, "the preprocessing"
    else:
        try:
            raw, where = tomllib.loads(Path(source).read_text(encoding="utf-8-sig")), str(source)
        except (OSError, ValueError) as error:
            raise UsageError(f"{source} cannot be read as UTF-8 TOML: {error}") from error
    settings = {}
    for key, value in raw.items():
        name = key.lower().replace("-", "_").replace(" ", "_")
        value = list(value) if isinstance(value, tuple) else value
        settings[name] = value.lower() if isinstance(value, str) else value
        if name not in _KEYS:
            raise UsageError(f"Unknown key {key!r} in {where}. The keys are {', '.join(_KEYS)}.")
        wanted, is_valid = _KEYS[name]
        if not is_valid(settings[name]):
            raise UsageError(f"{key} in {where} must be {wanted}, not {value!r}.")
    if ("size" in settings) != ("resampler" in settings):
        raise UsageError(
            f"In {where}, give size and resampler together, such as size = 256 and "
            'resampler = "bilinear". A different resampler is a different model.'
        )
    return settings


def overridden(base: Preprocess, settings: dict[str, Any]) -> Preprocess:
    """`base` with what `read_settings` gave. A size or a crop replaces all of its resizing."""
    changes = {
        k: v for k, v in settings.items() if k not in ("size", "crop", "resampler", "classes")
    }
    for key in changes.keys() & {"mean", "std"}:
        changes[key] = tuple(map(float, _listed(changes[key])))
    if settings.keys() & {"size", "crop"}:
        size, crop = (tuple(_listed(settings.get(key, []))) for key in ("size", "crop"))
        changes["resize"] = resize_and_crop(
            size[0] if len(size) == 1 else size or None,
            (crop * 2)[:2] or None,
            settings.get("resampler", ""),
        )
        if not base.eight_bit:
            changes = {"eight_bit": True, "assumes_eight_bit": True} | changes
    if "eight_bit" in settings:
        changes["assumes_eight_bit"] = False
    steps = dataclasses.replace(base, **changes)
    return for_sound(steps) if steps.sample_rate or steps.length or "l" in steps.layout else steps


def for_sound(steps: Preprocess) -> Preprocess:
    """NL has no axis for channels, so it mixes them down."""
    layout = "nl" if steps.layout == "nl" else "ncl"
    channels = 1 if layout == "nl" else steps.channels
    return dataclasses.replace(steps, sound=True, layout=layout, channels=channels)


def _listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]
