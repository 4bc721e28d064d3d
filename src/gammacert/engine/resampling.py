"""An 8-bit resize and crop in plain torch, equal bit for bit to Pillow's or to torch's own.

Both libraries filter one axis and then the other with fixed-point weights, and round after each.
Every partial sum fits in 32 bits, so a float64 matrix product gets it exactly, in any order.
"""

import math
import threading
from collections import OrderedDict
from collections.abc import Callable

import numpy as np
import PIL
import torch
from numpy.typing import NDArray

from gammacert.pipeline.resizing import Geometry, Size

_Floats = NDArray[np.float64]
_Filter = tuple[float, Callable[[_Floats], _Floats]]
_BITS = 22
_BLOCK_SPAN = 384
"""About how many source pixels one block of weights spans. Outside the blocks all are zero."""
_CACHE_BYTES = 256 * 1024**2
_PILLOW_VERSION = tuple(map(int, PIL.__version__.split(".")[:2]))


class Resampler:
    """Resizes and crops images of the size `source`. It never waits for the device."""

    def __init__(self, source: Size, geometry: Geometry, device: torch.device) -> None:
        left, top, right, bottom = geometry.box
        down = _Pass(-2, source[0], range(top, bottom), geometry, device)
        across = _Pass(-1, source[1], range(left, right), geometry, device)
        self.rows, self.columns = down.needed, across.needed
        self.nbytes = sum(weights.nbytes for _, weights in down.blocks + across.blocks)
        self._passes = (down, across) if _vertical_first(source, geometry) else (across, down)
        self._padding = (*across.padding, *down.padding)

    def __call__(self, pixels: torch.Tensor) -> torch.Tensor:
        """Resample `image[..., rows, columns]`, given as whole numbers from 0 to 255 in float64.

        `pixels` is left unchanged, and is itself returned if there is nothing to do.
        """
        for one in self._passes:
            pixels = one(pixels)
        return torch.nn.functional.pad(pixels, self._padding) if any(self._padding) else pixels


_cache: OrderedDict[tuple[Size, Geometry, torch.device], Resampler] = OrderedDict()
_cache_lock = threading.Lock()


def cached_resampler(source: Size, geometry: Geometry, device: torch.device) -> Resampler:
    """Return a resampler from a cache that keeps the last 512, and at most 256 MiB of weights."""
    key = source, geometry, device
    with _cache_lock:
        if key in _cache:
            _cache.move_to_end(key)
            return _cache[key]
        resampler = _cache[key] = Resampler(source, geometry, device)
        while len(_cache) > 512 or sum(one.nbytes for one in _cache.values()) > _CACHE_BYTES:
            _cache.popitem(last=False)
        return resampler


def _vertical_first(source: Size, geometry: Geometry) -> bool:
    """Whether the height is resized first. That decides the rounding, and varies by release."""
    (height, width), (new_height, new_width) = source, geometry.size
    if geometry.library != "pillow" or new_height >= height:
        return False
    if _PILLOW_VERSION >= (13, 0):
        return height - new_height > 2 * (width - new_width)
    return _PILLOW_VERSION >= (12, 2) and height > 100 * width


class _Pass:
    """Resamples along `axis`, -2 or -1, from `old` pixels to the `wanted` ones of the result."""

    def __init__(
        self, axis: int, old: int, wanted: range, geometry: Geometry, device: torch.device
    ) -> None:
        new = geometry.size[axis]
        kept = range(new)[max(wanted.start, 0) : max(wanted.stop, 0)]
        before = min(max(-wanted.start, 0), len(wanted))
        self.padding = before, len(wanted) - before - len(kept)
        self.needed = slice(kept.start, kept.stop) if kept else slice(0, 0)
        self.blocks: list[tuple[slice, torch.Tensor]] = []
        self._axis = axis
        # Both libraries skip a side that keeps its length, though a filter might blur it.
        if old == new or not kept:
            return
        starts, weights = _taps(old, new, geometry)
        starts, weights = starts[self.needed], weights[self.needed]
        first, stop = int(starts[0]), min(int(starts[-1]) + weights.shape[1], old)
        self.needed = slice(first, stop)
        step = math.ceil(len(kept) / max((stop - first) // _BLOCK_SPAN, 1))
        for at in range(0, len(kept), step):
            start = int(starts[at])
            matrix = _dense(starts[at : at + step] - start, weights[at : at + step], stop - start)
            span = slice(start - first, start - first + matrix.shape[1])
            pinned = matrix.pin_memory() if device.type == "cuda" else matrix
            self.blocks.append((span, pinned.to(device, non_blocking=True)))

    def __call__(self, pixels: torch.Tensor) -> torch.Tensor:
        if not self.blocks:
            return pixels
        if self._axis == -1:
            parts = [pixels[..., span] @ weights.T for span, weights in self.blocks]
        else:
            parts = [weights @ pixels[..., span, :] for span, weights in self.blocks]
        sums = parts[0] if len(parts) == 1 else torch.cat(parts, self._axis)
        return sums.add_(0.5).floor_().clamp_(0, 255)


def _dense(starts: NDArray[np.int64], weights: _Floats, most_columns: int) -> torch.Tensor:
    """Build a matrix that holds each row of `weights` from that row's start onwards."""
    rows, taps = weights.shape
    matrix = np.zeros((rows, starts[-1] + taps))
    np.put_along_axis(matrix, starts[:, None] + np.arange(taps), weights, 1)
    return torch.from_numpy(np.ascontiguousarray(matrix[:, :most_columns]))


def _taps(old: int, new: int, geometry: Geometry) -> tuple[NDArray[np.int64], _Floats]:
    """Return each new pixel's first old pixel, and the weights of the old pixels from there on.

    The arithmetic is in the libraries' own order, since one last bit can move a filter's edge.
    """
    scale = old / new
    if geometry.resampler == "nearest":
        positions = np.cumsum(np.r_[scale / 2, np.full(new - 1, scale)])
        return positions.astype(np.int64), np.ones((new, 1))
    radius, kernel = _FILTERS[geometry.resampler]
    stretch = max(scale, 1)
    centres = (np.arange(new)[:, None] + 0.5) * scale
    starts = (centres - radius * stretch + 0.5).astype(np.int64).clip(min=0)
    stops = (centres + radius * stretch + 0.5).astype(np.int64).clip(max=old)
    places = starts + np.arange((stops - starts).max())
    weights = kernel((places - centres + 0.5) * (1 / stretch)) * (places < stops)
    totals = weights.cumsum(1)[:, -1:]
    np.divide(weights, totals, out=weights, where=totals != 0)
    bits, largest = _BITS, weights.max()
    # torch keeps its weights in 16-bit integers, with as many fractional bits as fit.
    while geometry.library == "torch" and int(largest * 2**bits + 0.5) >= 2**15:
        bits -= 1
    return starts[:, 0], np.trunc(weights * 2**bits + np.copysign(0.5, weights)) / 2**bits


def _piecewise(*pieces: _Filter) -> _Filter:
    """Return an even filter's radius and kernel, from its formula below each distance."""

    def kernel(offsets: _Floats) -> _Floats:
        distances, values = np.abs(offsets), np.zeros_like(offsets)
        for limit, formula in reversed(pieces):
            values = np.where(distances < limit, formula(distances), values)
        return values

    return pieces[-1][0], kernel


def _hamming(x: _Floats) -> _Floats:
    # Pillow writes these two constants in single precision.
    window = float(np.float32(0.54)) + float(np.float32(0.46)) * np.cos(np.pi * x)
    return np.where(x == 0, 1, np.sinc(x) * window)


_FILTERS: dict[str, _Filter] = {
    "box": (0.5, lambda x: ((x > -0.5) & (x <= 0.5)).astype(float)),
    "bilinear": _piecewise((1, lambda x: 1 - x)),
    "hamming": _piecewise((1, _hamming)),
    "bicubic": _piecewise(
        (1, lambda x: (1.5 * x - 2.5) * x * x + 1),
        (2, lambda x: (((x - 5) * x + 8) * x - 4) * -0.5),
    ),
    "lanczos": _piecewise((3, lambda x: np.sinc(x) * np.sinc(x / 3))),
    "mks2013": _piecewise(
        (0.5, lambda x: 17 / 16 - 7 / 4 * x**2),
        (1.5, lambda x: (1 - x) * (7 / 4 - x)),
        (2.5, lambda x: -1 / 8 * (x - 2.5) ** 2),
    ),
    "mks2021": _piecewise(
        (0.5, lambda x: 577 / 576 - 239 / 144 * x**2),
        (1.5, lambda x: 35 / 36 * (x - 1) * (x - 239 / 140)),
        (2.5, lambda x: 1 / 6 * (x - 2) * (65 / 24 - x)),
        (3.5, lambda x: 1 / 36 * (x - 3) * (x - 15 / 4)),
        (4.5, lambda x: -1 / 288 * (x - 4.5) ** 2),
    ),
}
