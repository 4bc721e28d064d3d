"""The model and the data that a run's options name."""

from dataclasses import replace
from typing import Any

from gammacert.data.columns import NO_GROUPS, NO_LABELS
from gammacert.data.inputs import Dataset
from gammacert.data.loading import load_data
from gammacert.data.signals import FRAMES, Reading
from gammacert.errors import UsageError
from gammacert.models.loading import load_model
from gammacert.models.model import Model
from gammacert.models.onnx_network import OnnxNetwork
from gammacert.runs.options import DataOptions, ModelOptions, NetworkOptions
from gammacert.runs.spec import RunSpec
from gammacert.runs.tasks import has_classes, task_name


def given_model(model: Any, options: NetworkOptions, preprocess: Any) -> Model:
    return load_model(
        model,
        weights=options.weights,
        preprocess=preprocess,
        classes=options.classes,
        threshold=options.threshold,
        output=options.output,
    )


def model_of(options: ModelOptions) -> Model:
    model = given_model(options.model, options, options.preprocess)
    if options.stage == "resized" and model.prepare and model.preprocess.resize is None:
        raise UsageError(
            "--stage resized needs a resize that gammacert can see, and `prepare` hides its "
            "steps. Give the resizing with --preprocess, or leave out --stage."
        )
    if options.precision and isinstance(model.forward, OnnxNetwork):
        raise UsageError("An ONNX file fixes its own precision. Leave out --precision.")
    return replace(model, precision=options.precision or model.precision)


def data_for(spec: RunSpec, model: Model, seed: int, frames: int | None) -> Dataset:
    """With its labels read as the task needs them: as classes, as findings, or not at all."""
    unresized = model.preprocess.resize is None
    if not has_classes(task := task_name(spec.task, model), model):
        unlabelled = spec.with_(labels=None, label_column=NO_LABELS)
        return data_of(unlabelled, seed, frames, unresized=unresized).without_labels()
    findings = tuple(model.classes or ()) if task == "multi-label" else None
    return data_of(spec, seed, frames, findings, unresized)


def data_of(
    options: DataOptions,
    seed: int,
    frames: int | None = None,
    findings: tuple[str, ...] | None = None,
    unresized: bool = False,
) -> Dataset:
    """`seed` draws a sample, and `frames` is how many of a clip's are read.

    With `unresized`, a picture that is too large to run at its own size is not even decoded.
    """
    return load_data(
        options.data,
        options.labels,
        options.limit,
        Reading(options.bits, options.window, frames or FRAMES, unresized),
        sample=options.sample,
        seed=seed % 2**64,
        input_column=options.input_column,
        label_column=options.label_column,
        group=getattr(options, "group", NO_GROUPS),
        findings=findings,
        uncertain=options.uncertain,
    )
