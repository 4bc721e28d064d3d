"""An image's or a clip's copies under changes that happen in a camera, such as blur and noise."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property, partial
from itertools import takewhile
from typing import Any, NamedTuple

import numpy as np
import PIL.Image
from numpy.typing import NDArray

from gammacert.data.signals import Image
from gammacert.errors import InputError
from gammacert.opencv import opencv
from gammacert.pipeline.media import pixels
from gammacert.pipeline.queries import InputInfo, Query
from gammacert.pipeline.sources.compression import compressed, stays_in_pillow
from gammacert.pipeline.sources.source import Source, Treatment
from gammacert.pipeline.sources.tables import EIGHT_BIT_VALUES, TableSource
from gammacert.pipeline.transforms.blur import Blur
from gammacert.pipeline.transforms.chain import Chain, parts_of
from gammacert.pipeline.transforms.gamma import Gamma
from gammacert.pipeline.transforms.light import OnLight
from gammacert.pipeline.transforms.rescale import Rescale
from gammacert.pipeline.transforms.transform import Pointwise, Transform
from gammacert.pipeline.transforms.white_balance import WhiteBalance

_BAND = 1 << 16
_LARGE = 6_000_000
"""Above so many values, a copy in each thread would take too much memory."""


def image_source(image: Image, treatment: Treatment, place: int | None = None) -> Source:
    """Return the source for a still image, for a clip, or for the plane of an input at `place`."""
    if treatment.transform.in_camera:
        return PhotoSource(image, treatment, place)
    if treatment.is_look_up and place is None:
        return TableSource(image, treatment)
    return Source(image, treatment, place)


class PhotoSource(Source):
    """Differs from `Source` in two ways, both of which a camera does too.

    A grey image stays grey, so that its noise has no colour, unless a change needs colour. And a
    last change that rescales acts on the rounded picture, as it does when it is the only change.
    """

    def __init__(self, image: Image, treatment: Treatment, place: int | None = None) -> None:
        super().__init__(image, treatment, place)
        *parts, last = all_parts = parts_of(self.transform)
        self._rescale = last if isinstance(last, Rescale) else None
        self._parts = tuple(parts) if self._rescale else all_parts
        self._channels = image.shape[-1]
        is_known = all(one.in_camera or isinstance(one, Pointwise) for one in self._parts)
        if not is_known or any(one.needs_colour for one in self._parts):
            self._channels = pixels.full_shape(image, self.steps)[-1]
        for part in self._parts:
            if part.needs_colour and self._channels == 1:
                raise InputError(
                    f"{part.name} changes colours, and the model takes this input as grey. Leave "
                    "that change out."
                )
        # Float32's last digit matters to rounding down, which must keep an unchanged level.
        is_eight_bit = image.pixels.dtype == np.uint8 and treatment.rounding == "nearest"
        self._is_quick = is_eight_bit and is_known

    @cached_property
    def info(self) -> InputInfo:
        """No claim here rests on composing, so a photo need not be held in float64 for this."""
        if self._is_quick:
            return InputInfo(size=self.signal.shape[-3:-1])
        return super().info

    @property
    def works_copy_by_copy(self) -> bool:
        return math.prod(self.signal.shape[-3:]) <= _LARGE

    def changed(self, query: Query, row: int = 0) -> Image:
        image, amounts = self.signal, np.ravel(query.factors[row])
        planes = enumerate(image.pixels) if image.is_clip else [(self._place, image.pixels)]
        made = [self._plane(one, self._seeded(query, row, at), amounts) for at, one in planes]
        whole = np.stack([one.pixels for one in made]) if image.is_clip else made[0].pixels
        return replace(image, pixels=whole, full_scale=made[0].full_scale)

    def prepared(self, query: Query, start: int, stop: int) -> NDArray[Any]:
        if not (self._is_quick and stays_in_pillow(self, query)):
            return super().prepared(query, start, stop)
        changed = (self._picture(query, row) for row in range(start, stop))
        return compressed(self, changed, query, start)

    def _picture(self, query: Query, row: int) -> PIL.Image.Image:
        amounts = np.ravel(query.factors[row])
        chain = self._before_rescale(self._seeded(query, row, self._place))
        picture = PIL.Image.fromarray(_in_float32(self.signal.pixels, chain, amounts))
        return self._rescale.of_picture(picture, amounts[-1]) if self._rescale else picture

    def _before_rescale(self, seeded: Transform) -> Chain:
        return Chain(parts_of(seeded)[: len(self._parts)])

    def _plane(self, levels: NDArray[Any], seeded: Transform, amounts: NDArray[Any]) -> Image:
        chain = self._before_rescale(seeded)
        levels = np.broadcast_to(levels, (*levels.shape[:2], self._channels))
        plane = Image(levels, self.signal.full_scale)
        if self._is_quick:
            plane = replace(plane, pixels=_in_float32(levels, chain, amounts))
        else:
            values = chain.apply(
                np.moveaxis(levels.astype(float), -1, 0) / plane.full_scale, amounts
            )
            plane = self.medium.from_values(values, plane, self.treatment.rounding)
        return self._rescale.of_image(plane, amounts[-1]) if self._rescale else plane


def _in_float32(levels: NDArray[Any], chain: Chain, amounts: NDArray[Any]) -> NDArray[Any]:
    """Apply a chain to 8-bit pixels and round to the nearest, several times as fast as it would.

    After the last step that mixes pixels, it works on a band of rows at a time, which stays in the
    processor's cache. The channels stay last in memory, as OpenCV and Pillow want them.
    """
    steps = _steps(chain, amounts, levels.shape[-1])
    whole = max((place + 1 for place, step in enumerate(steps) if step.mixes_pixels), default=0)
    values, result = levels.transpose(2, 0, 1), np.empty(levels.shape, np.uint8)
    for step in steps[:whole]:
        values = step.apply(values)
    # Noise is drawn four values at a time, so that such bands get what the whole image would.
    rows = 4 * math.ceil(_BAND / 4 / levels[0].size)
    for top in range(0, len(levels), rows):
        band = values[:, top : top + rows]
        for step in steps[whole:]:
            band = step.apply(band)
        opencv().convertScaleAbs(band.transpose(1, 2, 0), result[top : top + rows], alpha=255)
    return result


class _Step(NamedTuple):
    apply: Callable[[Any], Any]
    mixes_pixels: bool = False


def _steps(chain: Chain, amounts: NDArray[Any], channels: int) -> list[_Step]:
    """The first changes become a table, and those of the light that follow share its decoding."""
    parts = chain.parts
    done = len(list(takewhile(_is_table, parts)))
    on_light: list[Any] = list(takewhile(lambda part: isinstance(part, OnLight), parts[done:]))
    table = chain.apply_some(np.tile(EIGHT_BIT_VALUES, (channels, 1, 1)), amounts, 0, done)
    table = on_light[0].curve.decode(table) if on_light else table
    steps = [_Step(partial(_look_up, np.ascontiguousarray(table.transpose(1, 2, 0), np.float32)))]
    for place, part in enumerate(parts[done:], done):
        mixes_pixels = isinstance(part, Blur) or part.reads_whole_image
        if place < done + len(on_light):
            steps.append(_Step(partial(_on_light, part, float(amounts[place])), mixes_pixels))
        elif isinstance(part, Gamma):
            steps.append(_Step(partial(_raised, float(amounts[place]))))
        else:
            factors = amounts.astype(np.float32)
            apply = partial(chain.apply_some, factors=factors, start=place, stop=place + 1)
            steps.append(_Step(apply, mixes_pixels))
    if on_light:
        steps.insert(1 + len(on_light), _Step(on_light[0].curve.encode))
    return steps


def _look_up(table: NDArray[np.float32], levels: NDArray[Any]) -> Any:
    held = np.ascontiguousarray(levels.transpose(1, 2, 0))
    return opencv().LUT(held, table).reshape(held.shape).transpose(2, 0, 1)


def _on_light(part: Any, amount: float, light: NDArray[Any]) -> Any:
    light = part.on_light(light, amount)
    return light.clip(0, 1, out=light)


def _raised(power: float, values: NDArray[Any]) -> Any:
    """NumPy's own power takes over twice as long."""
    with np.errstate(divide="ignore"):
        logs = np.log2(values)
    logs *= power
    return np.exp2(logs, out=logs)


def _is_table(part: Transform) -> bool:
    """Whether it makes each value from that value and its channel alone."""
    is_plain = not (part.draws_noise or part.reads_whole_image)
    return is_plain and isinstance(part, Pointwise | WhiteBalance)
