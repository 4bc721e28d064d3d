"""Make a batch's copies on the device: table look-up, noise, and the model's 8-bit resize."""

import math
import time
from contextlib import suppress
from functools import lru_cache
from itertools import groupby
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
import torch

from gammacert.engine import devices
from gammacert.engine.failures import is_device_failure, release
from gammacert.engine.renderer import LARGE_INPUT, Piece, Renderer
from gammacert.engine.resampling import cached_resampler
from gammacert.errors import InputError
from gammacert.pipeline.pipeline import Pipeline
from gammacert.pipeline.queries import Query
from gammacert.pipeline.resizing import Geometry
from gammacert.pipeline.sources.source import Source
from gammacert.pipeline.sources.tables import EIGHT_BIT_VALUES, TableSource

_VALUES_AT_ONCE = 2**27
"""Before the resize, copies are held in float64, so large ones are made a few at a time."""
_NOISE_VALUES = 2**18


def choose_renderer(pipeline: Pipeline, device: torch.device, first: Source | None) -> Renderer:
    """Choose the device's renderer if it equals the host's on the first input, and is faster."""
    host = Renderer(pipeline, device)
    # A model's own `prepare` runs on the host, so copies from the device would have to come back.
    if first is None or pipeline.prepare is not None or not devices.is_accelerator(device):
        return host
    factors = np.geomspace(0.4, 2.5, 16 * pipeline.transform.dimensions)
    query = Query(factors if len(factors) == 16 else factors.reshape(16, -1))
    pieces = [Piece(first, query, 0, 16)]
    with suppress(Exception):  # Such as running out of memory. The host needs far less of it.
        own = DeviceRenderer(pipeline, device)
        if own.takes(pieces[0]) and torch.equal(own.render(pieces), host.render(pieces)):
            resizes = first.steps.resize is not None
            return host if resizes and seconds_for(host, pieces) < seconds_for(own, pieces) else own
    return host


def seconds_for(renderer: Renderer, pieces: list[Piece]) -> float:
    began = time.perf_counter()
    renderer.render(pieces).sum().item()
    return time.perf_counter() - began


class DeviceRenderer(Renderer):
    """Leaves to the host whatever is no table look-up, or has a resize that it cannot reproduce."""

    name: str | None = "copies made on the device"

    def __init__(self, pipeline: Pipeline, device: torch.device) -> None:
        super().__init__(pipeline, device)
        self._steps = pipeline.steps_after_stage
        self._values = torch.from_numpy(EIGHT_BIT_VALUES).to(device)
        # On CUDA, dividing by a plain number multiplies by its reciprocal, which rounds otherwise.
        self._white = torch.full((), 255.0, device=device)
        self._generator = torch.Generator(device)
        self._geometry = lru_cache(4096)(self._find_geometry)
        self._large: WeakKeyDictionary[Source, torch.Tensor] = WeakKeyDictionary()
        self._noise_seeds: WeakKeyDictionary[Source, tuple[Query, int]] = WeakKeyDictionary()

    def _find_geometry(self, size: tuple[int, int]) -> Geometry | None:
        resize = self._steps.resize
        return resize.geometry(size) if resize and self._steps.eight_bit else None

    def takes(self, piece: Piece) -> bool:
        source = piece.source
        if not (self.name and isinstance(source, TableSource) and source.is_table(piece.query)):
            return False
        return self._steps.resize is None or self._geometry(source.size) is not None

    def copy_shape(self, source: Source) -> tuple[int, ...]:
        geometry = self._geometry(source.size) if isinstance(source, TableSource) else None
        if geometry is None or not isinstance(source, TableSource):
            return source.shape
        left, top, right, bottom = geometry.box
        return (*source.planar_shape[:-2], bottom - top, right - left)

    def look_ahead(self, source: Source) -> None:
        super().look_ahead(source)
        if self.name and isinstance(source, TableSource) and source.index.size >= LARGE_INPUT:
            self._large[source] = devices.pinned(_signed(source.index), self.device)

    def copies(self, pieces: list[Piece]) -> list[torch.Tensor]:
        try:
            return self._on_device_or_host(pieces)
        except Exception as error:
            # The scheduler tries a smaller batch, for as long as there is one.
            may_shrink = is_device_failure(error) and sum(piece.passes for piece in pieces) > 1
            if not self.name or isinstance(error, InputError) or may_shrink:
                raise
            release(error)
        self.name = None
        self._large.clear()
        return super().copies(pieces)

    def _on_device_or_host(self, pieces: list[Piece]) -> list[torch.Tensor]:
        parts = []
        for on_device, run in groupby(pieces, self.takes):
            parts += (self._on_device if on_device else super().copies)(list(run))
        return parts

    def _on_device(self, pieces: list[Any]) -> list[torch.Tensor]:
        tables, parts, done = self._tables(pieces), [], 0
        for _, run in groupby(pieces, _stacks_with):
            group = list(run)
            passes = sum(piece.passes for piece in group)
            parts += self._group(group, tables[done : done + passes])
            done += passes
        return parts

    def _tables(self, pieces: list[Any]) -> torch.Tensor:
        """Return the pieces' look-up tables on the device, as (passes, 1 or 3, values) float64."""
        transform = self.pipeline.transform
        usual = (
            p.source.values is EIGHT_BIT_VALUES and p.source.transform is transform for p in pieces
        )
        passes, done = sum(piece.passes for piece in pieces), 0
        if self.pipeline.rounding is None and all(usual):
            # A last column marks the passes that are the input as it was given.
            rows = np.ones((passes, transform.dimensions + 1))
            for _, query, start, stop in pieces:
                if not query.original:
                    rows[done : done + stop - start, :-1] = query.factors[start:stop].reshape(
                        stop - start, -1
                    )
                    rows[done : done + stop - start, -1] = 0
                done += stop - start
            sent = devices.upload(rows, self.device)
            factors = sent[:, :-1] if transform.dimensions > 1 else sent[:, 0]
            changed = pieces[0].source.transform.tables(self._values, factors)
            return torch.where(sent[:, -1, None, None] > 0, self._values, changed)
        widest = max(len(piece.source.values) for piece in pieces)
        tables = np.zeros((passes, 3 if transform.per_channel else 1, widest))
        for source, query, start, stop in pieces:
            tables[done : done + stop - start, :, : len(source.values)] = source.tables(
                query, start, stop
            )
            done += stop - start
        return devices.upload(tables, self.device)

    def _group(self, pieces: list[Any], tables: torch.Tensor) -> list[torch.Tensor]:
        """Make the copies of one large input, or of any number of small ones of one shape."""
        source, steps = pieces[0].source, self._steps
        geometry = self._geometry(source.size)
        resampler = cached_resampler(source.size, geometry, self.device) if geometry else None
        index = self._index(pieces).movedim(-1, -3)
        if resampler is not None:
            index = index[..., resampler.rows, resampler.columns]
        index = index.to(torch.int64, memory_format=torch.contiguous_format)
        if tables.shape[1] == 3:
            index += torch.arange(3, device=self.device).view(3, 1, 1) * tables.shape[2]
        owners = None
        if len(pieces) > 1:
            each = np.repeat(np.arange(len(pieces)), [piece.passes for piece in pieces])
            owners = devices.upload(each, self.device)
        noisy = any(piece.query.noise for piece in pieces)
        noise = (
            self._noise(pieces, (*source.planar_shape[:-2], *index.shape[-2:])) if noisy else None
        )
        if noise is None and steps.eight_bit:
            tables = tables.clamp(0, 1).mul_(255).round_()
        tables = (tables if resampler and noise is None else tables.float()).flatten(1)

        parts, step = [], max(_VALUES_AT_ONCE // index[0].numel(), 1)
        for start in range(0, len(tables), step):
            rows, flat = slice(start, start + step), index.flatten(1)
            places = flat.expand(len(tables[rows]), -1) if owners is None else flat[owners[rows]]
            pixels = tables[rows].gather(1, places).view(-1, *index.shape[1:])
            if noise is not None:
                pixels = noise[rows].add_(pixels)
                pixels = pixels.clamp_(0, 1).mul_(255).round_() if steps.eight_bit else pixels
            pixels = resampler(pixels.double()).float() if resampler else pixels
            pixels = pixels.div_(self._white) if steps.eight_bit else pixels
            parts.append(pixels.expand(len(pixels), *self.copy_shape(source)))
        return parts

    def _index(self, pieces: list[Any]) -> torch.Tensor:
        """Upload each piece's pixels. A large input goes to the device once, and stays there."""
        source = pieces[0].source
        if source.index.size < LARGE_INPUT:
            return devices.upload(_signed(np.stack([p.source.index for p in pieces])), self.device)
        if source not in self._large:
            self._large[source] = devices.pinned(_signed(source.index), self.device)
        self._large[source] = self._large[source].to(self.device, non_blocking=True)
        return self._large[source].expand(len(pieces), *source.index.shape)

    def _noise(self, pieces: list[Any], shape: tuple[int, ...]) -> torch.Tensor:
        """Draw the noise in blocks with seeds of their own, so that batching cannot change it."""
        parts, block = [], max(_NOISE_VALUES // math.prod(shape), 1)
        for source, query, start, stop in pieces:
            if query.noise is None:
                parts.append(torch.zeros(stop - start, *shape, device=self.device))
                continue
            # After a failed batch, a query's pieces come again, and not always its first one first.
            seeded, seed = self._noise_seeds.get(source, (None, 0))
            if seeded is not query:
                seed = int(query.noise.rng.integers(2**62))
                self._noise_seeds[source] = query, seed
            for first in range(start - start % block, stop, block):
                self._generator.manual_seed(seed + first)
                drawn = torch.empty(
                    min(block, len(query.factors) - first), *shape, device=self.device
                )
                drawn.normal_(0, query.noise.std, generator=self._generator)
                parts.append(drawn[max(start - first, 0) : stop - first])
        return torch.cat(parts)


def _stacks_with(piece: Any) -> object:
    """Return a key that is equal for pieces whose copies one look-up can make."""
    index = piece.source.index
    return (index.shape, index.dtype) if index.size < LARGE_INPUT else piece.source


def _signed(index: np.ndarray[Any, Any]) -> np.ndarray[Any, Any]:
    """Convert deep pixels to int32, since torch has few operations on wide unsigned integers."""
    return index if index.dtype == np.uint8 else index.astype(np.int32)
