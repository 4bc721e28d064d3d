"""Exposure: gain in linear light, for values encoded as sRGB. A factor of 2 is one stop."""

from dataclasses import dataclass
from typing import Any

from gammacert.pipeline.queries import InputInfo
from gammacert.pipeline.transforms.precision import LEAST_FACTOR
from gammacert.pipeline.transforms.transform import Scaling
from gammacert.theory import srgb
from gammacert.theory.conversion import ExposureEnvelope
from gammacert.theory.distributions import Floats
from gammacert.theory.intervals import Interval
from gammacert.theory.quantisation import ExposureTables


@dataclass(frozen=True)
class Exposure(Scaling):
    name = "exposure"
    default_upper = 1.35
    image_note = "Exposure takes the values as sRGB, and scales the light that they encode."

    def apply(self, values: Any, factors: Any) -> Any:
        return srgb.encode((srgb.decode(values) * factors).clip(0, 1))

    def info(self, values: Floats, lowest: int) -> InputInfo:
        brightest = max(float(srgb.decode(values.max())), 1e-300)
        # The margin covers the rounding of the curve.
        return self._composing(LEAST_FACTOR, (1 - 1e-12) / brightest)

    def staircase(self, info: InputInfo, rounding: str) -> ExposureTables:
        held = info.integers()
        return ExposureTables(held.levels, self._rule(rounding, held.full_scale), held.full_scale)

    def envelope(self, info: InputInfo, span: Interval, rounding: str) -> ExposureEnvelope:
        held = info.integers()
        values, slip = int(held.counts.sum()), self._slip(rounding) / held.full_scale
        return ExposureEnvelope(values, slip, span, largest_beta=self._largest_beta)
