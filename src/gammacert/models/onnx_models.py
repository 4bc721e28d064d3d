"""Load an .onnx file. Its input's shape and type give the layout, the size and the scale."""

import glob
import hashlib
import math
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from gammacert.errors import UsageError, describe
from gammacert.models.description import as_described, description_in
from gammacert.models.model import Model
from gammacert.models.onnx_graph import external_files, has_quantised_nodes, read_graph, task_of
from gammacert.models.onnx_network import (
    CUDA,
    OnnxNetwork,
    has_channels_last,
    is_flat,
    onnx_runtime,
)
from gammacert.pipeline.preprocessing import Preprocess, for_sound

_MOST_SOUND_CHANNELS = 8
_MOST_FLAT_PIXELS = 64 * 64
"""Longer flat inputs are taken for sounds, many of whose usual lengths are squares too."""
_FEWEST_LEVELS = 100
"""Normalised values span about 5 whole numbers, and an image's own span 256."""


def load_onnx(path: Path, settings: dict[str, Any], output: str | int | None) -> Model:
    """Load a file. The user's preprocessing `settings` decide where the shape leaves a doubt."""
    network = OnnxNetwork(path, output=output)
    graph = read_graph(path)
    source = _digest(path, external_files(graph))
    if len(network.outputs) > 1 and network.output != "logits":
        source += f" output {network.output}"
    exported = description_in({entry.key: entry.value for entry in graph.metadata_props}, path)
    model = Model(
        network,
        preprocess=_steps(network, exported.get("preprocess", {}) | settings),
        source=source,
        fixed_batch=network.shape[0] or 1,
        task=task_of(graph, network.output, network.output_shape),
        quantised=has_quantised_nodes(graph),
        movable=CUDA in onnx_runtime().get_available_providers(),
        rewritable=True,
        layout_known=True,
    )
    return as_described(model, exported, path)


def _digest(path: Path, external: list[str]) -> str:
    # Stored runs also count these files where the graph makes no use of them.
    beside = path.parent.glob(f"{glob.escape(path.name)}[._]data")
    digest = hashlib.sha256()
    for part in [path, *sorted({*beside, *(path.parent / name for name in external)})]:
        try:
            with part.open("rb") as file:
                digest.update(hashlib.file_digest(file, "sha256").digest())
        except OSError as error:
            raise UsageError(f"{path} needs {part} beside it ({describe(error)}).") from error
    return digest.hexdigest()


def _steps(network: OnnxNetwork, settings: dict[str, Any]) -> Preprocess:
    sides, kind = network.shape[1:], network.kind
    if len(sides) <= 2 and not _takes_images(sides, settings):
        return replace(_sound_steps(sides), scale=32768.0 if kind == np.int16 else 1.0)
    if is_flat(sides):
        steps = Preprocess(channels=_flat_channels(sides))
    elif len(sides) == 2:
        steps = _image_steps([1, *sides])
    elif len(sides) == 3:
        steps = _image_steps(sides)
    else:
        steps = _clip_steps(sides, settings.get("layout"))
    scale = float(np.iinfo(kind).max) if kind.kind == "u" else 1.0
    return replace(steps, eight_bit=kind == np.uint8, scale=scale)


def _takes_images(sides: list[int | None], settings: dict[str, Any]) -> bool:
    """Whether an input of one or two axes is an image, and not a sound."""
    if settings.keys() & {"sample_rate", "length"} or settings.get("layout") in ("nl", "ncl"):
        return False
    if settings.keys() & {"layout", "size", "crop"}:
        return True
    if is_flat(sides):
        return _flat_channels(sides) == 1 and (_length(sides) or 0) <= _MOST_FLAT_PIXELS
    return all(side and side > _MOST_SOUND_CHANNELS for side in sides)


def _length(sides: list[int | None]) -> int | None:
    return next(side for side in sides if side != 1) if is_flat(sides) else sides[-1]


def _flat_channels(sides: list[int | None]) -> int | None:
    """Return the channels of the square image that has as many values as a flat input, if any."""
    length = _length(sides) or 0
    fitting = (count for count in (1, 3) if count * math.isqrt(length // count) ** 2 == length)
    return next(fitting, None) if length else None


def _sound_steps(sides: list[int | None]) -> Preprocess:
    steps = Preprocess(
        channels=1 if sides[0] == 1 else None,
        layout="nl" if is_flat(sides) and sides[0] != 1 else "ncl",
        length=_length(sides),
        length_is_the_networks=True,
    )
    return for_sound(steps)


def _image_steps(sides: list[int | None]) -> Preprocess:
    last = has_channels_last(sides)
    channels, height, width = (sides[2], *sides[:2]) if last else sides
    return Preprocess(
        size=(height, width) if height and width else None,
        channels=channels if channels in (1, 3) else None,
        layout="nhwc" if last else "nchw",
    )


def _clip_steps(sides: list[int | None], layout: str | None) -> Preprocess:
    if has_channels_last(sides):
        if layout == "ncthw":
            raise UsageError(f"The ONNX input {sides} has its channels last. Leave out layout.")
        # The network moves the channels to the end itself.
        return replace(_image_steps(sides[1:]), frames=sides[0], layout="ntchw")
    if layout not in ("ntchw", "ncthw"):
        if (sides[0] in (1, 3)) == (sides[1] in (1, 3)):
            raise UsageError(
                f"The ONNX input {sides} does not show which axis holds the frames. Say "
                'layout = "ntchw" or "ncthw" with `--preprocess`.'
            )
        layout = "ncthw" if sides[0] in (1, 3) else "ntchw"
    frames, channels = sides[:2] if layout == "ntchw" else sides[1::-1]
    return replace(_image_steps([channels, *sides[2:]]), frames=frames, layout=layout)


def check_whole_numbers(network: OnnxNetwork, steps: Preprocess) -> None:
    """Refuse preprocessing whose values an input of whole numbers cannot hold."""
    if network.kind.kind not in "iu":
        return
    ends = np.array([[steps.lowest], [1.0]]) * steps.scale
    low, high = (ends - steps.mean) / steps.std
    limits = np.iinfo(network.kind)
    # A sound's full scale is one above the largest sample.
    overflows = low.min() < limits.min - 0.5 or high.max() > limits.max + 1
    if overflows or (high - low).min() < _FEWEST_LEVELS:
        raise UsageError(
            f"The ONNX model takes {network.kind} whole numbers, and this preprocessing gives "
            f"values from {low.min():.3g} to {high.max():.3g}. Such a model normalises for itself: "
            "with `--preprocess` give the `scale` of its input, such as 255, and no mean or std."
        )
