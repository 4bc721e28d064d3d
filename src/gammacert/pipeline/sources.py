"""One opened input, from which the pipeline's copies are made."""

import math
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from gammacert.data.signals import Signal
from gammacert.pipeline.queries import InputInfo, Query
from gammacert.pipeline.storage import Storage
from gammacert.theory.quantisation import Ints, Staircase

if TYPE_CHECKING:
    from gammacert.pipeline.pipeline import Pipeline


class Source:
    """Makes each copy on its own, which serves for any transformation and storage.

    Its subclasses make the same copies faster for pointwise transformations.
    """

    def __init__(self, signal: Any, pipeline: "Pipeline") -> None:
        self.signal, self.pipeline, self.medium = signal, pipeline, pipeline.medium
        self.steps, self.transform = pipeline.steps_after_stage, pipeline.transform

    @cached_property
    def info(self) -> InputInfo:
        return self.transform.info(self._values, self.medium.lowest)

    @cached_property
    def _values(self) -> NDArray[Any]:
        return self.medium.values(self.signal, self.steps)

    @property
    def nbytes(self) -> int:
        """About how much memory it holds."""
        return 10 * math.prod(self.signal.shape)

    @property
    def values_per_copy(self) -> int:
        """The most values that one pass holds in a batch, before the model's own `prepare`."""
        return math.prod(self.shape)

    @property
    def works_copy_by_copy(self) -> bool:
        """Whether threads could share the copies of a query."""
        return True

    @cached_property
    def shape(self) -> tuple[int, ...]:
        """Of one copy, as `prepared` gives it."""
        return self.prepared(Query.of_original(), 0, 1).shape[1:]

    @cached_property
    def _staircase(self) -> Staircase | None:
        rounding = self.pipeline.rounding
        exact = rounding and self.transform.always_stored
        return self.transform.staircase(self.info, rounding) if rounding and exact else None

    def _result(self, query: Query, row: int) -> Ints | None:
        """The staircase's result for a pass, if the transformation is stored by one."""
        if query.tables is not None:
            return query.tables[row]
        return self._staircase.at(query.factors[row]) if self._staircase else None

    def changed(self, query: Query, row: int = 0) -> Signal:
        """A pass's input after the transformation and any rounding."""
        if (result := self._result(query, row)) is not None:
            return self.transform.from_staircase(self.signal, result)
        # Only some of a clip's frames are read, so none may depend on the others.
        frames = self._values.reshape(-1, *self._values.shape[-self.medium.axes :])
        transform = self.transform.seeded(query.seeds[row]) if query.seeds else self.transform
        values = np.array([transform.apply(one, query.factors[row]) for one in frames])
        values = values.reshape(self._values.shape).clip(self.medium.lowest, 1)
        return self.medium.from_values(values, self.signal, self.pipeline.rounding)

    def stored(self, query: Query, row: int = 0) -> Signal:
        """A pass's input as the model's own pipeline receives it."""
        if query.original:
            return self.signal
        changed, storage = self.changed(query, row), self.storage_for(query, row)
        return self.read_back(storage.encode(changed), changed) if storage.lossy else changed

    def storage_for(self, query: Query, row: int = 0) -> Storage:
        storage = self.pipeline.storage
        return storage if query.qualities is None else storage.at(query.qualities[row])

    def check_storage(self) -> None:
        """Raise `InputError` if the input does not come back from a lossy file."""
        if self.pipeline.storage.lossy:
            self.read_back(self.pipeline.storage.encode(self.signal), self.signal)

    def read_back(self, file: tuple[str, bytes], changed: Signal) -> Signal:
        """What the model's pipeline gets from the ending and the content of a stored copy."""
        decoded = self.pipeline.storage.decode(*file, changed)
        return self.medium.matched(decoded, changed, self.steps)

    def prepared(self, query: Query, start: int, stop: int) -> NDArray[Any]:
        """These passes of a query as a float32 batch, before `prepare` and the normalisation."""
        copies = (self.stored(query, row) for row in range(start, stop))
        return np.stack([self.medium.prepared(one, self.steps, query.noise) for one in copies])
