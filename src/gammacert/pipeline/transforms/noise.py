"""A sensor's noise. Its amount is the deviation at mid grey, in levels of 255."""

from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtri

from gammacert.errors import UsageError
from gammacert.pipeline.transforms.light import OnLight
from gammacert.pipeline.transforms.transform import Transform
from gammacert.theory.axes import Axis

_LEVELS = Axis(0, "linear", least=0, most=255)
_NUDGE = 1e-6


@dataclass(frozen=True)
class ShotNoise(OnLight):
    """Its variance is in proportion to the light, as that of a count of photons is."""

    name, axis = "noise", _LEVELS
    in_camera = draws_noise = True

    def on_light(self, light: Any, amounts: Any) -> Any:
        if not amounts:
            return light
        below, grey, above = (self.curve.decode(0.5 + step) for step in (-_NUDGE, 0, _NUDGE))
        deviation_at_grey = float(amounts) / 255 * (above - below) / (2 * _NUDGE)
        noisy = np.sqrt(light)
        noisy *= _normal(self.rng, light.shape, deviation_at_grey / grey**0.5)
        noisy += light
        return noisy


@dataclass(frozen=True)
class GaussianNoise(Transform):
    """It is added to the encoded values, and has the same deviation at each of them."""

    name, axis = "noise:gaussian", _LEVELS
    in_camera = draws_noise = True

    def apply(self, values: Any, factors: Any) -> Any:
        return (values + _normal(self.rng, values.shape, float(factors) / 255)).clip(0, 1)


def noise_named(setting: str = "shot") -> Transform:
    if setting not in ("shot", "gaussian"):
        raise UsageError(f"There is no noise:{setting}. Use noise, or noise:gaussian.")
    return ShotNoise() if setting == "shot" else GaussianNoise()


def _normal(
    rng: np.random.Generator | None, shape: tuple[int, ...], deviation: float
) -> NDArray[np.float32]:
    """Draw one of 65,536 equally likely quantiles for each value of an image, channels first.

    That is several times as fast as NumPy's own normal draws. It also rests only on the generator's
    raw bits, which NumPy keeps the same from version to version, so a stored seed stays good.
    """
    assert rng is not None
    channels, height, width = shape
    words = rng.bit_generator.random_raw(-(-(count := channels * height * width) // 4))
    ranks = words.astype("<u8", copy=False).view("<u2")[:count]
    drawn = _quantiles().take(ranks, mode="wrap")
    drawn *= deviation
    return drawn.reshape(height, width, channels).transpose(2, 0, 1)


@cache
def _quantiles() -> NDArray[np.float32]:
    return np.asarray(ndtri((np.arange(2**16) + 0.5) / 2**16), np.float32)
