"""Tests that may be watched as they run, and stopped at any time.

A bet against a claim starts with a wealth of 1 and multiplies it, round by round, by a payoff
whose mean is at most 1 if the claim is true. By Ville's inequality the wealth then reaches
1/alpha with probability at most alpha, however each round was chosen from the earlier ones.
docs/map-method.md has the proofs.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from gammacert.theory.distributions import Floats

# Taken off every log payoff. It is far above the rounding error of the densities and sums.
_SAFETY = 1e-9


@dataclass(frozen=True)
class Draws:
    """One point from each of m equally likely strata of a density q."""

    points: Floats
    densities: Floats
    """q at each point."""
    patches: NDArray[np.int64]
    """The patch that each point is in."""
    shares: Floats
    """q's mass in every patch."""


def draw_stratified(edges: Floats, masses: Floats, count: int, rng: np.random.Generator) -> Draws:
    """Draw from the q that is constant on each patch between `edges`, with masses as `masses`."""
    cumulative = np.concatenate([[0.0], np.cumsum(masses)])
    cumulative /= cumulative[-1]
    ranks = np.minimum((np.arange(count) + rng.random(count)) / count, 1 - 2.0**-53)
    patches = np.searchsorted(cumulative, ranks, side="right") - 1
    shares = cumulative[1:] - cumulative[:-1]
    densities = shares[patches] / (edges[patches + 1] - edges[patches])
    points = edges[patches] + (ranks - cumulative[patches]) / densities
    return Draws(points, densities, patches, shares)


@dataclass(frozen=True)
class Bets:
    """One row for each claim "the mean score is at most `limit` under the density k".

    A draw t pays (refund + stake * score * k(t)/q(t)) / (mean refund + stake * limit), for a score
    from 0 to 1. There is a refund for each of q's patches. Any stakes and refunds of 0 or
    more are valid, provided that they were fixed before the draws.
    """

    stakes: Floats
    refunds: Floats
    limits: Floats
    reserve: float = 0.0
    """The share of each wealth that sits the round out."""

    def __post_init__(self) -> None:
        if not ((self.stakes >= 0).all() and (self.refunds >= 0).all() and 0 <= self.reserve < 1):
            raise ValueError("A negative stake, refund or share would void the test.")

    def log_payoffs(self, draws: Draws, kernels: Floats, scores: Floats) -> Floats:
        """The round's log payoff for each claim. `kernels` holds each claim's k at the draws."""
        refunds = self.refunds[:, draws.patches]
        paid = refunds + self.stakes[:, None] * kernels * (scores / draws.densities)
        price = np.einsum("cp,p->c", self.refunds, draws.shares) + self.stakes * self.limits
        logs = np.log(paid).sum(axis=1) - len(draws.points) * (np.log(price) + _SAFETY)
        if self.reserve:
            return np.logaddexp(logs + math.log1p(-self.reserve), math.log(self.reserve)) - _SAFETY
        return logs


def scores_against(rivals: Sequence[int], guess: int, classes: NDArray[np.int64]) -> Floats:
    """One row against all classes that are not named, then one against each named rival.

    A vote scores 1 if it is for the guess, 0 if it is for a class that the row is against, and
    1/2 otherwise. So a mean above 1/2 puts the guess ahead of every class that the row is against.
    """
    hits = classes == guess
    if not rivals:
        return hits[None].astype(float)
    named = classes == np.array(rivals)[:, None]
    return np.where(hits, 1, np.where([~named.any(axis=0), *named], 0, 0.5))


# A duel spreads its wealth over these guesses of how far A's chance is from its limit towards 1.
_EDGES = np.array([0.98, 0.8, 0.5, 0.24, 0.1, 0.04])
_SHARES = np.array([0.6, 0.15, 0.1, 0.07, 0.05, 0.03])


def duel_log_wealth(wins: NDArray[np.int64] | int, losses: int, limit: float = 0.5) -> Floats:
    """The log wealth against "A wins a vote with probability at most `limit`"."""
    logs = np.multiply.outer(wins, np.log1p(_EDGES * (1 - limit) / limit))
    logs += losses * np.log1p(-_EDGES) + np.log(_SHARES)
    return np.logaddexp.reduce(logs, axis=-1) - _SAFETY
