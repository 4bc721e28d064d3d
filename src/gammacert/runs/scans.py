"""What medical scans add to a plan: where gain acts, and a refusal of several sequences."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from itertools import chain
from typing import Literal

from gammacert.data.inputs import Dataset, Input
from gammacert.data.sequences import refuse_sequences
from gammacert.data.signals import Signal, Volume
from gammacert.errors import InputError, UsageError
from gammacert.models.model import Model
from gammacert.models.onnx_network import OnnxNetwork
from gammacert.options import Request
from gammacert.pipeline.media.windowed import scales_signal
from gammacert.pipeline.pipeline import Pipeline, is_windowed
from gammacert.pipeline.preprocessing import read_settings
from gammacert.runs.serving import Certified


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


@contextmanager
def refusing_sequences(
    signal: Signal, dataset: Dataset
) -> Iterator[Callable[[Model, Request], None]]:
    """Blame a failed model check on several sequences, if the volumes' names show them.

    It yields a check that a grey volume is not copied to channels that are meant for sequences.
    """

    def check_channels(model: Model, request: Request) -> None:
        if not isinstance(signal, Volume) or (model.preprocess.channels or 1) <= signal.shape[-1]:
            return
        refuse_sequences(dataset)
        # An ONNX file states its number of channels, but not that they may be equal.
        said = request.preprocess is not None and "channels" in read_settings(request.preprocess)
        is_onnx = isinstance(model.forward, OnnxNetwork)
        if model.preprocess.in_three_dimensions and is_onnx and not said:
            raise UsageError(
                "This 3-D network takes 3 channels, and the volume has one. Several sequences or "
                "modalities of one case are not supported. If the network takes one grey volume "
                "three times, say `channels = 3` in `--preprocess`."
            )

    try:
        yield check_channels
    except UsageError as error:
        if isinstance(signal, Volume):
            refuse_sequences(dataset, f" On one of them alone: {error.message}")
        raise
