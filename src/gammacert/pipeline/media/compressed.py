"""Colour photos through JPEG or WebP, with few conversions between Pillow and NumPy."""

from typing import Any

import numpy as np
import PIL.Image
from numpy.typing import NDArray

from gammacert.pipeline.media import pixels
from gammacert.pipeline.media.tables import TableSource
from gammacert.pipeline.queries import Query

# Pillow's look-up is the faster for each value, but spends 60 microseconds on reading the table.
_FEW_VALUES = 30_000


class CompressedSource(TableSource):
    """Makes the same copies as `Source.prepared` does."""

    def prepared(self, query: Query, start: int, stop: int) -> NDArray[Any]:
        steps = self.steps
        resizes_floats = steps.resize is not None and not steps.eight_bit
        if query.noise is not None or not self.is_rounded(query) or resizes_floats:
            return super().prepared(query, start, stop)
        changed = map(self._picture, self.stored_levels(query, start, stop))
        codecs: list[Any] = [self.storage_for(query, row) for row in range(start, stop)]
        stored = (codec.reloaded(one) for codec, one in zip(codecs, changed, strict=True))
        if steps.resize is not None:
            copies = np.stack([pixels.resize_pictures([one], steps) for one in stored])
        else:
            copies = np.frombuffer(b"".join(one.tobytes() for one in stored), np.uint8)
            copies = copies.reshape(-1, *self.index.shape)
        return pixels.for_network(copies, steps)

    def _picture(self, table: NDArray[np.uint8]) -> PIL.Image.Image:
        if self.index.size > _FEW_VALUES or len(table) > 1:
            return self._pictures(table)[0]
        return PIL.Image.frombytes("RGB", self.size[::-1], table[0].take(self.index).tobytes())
