"""The transformations by name."""

import re
from collections.abc import Callable
from typing import Any

from gammacert.errors import UsageError
from gammacert.pipeline.transforms.blur import Blur
from gammacert.pipeline.transforms.brightness import Brightness
from gammacert.pipeline.transforms.custom import CustomTransform
from gammacert.pipeline.transforms.exposure import Exposure
from gammacert.pipeline.transforms.gamma import Gamma
from gammacert.pipeline.transforms.linear import Linear
from gammacert.pipeline.transforms.noise import noise_named
from gammacert.pipeline.transforms.rescale import Rescale
from gammacert.pipeline.transforms.saturation import Saturation
from gammacert.pipeline.transforms.snr import Snr
from gammacert.pipeline.transforms.speed import Speed
from gammacert.pipeline.transforms.transform import Transform
from gammacert.pipeline.transforms.white_balance import WhiteBalance
from gammacert.python_code import is_code, load_code
from gammacert.registry import Registry, build

TRANSFORMS: Registry[Callable[..., Transform]] = Registry(
    "transformation",
    {
        "gamma": Gamma,
        "exposure": Exposure,
        "white-balance": WhiteBalance,
        "blur": Blur,
        "noise": noise_named,
        "brightness": Brightness,
        "saturation": Saturation,
        "gain": Linear.gain,
        "volume": Linear.gain,
        "contrast": Linear.contrast,
        "rescale": Rescale.named,
        "speed": Speed,
        "snr": Snr,
    },
    "FILE.py:NAME",
)


def parse_transform(given: Any, per_channel: bool | None = None) -> Transform:
    """A name with its setting, `FILE.py:NAME`, or a function of an input and a factor."""
    found = given if isinstance(given, Transform) else _built(given)
    return found.for_each_channel() if per_channel else found


def _built(given: Any) -> Transform:
    if is_code(given):
        return CustomTransform.of(load_code(given))
    text = str(given)
    if sum(word in TRANSFORMS for word in re.split(r"\W+", text.lower())) > 1:
        raise UsageError(
            "Two transformations do not compose factor by factor: gamma g after a gain a is a "
            "gain of a^g after gamma g. For both at once, use `audit` with `--vary`."
        )
    return build(TRANSFORMS, text)
