"""`timm:NAME`, with the preprocessing that timm itself gives it."""

import dataclasses
from pathlib import Path
from typing import Any

from gammacert.errors import UsageError, describe
from gammacert.extras import require
from gammacert.models.model import Model
from gammacert.models.preprocessing import Preprocess, Resize
from gammacert.models.weights import fill, read_weights


def load_timm(name: str, weights: Path | None) -> Model:
    timm = require("timm", "timm")
    network = _create(timm, name, pretrained=weights is None)
    if weights is None:
        recipe = {"architecture": f"timm:{name}"}
        model = Model(network, preprocess=_preprocess(timm, network), source=name, recipe=recipe)
        return _with_names(timm, model)

    tensors, config, sizes = read_weights(weights), network.pretrained_cfg, {}
    # A fine-tuned model has its own number of classes, and perhaps of channels.
    for argument, key, axis in (("num_classes", "classifier", 0), ("in_chans", "first_conv", 1)):
        layer = config.get(key)
        weight = tensors.get(f"{layer[0] if isinstance(layer, tuple | list) else layer}.weight")
        if weight is not None:
            sizes[argument] = weight.shape[axis]
    model = untrained_timm(name, sizes.get("num_classes"), sizes.get("in_chans"))
    fill(model.module, tensors, weights)
    return model


def untrained_timm(name: str, classes: int | None, channels: int | None) -> Model:
    timm = require("timm", "timm")
    network = _create(timm, name, pretrained=False, num_classes=classes, in_chans=channels)
    steps = _preprocess(timm, network)
    if channels == 1:
        steps = dataclasses.replace(steps, channels=1, assumes_eight_bit=True)
    return Model(network, preprocess=steps, source=name)


def _create(timm: Any, name: str, **arguments: Any) -> Any:
    try:
        return timm.create_model(name, **arguments)
    except Exception as error:  # The hub's client has errors of its own.
        raise UsageError(
            f"timm cannot load {name} ({describe(error)}). Check the name against "
            "timm.list_pretrained(), and that huggingface.co can be reached."
        ) from error


def _preprocess(timm: Any, network: Any) -> Preprocess:
    config = timm.data.resolve_model_data_config(network)
    pipeline = timm.data.create_transform(**config)
    # The last two steps make a tensor and normalise it, which is done for whole batches.
    pipeline.transforms = pipeline.transforms[:-2]
    if config["crop_mode"] == "border":
        pipeline.transforms.insert(0, lambda picture: picture.convert("RGB"))
    channels, height, width = config["input_size"]
    text = (
        f"{config['interpolation']} resize and {config['crop_mode']} crop of "
        f"{config['crop_pct']} to {height} x {width}"
    )
    mean, std = tuple(config["mean"]), tuple(config["std"])
    return Preprocess(Resize(pipeline, text), True, channels=channels, mean=mean, std=std)


def _with_names(timm: Any, model: Model) -> Model:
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
