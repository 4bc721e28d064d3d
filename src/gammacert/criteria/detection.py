"""The answer is a set of boxes, each of which must keep a partner of its own."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import torch

from gammacert.criteria.comparison import Comparison, between
from gammacert.criteria.criterion import SLACK, Rows
from gammacert.criteria.matching import bottleneck, unmatched
from gammacert.criteria.numbers import numbers, size_of
from gammacert.criteria.scores import misfit, name_of
from gammacert.errors import InputError, UsageError
from gammacert.extras import require
from gammacert.models.model import Model
from gammacert.options import OPTIONS
from gammacert.theory.distributions import Floats

Boxes = Floats
"""Each of the k rows holds a box's x1, y1, x2 and y2, its score and its class."""
Frames = Sequence[Boxes]
"""The boxes of one input: of its only image, or of each frame or slice."""

_SCORE, _CLASS = 4, 5
_KEYS = ("boxes", "scores", "labels")
_FORM = (
    "a list with a mapping for each input, of `boxes` (k, 4) as x1, y1, x2, y2, `scores` (k) and "
    "`labels` (k); or one mapping or tuple of those three, with a batch axis"
)


@dataclass(frozen=True)
class Detection(Comparison):
    """The answer holds if every confident box has a partner in the other set of boxes.

    A margin is in units of overlap or of score, whichever is nearer to its limit.
    """

    iou: float
    score: float
    names: Sequence[str] = ()
    leeway: float = 0.0
    """How far below `score` a partner's score may be."""

    options = (OPTIONS["iou"], OPTIONS["score"], OPTIONS["leeway"])
    holds_at_zero = True
    over_frames = "This must hold in each frame or slice."

    @classmethod
    def of(cls, model: Model, **given: Any) -> Self:
        iou, score, leeway = (
            given.get("iou", 0.5),
            given.get("score", 0.5),
            given.get("leeway", 0.0),
        )
        require("torchvision.ops", "torchvision")
        if not 0 <= leeway < between("`--score`", score, 0, 1):
            raise UsageError(f"`--leeway` must be at least 0 and below `--score`, not {leeway:g}.")
        return cls(between("`--iou`", iou, 0, 1), score, model.classes or (), leeway)

    def describe(self) -> str:
        rule = (
            f"The answer is unchanged if each box with a score above {self.score:g}, on the "
            "original or on the changed input, has its own partner of that class on the other, "
            f"with an overlap (IoU) of at least {self.iou:g} and a score above {self._least:g}."
        )
        leeway = f" So a box may fall below the threshold of {self.score:g}, or rise past it."
        return rule + leeway if self.leeway else rule

    @property
    def _least(self) -> float:
        """The score that a partner must be above."""
        return self.score - self.leeway

    def rows(self, outputs: Any, count: int) -> Rows:
        try:
            rows = [(_as_boxes(*parts),) for parts in _by_input(outputs)]
        except (AttributeError, LookupError, TypeError, ValueError, RuntimeError) as error:
            raise misfit("detection", outputs, count, _FORM) from error
        if len(rows) != count:
            raise misfit("detection", outputs, count, _FORM)
        return rows

    def averaged(self, rows: Rows, frames: int) -> Rows:
        return [sum(rows[start : start + frames], ()) for start in range(0, len(rows), frames)]

    def fitted(self, rows: Rows, on_extremes: Any) -> "Detection":
        for row in self.reduce(rows):
            self._check(row)
        return self

    def digest(self, rows: Rows) -> Floats:
        """Sum features of each image's boxes, so that their order and number do not matter."""
        sums = []
        for boxes in map(_on_host, _images(rows)):
            corners = boxes[:, :4] / size_of(boxes[:, :4])
            extent = np.full(len(boxes), np.log(size_of(boxes[:, :4])))
            features = np.column_stack([corners, extent + 1, np.cos(boxes[:, _CLASS])])
            sums.append(boxes[:, _SCORE] @ features)
        return numbers(sums)

    def agree(self, expected: Rows, found: Rows, share: float = SLACK / 10) -> bool:
        """Match the boxes, and let a few faint ones come and go at the detector's own cut-off."""
        for ours, theirs in zip(_images(expected), _images(found), strict=True):
            one, other = _on_host(ours), _on_host(theirs)
            allowed = share * np.array([*[size_of(one[:, :4])] * 4, 1, 0])
            fits = (np.abs(one[:, None] - other) <= allowed).all(2)
            astray = one[unmatched(fits), _SCORE].sum() + other[unmatched(fits.T), _SCORE].sum()
            if astray > 10 * share * max(one[:, _SCORE].sum(), 1):
                return False
        return True

    @property
    def _faintest(self) -> float:
        """The score below which boxes are dropped. Margins are capped so that they do not jump."""
        return self._least / 2

    def reduce(self, rows: Rows) -> Rows:
        """Move each image's boxes to the host, in one copy so that the device is awaited once."""
        images = _images(rows)
        ends = np.cumsum([len(boxes) for boxes in images])
        parts = iter(np.split(_on_host(torch.cat(images)), ends[:-1]))
        return [[self._without_faint(next(parts)) for _ in row] for row in rows]

    def _without_faint(self, boxes: Boxes) -> Boxes:
        """Drop the faint boxes, but keep any that holds NaN, so that it is refused later."""
        return boxes[(boxes[:, _SCORE] >= self._faintest) | ~np.isfinite(boxes).all(1)]

    def as_arrays(self, original: Frames) -> list[Boxes]:
        return list(original)

    def from_arrays(self, arrays: list[Boxes]) -> Frames:
        return arrays

    def is_empty(self, original: Frames) -> bool:
        return not any((boxes[:, _SCORE] > self.score).any() for boxes in original)

    def margin(self, original: Frames, changed: Frames) -> float:
        self._check(changed)
        # If each side's boxes can all get partners, one matching serves both (Mendelsohn-Dulmage).
        sides = (
            side for pair in zip(original, changed, strict=True) for side in self._sides(*pair)
        )
        least = min(bottleneck(pairs, alone) for pairs, alone in sides)
        return min(max(least, self._faintest - self._least), self.score - self._faintest)

    def measure(self, original: Frames, changed: Frames) -> tuple[float, float]:
        """Scale the slack by the smallest box, whose overlap a corner's noise moves the most."""
        margin, boxes = self.margin(original, changed), np.concatenate(changed)
        sides = (boxes[:, 2:4] - boxes[:, :2])[boxes[:, _SCORE] > self._least]
        size = size_of(boxes[:, :4])
        return margin, SLACK * size / float(sides[sides > 0].min(initial=size))

    def _sides(self, original: Boxes, changed: Boxes) -> list[tuple[Floats, Floats]]:
        """Return each side's margins: a box's with each possible partner, and without any."""
        overlaps = _overlaps(original, changed)
        spare = np.where(overlaps < 0, -np.inf, overlaps - self.iou)
        # A score exactly at the limit is not above it, so its margin must be below 0.
        lead = changed[:, _SCORE] - np.nextafter(self._least, 1)
        # The original's scores never move, so they count only as a yes or a no.
        return [
            (
                np.minimum(spare, lead),
                np.where(original[:, _SCORE] > self.score, -np.inf, np.inf),
            ),
            (
                np.where(original[:, _SCORE] > self._least, spare.T, -np.inf),
                self.score - changed[:, _SCORE],
            ),
        ]

    def change(self, original: Frames, changed: Frames) -> dict[str, Any]:
        """List the boxes without a partner, the surest first, in pixels of the network's input."""
        found: list[dict[str, Any]] = []
        for frame, pair in enumerate(zip(original, changed, strict=True)):
            # Sorted, so that the choice among rivals for one partner ignores the model's order.
            before, after = (boxes[np.lexsort(boxes.T)] for boxes in pair)
            kinds = (("lost", before, after), ("new", after, before))
            for (kind, own, others), (pairs, alone) in zip(
                kinds, self._sides(before, after), strict=True
            ):
                sure = own[alone < 0]
                for box in sure[unmatched(pairs[alone < 0] >= 0, sure[:, _SCORE])]:
                    label, overlaps = int(box[_CLASS]), _overlaps(box[None], others)[0]
                    rivals = others[overlaps >= self.iou, _SCORE]
                    found.append(
                        {
                            "kind": kind,
                            "box": box[:4].tolist(),
                            "label": label,
                            "name": name_of(label, self.names),
                            "score": float(box[_SCORE]),
                            "overlap": float(overlaps.max(initial=0)),
                            "rivals": int((rivals > self._least).sum()),
                            "frame": frame,
                        }
                    )
        found.sort(key=lambda box: -box["score"])
        words = list(map(_in_words, found[:3]))
        more = [f"and {len(found) - 3} more"] if len(found) > 3 else []
        return {"text": ", ".join(words + more), "boxes": found}

    def _check(self, frames: Frames) -> None:
        boxes = np.concatenate(frames)
        if not np.isfinite(boxes).all():
            raise InputError("A box or its score is NaN or infinite.")
        sure = boxes[boxes[:, _SCORE] > self.score]
        if (sure[:, _SCORE] > 1 + SLACK).any() or (sure[:, 2:4] < sure[:, :2]).any():
            raise InputError(
                "The task detection needs scores from 0 to 1, and boxes as x1, y1, x2, y2. The "
                "model gives a larger score, or a box that ends before it starts. Convert them."
            )


def _in_words(box: dict[str, Any]) -> str:
    """Describe a lost or new box, and say so if a rival in the same place took its partner."""
    several = ", one of several in that place" if box["rivals"] else ""
    return f"{box['kind']} box: {box['name']} ({box['score']:.2f}{several})"


def _by_input(outputs: Any) -> list[Sequence[Any]]:
    if isinstance(outputs, list | tuple) and isinstance(outputs[0], Mapping):
        return [[one[key] for key in _KEYS] for one in outputs]
    if hasattr(outputs, "_asdict"):
        outputs = outputs._asdict()
    if isinstance(outputs, Mapping):
        outputs = [outputs[key] for key in _KEYS]
    if not isinstance(outputs, list | tuple):
        raise TypeError
    return list(zip(*outputs, strict=True))


def _as_boxes(*parts: Any) -> torch.Tensor:
    boxes, scores, labels = (torch.as_tensor(part).double() for part in parts)
    count = len(scores)
    if count and (boxes.shape, scores.shape, labels.shape) != ((count, 4), (count,), (count,)):
        raise ValueError
    # As when a tuple has its labels before its scores. Integers need no check, and so no wait.
    if torch.as_tensor(parts[2]).is_floating_point() and (labels != labels.round()).any():
        raise ValueError
    return torch.column_stack([boxes.reshape(count, 4), scores, labels.to(boxes.device)])


def _images(rows: Rows) -> list[torch.Tensor]:
    return [boxes for row in rows for boxes in row]


def _on_host(boxes: torch.Tensor) -> Boxes:
    return boxes.cpu().numpy()


def _overlaps(one: Boxes, other: Boxes) -> Floats:
    """Return each pair's IoU, or -1 if their classes differ. A box of no area fits only itself."""
    box_iou = require("torchvision.ops", "torchvision").box_iou
    overlaps = box_iou(torch.from_numpy(one[:, :4]), torch.from_numpy(other[:, :4])).numpy()
    same = (one[:, None, :4] == other[:, :4]).all(2)
    overlaps = np.where(same, 1, np.nan_to_num(overlaps).clip(0, 1))
    return np.where(one[:, None, _CLASS] == other[:, _CLASS], overlaps, -1)
