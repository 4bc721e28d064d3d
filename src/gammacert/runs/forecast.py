"""Estimate what a proof will cost, before it starts."""

import dataclasses
import time
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from statistics import mean

import numpy as np

from gammacert.data.inputs import Dataset
from gammacert.engine.evaluator import Evaluator
from gammacert.errors import InputError
from gammacert.methods.method import Method, Search, Verdict, Wording
from gammacert.pipeline.queries import InputInfo, Query


@dataclass(frozen=True)
class Forecast:
    passes: float
    """The passes that one proved input needs. One that is refuted costs far less."""
    seconds: float
    cap: int | None = None

    def is_long(self, inputs: int | None) -> bool:
        """Whether the run would take over an hour, or one input over 100,000 passes."""
        return self.passes > 100_000 or self.seconds * (inputs or 1) > 3600


@dataclass(frozen=True)
class _Timing(Method):
    """Asks for ever more passes until a third of a second has gone by."""

    rates: list[float] = dataclasses.field(default_factory=list)

    def claim(self, words: Wording) -> str:
        return "Nothing is claimed."

    def search(self, info: InputInfo, rng: np.random.Generator) -> Search:
        began = time.perf_counter()
        for count in (2, 8, 32, 128, 128):
            started = time.perf_counter()
            yield Query(np.ones(count))
            self.rates.append(count / (time.perf_counter() - started))
            if time.perf_counter() - began > 0.3:
                break
        return Verdict("observed")


def forecast(method: Method, evaluator: Evaluator, dataset: Dataset) -> Forecast | None:
    """Count the passes that the first few inputs need, and time some passes on the first."""
    first, began, counts = evaluator.first, time.perf_counter(), []
    if first is None or method.cost(evaluator.pipeline.open(first.load()).info) is None:
        return None
    for one in islice(dataset.inputs(), 20) if dataset.repeatable else [first]:
        with suppress(InputError):
            counts.append(method.cost(evaluator.pipeline.open(one.load()).info) or 0)
        if time.perf_counter() - began > 1:
            break
    list(evaluator.run(timing := _Timing(), [first], 0))
    if not counts or not timing.rates:
        return None
    passes, cap = mean(counts), getattr(method, "passes", None)
    return Forecast(passes, passes / max(timing.rates), cap if cap and cap < max(counts) else None)
