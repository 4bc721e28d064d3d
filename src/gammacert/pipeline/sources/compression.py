"""A photo's way through JPEG or WebP and the model's resize, without leaving Pillow."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import PIL.Image
from numpy.typing import NDArray

from gammacert.pipeline.codecs.pictures import PillowCodec
from gammacert.pipeline.media import pixels
from gammacert.pipeline.queries import Query
from gammacert.pipeline.sources.source import Source


def stays_in_pillow(source: Source, query: Query) -> bool:
    """Whether a colour photo is saved as JPEG or WebP, and then resized in 8 bits."""
    is_photo = isinstance(source.treatment.storage, PillowCodec) and source.signal.shape[-1] == 3
    resizes_floats = source.steps.resize is not None and not source.steps.eight_bit
    return is_photo and not (resizes_floats or query.original) and query.noise is None


def compressed(
    source: Source, changed: Iterable[PIL.Image.Image], query: Query, start: int
) -> NDArray[Any]:
    """Return what `Source.prepared` makes of the changed pictures of the passes from `start`."""
    copies = []
    for row, picture in enumerate(changed, start):
        codec: Any = source.storage_for(query, row)
        stored = codec.reloaded(picture)
        if source.steps.resize is None:
            copies.append(np.frombuffer(stored.tobytes(), np.uint8).reshape(source.signal.shape))
        else:
            copies.append(pixels.resize_pictures([stored], source.steps))
    return pixels.for_network(np.array(copies), source.steps)
