"""A network of images on a pass with more slices than a batch holds."""

import math
import sys
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch

from gammacert.criteria.criterion import Criterion, Rows
from gammacert.engine.devices import as_tensor, upload
from gammacert.engine.launching import Pending, fetching
from gammacert.engine.network import Network, joined
from gammacert.engine.renderer import Piece, in_threads, threads


def launch_by_slice(
    network: Network, pieces: list[Piece], most_slices: int = sys.maxsize
) -> Pending:
    """Slices are made only when their batch is due, and the criterion combines their rows."""
    passes = ((piece, row) for piece in pieces for row in range(piece.start, piece.stop))
    rows = [_reduced(network.criterion, _slice_rows(network, *one, most_slices)) for one in passes]
    return fetching(rows[0] if len(rows) == 1 else joined(rows))


def slices_at_once(network: Network, piece: Piece, most_slices: int) -> int:
    """Return how many slices of this piece's input make a batch."""
    slices, *sides = piece.source.shape
    return min(network.batch_rows(math.prod(sides)), slices, most_slices)


def _reduced(criterion: Criterion, batches: Iterator[Rows]) -> Rows:
    def combined(rows: Rows) -> Rows:
        return criterion.reduce(criterion.averaged(rows, len(rows)))

    if criterion.reduces_by_pixel:  # All scores of all slices would fill gigabytes.
        return torch.cat(list(map(combined, batches)), -1)
    return combined(joined(list(batches)))


def _slice_rows(network: Network, piece: Piece, row: int, most_slices: int) -> Iterator[Rows]:
    source: Any = piece.source
    places, slice_at = range(source.shape[0]), source.prepared_slices(piece.query, row)
    size = slices_at_once(network, piece, most_slices)
    each = threads().map if in_threads(piece) else map
    for start in places[::size]:
        batch = np.stack(list(each(slice_at, places[start : start + size])))
        yield network(upload(source.pipeline.finished(as_tensor(batch)), network.device))
