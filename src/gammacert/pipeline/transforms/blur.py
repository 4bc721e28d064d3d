"""Defocus, as a Gaussian blur of the light. Its amount is the deviation in pixels."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from gammacert.opencv import opencv
from gammacert.pipeline.transforms.light import OnLight
from gammacert.theory.axes import Axis

_REACH = 4
"""The kernel ends at so many deviations."""


@dataclass(frozen=True)
class Blur(OnLight):
    """The image is mirrored at its edges. Each frame or slice is blurred on its own."""

    name, axis, in_camera = "blur", Axis(0, "linear", least=0, most=100), True

    def on_light(self, light: Any, amounts: Any) -> Any:
        cv2 = opencv()
        deviation = float(amounts)
        if (side := 2 * int(_REACH * deviation + 0.5) + 1) == 1:
            return light
        pixels = np.ascontiguousarray(light.transpose(1, 2, 0))
        blurred = cv2.GaussianBlur(pixels, (side, side), deviation, borderType=cv2.BORDER_REFLECT)
        return blurred.reshape(pixels.shape).transpose(2, 0, 1)
