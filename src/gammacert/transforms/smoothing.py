"""The transformations by name, and the one value that names a smoothed model."""

from dataclasses import dataclass, field
from typing import ClassVar, Protocol

from gammacert.errors import UsageError
from gammacert.methods.search import Facts
from gammacert.theory.distributions import Distribution, Floats, parse_distribution, rayleigh
from gammacert.transforms.gamma import Gamma


class Transform(Protocol):
    """A change that acts on each value alone, so that it can be applied by table look-up."""

    name: ClassVar[str]

    def apply(self, values: Floats, factors: Floats) -> Floats:
        """One row of transformed `values` for each factor."""

    def facts(self, values: Floats) -> Facts:
        """Where the transformation composes, for an input that holds these distinct values."""


TRANSFORMS: dict[str, Transform] = {transform.name: transform for transform in (Gamma(),)}


def parse_transform(name: str) -> Transform:
    if name.lower() not in TRANSFORMS:
        raise UsageError(f"Unknown transformation {name!r}. Choose from {', '.join(TRANSFORMS)}.")
    return TRANSFORMS[name.lower()]


@dataclass(frozen=True)
class Smoothing:
    """The smoothed model answers with the likeliest class under a random factor."""

    transform: Transform = field(default_factory=Gamma)
    distribution: Distribution = field(default_factory=rayleigh)

    @classmethod
    def parse(
        cls, transform: str = "gamma", distribution: str | Distribution = "rayleigh"
    ) -> "Smoothing":
        return cls(parse_transform(transform), parse_distribution(distribution))

    def settings(self) -> dict[str, str]:
        """The arguments from which `parse` builds an equal value."""
        return {"transform": self.transform.name, "distribution": str(self.distribution)}
