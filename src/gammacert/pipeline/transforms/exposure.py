"""Exposure: gain in linear light. A factor of 2 is one stop."""

from dataclasses import dataclass
from typing import Any

from gammacert.pipeline.queries import InputInfo
from gammacert.pipeline.transforms.light import OnLight
from gammacert.pipeline.transforms.precision import LEAST_FACTOR
from gammacert.pipeline.transforms.transform import Scaling
from gammacert.theory.conversion import ExposureEnvelope
from gammacert.theory.distributions import Floats
from gammacert.theory.intervals import Interval
from gammacert.theory.quantisation import ExposureTables


@dataclass(frozen=True)
class Exposure(OnLight, Scaling):
    name = "exposure"
    default_upper = 1.35

    @property
    def image_note(self) -> str:
        words = self.curve.words
        return f"Exposure takes the values as {words}, and scales the light that they encode."

    def on_light(self, light: Any, amounts: Any) -> Any:
        return light * amounts

    def info(self, values: Floats, lowest: int) -> InputInfo:
        brightest = max(float(self.curve.decode(values.max())), 1e-300)
        # The margin covers the rounding of the curve.
        return self._composing(LEAST_FACTOR, (1 - 1e-12) / brightest)

    def staircase(self, info: InputInfo, rounding: str) -> ExposureTables:
        held = info.integers()
        rule = self._rule(rounding, held.full_scale)
        return ExposureTables(held.levels, rule, held.full_scale, self.curve)

    def envelope(self, info: InputInfo, span: Interval, rounding: str) -> ExposureEnvelope:
        held = info.integers()
        values, slip = int(held.counts.sum()), self._slip(rounding) / held.full_scale
        betas = (1.0 if self.covers_clipping else 0.0), self._largest_beta
        return ExposureEnvelope(values, slip, span, self.curve, *betas)
