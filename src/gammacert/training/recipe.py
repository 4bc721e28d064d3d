"""The settings of one training, with its defaults filled in."""

import math
from dataclasses import dataclass, fields
from typing import Any

import torch

from gammacert.options import Request


@dataclass(frozen=True)
class Recipe:
    """A checkpoint records these, and resumes only under equal ones."""

    epochs: int
    learning_rate: float
    batch_size: int
    consistency: float
    validation: float
    flip: bool
    bfloat16: bool
    seed: int

    @classmethod
    def of(
        cls, request: Request, network: torch.nn.Module, has_teacher: bool, inputs: int
    ) -> "Recipe":
        from_scratch, when_tuning = (1e-3, 2e-4) if suits_adam(network) else (0.1, 0.04)
        epochs, rate = (60, from_scratch) if request.start is None else (10, when_tuning)
        batch_size = 128
        if has_teacher:
            # Adam moves every parameter by about the rate, so this gives any network equal steps.
            parameters = sum(tensor.numel() for tensor in network.parameters())
            rate, batch_size = min(0.5 / math.sqrt(parameters), 1e-3), 64
            epochs = min(math.ceil(150_000 / inputs), 10)
        usual: dict[str, Any] = {
            "epochs": request.epochs or epochs,
            "learning_rate": request.learning_rate or rate,
            "batch_size": request.batch_size or batch_size,
            "consistency": request.consistency or 0.0,
        }
        return cls(**{one.name: vars(request)[one.name] for one in fields(cls)} | usual)


def suits_adam(network: torch.nn.Module) -> bool:
    """SGD needs batch normalisation throughout for one learning rate to suit any network."""
    kinds = {type(part).__name__ for part in network.modules()}
    has_batch_norm = any("BatchNorm" in kind for kind in kinds)
    has_layer_norm = any("LayerNorm" in kind for kind in kinds)
    return hasattr(network, "pretrained_cfg") or has_layer_norm or not has_batch_norm
