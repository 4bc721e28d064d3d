"""Load `torchvision:NAME` with its weights' transforms and classes, and adapt PIL pipelines."""

import dataclasses
from pathlib import Path
from types import ModuleType
from typing import Any

import torch

from gammacert.errors import UsageError, describe
from gammacert.extras import require
from gammacert.models.model import Model
from gammacert.models.outputs import BOX_PARTS, Wrapper
from gammacert.models.weights import fill, read_weights
from gammacert.pipeline.preprocessing import Preprocess, as_picture
from gammacert.pipeline.resizing import resize_and_crop


def load_torchvision(spec: str, path: Path | None) -> Model:
    """Load an architecture, which `spec` may name with its weights: `resnet50.IMAGENET1K_V1`."""
    models = require("torchvision.models", "torchvision")
    name, _, version = spec.lower().partition(".")
    families = {"classify": models, "detection": models.detection}
    families["segmentation"] = models.segmentation
    task = next((task for task, one in families.items() if name in models.list_models(one)), None)
    if task is None:
        raise UsageError(
            f"torchvision has no classifier, detector or segmenter of images called {name!r}. "
            "Check the name against torchvision.models.list_models()."
        )
    versions = models.get_model_weights(name).__members__
    if (weights := versions.get(version.upper() or "DEFAULT")) is None:
        raise UsageError(f"{name} has no weights {version!r}. Use one of {', '.join(versions)}.")
    preset = weights.transforms()
    if path is not None:
        network, classes = _fine_tuned(models, name, task, preset, path), None
    else:
        network, classes = _downloaded(models, name, weights), weights.meta["categories"]
    model = Model(network, classes=classes, preprocess=_steps(preset), source=name).as_built_here()
    # The others take images of any shape, and an export or a trace would fix one.
    return dataclasses.replace(model, rewritable=task == "classify")


def _steps(preset: Any) -> Preprocess:
    steps = Preprocess(eight_bit=True, assumes_eight_bit=True, channels=3)
    if not hasattr(preset, "resize_size"):  # A detector resizes and normalises for itself.
        return steps
    side = preset.crop_size[0] if hasattr(preset, "crop_size") else None
    resize = resize_and_crop(
        preset.resize_size[0], side and (side, side), preset.interpolation.value
    )
    return dataclasses.replace(steps, resize=resize, mean=tuple(preset.mean), std=tuple(preset.std))


def _downloaded(models: ModuleType, name: str, weights: Any) -> torch.nn.Module:
    try:
        return models.get_model(name, weights=weights, progress=False)
    except Exception as error:  # A download can fail in many ways.
        raise UsageError(
            f"torchvision cannot load {weights} ({describe(error)}). Check that "
            "download.pytorch.org can be reached, or give the file with `--weights`."
        ) from error


def _fine_tuned(
    models: ModuleType, name: str, task: str, preset: Any, path: Path
) -> torch.nn.Module:
    if task == "detection" or name in ("googlenet", "inception_v3"):
        unknown = "image size, anchors and thresholds" if task == "detection" else "transform_input"
        raise UsageError(
            f"Weights do not show the {unknown} that {name} was built with. Build it in "
            "FILE.py:NAME, and give that with `--weights`."
        )
    arguments: dict[str, Any] = {"weights_backbone": None} if task == "segmentation" else {}
    if name.startswith("vit_"):
        arguments["image_size"] = preset.crop_size[0]
    usual = models.get_model(name, **arguments)
    tensors, _ = read_weights(path, usual)
    # A segmenter's second head serves only training.
    tensors = {k: v for k, v in tensors.items() if not k.startswith("aux_classifier.")}
    # In every one of these architectures, the last tensor has a row for each class.
    last, default = list(usual.state_dict().items())[-1]
    classes = len(tensors.get(last, default))
    return fill(models.get_model(name, num_classes=classes, **arguments), tensors, path)


class _Detector(Wrapper):
    """Runs a detector on one image a call, since it may enlarge each many times over."""

    def forward(self, batch: torch.Tensor) -> list[dict[str, torch.Tensor]]:
        found = (self.network([image])[0] for image in batch)
        return [{part: one[part] for part in BOX_PARTS} for one in found]


def with_torchvision_task(model: Model) -> Model:
    """Recognise its detectors and segmenters, but no subclass with a `forward` of its own."""
    home = str(getattr(getattr(model.forward, "forward", None), "__module__", None))
    if home.startswith("torchvision.models.detection."):
        return dataclasses.replace(model, forward=_Detector(model.forward), task="detection")
    if home.startswith("torchvision.models.segmentation."):
        return dataclasses.replace(model, task="segmentation")
    return model


def with_pictures_for_prepare(model: Model) -> Model:
    """Give PIL images to a `Compose` that turns them into tensors, and takes no tensor itself."""
    steps: Any = model.prepare
    for step in getattr(steps, "transforms", ()):
        kind = type(step)
        if kind.__name__ == "ToPILImage":
            break
        # Their namesakes in torchvision's v2 let a tensor through, as `prepare` promises one.
        if kind.__name__ in ("ToTensor", "PILToTensor") and ".v2." not in kind.__module__:
            model = dataclasses.replace(model, prepare=lambda one: steps(as_picture(one)).float())
            return model.with_steps(eight_bit=True, assumes_eight_bit=True)
    return model
