"""All that a model is besides its network, as JSON. Checkpoints and exported files carry it."""

import json
from dataclasses import replace
from pathlib import Path
from typing import Any

from gammacert.errors import UsageError, describe
from gammacert.models.hf_processors import processor_resize
from gammacert.models.model import Model
from gammacert.models.outputs import chosen_output
from gammacert.models.timm_models import timm_resize
from gammacert.pipeline.preprocess_keys import RESIZE_KEYS, PreprocessKeys
from gammacert.pipeline.preprocessing import overridden, read_settings

KEY = "gammacert"
"""The description is stored under this key of a file's metadata."""
FORMAT = 1
_AS_THEY_ARE = ("classes", "aliases", "threshold", "task", "smoothing", "trained_shape")
_LIBRARY_RESIZES = {"timm": timm_resize, "transformers": processor_resize}


def description_of(model: Model) -> dict[str, Any]:
    steps = model.preprocess
    resize = dict(steps.resize.settings or {}) if steps.resize else {}
    if steps.resize and not resize:
        raise UsageError(
            f"The resizing '{steps.resize.text}' is code, which a file cannot carry. Give size, "
            "crop and resampler with `--preprocess`."
        )
    keys = [key for key in PreprocessKeys.model_fields if key not in (*RESIZE_KEYS, "classes")]
    plain = {key: value for key in keys if (value := getattr(steps, key)) is not None}
    return {
        "format": FORMAT,
        "preprocess": plain | {key: resize.pop(key) for key in RESIZE_KEYS if key in resize},
        "library_resize": resize,
        "assumes_eight_bit": steps.assumes_eight_bit,
        "prepare": model.prepare is not None,
        "output": chosen_output(model),
    } | {name: getattr(model, name) for name in _AS_THEY_ARE}


def description_in(metadata: dict[str, str], path: Path) -> dict[str, Any]:
    """Read a file's description, which is empty if gammacert did not write one."""
    if KEY not in metadata:
        return {}
    try:
        found: dict[str, Any] = json.loads(metadata[KEY])
        if found["format"] > FORMAT:
            raise UsageError(f"{path} was written by a later gammacert. Upgrade to read it.")
        return found | {"preprocess": read_settings(dict(found["preprocess"]))}
    except UsageError:
        raise
    except (KeyError, TypeError, ValueError) as error:
        raise _damaged(path, error) from error


def as_described(model: Model, description: dict[str, Any], path: Path) -> Model:
    """Keep the network of `model`, and take everything else from the description of `path`."""
    if not description:
        return model
    if description.get("prepare") != (model.prepare is not None):
        raise UsageError(
            f"Only one of this model and that of {path} has a `prepare` step, which no file "
            "carries. Give the same Model that the training started from."
        )
    try:
        steps = overridden(model.preprocess, description["preprocess"])
        for library, settings in description["library_resize"].items():
            steps = replace(steps, resize=_LIBRARY_RESIZES[library](settings))
        steps = replace(steps, assumes_eight_bit=description["assumes_eight_bit"])
        others = {key: description[key] for key in _AS_THEY_ARE}
        return replace(model, preprocess=steps, recipe=None, **others)
    except UsageError:
        raise
    except (AttributeError, KeyError, TypeError, ValueError) as error:
        raise _damaged(path, error) from error


def _damaged(path: Path, error: Exception) -> UsageError:
    return UsageError(f"The metadata of {path} is damaged ({describe(error)}). Write it again.")
