"""The transformations by name, and the one value that names a smoothed model."""

import math
from dataclasses import dataclass, field
from typing import Any

from gammacert.errors import UsageError
from gammacert.theory.distributions import Distribution, parse_distribution, rayleigh
from gammacert.transforms.gamma import Gamma
from gammacert.transforms.rescale import Rescale

Transform = Gamma | Rescale


def parse_transform(text: str) -> Transform:
    name, _, setting = text.lower().partition(":")
    if name == "rescale":
        return Rescale(setting.removeprefix("resampler=") or "bilinear")
    if name != "gamma" or setting:
        raise UsageError(f"Unknown transformation {text!r}. Choose gamma or rescale[:RESAMPLER].")
    return Gamma()


def check_noise(noise: float | None) -> float | None:
    """A noise of 0 is none."""
    if noise is not None and not 0 <= noise < math.inf:
        raise UsageError(f"The noise is a standard deviation, such as 0.25, not {noise}.")
    return noise or None


@dataclass(frozen=True)
class Smoothing:
    """The smoothed model answers with the likeliest class under a random factor.

    With `noise`, each of its votes is itself the likeliest class under Gaussian noise of that
    standard deviation, added after the transformation.
    """

    transform: Gamma = field(default_factory=Gamma)
    distribution: Distribution = field(default_factory=rayleigh)
    noise: float | None = None

    @classmethod
    def parse(
        cls,
        transform: str = "gamma",
        distribution: str | Distribution = "rayleigh",
        noise: float | None = None,
    ) -> "Smoothing":
        chosen = parse_transform(transform)
        if isinstance(chosen, Rescale):
            raise UsageError(
                "Rescaling does not compose: halving and then doubling blurs, while a factor of 1 "
                "does not. So smoothing certifies nothing about it. Use `prove --transform "
                "rescale`, which tries every intermediate size."
            )
        return cls(chosen, parse_distribution(distribution), check_noise(noise))

    @classmethod
    def given(cls, defaults: dict[str, Any], **given: Any) -> "Smoothing":
        """What a user gave, and for each None what a checkpoint or a run says."""
        merged = {
            key: defaults.get(key) if value is None else value for key, value in given.items()
        }
        return cls.parse(**{key: value for key, value in merged.items() if value is not None})

    def settings(self) -> dict[str, Any]:
        """The arguments from which `parse` builds an equal value."""
        names = {"transform": self.transform.name, "distribution": str(self.distribution)}
        return {**names, "noise": self.noise}
