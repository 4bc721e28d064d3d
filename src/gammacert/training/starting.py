"""The network that training starts from, with a head for the data's classes."""

import dataclasses
import os
from typing import Any

import torch

from gammacert.criteria.classify import Classify
from gammacert.data.inputs import Dataset, first_readable
from gammacert.data.labels import Labelling
from gammacert.engine.devices import choose_device, evaluating
from gammacert.engine.evaluator import Evaluator
from gammacert.errors import UsageError
from gammacert.models.checkpoint import build, can_build
from gammacert.models.loading import copied
from gammacert.models.model import Model
from gammacert.models.weights import head_of, replace_head
from gammacert.options import Request
from gammacert.pipeline.media.registry import IMAGES, medium_of
from gammacert.pipeline.preprocess_keys import RESIZE_KEYS
from gammacert.pipeline.preprocessing import read_settings
from gammacert.runs.loading import model_of
from gammacert.training.media import practice_for


@dataclasses.dataclass(frozen=True)
class Start:
    model: Model
    """No caller holds its module. It has a recipe if its checkpoint can stand alone."""
    classes: int
    misfit: str | None = None
    """Why the head of the given model was replaced, if it was."""
    memory_format: torch.memory_format = torch.channels_last
    is_librarys: bool = False
    """Whether a library built it from a name, and will do so again for the trained weights."""

    @property
    def new_head(self) -> str | None:
        """What to tell the user if the head was replaced."""
        what = f"The head is replaced by a random one of {self.classes} classes"
        return self.misfit and f"{what}: {self.misfit}."


def starting_point(dataset: Dataset, request: Request) -> Start:
    """Build the network here if a checkpoint can build it again, and otherwise copy the user's."""
    if not dataset.labels:
        raise UsageError(
            "Training needs labels. Give a folder with a subfolder for each class, a CSV, an .npz "
            "with y, or Parquet."
        )
    settings = {} if request.preprocess is None else read_settings(request.preprocess)
    if request.start is None:
        return _built(dataset, _default_recipe(dataset, request, settings), settings)
    # A recipe takes the user's preprocessing itself, and a model without one needs it in loading.
    old = model_of(request.with_(model=request.start, preprocess=request.weights and settings))
    recipe = old.recipe if old.recipe and not old.prepare else {"architecture": ""}
    if request.architecture not in (None, recipe["architecture"]):
        raise UsageError("`--start` also sets the architecture. Leave out `--architecture`.")
    if can_build(recipe["architecture"]):
        return _built(dataset, recipe, settings, old)
    if settings and request.weights is None:
        old = model_of(request.with_(model=request.start))
    return _copied(dataset, old, request)


def _default_recipe(dataset: Dataset, request: Request, settings: dict[str, Any]) -> dict[str, Any]:
    for name in ("weights", "classes", "threshold", "output"):
        if vars(request)[name] is not None:
            raise UsageError(
                f"`--{name}` describes the model of `--start`. Give that too, or neither."
            )
    first = first_readable(dataset)[0]
    practice = practice_for(medium_of(first.load()) if first else IMAGES)
    architecture = request.architecture or practice.architecture
    return {"architecture": architecture} | practice.typical_steps(dataset, settings)


def _built(
    dataset: Dataset, recipe: dict[str, Any], settings: dict[str, Any], old: Model | None = None
) -> Start:
    """Build the recipe under the user's `settings`, with the weights of `old` that still fit."""
    if old is not None and old.classes is None and old.task is None:
        count = getattr(old.forward, "num_classes", 0)
        old = dataclasses.replace(old, classes=[str(index) for index in range(count)])
    misfit = None if old is None else _misfit(dataset, old, len(old.classes or ()), settings)
    kept = None if misfit else old
    replaced = RESIZE_KEYS if settings.keys() & {"size", "crop"} else ()
    inherited = {key: one for key, one in recipe.items() if key not in ("architecture", *replaced)}
    classes = _classes(dataset) if kept is None else kept.classes
    new = build(recipe["architecture"], inherited | {"classes": classes} | settings)
    if old is not None:
        _copy_weights(old, new, with_head=misfit is None)
        new = dataclasses.replace(new, smoothing=old.smoothing)
    new = new.as_built_here()
    new = new if kept is None else dataclasses.replace(new, aliases=kept.aliases)
    return Start(new, len(new.classes or ()), misfit)


def _copy_weights(old: Model, new: Model, with_head: bool) -> None:
    """A head for other classes starts afresh, even if it has the same shape."""
    fresh, known = new.module.state_dict(), old.module.state_dict()
    head = getattr(old.forward, "pretrained_cfg", {}).get("classifier", "linear")
    names = [head] if isinstance(head, str) else head
    heads = () if with_head else tuple(f"{name}." for name in names)
    kept = {k: v for k, v in known.items() if v.shape == fresh[k].shape and not k.startswith(heads)}
    new.module.load_state_dict(kept, strict=False)


def _copied(dataset: Dataset, old: Model, request: Request) -> Start:
    """Copy a network that a checkpoint cannot build, and so holds only the weights of."""
    _check_trainable(old)
    model = dataclasses.replace(copied(old), recipe=None)
    if not any(tensor.requires_grad for tensor in model.module.parameters()):
        model.module.requires_grad_()
    if (first := first_readable(dataset)[0]) is None:
        raise UsageError("None of the inputs can be read.")
    with evaluating(model, device := choose_device(model, request.device)):
        network = Evaluator.start(model, Classify.of(model), first, device).network
    model, count = network.model, network.criterion.classes
    if not network.criterion.has_margins or count is None:
        raise UsageError("The model returns a class index, and training needs its scores.")
    if model.preprocess.spatial_axes == 3:
        raise UsageError(
            "A network that takes whole clips or volumes cannot be trained here. Train it in "
            "your own loop, or give `--start` a network of still images."
        )
    if old.preprocess.frames is None:
        model = model.with_steps(frames=None)  # Training reads one frame, and the verbs several.
    # The user's own code builds its own head, so only a library's can be replaced.
    is_librarys = model.movable and isinstance(request.start, str | os.PathLike)
    if is_librarys and (misfit := _misfit(dataset, model, count, {})) and head_of(model.module):
        replace_head(model.module, count := len(classes := _classes(dataset)))
        model = dataclasses.replace(model, classes=classes, aliases=(), threshold=None)
        return Start(model, count, misfit, network.memory_format, is_librarys)
    return Start(model, count, None, network.memory_format, is_librarys)


def _check_trainable(model: Model) -> None:
    if not isinstance(model.forward, torch.nn.Module) or not list(model.module.parameters()):
        raise UsageError(
            f"{model.name} is no torch module with parameters, so it cannot be trained. Give "
            "`--start` the module that it was made of."
        )
    if model.quantised or model.precision:
        raise UsageError(f"{model.name} is quantised or in half precision. Give it in float32.")


def _classes(dataset: Dataset) -> list[str]:
    labels = sorted(map(str, dataset.labels))
    if dataset.classes is None and all(label.isdecimal() for label in labels):
        if (count := max(map(int, labels)) + 1) > 100_000:
            raise UsageError(f"A label of {count - 1} is too large for an index. Count from 0.")
        labels = [str(index) for index in range(count)]
    if len(classes := list(dataset.classes or labels)) < 2:
        raise UsageError("Training needs at least two classes.")
    return classes


def _misfit(dataset: Dataset, model: Model, count: int, settings: dict[str, Any]) -> str | None:
    """Say why the head cannot be kept, or return None if the labels are among its classes."""
    if "classes" in settings:
        same = [str(name) for name in settings["classes"]] == model.classes
        return None if same else "`--preprocess` names other classes"
    try:
        labelling = Labelling(dataset, model.class_names(), count)
    except UsageError:
        return f"not every label is one of the model's {count} classes"
    # Every data set counts its own classes from 0, so such labels say nothing of the model's.
    labels = {str(label) for label in dataset.labels}
    counted = labels == {str(index) for index in range(len(labels))}
    if "index" in labelling.how and counted and len(labels) <= count / 2:
        return (
            f"the labels 0 to {len(labels) - 1} are taken for new classes. To keep the model's "
            f"{count}, label the data with their names"
        )
    return None
