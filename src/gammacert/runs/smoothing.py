"""The settings that name a smoothed model, in a run and in a checkpoint alike."""

from collections.abc import Mapping
from typing import Any

from gammacert.data.inputs import Dataset
from gammacert.errors import UsageError
from gammacert.options import Request
from gammacert.pipeline.transforms.light import stored_curve
from gammacert.pipeline.transforms.transform import Transform
from gammacert.python_code import is_users_own
from gammacert.theory.distributions import Distribution


def filled(request: Request, stored: Mapping[str, object], *names: str) -> Request:
    """Take those of these options that the user left out from a stored run or a checkpoint."""
    left_out = {name: stored.get(name) for name in names if vars(request)[name] is None}
    for name, value in left_out.items():
        if isinstance(value, str) and is_users_own(value):
            raise UsageError(
                f"The {name} was {value}, and code that a stored file names is never run. "
                f"Give it again with `--{name}`."
            )
    return request.with_(**left_out)


def with_curve(request: Request, dataset: Dataset, *stored: Mapping[str, Any]) -> Request:
    """Take a curve that the user left out from the first checkpoint with one, or from the data."""
    for settings in stored:
        request = filled(request, stored_curve(settings), "curve")
    return filled(request, {"curve": "linear" if dataset.dicom else "camera"}, "curve")


def trained_for(transform: Transform, trained: dict[str, Any]) -> dict[str, Any]:
    """Return a checkpoint's smoothing if it is of this transformation, and else nothing."""
    own = transform.settings()
    key = "transform_code" if "transform_code" in own else "transform"
    return trained if trained.get(key) == own[key] else {}


def check_noise(noise: float | None) -> float | None:
    """A noise of 0 is none."""
    if noise is not None and not 0 <= noise <= 1:
        raise UsageError(
            f"The noise is a standard deviation from 0 to 1, such as 0.25, not {noise}. "
            "Divide one in 8-bit levels by 255."
        )
    return noise or None


def smoothing_settings(
    transform: Transform, distribution: Distribution, noise: float | None
) -> dict[str, Any]:
    if transform.per_channel and noise:
        raise UsageError("Double smoothing takes one factor. Drop `--noise` or `--per-channel`.")
    return transform.settings() | distribution.settings() | {"noise": noise}
