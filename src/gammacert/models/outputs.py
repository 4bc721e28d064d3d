"""Bring a model's outputs into a form that a criterion reads."""

import dataclasses
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch

from gammacert.errors import UsageError
from gammacert.models.model import Model

BOX_PARTS = ("boxes", "scores", "labels")
"""What a detector gives for each image, by torchvision's names."""


class Wrapper(torch.nn.Module):
    """Holds a library's network as its child, so that it is moved and fingerprinted with this."""

    def __init__(self, network: Any) -> None:
        super().__init__()
        self.network = network


def position_of(output: str | int, names: Sequence[str]) -> int:
    """Find `output` among `names`. It is a name, or else a position counted from 0."""
    if isinstance(output, str) and output in names:
        return names.index(output)
    if str(output).isdecimal() and int(output) < len(names):
        return int(output)
    raise UsageError(
        f"The model has no output {output!r}. Give `--output` one of {', '.join(names)}, or a "
        "position counted from 0."
    )


class _OneOutput(torch.nn.Module):
    def __init__(self, function: Callable[[torch.Tensor], Any], output: str | int) -> None:
        super().__init__()
        self.function, self.output = function, output
        # A method's module must be moved and put in eval mode with this one.
        self.owner = getattr(function, "__self__", None)

    def forward(self, batch: torch.Tensor) -> Any:
        found = self.function(batch)
        if isinstance(found, Mapping):
            names, found = [str(key) for key in found], list(found.values())
        elif isinstance(found, tuple | list):
            names = list(getattr(found, "_fields", map(str, range(len(found)))))
        else:
            names, found = ["0"], [found]
        return found[position_of(self.output, names)]


def with_output(model: Model, output: str | int) -> Model:
    """Make the model return only this item of its tuple, list or dictionary."""
    whole = model.fingerprint()
    return dataclasses.replace(
        model,
        forward=_OneOutput(model.forward, output),
        source=f"{whole} output {output}" if whole else "",
    )


def chosen_output(model: Model) -> str | int | None:
    return model.forward.output if isinstance(model.forward, _OneOutput) else None
