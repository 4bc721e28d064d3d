"""The criterion that a run's options and its model call for."""

import inspect
from typing import Any

from gammacert.criteria.criterion import Criterion
from gammacert.criteria.custom import Custom
from gammacert.criteria.registry import CRITERIA
from gammacert.errors import UsageError
from gammacert.models.model import Model
from gammacert.python_code import function_digest, imports_digest, load_object
from gammacert.runs.spec import RunSpec

_OPTIONS = ("threshold", "iou", "score", "leeway", "least_pixels", "cosine", "within")
_USUAL = "classify"


def task_name(task: Any, model: Model) -> str:
    """As it was given, or else the model's own."""
    if callable(task):
        return f"custom:{getattr(task, '__name__', type(task).__name__)}"
    if task is not None:
        return str(task) if ":" in str(task) else str(task).lower().replace("_", "-")
    # One output and a threshold make a yes or a no of any score.
    if model.threshold is not None and model.task not in ("multi-label", "segmentation"):
        return _USUAL
    return model.task or _USUAL


def criterion_for(spec: RunSpec, model: Model) -> Criterion:
    """Refuses an option of another task, and smoothing where there are no classes."""
    name = task_name(spec.task, model)
    is_own = ":" in name
    given = {key: vars(spec)[key] for key in _OPTIONS if vars(spec)[key] is not None}
    for key in given:
        if is_own or key not in _takes(name):
            others = " or ".join(other for other in CRITERIA if key in _takes(other))
            raise UsageError(
                f"--{key.replace('_', '-')} goes with the task {others}, not {name}. Give that "
                "--task, or drop it."
            )
    # Before the criterion is built, which might first ask for an option that would not help.
    smooths = spec.command in ("certify", "predict") or spec.smoothed
    if smooths and not has_classes(name, model):
        raise UsageError(
            f"Smoothing takes a vote among classes, and the task {name} has none: it compares "
            "each answer with the original's. Use `audit`, which judges the model as it is, or "
            "`prove` or a plain `scan`."
        )
    return _custom(spec.task, name) if is_own else CRITERIA[name](model, **given)


def stored_criterion(spec: RunSpec) -> Criterion | None:
    """That of a stored run, for comparing its answers. None for a rule of the user's own."""
    if spec.task not in CRITERIA:
        return None
    return criterion_for(spec.with_(threshold=None), Model(lambda batch: batch))


def task_settings(spec: RunSpec, model: Model, criterion: Criterion) -> dict[str, Any]:
    """What a run stores. The usual task is stored as None, as in a run that names none."""
    name = task_name(spec.task, model)
    return {"task": None if name == _USUAL else name} | criterion.settings()


def has_classes(name: str, model: Model) -> bool:
    """A builder that is a class method shows that without being called."""
    if ":" in name:
        return False
    build = CRITERIA[name]
    return (getattr(build, "__self__", None) or build(model)).has_classes


def _takes(name: str) -> Any:
    return inspect.signature(CRITERIA[name]).parameters


def _custom(task: Any, name: str) -> Custom:
    if callable(task):
        return Custom(task, name, function_digest(task))
    if name.startswith("custom:"):
        raise UsageError(f"The task {name} was a function in Python. Give it as FILE.py:NAME.")
    function, digest = load_object(name)
    return Custom(function, name, digest + (imports_digest(name) or ""))
