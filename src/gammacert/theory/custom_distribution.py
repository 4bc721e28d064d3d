"""A user's own distribution of the smoothing factor, accepted once it passes numerical checks."""

import hashlib
import math
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import scipy

from gammacert.errors import UsageError, describe
from gammacert.python_code import is_code, load_code
from gammacert.theory.distributions import Distribution, Floats, factors_at, named_distribution

_NEEDS = ("pdf", "cdf", "sf", "ppf", "isf")
_TAILS = np.geomspace(1e-9, 0.5, 200)


def parse_distribution(given: object) -> Distribution:
    """Read a name with its settings, `FILE.py:NAME`, or a frozen SciPy law of the factor."""
    if isinstance(given, Distribution):
        return given
    if not isinstance(given, str):
        name = getattr(getattr(given, "dist", None), "name", type(given).__name__)
        return CustomDistribution.checked(given, f"custom:{name}")
    if is_code(given):
        return CustomDistribution.checked(load_code(given).value, given)
    return named_distribution(given)


@dataclass(frozen=True)
class CustomDistribution(Distribution):
    law: Any = field(compare=False)
    text: str = field(compare=False)
    fingerprint: str

    _spread = 1.0
    assumption = "It assumes that ln(factor) is log-concave, which was checked only numerically."

    @classmethod
    def checked(cls, law: Any, text: str) -> "CustomDistribution":
        if missing := [name for name in _NEEDS if not hasattr(law, name)]:
            raise UsageError(
                f"{text} has no {missing[0]}. Give a continuous distribution of the factor, such "
                "as scipy.stats.gamma(4, scale=0.27)."
            )
        try:
            quantiles = np.concatenate([law.ppf(_TAILS), law.isf(_TAILS[-2::-1])])
            if law.cdf(0) != 0 or not ((quantiles > 0) & (quantiles < math.inf)).all():
                raise UsageError(
                    f"{text} gives factors that are not above 0. Give one that does not."
                )
            digest = hashlib.sha256(" ".join(f"{one:.8e}" for one in quantiles).encode())
            found = cls(law, text, digest.hexdigest(), median=float(law.ppf(0.5)))
            found._check(np.log(quantiles))
        except UsageError:
            raise
        except Exception as error:
            raise UsageError(f"Using {text} failed ({describe(error)}). Fix that first.") from error
        return found

    def __post_init__(self) -> None:
        """It has no settings of ours to check."""

    def _check(self, logs: Floats) -> None:
        even = np.linspace(logs[0], logs[-1], 20001)
        heights = self.density(even)
        if not (heights > 0).all() or np.diff(np.log(heights), 2).max() > 1e-11:
            raise UsageError(
                f"Under {self.text}, ln(factor) does not have a log-concave density, so no "
                "certificate would hold. Choose one without gaps, a second peak or heavy tails."
            )
        below, above = self.below(even), self.above(even)
        tails = np.concatenate([self.below(logs[:200]), self.above(logs[:198:-1])])
        if not (
            np.allclose(
                scipy.integrate.cumulative_trapezoid(heights, even), below[1:], rtol=0, atol=2e-6
            )
            and np.allclose(below + above, 1, rtol=0, atol=1e-9)
            and np.allclose(tails, np.tile(_TAILS, 2), rtol=1e-6, atol=1e-13)
        ):
            raise UsageError(f"The {', '.join(_NEEDS)} of {self.text} disagree. Correct them.")

    def _density(self, z: Floats) -> Floats:
        factors = self.median * factors_at(z)
        with np.errstate(all="ignore"):
            return np.nan_to_num(self.law.pdf(factors) * factors)

    def _below(self, z: Floats) -> Floats:
        with np.errstate(all="ignore"):
            return self.law.cdf(self.median * factors_at(z))

    def _above(self, z: Floats) -> Floats:
        with np.errstate(all="ignore"):
            return self.law.sf(self.median * factors_at(z))

    def _quantile(self, p: Floats) -> Floats:
        return np.log(np.maximum(self.law.ppf(p) / self.median, 1e-300))

    def _upper_quantile(self, p: Floats) -> Floats:
        return np.log(np.maximum(self.law.isf(p) / self.median, 1e-300))

    def settings(self) -> dict[str, Any]:
        return super().settings() | {"distribution_code": self.fingerprint}

    def __str__(self) -> str:
        return self.text
