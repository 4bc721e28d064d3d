"""Saturation: each pixel's distance from the grey of its own luma is multiplied by the factor."""

from dataclasses import dataclass
from typing import Any

from gammacert.pipeline.transforms.linear import LUMA
from gammacert.pipeline.transforms.transform import Transform


@dataclass(frozen=True)
class Saturation(Transform):
    name = "saturation"
    in_camera = needs_colour = True

    def apply(self, values: Any, factors: Any) -> Any:
        grey = sum(plane * (weight / 1000) for plane, weight in zip(values, LUMA, strict=True))
        return (values + (values - grey) * (factors - 1)).clip(0, 1)
