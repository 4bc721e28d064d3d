"""What the changes that act on light, and not on the encoded values, have in common."""

from abc import abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Self

from gammacert.pipeline.transforms.transform import Transform
from gammacert.theory.tone_curves import CameraCurve, ToneCurve


@dataclass(frozen=True, kw_only=True)
class OnLight(Transform):
    """Decodes the values by its `curve`, changes the light, clips it, and encodes it again."""

    curve: ToneCurve = field(default=CameraCurve())

    @abstractmethod
    def on_light(self, light: Any, amounts: Any) -> Any:
        """Return the changed light, not yet clipped. It must leave its argument as it is."""

    def apply(self, values: Any, factors: Any) -> Any:
        return self.curve.encode(self.on_light(self.curve.decode(values), factors).clip(0, 1))

    def with_curve(self, curve: ToneCurve) -> Self:
        return replace(self, curve=curve)

    def settings(self) -> dict[str, Any]:
        return super().settings() | {"curve": self.curve.name}

    @property
    def image_note(self) -> str:
        return f"Changes of the light take the values as {self.curve.words}."


def stored_curve(settings: Mapping[str, Any]) -> dict[str, str]:
    """Return the curve of a stored run or checkpoint as a setting, if it has one.

    Versions up to 0.2.0 recorded none, and their exposure was sRGB's.
    """
    exposes = "exposure" in str(settings.get("transform")).split(" then ")
    curve = settings.get("curve") or ("srgb" if exposes else None)
    return {"curve": curve} if curve else {}
