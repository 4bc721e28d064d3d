"""A transformers image processor, as steps that can be run on whole batches and overridden."""

import json
from typing import Any

import numpy as np
import PIL.Image
import torch

from gammacert.extras import require
from gammacert.pipeline.preprocessing import Preprocess, as_picture
from gammacert.pipeline.resizing import Resize, check_enlargement

# What a processor may do to the values after resizing. Only some have the last two.
_VALUE_SWITCHES = ("do_rescale", "do_normalize", "do_flip_channel_order", "include_top")


def process(processor: Any, picture: PIL.Image.Image, **switches: bool) -> Any:
    """The network's inputs for one picture, each with a batch axis."""
    size = dict(getattr(processor, "size", None) or {})
    if size.get("shortest_edge") and not size.get("longest_edge"):
        check_enlargement(picture, size["shortest_edge"])
    if picture.mode == "L":
        switches["do_convert_rgb"] = False
    return processor(picture, return_tensors="pt", **switches)


def sample_picture(channels: int) -> PIL.Image.Image:
    levels = np.random.default_rng(0).integers(0, 256, (90, 130, 3), np.uint8)
    return PIL.Image.fromarray(levels if channels == 3 else levels[..., 0])


def as_steps(processor: Any, channels: int, measure: bool) -> Preprocess | None:
    """The processor as a resize, a normalisation and a channel order; None if it does more.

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
    sample = sample_picture(channels)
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
    return Preprocess(
        Resize(resize, text, order, {"transformers": stored | {"kind": type(processor).__name__}}),
        True,
        channels=channels,
        mean=mean,
        std=std,
        channel_order=order,
    )


def processor_resize(stored: dict[str, Any]) -> Resize:
    """From the settings that `as_steps` gave it. Only transformers' own processors are built."""
    transformers = require("transformers", "hf")
    kind = getattr(transformers, stored["kind"])
    if not issubclass(kind, transformers.BaseImageProcessor):
        raise TypeError(f"{stored['kind']} is no image processor")
    steps = as_steps(kind.from_dict(stored["processor"]), stored["channels"], measure=True)
    if steps is None or steps.resize is None:
        raise ValueError(f"{stored['kind']} does more than resize and normalise")
    return steps.resize


def _measured(before: Any, after: Any) -> tuple[Any, Any]:
    """The mean and std that take each channel's values from `before` to `after`."""
    std = before.std((0, 1)) / after.std((0, 1), dtype=float)
    mean = before.mean((0, 1)) - std * after.mean((0, 1), dtype=float)
    return mean.round(7), std.round(7)
