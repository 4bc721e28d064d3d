"""Playing a sound faster or slower, so that its pitch and its length change together."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from gammacert.extras import require
from gammacert.pipeline.transforms.transform import Transform
from gammacert.theory.axes import Axis


@dataclass(frozen=True)
class Speed(Transform):
    """A factor of 2 halves the length and raises the pitch by an octave. The rate stays."""

    name, axis = "speed", Axis(least=0.1, most=10)
    suits_sound, suits_images, changes_length = True, False, True

    def apply(self, values: Any, factors: Any) -> Any:
        if factors == 1:
            return values
        played = require("soxr", "audio").resample(values.T, float(factors), 1).T
        return played if played.size else np.zeros((len(values), 1))
