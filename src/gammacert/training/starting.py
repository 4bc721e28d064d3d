"""The network that training starts from, with a head for the data's classes."""

import dataclasses
from typing import Any

from gammacert.data.inputs import Dataset
from gammacert.data.labels import Labelling
from gammacert.errors import UsageError
from gammacert.models.checkpoint import build
from gammacert.models.loading import load_model
from gammacert.models.model import Model


def starting_model(
    dataset: Dataset, start: Any, architecture: str | None, settings: dict[str, Any]
) -> Model:
    """`settings` is the user's preprocessing, which overrides the model's own."""
    if not dataset.labels:
        raise UsageError(
            "Training needs labels. Give a folder with a subfolder for each class, a CSV, an .npz "
            "with y, or Parquet."
        )
    if start is None:
        return build(architecture or "cifar-resnet20", {"classes": _classes(dataset)} | settings)
    old = load_model(start)
    if old.recipe is None or architecture not in (None, old.recipe["architecture"]):
        raise UsageError(
            "--from takes a .safetensors checkpoint or timm:NAME, which also sets the architecture."
        )
    keeps_head = "classes" not in settings and _fits(dataset, old)
    classes = old.classes if keeps_head else _classes(dataset)
    inherited = {key: value for key, value in old.recipe.items() if key != "architecture"}
    if settings.keys() & {"size", "crop"}:
        inherited = {k: v for k, v in inherited.items() if k not in ("size", "crop", "resampler")}
    new = build(old.recipe["architecture"], inherited | {"classes": classes} | settings)
    fresh, known = new.module.state_dict(), old.module.state_dict()
    # A head for other classes starts afresh, even if it has the same shape.
    head = getattr(old.forward, "pretrained_cfg", {}).get("classifier", "linear")
    heads = (
        ()
        if keeps_head
        else tuple(f"{name}." for name in ([head] if isinstance(head, str) else head))
    )
    kept = {k: v for k, v in known.items() if v.shape == fresh[k].shape and not k.startswith(heads)}
    new.module.load_state_dict(kept, strict=False)
    return dataclasses.replace(new, aliases=old.aliases if keeps_head else ())


def _classes(dataset: Dataset) -> list[str]:
    labels = sorted(map(str, dataset.labels))
    if dataset.classes is None and all(label.isdecimal() for label in labels):
        if (count := max(map(int, labels)) + 1) > 100_000:
            raise UsageError(f"A label of {count - 1} is too large for an index. Count from 0.")
        labels = [str(index) for index in range(count)]
    if len(classes := list(dataset.classes or labels)) < 2:
        raise UsageError("Training needs at least two classes.")
    return classes


def _fits(dataset: Dataset, model: Model) -> bool:
    """Whether the data's classes are the model's: by name, or by index and equal in number."""
    try:
        labelling = Labelling(dataset, model.class_names(), len(model.classes or ()))
    except UsageError:
        return False
    return labelling.how == {"name"} or len(_classes(dataset)) == len(model.classes or ())
