"""Which of a source's inputs a run takes: all of them, the first ones, or a random sample."""

import dataclasses
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import islice
from typing import TypeVar

import numpy as np

from gammacert.data.inputs import Dataset, Input
from gammacert.errors import UsageError

Row = TypeVar("Row")

# Keeps the choice of inputs independent of the other draws that come from the run's seed.
_SAMPLE_STREAM = int.from_bytes(b"sample")


@dataclass(frozen=True)
class Selection:
    limit: int | None = None
    sample: int | None = None
    seed: int = 0

    def __post_init__(self) -> None:
        if self.limit is not None and self.sample is not None:
            raise UsageError(
                "`--limit` takes the first inputs and `--sample` takes random ones. Give one of "
                "them."
            )
        for name, count in (("limit", self.limit), ("sample", self.sample)):
            if count is not None and count < 1:
                raise UsageError(f"The {name} must be at least 1, not {count}.")

    def apply(
        self, dataset: Dataset, pick: Callable[[Sequence[int]], Iterator[Input]] | None = None
    ) -> Dataset:
        """Return the chosen inputs of `dataset`, in its order and with its ids.

        `pick` gives the inputs at ascending row numbers, for a source that would do work on the
        others when it is gone through.
        """
        size, count = dataset.size, self.limit or self.sample
        if dataset.selection == "all":
            dataset = dataclasses.replace(dataset, available=size)
        # A part of a group would hold more easily than the whole, so a sample takes whole groups.
        groups = list(dict.fromkeys(dataset.groups.values())) if self.sample else []
        units = len(groups) or size
        if count is None or (units is not None and count >= units):
            return dataset
        if self.limit is not None:
            return dataclasses.replace(
                dataset,
                inputs=lambda: islice(dataset.inputs(), count),
                size=None if size is None else count,
                selection="first",
            )
        if units is None:
            raise UsageError(
                f"A sample needs data of a known size, and {dataset.name} is a stream. Give a "
                "list or a data set, such as a loader's `.dataset`."
            )
        rows = self._drawn(units, count)
        if groups:
            drawn = {groups[place] for place in rows}
            rows = [row for row, group in enumerate(dataset.groups.values()) if group in drawn]
        inputs = partial(pick, rows) if pick else lambda: at_rows(dataset.inputs(), rows)
        return dataclasses.replace(dataset, inputs=inputs, size=len(rows), selection="sample")

    def first_row(self, size: int | None) -> int:
        """Return the first of the rows that are taken from `size` inputs without groups."""
        if self.sample is None or size is None or self.sample >= size:
            return 0
        return self._drawn(size, self.sample)[0]

    def _drawn(self, units: int, count: int) -> list[int]:
        generator = np.random.default_rng([_SAMPLE_STREAM, self.seed])
        return sorted(generator.choice(units, count, replace=False).tolist())


def at_rows(items: Iterable[Row], rows: Sequence[int] | None) -> Iterator[Row]:
    """Return the items at the ascending `rows`, or all. Nothing after the last one is read."""
    if rows is None:
        return iter(items)
    wanted = set(rows)
    return (item for row, item in enumerate(islice(items, rows[-1] + 1)) if row in wanted)
