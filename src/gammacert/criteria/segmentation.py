"""The answer is a mask, in which each class must overlap the original's."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import cycle, zip_longest
from typing import Any, NamedTuple, Self

import numpy as np
import torch

from gammacert.criteria.comparison import Comparison, between
from gammacert.criteria.criterion import SLACK, Criterion, Rows
from gammacert.criteria.numbers import numbers
from gammacert.criteria.scores import (
    THRESHOLDS,
    misfit,
    name_of,
    refuse_idle_thresholds,
    stay_in_unit_range,
    sum_to_one,
    tensor_in,
)
from gammacert.errors import InputError, UsageError
from gammacert.models.model import Model
from gammacert.options import OPTIONS
from gammacert.theory.distributions import Floats
from gammacert.theory.quantisation import Ints

_FORM = (
    "scores of shape (N, K, H, W), one or more channels of scores with `--threshold`, or "
    "whole-number masks of shape (N, H, W), each with one more axis for a volume"
)
_MOST_CLASSES = 2**15
_SAMPLED_PIXELS = 4096
_SURELY_ABSENT = -2.0
"""Under a sigmoid, a logit below this has a probability of under 0.12."""


class _Mask(NamedTuple):
    classes: Ints
    areas: Ints


@dataclass(frozen=True)
class Segmentation(Comparison):
    """A pixel has the class with the largest score, and ties go to the lowest class.

    With `thresholds`, each channel is a mask of its own. Channel k then has the class 2k + 1 where
    it is above its threshold, and the class 2k elsewhere.
    """

    iou: float
    thresholds: tuple[float, ...] = ()
    """There is one threshold for all channels, or one for each."""
    names: Sequence[str] = ()
    axes: int = 2
    """How many axes a mask has: 3 for a network that takes whole volumes or clips."""
    least_pixels: int = 10
    takes_channels_last: bool = False
    masks: int = 1
    """How many masks there are for each input."""

    options = (OPTIONS["iou"], OPTIONS["least_pixels"])
    holds_at_zero = reduces_by_pixel = takes_threshold = True
    over_frames = "The overlap is pooled over all frames or slices."

    @classmethod
    def of(cls, model: Model, **given: Any) -> Self:
        return cls(
            between("`--iou`", given.get("iou", 0.9), 0, 1),
            () if model.threshold is None else tuple(np.ravel(model.threshold).tolist()),
            model.classes or (),
            model.preprocess.spatial_axes,
            given.get("least_pixels", cls.least_pixels),
            model.preprocess.layout == "nhwc",
        )

    def describe(self) -> str:
        limits = ", ".join(f"{threshold:g}" for threshold in self.thresholds)
        mask = f"each channel's mask of outputs above {limits}" if limits else "the mask"
        return (
            f"The answer is unchanged if every class of {mask}, background included, has an "
            f"overlap (IoU) of at least {self.iou:g} with the original's. A class with fewer than "
            f"{self.least_pixels:,} pixels in both is left out."
        )

    def rows(self, outputs: Any, count: int) -> Rows:
        """Return scores of shape (N, K, ...), or class indices of shape (N, 1, ...)."""
        found = tensor_in(outputs, "out", "logits")
        if isinstance(found, torch.Tensor) and found.shape[:1] == (count,) and found.numel():
            names_classes = found.is_floating_point() and not self.thresholds
            if found.ndim <= self.axes + 1 and not (names_classes and found.ndim == 4):
                rows = found[:, None]
            else:
                rows = found.movedim(-1, 1) if self._has_channels_last(found.shape) else found
            if rows.is_floating_point():
                fits = bool(self.thresholds) or rows.shape[1] > 1
            else:  # Pooling a mask for each class would hide the loss of a small one.
                fits = rows.shape[1 : -self.axes].numel() == 1 and not self.thresholds
            if fits and rows.ndim in (4, 5):
                return rows
        raise misfit("segmentation", found, count, f"{_FORM}. A threshold is {THRESHOLDS}")

    def _has_channels_last(self, shape: Sequence[int]) -> bool:
        """Whether the classes are on the last axis. If the shape leaves a doubt, refuse it."""
        first, last = shape[1], shape[-1]
        if last == 1 or len(self.names) == last != first:
            return True
        if last >= min(shape[1:-1]) or len(self.names) == first:
            return False
        if self.takes_channels_last:
            return True
        raise InputError(
            f"Scores of shape {tuple(shape)} could have their classes on the first or on the last "
            "axis after the batch. Name the classes with `--classes`, whose number says which."
        )

    def averaged(self, rows: Rows, frames: int) -> Rows:
        return rows.unflatten(0, (-1, frames)).transpose(1, 2)

    def fitted(self, rows: Rows, on_extremes: Callable[[], Rows]) -> Criterion:
        if not rows.is_floating_point():
            return _GivenMasks(**vars(self))
        if not self.thresholds:
            _refuse_sigmoids(rows, on_extremes)
            return self
        if len(self.thresholds) not in (1, rows.shape[1]):
            raise UsageError(
                f"The model gives {rows.shape[1]} masks, but `--threshold` has "
                f"{len(self.thresholds)} values. Give one for all, or one for each."
            )
        refuse_idle_thresholds(self.thresholds, rows, on_extremes)
        return replace(self, masks=rows.shape[1])

    def digest(self, rows: Rows) -> Floats:
        pixels = rows.flatten(2)
        if rows.is_floating_point():
            # An odd step, so as not to stay in one column.
            return numbers(pixels[..., :: pixels.shape[2] // _SAMPLED_PIXELS | 1])
        # Means over bands of the mask, since a single pixel may flip.
        return numbers(torch.nn.functional.adaptive_avg_pool1d(pixels.float(), 16))

    def agree(self, expected: Rows, found: Rows, share: float = SLACK / 10) -> bool:
        if expected.is_floating_point() or expected.shape != found.shape:
            return super().agree(expected, found, share)
        return bool((expected != found).flatten(1).float().mean(1).max() <= share)

    def reduce(self, rows: Rows) -> Rows:
        """Return (N, 2, pixels): each pixel's class or -1, and its near rival or else its own."""
        scores = rows.flatten(2)
        if not rows.is_floating_point():
            classes = scores.long()
            return classes.where(classes < _MOST_CLASSES, -1).clamp(min=-1).short().repeat(1, 2, 1)
        if self.thresholds:
            return self._thresholded(scores.float())
        top = scores.amax(1, keepdim=True).float()
        size = top.abs().amax(2, keepdim=True)
        reduced = _leaders(scores, scores >= top - SLACK * size.clamp(min=1))
        return reduced.masked_fill_(~size.isfinite(), -1)

    def _thresholded(self, scores: torch.Tensor) -> torch.Tensor:
        """Threshold each channel. A pixel's masks lie side by side, so more pixels can follow."""
        # A logit of an empty region may be -inf, which is as sure as a pixel can be.
        slack = SLACK * scores.nan_to_num(0, 0, 0).abs().amax((1, 2)).clamp(min=1)[:, None]
        masks = []
        for channel, threshold in zip(range(scores.shape[1]), cycle(self.thresholds)):
            lead = scores[:, channel].double() - threshold
            above, is_near = lead > 0, lead.abs() <= slack
            masks.append(torch.stack([above, above ^ is_near], 1).short() + 2 * channel)
        has_nan = scores.isnan().flatten(1).any(1)[:, None, None]
        return torch.stack(masks, -1).flatten(2).masked_fill_(has_nan, -1)

    def kept(self, row: Ints) -> _Mask:
        _check(row)
        return _Mask(row[0].copy(), np.bincount(row[0]))

    def as_arrays(self, original: _Mask) -> list[Ints]:
        return list(original)

    def from_arrays(self, arrays: list[Ints]) -> _Mask:
        return _Mask(*arrays)

    def is_empty(self, original: _Mask) -> bool:
        """Whether each mask has one class throughout, as a blind model's has. It need not be 0."""
        return bool(np.count_nonzero(original.areas >= self.least_pixels) <= self.masks)

    def alike(self, one: _Mask, other: _Mask) -> bool:
        """Masks of different sizes are compared by the share of the pixels that each class has."""
        if len(one.classes) == len(other.classes):
            return super().alike(one, np.broadcast_to(other.classes, (2, len(other.classes))))
        shares = zip_longest(
            *(mask.areas / len(mask.classes) for mask in (one, other)), fillvalue=0
        )
        return all(min(pair) >= self.iou * max(pair) for pair in shares)

    def margin(self, original: _Mask, changed: Ints) -> float:
        return self.measure(original, changed)[0]

    def measure(self, original: _Mask, changed: Ints) -> tuple[float, float]:
        """Return the margin, and how far it could move if the near-ties went the other way."""
        found, least, most = (one.min() for one in _overlaps(original, changed, self.least_pixels))
        return float(found - self.iou), float(max(found - least, most - found, SLACK))

    def change(self, original: _Mask, changed: Ints) -> dict[str, Any]:
        """Describe the change by the overlap of each class that has changed, the worst first."""
        overlaps = _overlaps(original, changed, self.least_pixels)[0]
        order = np.argsort(overlaps, kind="stable").tolist()
        classes = [
            {"label": label, "name": self.name_of(label), "overlap": float(overlaps[label])}
            for label in order
            if overlaps[label] < 1
        ]
        worst = float(overlaps[order[0]])
        text = f"the overlap of {self.name_of(order[0])} falls to {math.floor(1000 * worst) / 1000}"
        return {"text": text, "overlap": worst, "classes": classes}

    def name_of(self, label: int) -> str:
        if self.masks > 1:
            name = name_of(label // 2, self.names, "mask ")
            return name if label % 2 else f"the background of {name}"
        if self.thresholds and len(self.names) < 2:
            return ("background", *self.names, "foreground")[label]
        return name_of(label, self.names, "class ")


@dataclass(frozen=True)
class _GivenMasks(Segmentation):
    batches = False


def _refuse_sigmoids(rows: torch.Tensor, on_extremes: Callable[[], Rows]) -> None:
    """Refuse a sigmoid for each region, whose largest channel can stay as all regions vanish."""
    if sum_to_one(rows) or sum_to_one(rows.exp()):
        return
    if stay_in_unit_range(rows, on_extremes):
        evidence = "lie in [0, 1] and do not sum to 1"
    elif (rows.amax(1) < _SURELY_ABSENT).float().mean() > 0.5:
        evidence = "are all far below 0 at most pixels"
    else:
        return
    raise UsageError(
        f"The model's {rows.shape[1]} channels {evidence}, as when each region has a sigmoid of "
        f"its own. Give `--threshold`: {THRESHOLDS}. If it does choose one class for each pixel, "
        "end it in softmax."
    )


def _leaders(scores: torch.Tensor, near_top: torch.Tensor) -> torch.Tensor:
    """Return each pixel's best class, and its runner-up in a near-tie or else the best again.

    A CPU is slow at argmax across channels, so only near-ties get one.
    """
    dtype = torch.uint8 if scores.shape[1] < 256 else torch.int32
    marks = near_top.view(torch.uint8).to(dtype)
    rows, pixels = (marks.sum(1, dtype=dtype) > 1).nonzero().T
    labels = torch.arange(scores.shape[1], dtype=dtype, device=scores.device)[:, None]
    leaders = marks.mul_(labels).amax(1, keepdim=True).short().repeat(1, 2, 1)
    tied = scores[rows, :, pixels]
    best = tied.argmax(1, keepdim=True)
    second = tied.scatter_(1, best, -math.inf).argmax(1, keepdim=True)
    leaders[rows, :, pixels] = torch.cat([best, second], 1).short()
    return leaders


def _check(row: Ints) -> None:
    if row.min() < 0:
        raise InputError(
            f"A pixel has no class from 0 to {_MOST_CLASSES - 1}: its output is NaN, infinite or "
            "outside that range."
        )


def _overlaps(original: _Mask, changed: Ints, least_pixels: int) -> list[Floats]:
    """Return each class's IoU (1 if left out), and the least and most that near-ties allow."""
    _check(changed)
    if changed.shape[1:] != original.classes.shape:
        raise InputError("The mask's size differs from the original's. Return masks of one size.")
    count = max(len(original.areas), int(changed.max()) + 1)
    areas = np.pad(original.areas, (0, count - len(original.areas)))
    counted = partial(np.bincount, minlength=count)

    def overlaps(lost: Ints, gained: Ints, growth: Ints) -> Floats:
        counts = np.maximum(areas, areas + growth) >= least_pixels
        return np.where(counts, (areas - lost) / np.maximum(areas + gained, 1), 1.0)

    moved = np.flatnonzero(changed[0] != original.classes)
    lost, gained = counted(original.classes.take(moved)), counted(changed[0].take(moved))
    near_ties = np.flatnonzero(changed[0] != changed[1])
    before, (after, rival) = original.classes[near_ties], changed[:, near_ties]
    most_lost = lost + counted(before[after == before])
    most_gained = gained + counted(rival[rival != before])
    least_lost = lost - counted(before[rival == before])
    least_gained = gained - counted(after[after != before])
    return [
        overlaps(lost, gained, gained - lost),
        overlaps(most_lost, most_gained, most_gained - least_lost),
        overlaps(least_lost, least_gained, least_gained - most_lost),
    ]
