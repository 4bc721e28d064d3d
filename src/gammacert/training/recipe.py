"""The settings of one training."""

import math
from dataclasses import dataclass

from gammacert.errors import UsageError


@dataclass(frozen=True)
class Recipe:
    """docs/training.md describes each."""

    epochs: int
    learning_rate: float
    batch_size: int = 128
    consistency: float = 0.0
    validation: float = 0.02
    flip: bool = True
    bfloat16: bool = False
    seed: int = 0

    def __post_init__(self) -> None:
        needs = {
            "--epochs must be at least 1": self.epochs >= 1,
            "--learning-rate must be above 0": 0 < self.learning_rate < math.inf,
            "--batch-size must be at least 2": self.batch_size >= 2,
            "--consistency must be 0 or more": 0 <= self.consistency < math.inf,
            "--validation must be a share from 0 to 0.5": 0 <= self.validation <= 0.5,
        }
        for need, met in needs.items():
            if not met:
                raise UsageError(f"{need}.")
