"""Brightness: a share of full scale is added to each value, as an editor's slider does."""

from dataclasses import dataclass
from typing import Any

from gammacert.pipeline.transforms.transform import Pointwise
from gammacert.theory.axes import Axis


@dataclass(frozen=True)
class Brightness(Pointwise):
    name, axis = "brightness", Axis(0, "linear", least=-1, most=1)

    def apply(self, values: Any, factors: Any) -> Any:
        return (values + factors).clip(0, 1)
