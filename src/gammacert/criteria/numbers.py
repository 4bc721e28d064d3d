"""Turn outputs of any form into numbers, to tell whether two runs of a model gave the same."""

from collections.abc import Mapping
from dataclasses import fields, is_dataclass
from numbers import Real
from typing import Any

import numpy as np

from gammacert.theory.distributions import Floats


def numbers(outputs: Any) -> Floats:
    """Gather all the values in `outputs` into one vector on the host. Text counts by its bytes."""
    if hasattr(outputs, "detach"):  # A tensor. Methods import this file, so it imports no torch.
        return np.ravel(outputs.detach().cpu().double().numpy())
    if isinstance(outputs, str):
        return np.array(list(outputs.encode()), float)
    if isinstance(outputs, Real | np.ndarray | np.generic):
        array = np.ravel(np.asarray(outputs))
        return array.astype(float) if array.dtype.kind in "biuf" else numbers(array.tolist())
    if is_dataclass(outputs) and not isinstance(outputs, Mapping):
        outputs = [getattr(outputs, one.name) for one in fields(outputs)]
    parts: Any = outputs.values() if isinstance(outputs, Mapping) else outputs
    parts = parts if isinstance(outputs, Mapping | list | tuple) else ()
    return np.concatenate([np.empty(0), *map(numbers, parts)])


def size_of(values: Floats) -> float:
    """Return the largest finite magnitude among the values, or 1 if that is larger."""
    return float(np.abs(values[np.isfinite(values)]).max(initial=1))
