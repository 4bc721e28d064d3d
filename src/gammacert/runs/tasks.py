"""Choose and build the criterion that a request and its model call for."""

from gammacert.criteria.criterion import Criterion
from gammacert.criteria.custom import Custom
from gammacert.criteria.registry import CRITERIA
from gammacert.errors import UsageError
from gammacert.models.model import Model
from gammacert.options import Request
from gammacert.python_code import load_code, name_of

_USUAL = "classify"


def task_name(task: object, model: Model) -> str:
    """Return the name of the task that was given, or else of the model's own."""
    if callable(task):
        return name_of(task)
    if task is not None:
        return str(task) if ":" in str(task) else str(task).lower().replace("_", "-")
    own = model.task or _USUAL
    # One output and a threshold make a yes or a no of any score.
    return own if model.threshold is None or CRITERIA[own].takes_threshold else _USUAL


def criterion_for(request: Request, model: Model, *, smooths: bool = False) -> Criterion:
    """Refuse an option of another task, and smoothing where there are no classes."""
    name, given = task_name(request.task, model), request.given()
    kind = Custom if ":" in name else CRITERIA[name]
    for key in given:
        others = [other for other in CRITERIA if key in _options_of(CRITERIA[other])]
        if others and key not in _options_of(kind):
            raise UsageError(
                f"`--{key.replace('_', '-')}` goes with the task {' or '.join(others)}, not "
                f"{name}. Give that `--task`, or drop it."
            )
    # This comes before building it, which might first ask for an option that would not help.
    if smooths and not kind.has_classes:
        raise UsageError(
            f"Smoothing takes a vote among classes, and the task {name} has none: it compares "
            "each answer with the original's. Use `audit`, which judges the model as it is, or "
            "`prove` or a plain `scan`."
        )
    if kind is Custom:
        return _custom(request.task, name)
    return kind.of(
        model, **{one.name: given[one.name] for one in kind.options if one.name in given}
    )


def _options_of(kind: type[Criterion]) -> list[str]:
    return [option.name for option in kind.options] + (
        ["threshold"] if kind.takes_threshold else []
    )


def _custom(task: object, name: str) -> Custom:
    if not callable(task) and name.startswith("custom:"):
        raise UsageError(f"The task {name} was a function in Python. Give it as FILE.py:NAME.")
    code = load_code(task if callable(task) else name)
    return Custom(code.value, name, code.fingerprint())
