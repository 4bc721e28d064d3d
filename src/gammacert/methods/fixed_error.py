"""Double smoothing with one error bound E for a whole data set, as in the paper.

E covers only a share of all pairs of an image and a factor, so neither form certifies any one
image, and a success is `estimated`. docs/double-smoothing.md says what each is worth.
"""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import bdtrc, ndtr

from gammacert.errors import UsageError
from gammacert.methods.inner_votes import FALSE_PASS, Voter
from gammacert.methods.method import (
    Search,
    Verdict,
    Wording,
    ask_plain,
)
from gammacert.methods.smoothed import Certifier
from gammacert.pipeline.queries import InputInfo, Noise
from gammacert.theory.certificates import certified_interval
from gammacert.theory.confidence import lower_bound, upper_bound
from gammacert.theory.distributions import Distribution
from gammacert.theory.intervals import Interval

INNER_VOTES = 50
ALPHA_E = 0.01
"""The chance that an estimate of E is too small, as in the paper."""


@dataclass(frozen=True)
class FixedError(Certifier):
    """Each of `passes` / 50 factors gets 50 inner votes. The selection votes come on top.

    Without `tau` this is the paper's accounting. With it, a success holds for an image whose
    error is above E for at most that share of the factors.
    """

    distribution: Distribution
    alpha: float
    passes: int
    range: Interval
    noise: float
    error: float
    coverage: float
    tau: float | None = None
    rounding: str = "nearest"

    @property
    def accounting(self) -> str:
        return "paper" if self.tau is None else "data-set"

    def derived(self) -> dict[str, Any]:
        return {"error": self.error}

    def check_input(self, info: InputInfo) -> None:
        info.integers()

    def claim(self, words: Wording) -> str:
        keeps = self.keeps(words)
        if self.tau is None:
            return (
                f"No guarantee: the paper's accounting estimates for which inputs {keeps}. "
                f"It takes one rounding error of {self.error:.4f} for all images, and is for "
                "comparison."
            )
        return (
            f"For at least the guaranteed share of this data set, {keeps}, except with "
            f"probability {self.alpha + ALPHA_E:g}. No single input is certified: the rounding "
            f"error of {self.error:.4f} covers {self.coverage:g} of images and factors."
        )

    def search(self, info: InputInfo, rng: np.random.Generator) -> Search:
        plain = yield from ask_plain()
        voter = Voter(Noise(self.noise, rng.spawn(1)[0]), self.passes)
        guess = yield from voter.favourite(self.distribution)
        misses, needed = 0, self._votes_needed()
        for factor in self.distribution.sample(rng, self.passes // INNER_VOTES):
            votes = yield from voter.votes(np.full(INNER_VOTES, factor))
            misses += int((votes == guess).sum()) < needed
        interval = self._interval(misses)
        if interval is not None and interval.covers(self.range):
            return Verdict("estimated", plain, guess, self.range)
        return Verdict(
            "uncertified", plain, guess, interval and interval.cut_to(self.range), "budget"
        )

    def _votes_needed(self) -> int:
        alpha, need = self.alpha if self.tau is None else FALSE_PASS, ndtr(self.error / self.noise)
        return sum(lower_bound(won, INNER_VOTES, alpha) <= need for won in range(INNER_VOTES + 1))

    def _interval(self, misses: int) -> Interval | None:
        others = upper_bound(misses, self.passes // INNER_VOTES, self.alpha)
        if self.tau is None:
            rho = self.alpha + 1 - self.coverage + ALPHA_E
            return certified_interval(self.distribution, others + rho)
        others /= 1 - FALSE_PASS
        if others >= 0.5 - self.tau:
            return None
        # The class must keep 1/2 + tau after the shift, since rounding may take tau of it.
        down = self.distribution.quantile(0.5 - self.tau) - self.distribution.quantile(others)
        up = self.distribution.upper_quantile(others) - self.distribution.upper_quantile(
            0.5 - self.tau
        )
        reaches = np.clip(np.array([down, up]) - 1e-11, 0, 700)
        return Interval(math.exp(-reaches[0]), math.exp(reaches[1]))

    def check(self) -> None:
        if self._votes_needed() > INNER_VOTES:
            raise UsageError(
                f"Even {INNER_VOTES} unanimous votes under noise {self.noise:g} cannot cover an "
                f"error of {self.error:.3g}. Use more noise, or the default per-image accounting."
            )
        best = self._interval(0)
        if best is None or not best.covers(self.range):
            raise UsageError(
                f"With {self.passes:,} passes this accounting reaches at most {best or 'nothing'}, "
                f"not {self.range}. Raise `--passes` or `--coverage`, or use the per-image "
                "accounting."
            )


def data_set_allowance(inputs: int, alpha: float, coverage: float, tau: float) -> float:
    """What to take off the share of successes, for a bound that holds for the data set.

    By Markov's inequality at most (1 - coverage) / tau of the images break the premise, and
    except with probability alpha no more than a binomial quantile of the tests are wrong.
    """
    wrong = int(np.argmax(bdtrc(np.arange(inputs + 1), inputs, alpha) <= alpha))
    return (1 - coverage) / tau + wrong / inputs
