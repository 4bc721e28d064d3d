"""Load `timm:NAME`, with the preprocessing that timm itself gives it."""

import dataclasses
import math
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np
import PIL.Image

from gammacert.errors import UsageError, describe
from gammacert.extras import require
from gammacert.models.model import Model
from gammacert.models.weights import Tensors, fill, read_weights
from gammacert.pipeline.preprocessing import Preprocess
from gammacert.pipeline.resizing import (
    Geometry,
    Resize,
    Size,
    centre_box,
    check_enlargement,
    resized_size,
)

_DATA_ARGUMENTS = ("input_size", "img_size", "mean", "std", "interpolation", "crop_pct")
"""These arguments of timm's training script change its preprocessing."""


def load_timm(name: str, weights: Path | None, settings: dict[str, Any]) -> Model:
    """Load a model. The user's preprocessing `settings` may tell the size that it was tuned at."""
    timm = require("timm", "timm")
    network = _create(timm, name, pretrained=weights is None)
    if weights is None:
        recipe = {"architecture": f"timm:{name}"}
        model = Model(network, preprocess=_preprocess(timm, network), source=name, recipe=recipe)
        model = _with_names(timm, model)
        # The head of one of timm's CLIP towers is a projection, unless it was tuned on ImageNet.
        embeds = "clip" in name and ":" not in name and model.classes is None
    else:
        model, embeds = _fine_tuned(timm, name, network, weights, settings), False
    if embeds or getattr(model.forward, "num_classes", None) == 0:
        model = dataclasses.replace(model, task="embedding")
    # timm's loader clips a deeper image to 8 bits, which nobody who has such images wants.
    return model.with_steps(assumes_eight_bit=True)


def _fine_tuned(
    timm: ModuleType, name: str, usual: Any, path: Path, settings: dict[str, Any]
) -> Model:
    """Build the network that a file's weights fit. `usual` has the architecture's defaults."""
    tensors, trained_with = read_weights(path, usual)
    if trained_with.get("model_kwargs"):
        raise UsageError(
            f"{path} was trained with the model-kwargs {trained_with['model_kwargs']}. Build the "
            "model so in FILE.py:NAME, and give that with `--weights`."
        )
    arguments = _sizes(usual, tensors) | {"global_pool": trained_with.get("gp")}
    data = {key: trained_with[key] for key in _DATA_ARGUMENTS if trained_with.get(key)}
    if side := _tuned_side(usual, tensors):
        data = {"img_size": side} | data
    config = timm.data.resolve_data_config(data, model=usual)
    if usual.pretrained_cfg.get("fixed_input_size"):
        size = _size_given(settings) or tuple(config["input_size"][1:])
        if size != tuple(usual.pretrained_cfg["input_size"][1:]):
            arguments["img_size"] = size
    network = fill(_create(timm, name, pretrained=False, **arguments), tensors, path)
    model = Model(network, preprocess=_preprocess(timm, network, config), source=name)
    if arguments.get("in_chans") != 1:
        return model
    # timm repeats a single mean or std for each of its usual three channels.
    given = {key: tuple(data[key]) for key in ("mean", "std") if key in data}
    return model.with_steps(channels=1, **given)


def _sizes(usual: Any, tensors: Tensors) -> dict[str, Any]:
    """Read from the weights a fine-tuned model's number of classes, and of channels."""
    config, sizes = usual.pretrained_cfg, {}
    head, stem = (
        f"{layer[0] if isinstance(layer, tuple | list) else layer}.weight"
        for layer in (config.get("classifier"), config.get("first_conv"))
    )
    defaults = usual.state_dict()
    if head in tensors or head in defaults:
        sizes["num_classes"] = len(tensors.get(head, ()))
    if stem in tensors and stem in defaults and tensors[stem].ndim > 1:
        # Some stems take several pixels of each channel at once.
        share = tensors[stem].shape[1] / defaults[stem].shape[1]
        sizes["in_chans"] = max(1, round(config["input_size"][0] * share))
    return sizes


def _tuned_side(usual: Any, tensors: Tensors) -> int | None:
    """Return the side of the square images that a vision transformer was tuned for, if unusual."""
    tuned, default = tensors.get("pos_embed"), usual.state_dict().get("pos_embed")
    grid = getattr(getattr(usual, "patch_embed", None), "grid_size", None)
    if tuned is None or default is None or not grid or tuned.ndim != 3:
        return None
    more = tuned.shape[1] - default.shape[1]
    patches = math.isqrt(max(math.prod(grid) + more, 1))
    return patches * usual.patch_embed.patch_size[0] if more else None


def _size_given(settings: dict[str, Any]) -> tuple[int, ...] | None:
    sides = settings.get("crop") or settings.get("size")
    return tuple(np.broadcast_to(sides, 2).tolist()) if sides else None


def untrained_timm(name: str, classes: int | None, channels: int | None) -> Model:
    timm = require("timm", "timm")
    network = _create(timm, name, pretrained=False, num_classes=classes, in_chans=channels)
    steps = _preprocess(timm, network)
    if channels == 1:
        steps = dataclasses.replace(steps, channels=1, assumes_eight_bit=True)
    return Model(network, preprocess=steps, source=name)


def _create(timm: ModuleType, name: str, **arguments: Any) -> Any:
    try:
        return timm.create_model(name, **arguments)
    except Exception as error:  # The hub's client has errors of its own.
        raise UsageError(
            f"timm cannot load {name} ({describe(error)}). Check the name against "
            "timm.list_pretrained(), and that huggingface.co can be reached."
        ) from error


def _preprocess(timm: ModuleType, network: Any, config: dict[str, Any] | None = None) -> Preprocess:
    config = config or timm.data.resolve_model_data_config(network)
    channels, mean, std = config["input_size"][0], tuple(config["mean"]), tuple(config["std"])
    return Preprocess(timm_resize(config), True, channels=channels, mean=mean, std=std)


def timm_resize(config: dict[str, Any]) -> Resize:
    """Build the resizing of one of timm's data configurations."""
    config = {key: config[key] for key in ("input_size", "interpolation", "crop_pct", "crop_mode")}
    # The last two steps make a tensor and normalise it, which is done for whole batches.
    resizing, cropping = require("timm", "timm").data.create_transform(**config).transforms[:-2]
    mode, (_, height, width) = config["crop_mode"], config["input_size"]
    short_side = 0 if mode in ("border", "squash") else int(max(height, width) / config["crop_pct"])

    def apply(picture: PIL.Image.Image) -> PIL.Image.Image:
        check_enlargement(picture.size[::-1], short_side)
        return cropping(resizing(picture.convert("RGB") if mode == "border" else picture))

    def rule(source: Size) -> Geometry:
        check_enlargement(source, short_side)
        if hasattr(resizing, "longest"):  # It keeps the ratio, and fills or fits inside its size.
            ratios = source[0] / resizing.size[0], source[1] / resizing.size[1]
            ratio = max(ratios) if resizing.longest else min(ratios)
            size = round(source[0] / ratio), round(source[1] / ratio)
        else:
            size = resized_size(source, resizing.size)
        if mode == "border" and (size[0] < height or size[1] < width):
            raise ValueError("the border is not black")
        return Geometry(size, centre_box(size, (height, width)), resizing.interpolation.value)

    text = (
        f"{config['interpolation']} resize and {mode} crop of {config['crop_pct']} to "
        f"{height} x {width}"
    )
    # The usual case has plain keys, so that a file which carries it can be read without timm.
    keys = {"size": short_side, "resampler": config["interpolation"], "crop": height}
    settings = keys if mode == "center" and height == width else {"timm": config}
    return Resize(apply, text, settings=settings).with_checked_rule(rule)


def _with_names(timm: ModuleType, model: Model) -> Model:
    config = model.forward.pretrained_cfg  # type: ignore[attr-defined]
    if config.get("label_names"):
        return dataclasses.replace(model, classes=config["label_names"])
    subset = timm.data.infer_imagenet_subset(model.forward)
    if subset is None:
        return model
    info = timm.data.ImageNetInfo(subset)
    described = [(name, info.label_name_to_description(name)) for name in info.label_names()]
    return dataclasses.replace(
        model,
        classes=[text.split(",")[0] for _, text in described],
        aliases=[(synset, text, *text.split(",")) for synset, text in described],
    )
