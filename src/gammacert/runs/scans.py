"""What medical scans add to a plan: where gain acts, and whether grey may fill 3 channels."""

from contextlib import suppress
from dataclasses import replace
from itertools import chain
from typing import Literal

from gammacert.data.inputs import Dataset, Input
from gammacert.errors import InputError
from gammacert.models.model import Model
from gammacert.models.onnx_network import OnnxNetwork
from gammacert.options import Request
from gammacert.pipeline.pipeline import Pipeline
from gammacert.pipeline.preprocessing import read_settings
from gammacert.pipeline.sources.windowed import is_windowed, scales_signal
from gammacert.runs.serving import Certified


def may_repeat_grey(model: Model, request: Request) -> bool:
    """An ONNX file states its number of channels, but not that they may be equal."""
    said = request.preprocess is not None and "channels" in read_settings(request.preprocess)
    return said or not isinstance(model.forward, OnnxNetwork)


def place_gain(
    pipeline: Pipeline,
    request: Request,
    certified: Certified | None,
    first: Input | None,
    dataset: Dataset,
) -> tuple[Pipeline, Literal["before the window"] | None]:
    """Return the pipeline with its place for gain, and the setting that records that place."""
    if certified is not None and certified.manifest.settings.gain_acts is None:
        return replace(pipeline, gain_acts="after the window"), None
    if scales_signal(pipeline.transform) and _has_window(first, dataset):
        return pipeline, "before the window"
    # Stored records must not take a meaning that their run does not state.
    return pipeline if request.out is None else replace(pipeline, gain_acts=None), None


def _has_window(first: Input | None, dataset: Dataset) -> bool:
    """Whether any input is read through a window, as far as that can be known before the run."""
    others = dataset.inputs() if dataset.dicom and dataset.repeatable else ()
    for one in chain([first] if first else [], others):
        with suppress(InputError):
            if is_windowed(one.load()):
                return True
    return False
