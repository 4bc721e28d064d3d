"""Read and write .safetensors files that describe themselves, as docs/training.md specifies."""

import dataclasses
import json
from pathlib import Path
from typing import Any

import safetensors.torch

from gammacert.errors import UsageError
from gammacert.models import description, log_mel
from gammacert.models.cifar_resnet import BLOCKS, CifarResNet
from gammacert.models.model import Model
from gammacert.models.timm_models import untrained_timm
from gammacert.models.weights import OPTIMISER, Tensors, fill, read_metadata, read_safetensors
from gammacert.pipeline.preprocessing import Preprocess, overridden, read_settings

FORMAT = 1
_OWN_KEYS = ("mean", "std", "classes")


def can_build(architecture: str) -> bool:
    """Whether a checkpoint may name this architecture. It may name no repository or folder."""
    is_timms = architecture.startswith("timm:") and architecture.count(":") == 1
    return is_timms or architecture in (*BLOCKS, log_mel.ARCHITECTURE)


def build(architecture: str, settings: dict[str, Any]) -> Model:
    """Build an untrained model. `settings` holds its classes and any preprocessing keys."""
    settings = read_settings(settings)
    classes, channels = [str(name) for name in settings["classes"]], settings.get("channels", 3)
    if architecture in BLOCKS:
        steps = Preprocess(size=(32, 32), channels=channels, mean=(0.5,), std=(0.25,))
        model = Model(CifarResNet(architecture, len(classes), channels), preprocess=steps)
    elif architecture == log_mel.ARCHITECTURE:
        settings = {"sample_rate": 16000} | settings
        network = log_mel.LogMelNet(settings["sample_rate"], len(classes))
        model = Model(network, preprocess=Preprocess(channels=1))
    elif can_build(architecture):
        model = untrained_timm(architecture.removeprefix("timm:"), len(classes), channels)
    else:
        raise UsageError(
            f"Unknown architecture {architecture!r}. Use {', '.join(BLOCKS)}, "
            f"{log_mel.ARCHITECTURE} or timm:NAME."
        )
    steps = overridden(model.preprocess, settings)
    if steps.grey and "mean" not in settings:
        steps = dataclasses.replace(steps, mean=(0.5,), std=(0.25,))
    recipe = settings | {"architecture": architecture, "mean": steps.mean, "std": steps.std}
    return Model(
        model.forward, classes=classes, preprocess=steps, source=architecture, recipe=recipe
    )


def read_checkpoint(path: Path) -> Model:
    metadata = read_metadata(path)
    if "weights_for" in metadata:
        raise UsageError(
            f"{path} holds weights for {metadata['weights_for']}, and a model that a stored file "
            "names is never run. Give that model, and this file with `--weights`."
        )
    if "architecture" not in metadata:
        raise UsageError(
            f"{path} does not name its architecture. For a timm model's weights, use: "
            f"timm:NAME `--weights {path}`"
        )
    try:
        if int(metadata.get("format", 1)) > FORMAT:
            raise UsageError(f"{path} was written by a later gammacert. Upgrade to read it.")
        settings = {key: json.loads(metadata[key]) for key in _OWN_KEYS}
        extra, smoothing = (
            json.loads(metadata.get(key, "{}")) for key in ("preprocess", "smoothing")
        )
        aliases = json.loads(metadata.get("aliases", "[]"))
    except (KeyError, json.JSONDecodeError) as error:
        raise UsageError(f"The metadata of {path} needs mean, std and classes as JSON.") from error
    model = build(metadata["architecture"], extra | settings)
    fill(model.module, read_safetensors(path), path)
    return dataclasses.replace(model, smoothing=smoothing, aliases=aliases)


def checkpoint_bytes(model: Model, training: dict[str, Any], optimiser: Tensors) -> bytes:
    """Serialise a checkpoint. It stands alone if the model has a recipe, or else holds weights."""
    metadata = _for_a_model(model) if model.recipe is None else _standing_alone(model, model.recipe)
    tensors = model.module.state_dict() | {OPTIMISER + k: v for k, v in optimiser.items()}
    return safetensors.torch.save(
        {name: tensor.cpu().contiguous().clone() for name, tensor in tensors.items()},
        {"format": str(FORMAT), **metadata, "training": json.dumps(training)},
    )


def _standing_alone(model: Model, recipe: dict[str, Any]) -> dict[str, str]:
    further = {key: one for key, one in recipe.items() if key not in ("architecture", *_OWN_KEYS)}
    described = {key: recipe[key] for key in _OWN_KEYS}
    described |= {"aliases": model.aliases, "preprocess": further, "smoothing": model.smoothing}
    metadata = {key: json.dumps(value) for key, value in described.items()}
    return {"architecture": recipe["architecture"], **metadata}


def _for_a_model(model: Model) -> dict[str, str]:
    # A file that is handed on must not show the folders of this machine.
    is_remote = model.name.startswith(("timm:", "torchvision:", "hf:"))
    is_remote = is_remote and not Path(model.name.partition(":")[2]).exists()
    return {
        "weights_for": model.name if is_remote else Path(model.name).name,
        "input_size": " x ".join(map(str, model.trained_shape or ())),
        description.KEY: json.dumps(description.description_of(model)),
    }
