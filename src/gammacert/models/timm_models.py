"""`timm:NAME`, with the preprocessing that timm itself gives it."""

import dataclasses
from typing import Any

from gammacert.errors import UsageError, describe
from gammacert.extras import require
from gammacert.models.model import Model
from gammacert.models.preprocessing import Preprocess, Resize


def load_timm(name: str) -> Model:
    timm = require("timm", "timm")
    try:
        network = timm.create_model(name, pretrained=True)
    except Exception as error:  # The hub's client has errors of its own.
        raise UsageError(
            f"timm cannot load {name} ({describe(error)}). Check the name against "
            "timm.list_pretrained(), and that huggingface.co can be reached."
        ) from error
    return _with_names(timm, Model(network, preprocess=_preprocess(timm, network), source=name))


def _preprocess(timm: Any, network: Any) -> Preprocess:
    config = timm.data.resolve_model_data_config(network)
    pipeline = timm.data.create_transform(**config)
    # The last two steps make a tensor and normalise it, which is done for whole batches.
    pipeline.transforms = pipeline.transforms[:-2]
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
