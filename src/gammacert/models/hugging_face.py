"""`hf:NAME`, with the preprocessing of its own image processor or feature extractor."""

import hashlib
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import PIL.Image
import torch

from gammacert.errors import UsageError, describe
from gammacert.extras import require
from gammacert.models.model import Model
from gammacert.models.preprocessing import Preprocess, Resize, for_sound


def load_hugging_face(name: str) -> Model:
    transformers = require("transformers", "hf")
    try:
        config = transformers.AutoConfig.from_pretrained(name, trust_remote_code=False)
        kind = "Audio" if _hears(config) else "Image"
        network, report = getattr(
            transformers, f"AutoModelFor{kind}Classification"
        ).from_pretrained(
            name, dtype=torch.float32, trust_remote_code=False, output_loading_info=True
        )
    except Exception as error:  # The hub's client has errors of its own.
        raise UsageError(
            f"transformers cannot load {name} as an image or audio classifier "
            f"({describe(error)}). Check the name, and that huggingface.co can be reached."
        ) from error
    if missing := sorted(report["missing_keys"]):
        raise UsageError(
            f"{name} has no weights for {missing[0]}, which would be random. Use a model that "
            "was fine-tuned for classification."
        )
    return from_transformers(network)


def is_from_transformers(found: Any) -> bool:
    return any(kind.__module__.startswith("transformers.") for kind in type(found).__mro__)


def _hears(config: Any) -> bool:
    return type(config) in require("transformers", "hf").MODEL_FOR_AUDIO_CLASSIFICATION_MAPPING


def from_transformers(found: Any) -> Model:
    """A pipeline, or a model whose processor lies where the model was loaded from."""
    network: Any = found if isinstance(found, torch.nn.Module) else found.model
    prepare: Callable[[torch.Tensor], torch.Tensor] | None = None
    if _hears(network.config):
        processor = getattr(found, "feature_extractor", None) or _processor(
            network, "FeatureExtractor"
        )
        prepare = partial(_features, processor)
        steps = for_sound(Preprocess(channels=1, sample_rate=processor.sampling_rate))
    else:
        processor = getattr(found, "image_processor", None) or _processor(network, "ImageProcessor")
        steps = _steps(processor) or Preprocess(eight_bit=True, channels=3)
        prepare = None if steps.resize else lambda image: _process(processor, _picture(image))
    names = [str(name) for _, name in sorted(network.config.id2label.items())]
    named = len(names) > 1 and names != [f"LABEL_{index}" for index in range(len(names))]
    described = f"{type(network).__name__}{processor.to_json_string()}"
    return Model(
        network,
        prepare=prepare,
        preprocess=steps,
        classes=[name.split(",")[0] for name in names] if named else None,
        aliases=[(name, *name.split(",")) for name in names] if named else (),
        name=f"hf:{network.name_or_path}",
        source=hashlib.sha256(described.encode()).hexdigest(),
    )


def _processor(network: Any, kind: str) -> Any:
    loader, name = getattr(require("transformers", "hf"), f"Auto{kind}"), network.name_or_path
    try:
        return loader.from_pretrained(name, trust_remote_code=False)
    except Exception as error:
        raise UsageError(
            f"No {kind} was found for {name!r} ({describe(error)}). Save it beside the "
            "model, or pass a transformers pipeline that holds both."
        ) from error


def _features(extractor: Any, sound: torch.Tensor) -> torch.Tensor:
    found = extractor(
        sound[0].cpu().numpy(), sampling_rate=extractor.sampling_rate, return_tensors="pt"
    )
    if "attention_mask" in found and not found["attention_mask"].all():
        raise ValueError("this extractor pads and masks; wrap the model in a gammacert.Model")
    return found[extractor.model_input_names[0]][0]


def _picture(image: torch.Tensor) -> PIL.Image.Image:
    return PIL.Image.fromarray((image * 255).round().byte().permute(1, 2, 0).cpu().numpy())


def _process(processor: Any, picture: PIL.Image.Image, **switches: bool) -> torch.Tensor:
    return processor(picture, return_tensors="pt", **switches)["pixel_values"][0]


def _steps(processor: Any) -> Preprocess | None:
    """The processor as a resize and a normalisation; None if it does more than that."""

    def resize(picture: PIL.Image.Image) -> PIL.Image.Image:
        if picture.mode == "F":
            raise ValueError("this processor resizes 8-bit images only")
        sized = _process(processor, picture.convert("RGB"), do_rescale=False, do_normalize=False)
        return _picture(sized / 255)

    normalises = getattr(processor, "do_normalize", False)
    mean, std = (processor.image_mean, processor.image_std) if normalises else (0.0, 1.0)
    mean, std = (tuple(np.atleast_1d(numbers).tolist()) for numbers in (mean, std))
    sample = PIL.Image.fromarray(np.random.default_rng(0).integers(0, 256, (90, 130, 3), np.uint8))
    try:
        theirs = _process(processor, sample).permute(1, 2, 0).numpy()
        agrees = np.allclose((np.asarray(resize(sample)) / 255 - mean) / std, theirs, atol=1e-5)
    except (TypeError, ValueError):
        return None
    text = f"{type(processor).__name__} to {theirs.shape[0]} x {theirs.shape[1]}"
    return (
        Preprocess(Resize(resize, text), True, channels=3, mean=mean, std=std) if agrees else None
    )
