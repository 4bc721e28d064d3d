"""Split a transformers image processor into steps that can be batched and overridden."""

import json
import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import PIL.Image
import torch

from gammacert.extras import require
from gammacert.pipeline.preprocessing import Preprocess, as_picture
from gammacert.pipeline.resizing import (
    Geometry,
    Resize,
    Size,
    centre_box,
    check_enlargement,
    resized_size,
    sample_pictures,
)
from gammacert.theory.distributions import Floats

# What a processor may do to the values after resizing. Only some have the last two.
_VALUE_SWITCHES = ("do_rescale", "do_normalize", "do_flip_channel_order", "include_top")
_DEPTH_FAMILIES = ("DPT", "CHMv2", "PromptDepthAnything")


def process(processor: Any, picture: PIL.Image.Image, **switches: bool) -> Any:
    """Return the network's inputs for one picture, each with a batch axis."""
    _check_enlargement(processor, picture.size[::-1])
    if picture.mode == "L":
        switches["do_convert_rgb"] = False
    return processor(picture, return_tensors="pt", **switches)


def _sides(processor: Any, setting: str) -> dict[str, int]:
    return {
        key: side for key, side in dict(getattr(processor, setting, None) or {}).items() if side
    }


def _check_enlargement(processor: Any, source: Size) -> None:
    if "longest_edge" not in (sides := _sides(processor, "size")):
        check_enlargement(source, sides.get("shortest_edge", 0))


def as_steps(processor: Any, channels: int, measure: bool) -> Preprocess | None:
    """Express a processor as a resize, a normalisation and a channel order, or return None.

    The mean and std are those that it declares. If those do not explain its values, `measure`
    allows any others that do, as where it normalises twice.
    """
    switches = {name: False for name in _VALUE_SWITCHES if hasattr(processor, name)}

    def resize(picture: PIL.Image.Image) -> PIL.Image.Image:
        if picture.mode == "F":
            raise ValueError("this processor resizes 8-bit images only")
        picture = picture.convert("RGB" if channels == 3 else "L")
        return as_picture(process(processor, picture, **switches)["pixel_values"][0] / 255)

    order = "bgr" if getattr(processor, "do_flip_channel_order", False) else "rgb"
    normalises = getattr(processor, "do_normalize", False)
    declared = (processor.image_mean, processor.image_std) if normalises else (0.0, 1.0)
    sample = next(sample_pictures(channels))
    try:
        values: torch.Tensor = process(processor, sample)["pixel_values"][0]
        theirs = (values.flip(0) if order == "bgr" else values).permute(1, 2, 0).numpy()
        ours = np.atleast_3d(np.asarray(resize(sample))) / 255
        candidates = [declared, _measured(ours, theirs)] if measure else [declared]
        mean, std = next(
            [tuple(np.atleast_1d(numbers).tolist()) for numbers in (mean, std)]
            for mean, std in candidates
            if np.allclose((ours - mean) / std, theirs, atol=1e-5)
        )
    except (TypeError, ValueError, RuntimeError, StopIteration):
        return None
    text = f"{type(processor).__name__} to {theirs.shape[0]} x {theirs.shape[1]}"
    stored = {"processor": json.loads(processor.to_json_string()), "channels": channels}
    settings = {"transformers": stored | {"kind": type(processor).__name__}}
    resizing = Resize(resize, text, order, settings)
    # A user's subclass might treat sizes that no sample has in a way of its own.
    if type(processor).__module__.startswith("transformers."):
        resizing = resizing.with_checked_rule(partial(_geometry, processor), channels)
    return Preprocess(resizing, True, channels=channels, mean=mean, std=std, channel_order=order)


def _geometry(processor: Any, source: Size) -> Geometry:
    """Work out from its settings what one of the usual processors does to an image."""
    _check_enlargement(processor, source)
    size, crop = _size_and_crop(processor, source)
    resampler = PIL.Image.Resampling(processor.resample).name.lower()
    bases = {kind.__name__ for kind in type(processor).__mro__}
    if not bases & {"TorchvisionBackend", "BaseImageProcessorFast"}:
        return Geometry(size, centre_box(size, crop, lambda room: room // 2), resampler)
    if resampler == "lanczos" and torch.__version__ < "2.12":
        resampler = "bicubic"  # transformers falls back to this where torch has no Lanczos filter.
    return Geometry(size, centre_box(size, crop, lambda room: int(room / 2)), resampler, "torch")


def _size_and_crop(processor: Any, source: Size) -> tuple[Size, Size | None]:
    """Return the size to which a processor resizes an image, and that of its centre crop."""
    family, sides = type(processor).__name__.partition("Image")[0], _sides(processor, "size")
    cropped = _sides(processor, "crop_size") if getattr(processor, "do_center_crop", False) else {}
    crop = (cropped["height"], cropped["width"]) if cropped else None
    if not processor.do_resize:
        return source, crop
    if family == "GLPN":
        return _in_multiples(source, processor.size_divisor, math.floor), crop
    if sides.keys() == {"height", "width"}:
        size = sides["height"], sides["width"]
        return _for_depth(processor, source, size) if family in _DEPTH_FAMILIES else size, crop
    if sides.keys() != {"shortest_edge"}:
        raise ValueError("this kind of size is not imitated")
    side = sides["shortest_edge"]
    match family:
        case "ConvNext" if side >= 384:
            return (side, side), crop
        case "ConvNext":
            return resized_size(source, int(side / processor.crop_pct)), (side, side)
        case "PoolFormer":
            side = int(side / processor.crop_pct)
        case "Levit":
            side = int(256 / 224 * side)
        case "TextNet":
            return _in_multiples(
                resized_size(source, side), processor.size_divisor, math.ceil
            ), crop
    return resized_size(source, side), crop


def _for_depth(processor: Any, source: Size, size: Size) -> Size:
    """Resize as depth models do: to whole patches, and perhaps by the one scale nearest to 1."""
    down, across = size[0] / source[0], size[1] / source[1]
    if processor.keep_aspect_ratio:
        down = across = min(down, across, key=lambda scale: abs(1 - scale))
    return _in_multiples(
        (down * source[0], across * source[1]), processor.ensure_multiple_of, round
    )


def _in_multiples(sides: tuple[float, float], step: int, rounded: Callable[[float], int]) -> Size:
    height, width = (rounded(side / step) * step for side in sides)
    if not height * width:
        raise ValueError("nothing is left of the image")
    return height, width


def processor_resize(stored: dict[str, Any]) -> Resize:
    """Rebuild a resize that `as_steps` made. Only transformers' own processors are built."""
    transformers = require("transformers", "hf")
    kind = getattr(transformers, stored["kind"])
    if not issubclass(kind, transformers.BaseImageProcessor):
        raise TypeError(f"{stored['kind']} is no image processor")
    steps = as_steps(kind.from_dict(stored["processor"]), stored["channels"], measure=True)
    if steps is None or steps.resize is None:
        raise ValueError(f"{stored['kind']} does more than resize and normalise")
    return steps.resize


def _measured(before: Floats, after: Floats) -> tuple[Floats, Floats]:
    """Find the mean and std that take each channel's values from `before` to `after`."""
    std = before.std((0, 1)) / after.std((0, 1), dtype=float)
    mean = before.mean((0, 1)) - std * after.mean((0, 1), dtype=float)
    return mean.round(7), std.round(7)
