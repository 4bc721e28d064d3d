"""Load the model and the data that a request names."""

from dataclasses import replace
from typing import Any, cast

from gammacert.criteria.criterion import Criterion
from gammacert.data.columns import NO_GROUPS, NO_LABELS
from gammacert.data.inputs import Dataset
from gammacert.data.loading import load_data
from gammacert.data.signals import FRAMES, DecodeOptions
from gammacert.errors import UsageError
from gammacert.models.loading import load_model
from gammacert.models.model import Model
from gammacert.models.onnx_network import OnnxNetwork
from gammacert.options import Request


def model_of(request: Request) -> Model:
    model = load_model(
        request.model,
        weights=request.weights,
        preprocess=request.preprocess,
        classes=request.classes,
        threshold=request.threshold,
        output=request.output,
    )
    if request.stage == "resized" and model.prepare and model.preprocess.resize is None:
        raise UsageError(
            "`--stage resized` needs a resize that gammacert can see, and `prepare` hides its "
            "steps. Give the resizing with `--preprocess`, or leave out `--stage`."
        )
    if request.precision and isinstance(model.forward, OnnxNetwork):
        raise UsageError("An ONNX file fixes its own precision. Leave out `--precision`.")
    return replace(model, precision=request.precision or model.precision)


def data_for(request: Request, model: Model, criterion: Criterion, seed: int) -> Dataset:
    """Load the data for a model, with its labels in the form that the criterion reads."""
    if criterion.labels is None:
        request = request.with_(labels=None, label_column=NO_LABELS)
    steps = model.preprocess
    options = DecodeOptions(
        request.bits, request.window, steps.frames or FRAMES, steps.resize is None
    )
    findings = tuple(model.classes or ()) if criterion.labels == "findings" else None
    dataset = _loaded(request, seed, options, findings, raw_labels=criterion.labels == "own")
    return dataset if criterion.labels else dataset.without_labels()


def data_of(request: Request, seed: int, frames: int = FRAMES) -> Dataset:
    """Load data that has classes for labels, and no groups. `seed` draws any sample."""
    options = DecodeOptions(request.bits, request.window, frames)
    return _loaded(request.with_(group=NO_GROUPS), seed, options)


def _loaded(
    request: Request,
    seed: int,
    options: DecodeOptions,
    findings: tuple[str, ...] | None = None,
    raw_labels: bool = False,
) -> Dataset:
    return load_data(
        request.data,
        request.labels,
        request.limit,
        options,
        sample=request.sample,
        seed=seed % 2**64,
        input_column=request.input_column,
        label_column=request.label_column,
        group=request.group,
        by=cast(Any, request.by),
        findings=findings,
        uncertain=request.uncertain,
        raw_labels=raw_labels,
    )
