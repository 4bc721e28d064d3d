"""The medium of an input, and of a model."""

from typing import Any

from gammacert.data.signals import Signal, Sound, Volume
from gammacert.pipeline.media.images import Clips, Images, Volumes
from gammacert.pipeline.media.medium import Medium
from gammacert.pipeline.media.pixels import middle_plane
from gammacert.pipeline.media.sounds import Sounds
from gammacert.pipeline.preprocessing import Preprocess

IMAGES, CLIPS, VOLUMES, SOUNDS = Images(), Clips(), Volumes(), Sounds()


def medium_of(signal: Signal) -> Medium[Any]:
    if isinstance(signal, Volume):
        return VOLUMES
    return SOUNDS if isinstance(signal, Sound) else CLIPS if signal.is_clip else IMAGES


def medium_for(steps: Preprocess) -> Medium[Any]:
    """Return the medium that a model with this preprocessing takes."""
    if steps.volume:
        return VOLUMES
    return SOUNDS if steps.sound else CLIPS if steps.frames else IMAGES


def key_frame(signal: Signal) -> Signal:
    """Return the least part that can be changed and stored alone: of a volume, its middle slice."""
    return middle_plane(signal) if isinstance(signal, Volume) else signal
