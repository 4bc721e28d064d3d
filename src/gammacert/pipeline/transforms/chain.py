"""Several changes at once, in order, each by a factor of its own."""

import hashlib
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from gammacert.data.signals import Image
from gammacert.errors import UsageError
from gammacert.pipeline.queries import InputInfo
from gammacert.pipeline.transforms.custom import CustomTransform
from gammacert.pipeline.transforms.registry import parse_transform
from gammacert.pipeline.transforms.transform import Pointwise, Transform
from gammacert.theory.axes import Span
from gammacert.theory.distributions import Floats
from gammacert.theory.tone_curves import ToneCurve

_MOST_CHANGES = 8
"""A scan tries 3^n settings at each step, and an audit 2^n corners."""
_FORM = (
    "`--vary` takes a change with its range, such as exposure=-1EV:1EV or gamma=0.8:1.25 (in "
    "Python, {'gamma': (0.8, 1.25)})"
)


@dataclass(frozen=True)
class Chain(Transform):
    """Clips after each part, and rounds after none. The last axis of its factors is the parts'."""

    parts: tuple[Transform, ...]

    @property
    def name(self) -> str:
        return " then ".join(part.name for part in self.parts)

    @property
    def dimensions(self) -> int:
        return len(self.parts)

    @property
    def suits_sound(self) -> bool:  # type: ignore[override]
        return all(part.suits_sound for part in self.parts)

    @property
    def suits_images(self) -> bool:  # type: ignore[override]
        return all(part.suits_images for part in self.parts)

    @property
    def changes_length(self) -> bool:  # type: ignore[override]
        return any(part.changes_length for part in self.parts)

    def at_rate(self, rate: int) -> Self:
        return replace(self, parts=tuple(part.at_rate(rate) for part in self.parts))

    @property
    def thread_safe(self) -> bool:  # type: ignore[override]
        return all(part.thread_safe for part in self.parts)

    @property
    def draws_noise(self) -> bool:  # type: ignore[override]
        return any(part.draws_noise for part in self.parts)

    @property
    def in_camera(self) -> bool:  # type: ignore[override]
        return any(part.in_camera for part in self.parts)

    def with_curve(self, curve: ToneCurve) -> Self:
        return replace(self, parts=tuple(part.with_curve(curve) for part in self.parts))

    def seeded(self, seed: int | list[int]) -> Self:
        parts = (
            part.seeded([*np.ravel(seed).tolist(), place]) if part.draws_noise else part
            for place, part in enumerate(self.parts)
        )
        return replace(self, parts=tuple(parts))

    @property
    def reads_whole_image(self) -> bool:
        return any(part.reads_whole_image for part in self.parts)

    @property
    def image_note(self) -> str:
        notes = [part.image_note for part in self.parts if part.image_note]
        if self.in_camera and self.parts[-1].always_stored:
            notes.append("Any rounding comes before the rescale, and again after each resize.")
        return " ".join(dict.fromkeys(notes))

    def settings(self) -> dict[str, Any]:
        codes = "".join(part.settings().get("transform_code", "") for part in self.parts)
        digest = {"transform_code": hashlib.sha256(codes.encode()).hexdigest()} if codes else {}
        curve = next(filter(None, (part.settings().get("curve") for part in self.parts)), None)
        return super().settings() | digest | ({"curve": curve} if curve else {})

    def fitted(self, image: Image) -> Self:
        first, *later = self.parts
        for part in later:
            part.fitted(image)  # Only to refuse an input that it cannot take.
        return (
            replace(self, parts=(first.fitted(image), *later)) if first.reads_whole_image else self
        )

    def info(self, values: Floats, lowest: int) -> InputInfo:
        for part in self.parts:
            part.info(values, lowest)  # The same.
        return InputInfo()

    def apply(self, values: Any, factors: Any) -> Any:
        return self.apply_some(values, factors, 0, len(self.parts))

    def apply_some(self, values: Any, factors: Any, start: int, stop: int) -> Any:
        """Apply only the parts from `start` to `stop`, given the factors of all."""
        lowest = _lowest(values.ndim)
        for place, part in enumerate(self.parts[start:stop], start):
            if place and part.reads_whole_image:
                part = part.fitted(Image(np.moveaxis(values, 0, -1), 1))
            values = part.apply(values, factors[..., place]).clip(lowest, 1)
        return values

    def augment(self, batch: Any, factors: Any) -> Any:
        for place, part in enumerate(self.parts):
            batch = part.augment(batch, factors[:, [place]]).clip(_lowest(batch.ndim - 1), 1)
        return batch


def parts_of(transform: Transform) -> tuple[Transform, ...]:
    return transform.parts if isinstance(transform, Chain) else (transform,)


def _lowest(axes: int) -> int:
    """Only a sound has two axes, and values below 0."""
    return -1 if axes == 2 else 0


@dataclass(frozen=True)
class PointwiseChain(Chain, Pointwise):
    """One table look-up, however many parts it has."""

    def tables(self, values: Any, factors: Any) -> Any:
        return self.apply(values, factors.reshape(len(factors), 1, 1, -1))


def parse_vary(given: object) -> tuple[Transform, tuple[Span, ...]]:
    """Return the chain of changes and their ranges, from texts NAME=LO:HI or from a mapping.

    >>> chain, spans = parse_vary(["gain=-6dB:6dB", "gamma=0.8:1.25"])
    >>> chain.name, spans[1].upper
    ('gain then gamma', 1.25)
    """
    if isinstance(given, Mapping):
        pairs = [
            (key, ends.split(":") if isinstance(ends, str) else ends) for key, ends in given.items()
        ]
    else:
        pairs = [_split(text) for text in (given if isinstance(given, list | tuple) else [given])]
    if not 1 <= len(pairs) <= _MOST_CHANGES:
        raise UsageError(f"{_FORM}, and from 1 to {_MOST_CHANGES} of them, not {len(pairs)}.")
    parts, spans = _parts(pairs), dict[str, Span]()
    for part, (change, ends) in zip(parts, pairs, strict=True):
        if (name := change if isinstance(change, str) else part.name) in spans:
            raise UsageError(
                f"`--vary` names {name} twice. Give it one range, or give each change its own name."
            )
        spans[name] = part.axis.span(name, ends)
    pointwise = all(isinstance(part, Pointwise) for part in parts)
    is_table = pointwise and not any(part.reads_whole_image for part in parts[1:])
    chain = PointwiseChain(parts) if is_table else Chain(parts)
    return chain if len(parts) > 1 else parts[0], tuple(spans.values())


def _parts(pairs: list[tuple[Any, Any]]) -> tuple[Transform, ...]:
    parts, seen = list[Transform](), Counter[str]()
    for change, ends in pairs:
        part = parse_transform(change).over(ends)
        if parts and part.name == "contrast:pillow":
            raise UsageError(
                "contrast:pillow takes the mean of an 8-bit image, and nothing is rounded between "
                "the changes of `--vary`. Give it first, or use contrast:mean."
            )
        seen[part.name] += 1
        # Different functions can share a name, as all lambdas do.
        if isinstance(part, CustomTransform) and callable(change) and seen[part.name] > 1:
            part = replace(part, text=f"{part.name}#{seen[part.name]}")
        parts.append(part)
    return tuple(parts)


def _split(text: object) -> tuple[str, list[str]]:
    name, _, ends = str(text).rpartition("=")
    if not (isinstance(text, str) and name.strip() and ends.count(":") == 1):
        raise UsageError(f"{_FORM}, not {text!r}.")
    return name.strip(), ends.split(":")
