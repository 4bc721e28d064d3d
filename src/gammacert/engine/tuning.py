"""Switch to a faster back end once a job is long enough to repay its start-up."""

import math
import sys
import time
from collections.abc import Callable
from contextlib import suppress

import torch

from gammacert.engine import backends
from gammacert.engine.launching import Launcher
from gammacert.engine.network import Network

# A back end saves about a sixth, so the work left must be this many times its start-up.
_PAYBACK = 6
_LEAST_SECONDS = 0.2


class Tuner:
    """Watches a job of so many `inputs`, or of an unknown number, and tries each upgrade once.

    A back end is used only if it agrees with the user's own model, and only for the shape of
    input that it was checked on.
    """

    def __init__(self, plain: Network, inputs: int | None = None, *, enabled: bool = True) -> None:
        self.plain = self.best = plain
        self.progress = 0.0
        """How many inputs are done, where an open one counts as a half."""
        self.most_rows = self.most_planes = sys.maxsize
        """The most passes, and the most planes of an input, that have not proved too many."""
        self._inputs, self._shape = inputs, tuple[int, ...]()
        self._seconds = self._busy_seconds = 0.0
        self._upgrades = backends.upgrades(plain) if enabled else []

    def network_for(self, shape: tuple[int, ...]) -> Network:
        return self.best if shape == self._shape else self.plain

    def abandon(self, network: Network) -> None:
        """Give up a back end that failed where the plain network does not."""
        if network is self.best:
            self.best, self._upgrades = self.plain, []

    def note(
        self, batch: torch.Tensor, seconds: float, busy: float, pause: Callable[[], object]
    ) -> None:
        """Note that a batch took so many seconds, for `busy` of which this thread was computing.

        `pause` must stop all other calls of the model, so that a timing has it to itself.
        """
        overlap = self.best.batches_ahead + 1
        self._seconds += seconds / overlap
        self._busy_seconds += busy
        if not self._upgrades or self._seconds < _LEAST_SECONDS:
            return
        left = self._seconds * max((self._inputs or 0) / max(self.progress, 1) - 1, 1)
        waits = self._busy_seconds < self._seconds / 2
        timing = 24 * seconds / overlap
        if left > _PAYBACK * timing:
            state = self.network_for(batch.shape[1:]), batch, left / _PAYBACK, waits
            due = [one for one in self._upgrades if one.is_due(*state)]
            if due:
                pause()
                self._upgrades = [one for one in self._upgrades if one not in due]
                # A busy machine makes timings noisy, and a long job can spare a hundredth for more.
                self._try(due, batch, tries=min(max(int(left / 50 / timing), 2), 10))

    def _try(self, upgrades: list[backends.Upgrade], batch: torch.Tensor, tries: int) -> None:
        current = self.network_for(batch.shape[1:])
        candidates = []
        for upgrade in upgrades:
            with suppress(Exception):  # Not installed, not traceable, or out of memory.
                # Other rows, and another number of them, than an export sees.
                sample = torch.cat([batch[-2:].flip(0), 0.3 * batch[:1] + 0.1])
                for network in upgrade.build(current, batch):
                    with Launcher() as launcher:
                        found = launcher.outputs(network, sample)
                        if network.criterion.agree(self.plain.reference(sample), found):
                            candidates.append(network)
        if not candidates:
            return
        best = candidates[0]
        if any(upgrade.timed for upgrade in upgrades):
            best = fastest(current, candidates, batch, tries)
        if best is not current:
            self.best, self._shape = best, batch.shape[1:]


def fastest(
    current: Network, candidates: list[Network], batch: torch.Tensor, tries: int
) -> Network:
    """Time the networks in turns. A later candidate must beat an earlier one clearly."""
    networks = [current, *candidates]
    times = [[seconds_each(network, batch) for network in networks] for _ in range(tries)]
    best, (least, *others) = current, map(min, zip(*times, strict=True))
    # The first upgrade also overlaps or steadies the other work, which this timing leaves out.
    least *= 1.2 if current.name is None else 0.95
    for candidate, seconds in zip(candidates, others, strict=True):
        if seconds < least:
            best, least = candidate, 0.9 * seconds
    return best


def seconds_each(network: Network, batch: torch.Tensor) -> float:
    """Time one pass, by the better of two tries, since idle threads still spin in the first."""
    rows, times = network.rows or len(batch), []
    with suppress(Exception), Launcher() as launcher:  # Such as running out of memory.
        full = batch.repeat(math.ceil(rows / len(batch)), *[1] * (batch.ndim - 1))[:rows]
        for _ in range(2):
            began = time.perf_counter()
            for pending in [launcher.launch(network, full) for _ in range(backends.THREADS)]:
                pending()
            times.append(time.perf_counter() - began)
    return min(times, default=math.inf) / (backends.THREADS * rows)
