"""White balance: the scene is lit at a colour temperature, and the camera expects 6500 K."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from gammacert.pipeline.transforms.light import OnLight
from gammacert.theory.axes import Axis
from gammacert.theory.distributions import Floats

_DAYLIGHT = 6500.0
_FROM_XYZ = np.array(
    [(3.2406, -1.5372, -0.4986), (-0.9689, 1.8758, 0.0415), (0.0557, -0.2040, 1.0570)]
)
"""sRGB's primaries."""
_LUMINANCE = np.array([0.2126, 0.7152, 0.0722])
_PLANCKIAN_LOCUS = np.array(
    [
        [(0.860117757, 1.54118254e-4, 1.28641212e-7), (1, 8.42420235e-4, 7.08145163e-7)],
        [(0.317398726, 4.22806245e-5, 4.20481691e-8), (1, -2.89741816e-5, 1.61456053e-7)],
    ]
)
"""Krystek's fit (1985): CIE 1960's u and v, each as a quotient of two quadratics in kelvin."""


@dataclass(frozen=True)
class WhiteBalance(OnLight):
    """Multiplies each channel's light by a gain, such that grey keeps its luminance."""

    name = "white-balance"
    # Below 2000 K a black body leaves sRGB's gamut, and the fit ends at 15000 K.
    axis = Axis(_DAYLIGHT, "reciprocal", "K", least=2000, most=15000)
    in_camera = needs_colour = True

    def on_light(self, light: Any, amounts: Any) -> Any:
        gains = _black_body(float(amounts)) / _black_body(_DAYLIGHT)
        return light * (gains / (_LUMINANCE @ gains)).astype(light.dtype)[:, None, None]


def _black_body(kelvin: float) -> Floats:
    """Return the red, green and blue of its light, at a luminance of 1."""
    u, v = (top / bottom for top, bottom in _PLANCKIAN_LOCUS @ kelvin ** np.arange(3))
    light: Floats = _FROM_XYZ @ np.array([1.5 * u / v, 1, (2 - 0.5 * u) / v - 5])
    return light
