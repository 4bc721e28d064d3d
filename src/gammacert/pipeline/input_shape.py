"""The one shape of input that a model's preprocessing gives, which an export needs to know."""

from collections.abc import Sequence

from gammacert.errors import UsageError
from gammacert.pipeline.preprocessing import Preprocess

FOR_WHOLE_CLIPS = (
    'A network of whole clips or volumes needs `--preprocess` with its `layout`, such as "ncdhw", '
    "its `channels`, its `crop`, and as `frames` the number of frames or slices."
)


def input_shape(steps: Preprocess, trained: Sequence[int]) -> tuple[int, ...]:
    """Return an input's shape after the resizing, channels first, or refuse if it can vary.

    `trained` is the shape that the model was trained on, and is empty if that is unknown.
    """
    channels = steps.channels or (trained[0] if trained else None)
    if steps.takes_clips and not steps.frames:
        raise UsageError(f"An export is for inputs of one shape. {FOR_WHOLE_CLIPS}")
    if steps.length:
        return channels or 1, steps.length
    samples = steps.resize.on_samples(steps.channels or 3) if steps.resize else []
    size, *others = {picture.size[::-1] for picture in samples} or [steps.size or trained[1:]]
    if others or len(size) != 2:
        raise UsageError(
            "An export is for inputs of one shape, and nothing says which. With `--preprocess`, "
            f"give the `crop` of an image, or the `length` of a sound. {FOR_WHOLE_CLIPS}"
        )
    return (steps.frames, channels or 3, *size) if steps.frames else (channels or 3, *size)
