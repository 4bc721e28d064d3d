"""Choose the adapter for what a user calls their model."""

import copy
import inspect
import math
import os
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch

from gammacert.errors import UsageError, describe
from gammacert.keywords import public
from gammacert.models.albumentations import check_depth, with_arrays_for_prepare
from gammacert.models.checkpoint import read_checkpoint
from gammacert.models.description import as_described, description_in
from gammacert.models.hugging_face import from_transformers, is_from_transformers, load_hugging_face
from gammacert.models.model import Model, has_parameters, holders
from gammacert.models.onnx_models import check_whole_numbers, load_onnx
from gammacert.models.onnx_network import OnnxNetwork
from gammacert.models.outputs import Wrapper, chosen_output, with_output
from gammacert.models.quantised import is_quantised
from gammacert.models.timm_models import load_timm
from gammacert.models.torchvision_models import (
    load_torchvision,
    with_pictures_for_prepare,
    with_torchvision_task,
)
from gammacert.models.weights import fill, head_of, read_metadata, read_weights, replace_head
from gammacert.pipeline.preprocessing import overridden, read_settings
from gammacert.python_code import is_code, load_code


@public
def load_model(
    model: Any,
    *,
    weights: str | os.PathLike[str] | None = None,
    preprocess: str | os.PathLike[str] | dict[str, Any] | None = None,
    classes: Sequence[str] | None = None,
    threshold: float | Sequence[float] | None = None,
    output: str | int | None = None,
) -> Model:
    """Load a `Model` from a name or path, a torch module or a function. Options override its own.

    Args:
        model: Any MODEL of docs/models.md, or the object itself.
        weights: A state dict's file, or a checkpoint of `train`, for a torch model. A module
            that is given as an object is copied first.
        preprocess: A TOML file of preprocessing steps, or a dictionary of its keys.
        classes: The name of each output, in order.
        threshold: Above this, a single output is class 1, a finding is present or a pixel is
            marked. A multi-label model may have one for each output.
        output: The name or position of the class scores among several outputs.

    Returns:
        The model with its preprocessing and class names, to pass to any verb.

    Raises:
        UsageError: If it cannot be loaded, or the options do not fit it.

    >>> load_model(torch.nn.Flatten(), classes=["cat", "dog"]).classes
    ['cat', 'dog']
    """
    settings = {} if preprocess is None else read_settings(preprocess)
    path = None if weights is None else Path(weights)
    if isinstance(model, str | os.PathLike):
        found = replace(_from_text(os.fspath(model), path, settings, output), name=os.fspath(model))
    else:
        found = _from_object(model, settings)
        found = found if path is None else _with_weights(copied(found), path)
    if path is not None:
        trained = description_in(read_metadata(path), path)
        found = as_described(found, trained, path)
        if output is None and chosen_output(found) is None:
            output = trained.get("output")
    if settings or output is not None or threshold is not None:
        found = replace(found, recipe=None)  # It would build the model without these.
    steps = overridden(found.preprocess, settings)
    check_depth(replace(found, preprocess=steps))
    if steps.channels == 1 and max(len(steps.mean), len(steps.std)) > 1:
        raise UsageError("A grey model needs one mean and one std. Give them with `--preprocess`.")
    if isinstance(found.forward, OnnxNetwork):
        check_whole_numbers(found.forward, steps)
        if output is not None and not found.forward.returns(output):
            raise UsageError("This ONNX model has its output. Give the file's path with `output`.")
    elif output is not None:
        found = with_output(found, output)
    if names := settings.get("classes") if classes is None else classes:
        names = names.split(",") if isinstance(names, str) else names
        found = replace(found, classes=[str(name).strip() for name in names], aliases=())
    threshold = found.threshold if threshold is None else threshold
    return replace(found, preprocess=steps, threshold=_checked_threshold(threshold))


def _checked_threshold(threshold: Any) -> float | list[float] | None:
    if threshold is None:
        return None
    with suppress(TypeError, ValueError):
        given = threshold.tolist() if hasattr(threshold, "tolist") else threshold
        parts = given.split(",") if isinstance(given, str) else given
        values = [float(one) for one in (parts if isinstance(parts, Sequence) else [parts])]
        if values and all(map(math.isfinite, values)):
            return values if len(values) > 1 else values[0]
    raise UsageError(
        f"The threshold must be a finite number, or one for each output, not {threshold!r}."
    )


def copied(model: Model) -> Model:
    """Give the model a module of its own, so that the caller's stays as it is."""
    if not isinstance(model.forward, torch.nn.Module):
        return model
    try:
        return replace(model, forward=_independent_copy(model.forward))
    except Exception as error:  # A module can hold anything.
        raise UsageError(
            f"{model.name} cannot be copied ({describe(error)}), and your own module is never "
            "changed. Make it work with copy.deepcopy."
        ) from error


def _independent_copy(module: torch.nn.Module) -> torch.nn.Module:
    """Copy a module, but refuse one with a function that would still run the original's layers."""
    parts = {id(part) for part in (*module.modules(), *module.parameters(), *module.buffers())}
    for layer in (duplicate := copy.deepcopy(module)).modules():
        for name, value in vars(layer).items():
            if inspect.isfunction(value) and parts & set(map(id, holders(value))):
                raise TypeError(f"the function `{name}` holds on to the original; make it a method")
    return duplicate


def _with_weights(model: Model, weights: Path | None) -> Model:
    if weights is None:
        return model
    network = model.forward.network if isinstance(model.forward, Wrapper) else model.forward
    if not isinstance(network, torch.nn.Module):
        raise UsageError("`--weights` goes with a torch module. Any other model brings its own.")
    tensors, head = read_weights(weights, network)[0], f"{head_of(network)}.weight"
    # A library's network may have been given a head for other classes.
    if model.movable and head in tensors and len(tensors[head]) != len(network.get_parameter(head)):
        replace_head(network, len(tensors[head]))
        model = replace(model, classes=None, aliases=(), recipe=None)
    fill(network, tensors, weights)
    return model


def _from_text(
    spec: str, weights: Path | None, settings: dict[str, Any], output: str | int | None
) -> Model:
    path, (library, _, name) = Path(spec), spec.partition(":")
    if library == "timm" and name:
        return load_timm(name, weights, settings).as_built_here()
    if library == "torchvision" and name:
        return with_torchvision_task(load_torchvision(name, weights))
    if library != "hf" and ":" in spec and spec.rpartition(":")[2].isidentifier():
        return _from_code(spec, weights, settings)
    if path.suffix.lower() == ".onnx":
        return _with_weights(load_onnx(path, settings, output), weights)
    if (library == "hf" and name) or os.path.isfile(path / "preprocessor_config.json"):
        found = load_hugging_face(spec.removeprefix("hf:"), settings)
        return _with_weights(_from_object(found, settings), weights)
    if path.suffix.lower() == ".safetensors":
        return _with_weights(read_checkpoint(path).as_built_here(), weights)
    raise UsageError(
        f"{spec} is not a known kind of model. Give timm:NAME or torchvision:NAME (with "
        "`--weights` for your own), hf:NAME, an .onnx file, a .safetensors checkpoint, or "
        "FILE.py:NAME for a function that returns your model."
    )


def _from_code(spec: str, weights: Path | None, settings: dict[str, Any]) -> Model:
    code = load_code(spec)
    model = _from_object(code.value, settings)
    # The code may load a model that has a digest of its own, such as an ONNX file's.
    imports = " ".join(filter(None, [code.imports_digest, model.source]))
    if weights is not None and not is_code(spec):
        model = copied(model)  # The caller's program may have imported the same object.
    return _with_weights(replace(model, source=code.file_digest, imports=imports or None), weights)


def _from_object(found: Any, settings: dict[str, Any]) -> Model:
    if isinstance(found, torch.export.ExportedProgram):
        found = found.module()
    if is_from_transformers(found):
        found = from_transformers(found, settings)
    model = found if isinstance(found, Model) else Model(found)
    model = with_pictures_for_prepare(with_arrays_for_prepare(model))
    forward = model.forward
    if not callable(forward):
        raise UsageError(
            f"A {type(forward).__name__} is not a model. Give a torch module, a function "
            "from a batch to logits, or a gammacert.Model."
        )
    is_timm = type(forward).__module__.startswith("timm.")
    headless = is_timm and getattr(forward, "num_classes", None) == 0
    model = with_torchvision_task(model)
    if model.hides_weights is None:
        model = replace(model, hides_weights=not (model.source or has_parameters(forward)))
    return replace(
        model,
        name=model.name or getattr(forward, "__name__", type(forward).__name__),
        task="embedding" if headless else model.task,
        quantised=model.quantised or is_quantised(forward),
    )
