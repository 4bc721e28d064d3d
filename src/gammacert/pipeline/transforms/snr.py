"""White noise in a sound, by the signal-to-noise ratio."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from gammacert.pipeline.transforms.transform import Transform
from gammacert.theory.axes import Axis


@dataclass(frozen=True)
class Snr(Transform):
    """Adds Gaussian noise whose power is so many decibels below the whole sound's mean power."""

    name, axis = "snr", Axis(None, "linear", "dB", least=-60, most=200)
    suits_sound, suits_images, draws_noise = True, False, True

    def apply(self, values: Any, factors: Any) -> Any:
        assert self.rng is not None
        deviation = np.sqrt(np.square(values).mean()) * 10 ** (-factors / 20)
        return values + deviation * self.rng.standard_normal(values.shape)
