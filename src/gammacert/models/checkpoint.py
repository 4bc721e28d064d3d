"""A .safetensors file whose metadata says what it is."""

import json
from pathlib import Path

from gammacert.errors import UsageError
from gammacert.models.cifar_resnet import BLOCKS, CifarResNet
from gammacert.models.model import Model
from gammacert.models.preprocessing import Preprocess, overridden, read_settings
from gammacert.models.weights import fill, read_safetensors


def load_checkpoint(path: Path) -> Model:
    tensors, metadata = read_safetensors(path)
    architecture = metadata.get("architecture")
    if architecture not in BLOCKS:
        raise UsageError(
            f"{path} does not name its architecture as one of {', '.join(BLOCKS)}. "
            f"For a timm model's weights, use: timm:NAME --weights {path}"
        )
    try:
        settings = read_settings({k: json.loads(metadata[k]) for k in ("mean", "std", "classes")})
    except (KeyError, json.JSONDecodeError) as error:
        raise UsageError(f"The metadata of {path} needs mean, std and classes as JSON.") from error
    classes = [str(name) for name in settings["classes"]]
    network = fill(CifarResNet(architecture, len(classes)), tensors, path)
    preprocess = overridden(Preprocess(size=(32, 32), channels=3), settings)
    return Model(network, classes=classes, preprocess=preprocess, source=architecture)
