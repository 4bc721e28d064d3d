"""An albumentations `Compose` as a model's `prepare` step."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import torch

from gammacert.errors import UsageError
from gammacert.models.model import Model
from gammacert.pipeline.preprocessing import as_picture

_REPEATS = 8
_REMEDY = "Give the `Compose` that you serve with, in which nothing is left to chance."


class _Prepare:
    """Gives the steps an 8-bit array, as from `cv2.imread` but in RGB order."""

    def __init__(self, steps: Any) -> None:
        self._steps, self._repeats = steps, False

    def __call__(self, image: torch.Tensor) -> torch.Tensor:
        found = self._once(image)
        # A step such as RandomCrop always runs, so only its results show that it is random. An
        # image of one colour could hide that.
        if not self._repeats:
            if not all(torch.equal(found, self._once(image)) for _ in range(_REPEATS)):
                raise UsageError(f"It gives different results for one image. {_REMEDY}")
            self._repeats = bool((image != image[:, :1, :1]).any())
        return found

    def _once(self, image: torch.Tensor) -> torch.Tensor:
        found = self._steps(image=np.array(as_picture(image)))["image"]
        if isinstance(found, torch.Tensor):
            return found.float()
        return torch.from_numpy(np.atleast_3d(found).transpose(2, 0, 1).astype(np.float32))


def with_arrays_for_prepare(model: Model) -> Model:
    """Adapt a `prepare` that comes from albumentations, and leave any other as it is."""
    homes = {kind.__module__.partition(".")[0] for kind in type(model.prepare).__mro__}
    if "albumentations" not in homes:
        return model
    for step in _all_steps(model.prepare):
        if 0 < step.p < 1:
            raise UsageError(
                f"In the model's `prepare`, {type(step).__name__} runs only with the probability "
                f"{step.p:g}. {_REMEDY} A step that always runs needs p=1."
            )
    model = replace(model, prepare=_Prepare(model.prepare))
    return model.with_steps(eight_bit=True, assumes_eight_bit=True)


def check_depth(model: Model) -> None:
    """Refuse to promise a full depth that the steps would not get."""
    if isinstance(model.prepare, _Prepare) and not model.preprocess.eight_bit:
        raise UsageError(
            "An albumentations `Compose` is given 8-bit images. Leave out eight_bit = false, or "
            "call it on deeper ones in a `prepare` function of your own."
        )


def _all_steps(step: Any) -> Iterator[Any]:
    yield step
    for inner in getattr(step, "transforms", ()) if step.p else ():
        yield from _all_steps(inner)
