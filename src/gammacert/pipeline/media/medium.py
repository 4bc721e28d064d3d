"""What the rest of gammacert may ask of a kind of input."""

from abc import ABC, abstractmethod
from typing import TYPE_CHECKING, Any, Generic, TypeVar

import torch
from numpy.typing import NDArray

from gammacert.data.inputs import Dataset
from gammacert.data.signals import Image, Sound
from gammacert.pipeline.preprocessing import Preprocess
from gammacert.pipeline.transforms.transform import Transform

if TYPE_CHECKING:
    from gammacert.pipeline.pipeline import Pipeline
    from gammacert.pipeline.sources import Source

THUMBNAIL_SIDE = 128
Kind = TypeVar("Kind", Image, Sound)


class Medium(ABC, Generic[Kind]):
    name: str
    lowest: int
    """Values run from this to 1."""
    axes: int
    """Of one input, channels first."""
    usual_transform: str
    usual_architecture: str
    """What `train` builds from scratch."""
    widest_rounding: str
    """The rule that double smoothing covers by default."""

    @abstractmethod
    def open(self, signal: Kind, pipeline: "Pipeline") -> "Source":
        """Ready to make the pipeline's copies."""

    def preprocess(self) -> Preprocess:
        """That of a model which takes this medium as it comes."""
        return Preprocess()

    @abstractmethod
    def check_size(self, signal: Kind, steps: Preprocess) -> None:
        """Refuse an input that would reach the model whole, and is too large for that."""

    def pinned(self, signal: Kind, steps: Preprocess) -> dict[str, Any]:
        """The steps that were settled on this input, and that serving must not settle anew."""
        return {"channels": steps.channels, "layout": steps.layout, "frames": steps.frames}

    def probe(self, signal: Kind, steps: Preprocess) -> Kind:
        """As much of an input as one call of the network takes."""
        return signal

    def gain_probes(self, signal: Kind, steps: Preprocess) -> tuple[Kind, Kind] | None:
        """Two unlike inputs of one power, where models are known to cancel gain."""
        return None

    def check_transform(self, transform: Any) -> None:
        """Raise `InputError` for a transformation that does not suit it."""

    def usual_distribution(self, transform: Transform) -> str:
        return transform.usual_distribution

    def note_on(self, transform: Transform) -> str:
        """What a claim adds about the transformation, as a sentence."""
        return ""

    @abstractmethod
    def values(self, signal: Kind, steps: Preprocess) -> NDArray[Any]:
        """As a transformation takes them: float64 shares of full scale, channels first."""

    @abstractmethod
    def from_values(self, values: NDArray[Any], like: Kind, rounding: str | None) -> Kind:
        """The reverse. With a `rounding`, at the depth of `like`."""

    @abstractmethod
    def prepared(self, signal: Kind, steps: Preprocess, noise: Any = None) -> NDArray[Any]:
        """After any noise and the model's resizing or resampling: float32, channels first."""

    @abstractmethod
    def matched(self, decoded: Any, like: Kind, steps: Preprocess) -> Kind:
        """A stored copy of `like`, if the model gets it in the same shape. Else `InputError`."""

    def resized(self, signal: Kind, steps: Preprocess) -> Kind:
        """As the stage `resized` finds it."""
        return signal

    @abstractmethod
    def guesses(self, signal: Kind, steps: Preprocess, any_layout: bool) -> list[Preprocess]:
        """What a model may take where it does not say, the likeliest first."""

    @abstractmethod
    def pattern(self, shape: tuple[int, ...], steps: Preprocess) -> Kind:
        """A fixed input like one of this shape, by whose outputs a model is recognised."""

    @abstractmethod
    def thumbnail(self, signal: Kind) -> Image:
        """A small 8-bit picture."""

    def miniature(self, signal: Kind) -> Kind:
        """The least that a thumbnail needs, so that transforming it is cheap."""
        return signal

    def key_frame(self, signal: Kind) -> Kind:
        """The part of an input that its thumbnail shows, at its full size and depth."""
        return signal

    def typical_steps(self, dataset: Dataset, given: dict[str, Any]) -> dict[str, Any]:
        """The preprocessing keys that a model trained from scratch takes from its data."""
        return given

    @abstractmethod
    def example(self, signal: Kind, steps: Preprocess) -> NDArray[Any]:
        """For training: resized or resampled, channels last, as uint16 levels or as floats."""

    @abstractmethod
    def jitter(self, batch: torch.Tensor, flip: bool) -> torch.Tensor:
        """The usual augmentation of a training batch."""

    def describe_place(self, steps: Preprocess) -> str:
        """What the transformation acts on, for a claim."""
        return "the file's own values"

    def describe_window(self, window: str) -> str:
        return f"for DICOM, the stored pixel values, after {window}, inverted where 0 is white"

    def describe_rounding(self, rounding: str, bounded: bool) -> str:
        return f"rounded once by `{rounding}`"
