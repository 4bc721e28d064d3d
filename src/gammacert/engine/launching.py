"""Start a batch, and collect its rows later. A GPU or a thread works on it in between."""

import math
import sys
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import torch

from gammacert.criteria.criterion import Criterion, Rows
from gammacert.engine.network import Network, joined
from gammacert.engine.renderer import Piece, Renderer

Pending = Callable[[], Rows]
"""Waits for a batch, and returns its reduced rows on the host. Raises what the model raised."""


def fetching(rows: Rows) -> Pending:
    """Start the copy to the host, without waiting for the device."""
    if not isinstance(rows, torch.Tensor):
        return lambda: rows
    host = rows.to("cpu", non_blocking=rows.is_cuda)
    copied = torch.cuda.current_stream(rows.device).record_event() if rows.is_cuda else None

    def result() -> Rows:
        if copied is not None:
            copied.synchronize()
        return host.numpy()

    return result


def launch_streamed(
    network: Network, renderer: Renderer, pieces: list[Piece], most_planes: int = sys.maxsize
) -> Pending:
    """Run passes whose planes may not fit in one batch. The criterion combines their rows."""
    rows = []
    for piece in pieces:
        size = planes_at_once(network, piece, most_planes)
        for row in range(piece.start, piece.stop):
            batches = map(network, renderer.render_planes(piece, row, size))
            rows.append(_pooled(network.criterion, batches))
    return fetching(rows[0] if len(rows) == 1 else joined(rows))


def launch_singly(network: Network, renderer: Renderer, pieces: list[Piece]) -> Pending:
    """Run each pass on its own, since padding sounds to one length would change their answers."""
    passes = (
        piece._replace(start=row, stop=row + 1)
        for piece in pieces
        for row in range(piece.start, piece.stop)
    )
    reduce = network.criterion.reduce
    return fetching(joined([reduce(network(renderer.render([one]))) for one in passes]))


def planes_at_once(network: Network, piece: Piece, most_planes: int) -> int:
    """Return how many planes of this piece's input make a batch, or 0 if it is not streamed."""
    planes, sides = piece.source.streamed_planes, piece.source.shape[1:]
    return min(network.batch_rows(math.prod(sides)), planes, most_planes)


def _pooled(criterion: Criterion, batches: Iterator[Rows]) -> Rows:
    def combined(rows: Rows) -> Rows:
        return criterion.reduce(criterion.averaged(rows, len(rows)))

    if criterion.reduces_by_pixel:  # All scores of all planes would fill gigabytes.
        return torch.cat(list(map(combined, batches)), -1)
    return combined(joined(list(batches)))


class Launcher(ExitStack):
    """Closing it waits for all that it launched, and gives torch its threads back."""

    _pool: ThreadPoolExecutor | None = None

    def launch(self, network: Network, batch: torch.Tensor) -> Pending:
        """Once a network has asked for threads, all go through them, so that none runs beside."""
        if network.threads and self._pool is None:
            self._start_threads(network.threads)
        reduce = network.criterion.reduce
        if self._pool is None:
            return fetching(reduce(network(batch)))
        future = self._pool.submit(network.on_normalised, network.normalised(batch))
        return lambda: fetching(reduce(future.result()))()

    def outputs(self, network: Network, batch: torch.Tensor) -> Rows:
        """Return the rows before they are reduced, from the thread that `launch` would use."""
        if not network.threads:
            return network(batch)
        self._start_threads(network.threads)
        assert self._pool is not None
        return self._pool.submit(network, batch).result()

    def _start_threads(self, count: int) -> None:
        cores = torch.get_num_threads()
        self.callback(torch.set_num_threads, cores)
        torch.set_num_threads(max(1, cores // count))
        self.callback(setattr, self, "_pool", None)
        self._pool = self.enter_context(ThreadPoolExecutor(min(cores, count)))
