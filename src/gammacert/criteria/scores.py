"""Read a model's scores, and refuse those that do not fit its task."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
import torch

from gammacert.errors import InputError, UsageError
from gammacert.models.model import Model
from gammacert.models.outputs import Wrapper

THRESHOLDS = "0 for logits, 0.5 for probabilities"
_REMEDIES = {
    "multi-label": f"Give `--task multi-label` and `--threshold`: {THRESHOLDS}.",
    "regression": "Give `--task regression`, and with `--within` how far an output may move.",
    "embedding": "Give `--task embedding`, and with `--cosine` how similar it must stay.",
    "detection": "Give `--task detection`.",
    "segmentation": "Give `--task segmentation`.",
}


def refusal(task: str, evidence: str) -> str:
    remedy = _REMEDIES.get(task, "Say with `--task` what counts as the same answer.")
    return f"{evidence}, so its largest output is not its answer. {remedy}"


def returns_logits(model: Model) -> bool:
    """Whether gammacert built the network, and so knows that no sigmoid or softmax ends it."""
    as_built = isinstance(model.forward, torch.nn.Module) and not isinstance(model.forward, Wrapper)
    return model.rewritable and as_built


def one_threshold(model: Model) -> float | None:
    if isinstance(model.threshold, Sequence):
        raise UsageError("Several thresholds go with `--task multi-label`. Give that, or give one.")
    return model.threshold


def tensor_in(outputs: Any, *names: str) -> Any:
    """Return the first of these items or attributes that `outputs` has, or else `outputs`."""
    for name in names:
        found = outputs.get(name) if isinstance(outputs, Mapping) else getattr(outputs, name, None)
        if found is not None:
            return tensor_in(found)
    return torch.tensor(outputs) if isinstance(outputs, np.ndarray) else outputs


def form_of(outputs: Any) -> str:
    """Describe what a model returned, with its shapes, for an error message."""
    if isinstance(outputs, torch.Tensor | np.ndarray):
        return f"{str(outputs.dtype).removeprefix('torch.')} of shape {tuple(outputs.shape)}"
    if isinstance(outputs, Mapping):
        parts = [f"{key}: {form_of(value)}" for key, value in outputs.items()]
    elif isinstance(outputs, list | tuple):
        parts = [form_of(one) for one in outputs[:5]]
    else:
        return f"a {type(outputs).__name__}"
    shown = ", ".join(parts[:4] + (["..."] if len(parts) > 4 else []))
    return f"a {type(outputs).__name__} of [{shown}]"


def misfit(task: str, outputs: Any, count: int, expected: str) -> InputError:
    wrap = "Pick that with `--output`, wrap" if isinstance(outputs, Mapping | tuple) else "Wrap"
    return InputError(
        f"For a batch of {count} the model returns {form_of(outputs)}, but the task {task} needs "
        f"{expected}. {wrap} the model in a function that returns that, or give another `--task`."
    )


def vectors(task: str, outputs: Any, count: int, expected: str) -> torch.Tensor:
    """Return the outputs as (N, k) floats, without any further axes of length 1."""
    found = tensor_in(outputs, "logits")
    if isinstance(found, torch.Tensor):
        rows = found.reshape(1, -1) if count == 1 and found.ndim <= 1 else found
        if rows.shape[:1] == (count,) and rows.shape[2:].numel() == 1 and rows.numel():
            return rows.reshape(count, -1).double()
    raise misfit(task, found, count, expected)


def refuse_idle_thresholds(
    thresholds: Sequence[float], rows: torch.Tensor, on_extremes: Callable[[], torch.Tensor]
) -> None:
    """Refuse thresholds that no probability can cross, under which every answer would hold."""
    if not all(0 < one < 1 for one in thresholds) and stay_in_unit_range(rows, on_extremes):
        raise UsageError(
            "The model's outputs stay in [0, 1], as probabilities do, so they cannot cross this "
            "threshold. Give one between 0 and 1, such as `--threshold 0.5`."
        )


def stay_in_unit_range(rows: torch.Tensor, on_extremes: Callable[[], torch.Tensor]) -> bool:
    """Whether the outputs lie in [0, 1] even on extreme inputs, where small logits leave it."""
    if _in_unit_range(rows):
        with suppress(Exception):  # A model need not accept values that are unlike its data.
            rows = on_extremes().nan_to_num(0.5)
    return _in_unit_range(rows)


def sum_to_one(rows: torch.Tensor) -> bool:
    """Whether the scores along the second axis are the probabilities of one choice."""
    return _in_unit_range(rows) and bool(((rows.sum(1) - 1).abs() < 0.02).all())


def _in_unit_range(rows: torch.Tensor) -> bool:
    return bool(((rows >= 0) & (rows <= 1)).all())


def as_rows(output: Any, count: int) -> torch.Tensor:
    """Return a model's class scores for `count` inputs as one row for each, or refuse them."""
    first = output[0] if isinstance(output, list | tuple) and output else output
    names = first.keys() if isinstance(first, Mapping) else getattr(first, "_fields", ())
    if hasattr(output, "pred_boxes") or {"boxes", "pred_boxes"} & set(names):
        raise InputError(refusal("detection", "The model returns boxes, as in detection"))
    if not isinstance(output := tensor_in(output, "logits"), torch.Tensor):
        raise misfit("classify", output, count, "one row of logits for each input")
    # A trailing squeeze() also drops the batch axis of a batch of one.
    if count == 1 and output.ndim <= 1:
        output = output.reshape(1, -1)
    if output.shape[:1] != (count,) or output.shape[2:].numel() != 1:
        shape = f"For {count} inputs the model returns the shape {tuple(output.shape)}"
        rule = "It must return one row of logits for each input."
        if output.ndim < 3:
            raise InputError(f"{shape}. {rule}")
        kind, task = ("boxes", "detection") if output.ndim == 3 else ("masks", "segmentation")
        raise InputError(f"{shape}, which may be {kind}, as in {task}. {rule} {_REMEDIES[task]}")
    rows = output.reshape(count, -1)
    # Narrower integers are the scores of a quantised network.
    if rows.shape[1] > 1 and rows.dtype in (torch.bool, torch.int32, torch.int64):
        raise InputError(
            f"The model returns {rows.shape[1]} values of type {rows.dtype} for each input, as "
            "top-k or multi-label models do. Return one class index, or scores as floats."
        )
    return rows


def refuse_other_outputs(rows: torch.Tensor, on_extremes: Callable[[], torch.Tensor]) -> None:
    """Refuse outputs that are no class scores. `rows` are those for a few variants of one input."""
    if rows.shape[1] == 1 or sum_to_one(rows):
        return
    if ((rows.norm(dim=1) - 1).abs() < 5e-3).all() and (rows != rows[0]).any():
        evidence = "The model's rows have length 1, as those of an embedding do"
        raise UsageError(refusal("embedding", evidence))
    if not _in_unit_range(rows):
        return
    # Constant outputs are no sigmoids, so here the extremes must also have moved them.
    with suppress(Exception):  # A model need not accept values that are unlike its data.
        rows = torch.cat([rows, on_extremes().nan_to_num(0.5)])
    if _in_unit_range(rows) and (rows != rows[0]).any():
        evidence = (
            f"The model's {rows.shape[1]} outputs lie in [0, 1] and do not sum to 1, as the "
            "sigmoids of a multi-label model do"
        )
        raise UsageError(
            f"{refusal('multi-label', evidence)} If it does choose one class, end it in softmax."
        )


def name_of(index: int, names: Sequence[str], prefix: str = "") -> str:
    """Return the class's name or, where it has none, its index after the prefix."""
    return names[index] if 0 <= index < len(names) else f"{prefix}{index}"
