"""Load `hf:NAME`, with the preprocessing of its own image processor or feature extractor."""

import hashlib
import re
from dataclasses import replace
from functools import partial
from typing import Any

import torch

from gammacert.errors import UsageError, describe
from gammacert.extras import require
from gammacert.models import hf_outputs
from gammacert.models.hf_outputs import AsInPipeline, Inputs, PostProcessed
from gammacert.models.hf_processors import as_steps, process
from gammacert.models.model import Model
from gammacert.pipeline.preprocessing import Preprocess, as_picture, for_sound
from gammacert.pipeline.resizing import sample_pictures

_PROCESSORS_KEYS = {"size", "crop", "scale", "mean", "std", "channel_order"}
_ARCHITECTURE_TASKS = {
    "detection": "Detection$",
    "segmentation": "Segmentation$",
    "regression": "DepthEstimation$|PoseEstimation$",
    "embedding": "Model$|Backbone$|WithProjection$|XVector$",
}
_REDUCED = (torch.float16, torch.bfloat16)
_READERS: dict[str | None, type[AsInPipeline]] = {
    "detection": hf_outputs.Detector,
    "segmentation": hf_outputs.Segmenter,
    "embedding": hf_outputs.Features,
    "multi-label": hf_outputs.Sigmoids,
}


def load_hugging_face(name: str, settings: dict[str, Any]) -> Model:
    transformers = require("transformers", "hf")
    try:
        config = transformers.AutoConfig.from_pretrained(name, trust_remote_code=False)
        architecture = (config.architectures or [""])[0]
        if not (_architecture_task(architecture) and hasattr(transformers, architecture)):
            architecture = f"AutoModelFor{'Audio' if _hears(config) else 'Image'}Classification"
        network, report = getattr(transformers, architecture).from_pretrained(
            name,
            dtype=torch.float32,
            trust_remote_code=False,
            # On a GPU, transformers would otherwise fetch code from the Hub and run it.
            use_kernels=False,
            output_loading_info=True,
        )
    except Exception as error:  # The hub's client has errors of its own.
        raise UsageError(
            f"transformers cannot load {name} as a model of images or sounds "
            f"({describe(error)}). Check the name, and that huggingface.co can be reached."
        ) from error
    missing = sorted(report["missing_keys"])
    # Many backbones are published without the pooling layer that their class builds by default.
    if missing and all(key.startswith("pooler.") for key in missing):
        network.pooler = None
    elif missing:
        raise UsageError(
            f"{name} has no weights for {missing[0]}, which would be random. Use a model that "
            "was fine-tuned for its task."
        )
    model = from_transformers(network, settings).as_built_here()
    # An export would freeze what the processor made of its example, or of the example's outputs.
    forward = model.forward
    processes = isinstance(forward, PostProcessed) or getattr(forward, "inputs", None) is not None
    return replace(model, rewritable=not processes)


def is_from_transformers(found: object) -> bool:
    return any(kind.__module__.startswith("transformers.") for kind in type(found).__mro__)


def _hears(config: Any) -> bool:
    return type(config) in require("transformers", "hf").MODEL_FOR_AUDIO_CLASSIFICATION_MAPPING


def _architecture_task(name: str) -> str | None:
    return next((task for task, end in _ARCHITECTURE_TASKS.items() if re.search(end, name)), None)


def _task(network: Any) -> str | None:
    problem = getattr(network.config, "problem_type", None)
    if problem == "regression":
        return "regression"
    if problem == "multi_label_classification" and network.config.num_labels > 1:
        return "multi-label"
    # A user's subclass may have any name, and any head.
    is_theirs = type(network).__module__.startswith("transformers.")
    return _architecture_task(type(network).__name__) if is_theirs else None


def _forward(network: Any, processor: Any, inputs: Inputs | None = None) -> Any:
    """Wrap the network, unless its logits are its answer and it takes a float32 batch."""
    reader = _READERS.get(_task(network), AsInPipeline)
    if type(network).__name__.endswith("DepthEstimation"):
        reader = hf_outputs.DepthMap
    if reader is AsInPipeline and inputs is None and network.dtype not in _REDUCED:
        return network
    return reader(network, processor, inputs)


def from_transformers(found: Any, settings: dict[str, Any]) -> Model:
    """Adapt a pipeline, or a model whose processor lies where the model was loaded from.

    `settings` is the user's preprocessing, which the caller applies to the result.
    """
    network: Any = found if isinstance(found, torch.nn.Module) else found.model
    if _hears(network.config):
        processor = getattr(found, "feature_extractor", None) or _processor(
            network, "FeatureExtractor"
        )
        model = _sound_model(network, processor)
    else:
        processor = getattr(found, "image_processor", None) or _processor(network, "ImageProcessor")
        model = _image_model(network, processor, settings)
    if network.dtype in _REDUCED:
        model = replace(model, precision=str(network.dtype).split(".")[1])
    task = _task(network)
    names = [str(name) for _, name in sorted((network.config.id2label or {}).items())]
    named = len(names) > 1 and names != [f"LABEL_{index}" for index in range(len(names))]
    # A backbone's config may still list the classes of a head that it no longer has.
    named = named and task != "embedding"
    described = f"{type(network).__name__}{processor.to_json_string()}"
    return replace(
        model,
        classes=[name.split(",")[0] for name in names] if named else None,
        aliases=[(name, *name.split(",")) for name in names] if named else (),
        name=f"hf:{network.name_or_path}",
        source=hashlib.sha256(described.encode()).hexdigest(),
        task=task,
        threshold=0.5 if isinstance(model.forward, hf_outputs.Sigmoids) else None,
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


def _sound_model(network: Any, extractor: Any) -> Model:
    steps = for_sound(Preprocess(channels=1, sample_rate=extractor.sampling_rate))
    inputs = partial(_sound_inputs, extractor)
    # An extractor that stacks its frames in pairs pads and masks an odd one.
    if getattr(extractor, "stride", 1) > 1:
        return Model(_forward(network, extractor, inputs), preprocess=steps)
    name = extractor.model_input_names[0]
    prepare = partial(_only_input, inputs, name)
    return Model(_forward(network, extractor), prepare, preprocess=steps)


def _image_model(network: Any, processor: Any, settings: dict[str, Any]) -> Model:
    config = getattr(network.config, "vision_config", network.config)
    channels = 1 if getattr(config, "num_channels", 3) == 1 else 3
    try:
        takes_several = len(process(processor, next(sample_pictures(channels)))) > 1
    except Exception as error:
        raise UsageError(
            f"{type(processor).__name__} fails on an image of the model's {channels} channel(s) "
            f"({describe(error)}). Save the processor that it was trained with beside it."
        ) from error
    overrides = sorted(settings.keys() & _PROCESSORS_KEYS)
    overridden = bool(overrides) or settings.get("eight_bit") is False
    # Boxes and masks are for the image as it was given, so the network must know its size.
    whole = takes_several or (_task(network) in ("detection", "segmentation") and not overridden)
    steps = None if whole else as_steps(processor, channels, measure=bool(overrides))
    # The pipeline clips a deeper image to 8 bits, which nobody who has such images wants.
    if steps is not None:
        steps = replace(steps, assumes_eight_bit=True)
        return Model(_forward(network, processor), preprocess=steps)
    if overridden:
        raise UsageError(
            f"{type(processor).__name__} does more than resize and normalise 8-bit images, so "
            f"`--preprocess` cannot change its {', '.join(overrides) or 'depth'}. Change the "
            "processor itself, and pass a pipeline that holds it."
        )
    steps = Preprocess(eight_bit=True, assumes_eight_bit=True, channels=channels)
    inputs = partial(_image_inputs, processor)
    if whole:
        return Model(_forward(network, processor, inputs), preprocess=steps)
    prepare = partial(_only_input, inputs, "pixel_values")
    return Model(_forward(network, processor), prepare, preprocess=steps)


def _sound_inputs(extractor: Any, sound: torch.Tensor) -> Any:
    samples = sound[0].cpu().numpy()
    return extractor(samples, sampling_rate=extractor.sampling_rate, return_tensors="pt")


def _image_inputs(processor: Any, image: torch.Tensor) -> Any:
    return process(processor, as_picture(image))


def _only_input(inputs: Inputs, name: str, signal: torch.Tensor) -> torch.Tensor:
    found = inputs(signal)
    if "attention_mask" in found and not found["attention_mask"].all():
        raise ValueError("this extractor pads and masks; wrap the model in a gammacert.Model")
    return found[name][0]
