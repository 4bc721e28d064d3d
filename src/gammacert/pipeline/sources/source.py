"""One opened input, from which the pipeline's copies are made."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gammacert.data.signals import Image, Signal, Sound
from gammacert.pipeline.media.registry import medium_of
from gammacert.pipeline.preprocessing import Preprocess
from gammacert.pipeline.queries import InputInfo, Query
from gammacert.pipeline.storage import Storage
from gammacert.pipeline.transforms.transform import Pointwise, Transform
from gammacert.theory.quantisation import Ints, Staircase


@dataclass(frozen=True)
class Treatment:
    """What is done to make a copy: transform, round, store, and then take the model's `steps`."""

    transform: Transform
    rounding: str | None
    storage: Storage
    steps: Preprocess

    @property
    def is_look_up(self) -> bool:
        """Whether equal values always become equal values, so that a table can change them."""
        return isinstance(self.transform, Pointwise) and not self.transform.draws_noise

    @property
    def thread_safe(self) -> bool:
        """Whether several copies may be made at once. A user's own code might not allow it."""
        return self.transform.thread_safe and self.storage.thread_safe

    def fitted(self, image: Image) -> "Treatment":
        transform = self.transform.fitted(image)
        return self if transform is self.transform else replace(self, transform=transform)


class Source:
    """Makes each copy on its own, which serves for any transformation and storage.

    Its subclasses make the same copies faster, or in less memory.
    """

    streamed_planes = 0
    """If one copy goes through the network a batch of planes at a time, how many it has."""

    def __init__(self, signal: Any, treatment: Treatment, place: int | None = None) -> None:
        """The treatment must be fitted. `place` is given for one plane of a larger input."""
        self.signal, self.treatment, self.medium = signal, treatment, medium_of(signal)
        self.steps, self.transform, self._place = treatment.steps, treatment.transform, place

    @cached_property
    def info(self) -> InputInfo:
        if isinstance(self.signal, Sound):
            return self._sound_info(self._values)
        own = InputInfo() if self.transform.always_stored else self.transform.info(self._values, 0)
        return replace(own, size=self.signal.shape[-3:-1], floating=not self.signal.integer)

    def _sound_info(self, samples: NDArray[Any]) -> InputInfo:
        own = self.transform.info(samples, -1)
        return replace(own, samples=samples.size, floating=self.signal.bits is None)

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
        """The shape of one copy, as `prepared` gives it."""
        return self.prepared(Query.of_original(), 0, 1).shape[1:]

    @cached_property
    def _staircase(self) -> Staircase | None:
        rounding = self.treatment.rounding
        exact = rounding and self.transform.always_stored
        return self.transform.staircase(self.info, rounding) if rounding and exact else None

    def _result(self, query: Query, row: int) -> Ints | None:
        """Return the staircase's result for a pass, if the transformation is stored by one."""
        if query.tables is not None:
            return query.tables[row]
        return self._staircase.at(query.factors[row]) if self._staircase else None

    def changed(self, query: Query, row: int = 0) -> Signal:
        """Return a pass's input after the transformation and any rounding."""
        if (result := self._result(query, row)) is not None:
            return self.transform.from_staircase(self.signal, result)
        # Only some of a clip's frames are read, so none may depend on the others.
        is_clip = self._values.ndim > self.medium.axes
        planes = enumerate(self._values) if is_clip else [(self._place, self._values)]
        factors = query.factors[row]
        values = np.array([self._seeded(query, row, at).apply(one, factors) for at, one in planes])
        values = (values if is_clip else values[0]).clip(self.medium.lowest, 1)
        return self.medium.from_values(values, self.signal, self.treatment.rounding)

    def _seeded(self, query: Query, row: int, place: int | None) -> Transform:
        """Return the transformation for this pass. Each plane gets its own noise from the seed."""
        if query.seeds is None:
            return self.transform
        seed = int(query.seeds[row])
        return self.transform.seeded(seed if place is None else [seed, place])

    def stored(self, query: Query, row: int = 0) -> Signal:
        """Return a pass's input as the model's own pipeline receives it."""
        if query.original:
            return self.signal
        changed, storage = self.changed(query, row), self.storage_for(query, row)
        return self.read_back(storage.encode(changed), changed) if storage.lossy else changed

    def storage_for(self, query: Query, row: int = 0) -> Storage:
        storage = self.treatment.storage
        return storage if query.qualities is None else storage.at(query.qualities[row])

    def check_storage(self) -> None:
        """Raise `InputError` if the input does not come back from a lossy file."""
        if self.treatment.storage.lossy:
            self.read_back(self.treatment.storage.encode(self.signal), self.signal)

    def read_back(self, file: tuple[str, bytes], changed: Signal) -> Signal:
        """Return what the model's pipeline gets from a stored copy's ending and content."""
        decoded = self.treatment.storage.decode(*file, changed)
        return self.medium.matched(decoded, changed, self.steps)

    def prepared(self, query: Query, start: int, stop: int) -> NDArray[Any]:
        """Return these passes as a float32 batch, before `prepare` and the normalisation."""
        copies = (self.stored(query, row) for row in range(start, stop))
        return np.stack([self.medium.prepared(one, self.steps, query.noise) for one in copies])

    def prepared_planes(self, query: Query, row: int) -> Callable[[int], NDArray[Any]]:
        """Return a function that makes any one of a pass's `streamed_planes`."""
        return self.prepared(query, row, row + 1)[0].__getitem__
