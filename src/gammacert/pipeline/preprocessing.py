"""What happens to an input between the transformation and the network."""

import dataclasses
import os
import tomllib
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import PIL.Image
import torch

from gammacert.errors import UsageError
from gammacert.pipeline.array_resizing import (
    OPENCV_RESAMPLERS,
    USUAL_FILL,
    letterbox,
    opencv_resize_and_crop,
)
from gammacert.pipeline.preprocess_keys import RESIZE_KEYS, checked
from gammacert.pipeline.resizing import Resize, resize_and_crop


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
    auto_gamma: bool = False
    """Whether each image gets the gamma that gives it a fixed brightness, after any resizing."""
    standardise: bool = False
    """Whether each input is given a mean of 0 and a variance of 1, just before it is scaled."""
    scale: float = 1.0
    mean: tuple[float, ...] = (0.0,)
    std: tuple[float, ...] = (1.0,)
    channel_order: str = "rgb"
    layout: str = "nchw"
    assumes_eight_bit: bool = False
    """Nobody said `eight_bit`, so a deeper input is refused and not rounded."""
    frames: int | None = None
    """How many frames of a clip are used; None for a model of still images."""
    volume: bool = False
    """Whether an input is a volume, all of whose slices are used."""
    sound: bool = False
    """A sound is mixed down if `channels` is 1, resampled, and cut or padded to `length`."""
    sample_rate: int | None = None
    length: int | None = None
    length_is_the_networks: bool = False
    """The network takes no other length, so its fingerprint already stands for this one."""

    @property
    def takes_clips(self) -> bool:
        """Whether the network takes a whole clip or volume, and not each plane alone."""
        return "t" in self.layout

    @property
    def frames_averaged(self) -> int | None:
        """How many frames go through the network one by one, for each clip."""
        return None if self.takes_clips else self.frames

    @property
    def by_slice(self) -> bool:
        """Whether a volume's slices go through a network of images, a batch of them at a time."""
        return self.volume and not self.takes_clips

    @property
    def spatial_axes(self) -> int:
        """How many axes of an input the network takes at once, besides its channels."""
        return 3 if self.takes_clips else 2

    @property
    def planes_per_input(self) -> int | None:
        """How many planes make one input of a batch, or None if any number may."""
        return None if self.volume and self.takes_clips else self.frames or 1

    @property
    def lowest(self) -> float:
        """Values run from this to 1, before they are scaled."""
        return -1.0 if self.sound else 0.0

    @property
    def grey(self) -> bool:
        return self.channels == 1 and not self.sound

    def as_data(self) -> dict[str, Any]:
        """Return the steps as JSON holds them. A stored run recognises its model by these."""
        unseen = ("assumes_eight_bit", "length_is_the_networks")
        return {name: one for name, one in vars(self).items() if name not in unseen} | {
            "resize": self.resize and self.resize.text,
            "size": self.size and list(self.size),
            "scale": float(f"{self.scale:g}"),
            "mean": list(self.mean) if any(self.mean) else None,
            "std": list(self.std) if set(self.std) != {1} else None,
            "length": None if self.length_is_the_networks else self.length,
        }

    def __str__(self) -> str:
        return self.described(has_prepare=False)

    def described(self, has_prepare: bool) -> str:
        """Return all steps before the network in words, which are only for people to read."""
        own = ", then the model's own `prepare`" if has_prepare else ""
        if self.sound:
            rate = f"{self.sample_rate} Hz" if self.sample_rate else "the file's own rate"
            length = f"cut or padded to {self.length} samples" if self.length else "at full length"
            channels = "mixed to mono" if self.channels == 1 else "with the file's channels"
            length += ", each input standardised" if self.standardise else ""
            return f"sound {channels}, {rate}, {length}, {self.layout.upper()}{own}"
        averaged = "" if self.takes_clips else " with their logits averaged"
        default_order = self.resize.channel_order if self.resize else "rgb"
        order = "BGR" if self.channel_order == "bgr" else "kept as RGB"
        steps = {
            f"{self.frames} evenly spaced frames{averaged}": self.frames,
            "all slices one by one" if self.by_slice else "all slices together": self.volume,
            {1: "grey", 3: "RGB"}.get(self.channels or 0): self.channels,
            "rounded to 8 bits": self.eight_bit,
            self.resize and self.resize.text: self.resize,
            "{} x {} only".format(*self.size or (0, 0)): self.size and not self.resize,
            # Everything from the scale on is applied to what `prepare` returns.
            f"values in [0, {1 if own else self.scale:g}]{own}": True,
            f"times {self.scale:g}": own and self.scale != 1,
            "automatic gamma": self.auto_gamma,
            "each input standardised": self.standardise,
            f"mean {list(self.mean)}": any(self.mean),
            f"std {list(self.std)}": set(self.std) != {1},
            order: self.channel_order != default_order,
            self.layout.upper().replace("T", "D" if self.volume else "T"): True,
        }
        return ", ".join(str(step) for step, used in steps.items() if used)


def as_picture(image: torch.Tensor) -> PIL.Image.Image:
    """Return a grey or RGB (C, H, W) image in [0, 1], rounded to 8 bits."""
    levels = (image * 255).round().clamp(0, 255).byte()
    return PIL.Image.fromarray(levels.permute(1, 2, 0).squeeze(2).cpu().numpy())


def read_settings(source: str | os.PathLike[str] | dict[str, Any]) -> dict[str, Any]:
    """Return the checked keys of a preprocessing file, or of a dictionary like one."""
    if isinstance(source, dict):
        raw, where = source, "the preprocessing"
    else:
        try:
            raw, where = tomllib.loads(Path(source).read_text(encoding="utf-8-sig")), str(source)
        except (OSError, ValueError) as error:
            raise UsageError(f"{source} cannot be read as UTF-8 TOML: {error}") from error
    settings = checked(raw, where)
    if ("size" in settings) != ("resampler" in settings):
        raise UsageError(
            f"In {where}, give size and resampler together, such as size = 256 and "
            'resampler = "bilinear". A different resampler is a different model.'
        )
    if settings.get("letterbox") and ("size" not in settings or "crop" in settings):
        raise UsageError(
            f"In {where}, a letterbox fits the whole image into its size. Give it size and "
            'resampler, such as size = 640 and resampler = "opencv-linear", and no crop.'
        )
    if "fill" in settings and not settings.get("letterbox"):
        raise UsageError(
            f"In {where}, fill is the grey of a letterbox's borders. Add letterbox = true, or "
            "leave fill out."
        )
    return settings


def overridden(base: Preprocess, settings: dict[str, Any]) -> Preprocess:
    """Apply what `read_settings` gave to `base`. A size or a crop replaces all its resizing."""
    changes = {k: v for k, v in settings.items() if k not in (*RESIZE_KEYS, "classes")}
    for key in changes.keys() & {"mean", "std"}:
        changes[key] = tuple(map(float, _listed(changes[key])))
    if settings.keys() & {"size", "crop"}:
        changes["resize"] = _resize(settings)
        if not base.eight_bit:
            changes = {"eight_bit": True, "assumes_eight_bit": True} | changes
    if "eight_bit" in settings:
        changes["assumes_eight_bit"] = False
    if "length" in settings:
        changes["length_is_the_networks"] = False
    steps = dataclasses.replace(base, **changes)
    return for_sound(steps) if steps.sample_rate or steps.length or "l" in steps.layout else steps


def _resize(settings: dict[str, Any]) -> Resize:
    sides, crop = (tuple(_listed(settings.get(key, []))) for key in ("size", "crop"))
    size, resampler = sides[0] if len(sides) == 1 else sides, settings.get("resampler", "")
    if settings.get("letterbox"):
        return letterbox((sides * 2)[:2], resampler, settings.get("fill", USUAL_FILL))
    if resampler in OPENCV_RESAMPLERS:
        return opencv_resize_and_crop(size, (crop * 2)[:2] or None, resampler)
    return resize_and_crop(size or None, (crop * 2)[:2] or None, resampler)


def for_sound(steps: Preprocess) -> Preprocess:
    """Return the steps as those of a sound. The layout NL has no channels, so it mixes down."""
    if steps.auto_gamma:
        raise UsageError("auto_gamma is for images. For sound, `standardise` cancels the volume.")
    layout = "nl" if steps.layout == "nl" else "ncl"
    channels = 1 if layout == "nl" else steps.channels
    return dataclasses.replace(steps, sound=True, layout=layout, channels=channels)


def _listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]
