"""Fills one batch with copies of many inputs."""

import math
import os
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray

from gammacert.engine.devices import as_tensor, upload
from gammacert.errors import InputError
from gammacert.pipeline.pipeline import Pipeline
from gammacert.pipeline.queries import Query
from gammacert.pipeline.sources.source import Source

THREADS = min(os.cpu_count() or 1, 16)
LARGE_INPUT = 50_000
"""From about so many values, Pillow's work on an input outweighs handing it to a thread."""


@cache
def threads() -> ThreadPoolExecutor:
    """Return the pool for decoding, resizing and encoding, during which other threads can run."""
    return ThreadPoolExecutor(THREADS, "gammacert")


if os.name == "posix":  # A forked process has none of its parent's threads.
    os.register_at_fork(after_in_child=threads.cache_clear)


class Piece(NamedTuple):
    """The passes from `start` to `stop` of one input's query."""

    source: Source
    query: Query
    start: int
    stop: int

    @property
    def passes(self) -> int:
        return self.stop - self.start


def in_threads(piece: Piece) -> bool:
    """Whether threads should share the making of its copies."""
    source = piece.source
    large = source.works_copy_by_copy and math.prod(source.signal.shape) >= LARGE_INPUT
    # Noise is drawn in turn, so that it does not depend on the threads' timing.
    return large and source.treatment.thread_safe and piece.query.noise is None


class Renderer:
    """Makes the copies on the host, with NumPy and Pillow. Any other renderer must equal it."""

    name: str | None = None

    def __init__(self, pipeline: Pipeline, device: torch.device) -> None:
        self.pipeline, self.device = pipeline, device

    def shape(self, source: Source) -> tuple[int, ...]:
        """Return the shape of one copy, as the network takes it."""
        if self.pipeline.prepare is None or source.streamed_planes:
            return self.copy_shape(source)
        return tuple(self._finished([Piece(source, Query.of_original(), 0, 1)]).shape[1:])

    def copy_shape(self, source: Source) -> tuple[int, ...]:
        """Return the shape of one copy before the model's own `prepare`."""
        return source.shape

    def look_ahead(self, source: Source) -> None:
        """Work out now, in the thread that opens a large input, what is needed of it later."""
        _ = source.info, self.copy_shape(source)

    def render(self, pieces: list[Piece]) -> torch.Tensor:
        """Return pieces of one shape as a float32 batch on the device, not yet normalised."""
        if self.pipeline.prepare is not None:
            return upload(self._finished(pieces), self.device)
        parts = self.copies(pieces)
        return parts[0] if len(parts) == 1 else torch.cat(parts)

    def render_planes(self, piece: Piece, row: int, size: int) -> Iterator[torch.Tensor]:
        """Yield one pass in batches of so many planes. Each is made only when it is due."""
        places = range(piece.source.streamed_planes)
        plane_at = piece.source.prepared_planes(piece.query, row)
        each = threads().map if in_threads(piece) else map
        for start in places[::size]:
            batch = as_tensor(np.stack(list(each(plane_at, places[start : start + size]))))
            yield upload(self.pipeline.finished(batch), self.device)

    def copies(self, pieces: list[Piece]) -> list[torch.Tensor]:
        """Return the copies in order and on the device, for a model without a `prepare`."""
        parts = self._on_host(pieces)
        return [upload(parts[0] if len(parts) == 1 else np.concatenate(parts), self.device)]

    def _finished(self, pieces: list[Piece]) -> torch.Tensor:
        """Return the copies after the model's own `prepare`, which runs on the host."""
        parts = [self.pipeline.finished(as_tensor(part)) for part in self._on_host(pieces)]
        if len({one.shape[1:] for one in parts}) > 1:
            raise InputError("The model's `prepare` must give one shape for each input.")
        return parts[0] if len(parts) == 1 else torch.cat(parts)

    def _on_host(self, pieces: list[Piece]) -> list[NDArray[Any]]:
        # All copies that threads make are handed out before any is awaited.
        return [part for started in list(map(self._started, pieces)) for part in started]

    def _started(self, piece: Piece) -> Iterable[NDArray[Any]]:
        source, query, start, stop = piece
        if not in_threads(piece):
            return [source.prepared(query, start, stop)]
        return threads().map(lambda row: source.prepared(query, row, row + 1), range(start, stop))
