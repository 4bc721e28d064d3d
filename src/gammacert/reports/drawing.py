"""A counterexample beside its original, with the model's boxes or masks drawn on both.

The pictures are the network's own inputs, so nothing has to undo a resize, a crop or a padding.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import PIL.Image
import PIL.ImageDraw
import PIL.ImageFont
import torch
from numpy.typing import NDArray

from gammacert.criteria.classify import Classify
from gammacert.criteria.detection import Detection, Frames
from gammacert.criteria.scores import name_of
from gammacert.criteria.segmentation import Segmentation
from gammacert.data.signals import Signal
from gammacert.engine.evaluator import Evaluator
from gammacert.engine.launching import fetching, launch_streamed
from gammacert.engine.network import Network
from gammacert.engine.renderer import Piece, Renderer
from gammacert.pipeline.pipeline import Pipeline
from gammacert.pipeline.preprocessing import as_picture
from gammacert.pipeline.queries import Query
from gammacert.pipeline.sources.source import Source

SIDE = 448
KEPT, CHANGED = (0, 229, 255), (255, 23, 68)
"""The colours of a box that has a partner, and of a box or a pixel that has changed."""
_CLASS_COLOURS = np.array(
    [(0, 114, 178), (240, 228, 66), (0, 158, 115), (86, 180, 233), (150, 90, 220), (230, 159, 0)]
)
_MOST_TAGS = 6
"""More names than this would hide the picture."""
Pair = list[PIL.Image.Image]
_FramesAt = Callable[[float], list[torch.Tensor]]


def drawn_pair(evaluator: Evaluator, original: Signal, changed: Signal) -> Pair | None:
    """Draw the original and the `changed` input that a counterexample's file holds.

    Return None where thumbnails serve better: for a classifier, or a network that takes no images.
    """
    pipeline, network = evaluator.pipeline, evaluator.network.reference
    if isinstance(criterion := network.criterion, Classify):
        return None
    sources = [pipeline.open(original), pipeline.open(changed, staged=True)]
    if len(sources[0].shape) < 3:
        return None
    if not isinstance(criterion, Detection | Segmentation):
        return _pictures([_plane(source, 0.5) for source in sources])
    renderer = Renderer(pipeline, network.device)

    def frames_at(share: float) -> list[torch.Tensor]:
        return [_plane(source, share, pipeline) for source in sources]

    before, after = (_answer(network, renderer, source) for source in sources)
    if isinstance(criterion, Detection):
        return _with_boxes(criterion, before, after, frames_at)
    return _with_masks(criterion, before, after, frames_at)


def _answer(network: Network, renderer: Renderer, source: Source) -> Any:
    """Return the boxes or the mask of each frame or slice."""
    piece = Piece(source, Query.of_original(), 0, 1)
    if source.streamed_planes:
        found = launch_streamed(network, renderer, [piece])()[0]
        rows = network(next(renderer.render_planes(piece, 0, 1)))  # For a mask's sides.
    else:
        rows = network(renderer.render([piece]))
        found = fetching(network.criterion.reduce(rows))()[0]
    if not isinstance(network.criterion, Segmentation):
        return found
    masks = found[0].reshape(-1, *rows.shape[-2:], network.criterion.masks)
    # Where each region has a mask of its own, the last that marks a pixel is the one drawn.
    return (masks * (masks % 2)).max(-1) if network.criterion.thresholds else masks[..., 0]


def _plane(source: Source, share: float, pipeline: Pipeline | None = None) -> torch.Tensor:
    """Return as (C, H, W) the frame or slice that lies this share of the way through an input.

    With a `pipeline`, it has also been through the model's own `prepare`.
    """
    if planes := source.streamed_planes:
        copies = source.prepared_planes(Query.of_original(), 0)(int(share * planes))[None]
    else:
        copies = source.prepared(Query.of_original(), 0, 1)
    batch = pipeline.finished(torch.tensor(copies)) if pipeline else torch.tensor(copies)
    frames = batch.reshape(-1, *batch.shape[-3:])
    return frames[int(share * len(frames))].float()


def _pictures(frames: list[torch.Tensor]) -> Pair:
    pair = torch.stack(frames)
    pair = pair if pair.shape[1] == 3 else pair.mean(1, keepdim=True)
    # A model's `prepare` may have normalised them. One scale for both keeps their difference.
    low, high = pair.min().clamp(max=0), pair.max().clamp(min=1)
    height, width = pair.shape[2:]
    size = [max(round(SIDE * side / max(height, width)), 1) for side in (width, height)]
    return [as_picture(one).convert("RGB").resize(size) for one in (pair - low) / (high - low)]


def _with_boxes(criterion: Detection, before: Frames, after: Frames, frames_at: _FramesAt) -> Pair:
    """A box without a partner is bold, and a thin one marks its place on the other picture."""
    alone = criterion.change(before, after)["boxes"]
    frame = alone[0]["frame"] if alone else 0
    alone = [box for box in alone if box["frame"] == frame]
    inputs = frames_at((frame + 0.5) / len(before))
    pair, scale = _pictures(inputs), SIDE / max(inputs[0].shape[1:])
    for picture, frames, kind in zip(pair, (before, after), ("lost", "new"), strict=True):
        sure = [box for box in frames[frame].tolist() if box[4] > criterion.score]
        for *corners, score, label in sure:
            text = f"{name_of(int(label), criterion.names)} {score:.2f}"
            text = text if len(sure) <= _MOST_TAGS else ""
            _box(picture, np.multiply(corners, scale), KEPT, 1, text)
        for box in reversed(alone):
            here = box["kind"] == kind
            text = f"{kind}: {box['name']} {box['score']:.2f}" if here else ""
            _box(picture, np.multiply(box["box"], scale), CHANGED, 4 if here else 1, text)
    return pair


def _box(
    picture: PIL.Image.Image, corners: NDArray[Any], colour: Sequence[int], width: int, text: str
) -> None:
    inside = corners.clip(0, np.tile(picture.size, 2) - 1).round().tolist()
    PIL.ImageDraw.Draw(picture).rectangle(inside, outline=tuple(colour), width=width)
    if text:
        _tag(picture, text, colour, inside[0], inside[1] - 18)


def _tag(
    picture: PIL.Image.Image, text: str, colour: Sequence[int], left: float, top: float
) -> None:
    """Draw one line of 18 pixels, moved into the picture if it would not fit."""
    pen, font = PIL.ImageDraw.Draw(picture), PIL.ImageFont.load_default(14)
    text = " ".join(text.split())
    width = pen.textlength(text, font) + 6
    left, top = max(min(left, picture.width - width), 0), max(top, 0)
    pen.rectangle((left, top, left + width, top + 17), fill=tuple(colour))
    pen.text((left + 3, top), text, "black" if sum(colour) > 400 else "white", font)


def _with_masks(
    criterion: Segmentation, before: NDArray[Any], after: NDArray[Any], frames_at: _FramesAt
) -> Pair:
    """Every class but 0 is tinted, and the changed picture marks the pixels whose class moved."""
    worst = int((before != after).sum((1, 2)).argmax())
    pair = _pictures(frames_at((worst + 0.5) / len(before)))
    masks = [_resized(mask[worst], pair[0].size) for mask in (before, after)]
    labels, areas = np.unique(masks, return_counts=True)
    largest_first = [int(label) for label in labels[np.argsort(-areas)] if label]
    colours = np.zeros((labels.max() + 1, 3), int)
    colours[largest_first] = np.resize(_CLASS_COLOURS, (len(largest_first), 3))
    named = largest_first[:_MOST_TAGS]
    legend = [(criterion.name_of(label), colours[label].tolist()) for label in named]
    drawn = []
    for picture, mask in zip(pair, masks, strict=True):
        pixels = np.array(picture, float)
        pixels[mask != 0] = 0.55 * pixels[mask != 0] + 0.45 * colours[mask[mask != 0]]
        pixels[mask != masks[0]] = CHANGED
        drawn.append(PIL.Image.fromarray(pixels.round().astype(np.uint8)))
    for line, (text, colour) in enumerate(legend):
        _tag(drawn[0], text, colour, 0, 18 * line)
    _tag(drawn[1], "changed class", CHANGED, 0, 0)
    return drawn


def _resized(mask: NDArray[Any], size: tuple[int, int]) -> NDArray[Any]:
    picture = PIL.Image.fromarray(mask.astype(np.int32))
    return np.asarray(picture.resize(size, PIL.Image.Resampling.NEAREST))
