"""A sound's copies under a pointwise transformation, made many at once."""

from functools import cached_property
from typing import Any

from numpy.typing import NDArray

from gammacert.pipeline.media.sounds import prepared_copies, rounded_samples, samples_heard
from gammacert.pipeline.queries import InputInfo, Query
from gammacert.pipeline.sources.source import Source


class SoundSource(Source):
    """Changes only the samples that the model hears."""

    @cached_property
    def info(self) -> InputInfo:
        return self._sound_info(self._audible)

    @cached_property
    def _audible(self) -> NDArray[Any]:
        return self.signal.samples[:, : samples_heard(self.signal, self.steps)].astype(float)

    @property
    def nbytes(self) -> int:
        return int(self.signal.samples.nbytes + self._audible.nbytes)

    @property
    def values_per_copy(self) -> int:
        return 2 * len(self._audible) * samples_heard(self.signal, self.steps)

    @property
    def works_copy_by_copy(self) -> bool:
        return self.treatment.storage.lossy

    def prepared(self, query: Query, start: int, stop: int) -> NDArray[Any]:
        if query.original or self.treatment.storage.lossy:
            return super().prepared(query, start, stop)
        copies = self.transform.apply(self._audible, query.factors[start:stop, None, None])
        copies = rounded_samples(copies, self.signal.bits, self.treatment.rounding)
        return prepared_copies(copies, self.signal, self.steps, query.noise)
