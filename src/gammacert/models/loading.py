"""Choose the adapter for what a user calls their model."""

import dataclasses
import math
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from gammacert.errors import UsageError
from gammacert.models.checkpoint import load_checkpoint
from gammacert.models.model import Model
from gammacert.models.preprocessing import overridden, read_settings
from gammacert.models.python_code import load_object
from gammacert.models.timm_models import load_timm


def load_model(
    model: Any,
    *,
    preprocess: str | os.PathLike[str] | dict[str, Any] | None = None,
    classes: Sequence[str] | None = None,
    threshold: float | None = None,
) -> Model:
    """A `Model` from a name or path, a torch module or a function. Options override its own."""
    settings = {} if preprocess is None else read_settings(preprocess)
    if isinstance(model, str | os.PathLike):
        found = dataclasses.replace(_from_text(os.fspath(model)), name=os.fspath(model))
    else:
        found = _from_object(model)
    changes: dict[str, Any] = {"preprocess": overridden(found.preprocess, settings)}
    if names := settings.get("classes") if classes is None else classes:
        names = names.split(",") if isinstance(names, str) else names
        changes.update(classes=[str(name).strip() for name in names], aliases=())
    if threshold is not None:
        if not math.isfinite(threshold):
            raise UsageError(f"The threshold must be a finite number, not {threshold}.")
        changes["threshold"] = float(threshold)
    return dataclasses.replace(found, **changes)


def _from_text(spec: str) -> Model:
    path = Path(spec)
    if spec.startswith("timm:"):
        model = load_timm(spec.removeprefix("timm:"))
    elif path.suffix.lower() == ".safetensors":
        model = load_checkpoint(path)
    elif ":" in spec and spec.rpartition(":")[2].isidentifier():
        found, digest = load_object(spec)
        return dataclasses.replace(_from_object(found), source=digest)
    else:
        raise UsageError(
            f"{spec} is not a known kind of model. Give timm:NAME, a .safetensors checkpoint, "
            "or FILE.py:NAME for a function that returns your model."
        )
    return dataclasses.replace(model, loaded=True)


def _from_object(found: Any) -> Model:
    model = found if isinstance(found, Model) else Model(found)
    if not callable(model.forward):
        raise UsageError(
            f"A {type(model.forward).__name__} is not a model. Give a torch module, a function "
            "from a batch to logits, or a gammacert.Model."
        )
    name = getattr(model.forward, "__name__", type(model.forward).__name__)
    return dataclasses.replace(model, name=model.name or name)
