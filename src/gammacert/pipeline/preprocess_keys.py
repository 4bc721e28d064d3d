"""The keys of a `--preprocess` file, and the values that each takes."""

from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field, ValidationError, field_validator

from gammacert.errors import UsageError
from gammacert.pipeline.array_resizing import OPENCV_RESAMPLERS
from gammacert.pipeline.transforms.rescale import RESAMPLERS

RESIZE_KEYS = ("size", "crop", "resampler", "letterbox", "fill")
"""Together these make one resize, so they are given, stored and replaced together."""
_RESAMPLERS = (*RESAMPLERS, *OPENCV_RESAMPLERS)
_Side = Annotated[int, Field(gt=0, lt=100_000)]
_Sides = _Side | tuple[_Side] | tuple[_Side, _Side]
_Number = Annotated[float, Field(gt=-1e5, lt=1e5)]
_Positive = Annotated[float, Field(gt=0, lt=1e5)]


class PreprocessKeys(BaseModel):
    """Each description completes the sentence "KEY must be ..."."""

    model_config = ConfigDict(strict=True, extra="forbid", allow_inf_nan=False)

    size: _Sides | None = Field(None, description="a side or [height, width]")
    crop: _Sides | None = Field(None, description="a side or [height, width]")
    resampler: str | None = Field(None, description=f"one of {', '.join(_RESAMPLERS)}")
    letterbox: bool | None = Field(None, description="true or false")
    fill: int | None = Field(None, ge=0, le=255, description="a whole level from 0 to 255")
    eight_bit: bool | None = Field(None, description="true or false")
    channels: Literal[1, 3] | None = Field(None, description="1 or 3")
    auto_gamma: bool | None = Field(None, description="true or false")
    standardise: bool | None = Field(None, description="true or false")
    scale: _Positive | None = Field(None, description="a number above 0")
    mean: _Number | tuple[_Number] | tuple[_Number, _Number, _Number] | None = Field(
        None, description="1 or 3 numbers"
    )
    std: _Positive | tuple[_Positive] | tuple[_Positive, _Positive, _Positive] | None = Field(
        None, description="1 or 3 numbers above 0"
    )
    channel_order: Literal["rgb", "bgr"] | None = Field(None, description="rgb or bgr")
    layout: Literal["nchw", "nhwc", "ntchw", "ncthw", "ncdhw", "ncl", "nl"] | None = Field(
        None, description="one of nchw, nhwc, ntchw, ncthw, ncdhw, ncl, nl"
    )
    frames: int | None = Field(None, ge=1, le=1024, description="from 1 to 1024")
    sample_rate: int | None = Field(None, ge=1000, le=10**6, description="in hertz")
    length: int | None = Field(None, ge=1, le=10**8, description="a number of samples")
    classes: tuple[Any, ...] | None = Field(None, description="a list of names")

    @field_validator("resampler")
    @classmethod
    def _is_known(cls, name: str | None) -> str | None:
        if name is not None and name not in _RESAMPLERS:
            raise ValueError(name)
        return name


def checked(raw: dict[str, Any], where: str) -> dict[str, Any]:
    """Return the settings with plain keys and values, whatever their case or spacing was."""
    typed = {str(key).lower().replace("-", "_").replace(" ", "_"): key for key in raw}
    values = {name: _plain(raw[key]) for name, key in typed.items()}
    try:
        PreprocessKeys.model_validate(values)
    except ValidationError as error:
        name, fields = str(error.errors()[0]["loc"][0]), PreprocessKeys.model_fields
        key = typed[name]
        raise UsageError(
            f"{key} in {where} must be {fields[name].description}, not {raw[key]!r}."
            if name in fields
            else f"Unknown key {key!r} in {where}. The keys are {', '.join(fields)}."
        ) from None
    if values.get("layout") == "ncdhw":  # A volume's slices lie where a clip's frames do.
        values["layout"] = "ncthw"
    return {
        name: list(value) if isinstance(value, tuple) else value
        for name, value in values.items()
        if value is not None
    }


def _plain(value: Any) -> Any:
    if isinstance(value, list):
        return tuple(value)
    return value.lower() if isinstance(value, str) else value
