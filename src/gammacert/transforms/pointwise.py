"""What the transformations that treat each value on its own have in common."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, Self

from numpy.typing import NDArray

from gammacert.methods.search import Facts
from gammacert.theory.distributions import Floats

LEAST_FACTOR = 1e-3
"""At this factor, neighbouring 8-bit levels are still 65 steps of float32 apart."""


@dataclass(frozen=True, kw_only=True)
class Pointwise(ABC):
    per_channel: bool = False
    """Whether red, green and blue each have a factor of their own."""

    def fitted(self, pixels: NDArray[Any], full_scale: int) -> Self:
        """With whatever it takes from the whole input worked out."""
        return self

    @abstractmethod
    def apply(self, values: Any, factors: Any) -> Any:
        """On arrays or tensors that broadcast."""

    @abstractmethod
    def facts(self, values: Floats) -> Facts:
        """Where it composes on an input that holds these values."""
