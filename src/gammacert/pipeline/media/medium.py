"""What the rest of gammacert may ask about a kind of input."""

from abc import ABC, abstractmethod
from typing import Any, Generic, TypeVar

from numpy.typing import NDArray

from gammacert.data.signals import Image, Signal, Sound
from gammacert.errors import InputError
from gammacert.pipeline.preprocessing import Preprocess
from gammacert.pipeline.queries import Noise
from gammacert.pipeline.transforms.transform import Transform

Kind = TypeVar("Kind", Image, Sound)


class Medium(ABC, Generic[Kind]):
    name: str
    lowest: int
    """Values run from this to 1."""
    axes: int
    """How many axes a transformation sees, channels included."""
    default_transform: str
    widest_rounding: str
    """The rule that double smoothing covers by default."""
    preprocess: Preprocess
    """The preprocessing of a model that takes this medium unchanged."""

    def check_transform(self, transform: Transform) -> None:
        """Raise `InputError` for a transformation that does not suit this medium."""
        if not transform.suits_images:
            raise InputError(
                f"Only a sound can be changed by {transform.name}, and these are {self.name}s. "
                "Choose another change."
            )

    def default_distribution(self, transform: Transform) -> str:
        return transform.default_distribution

    def describe_rounding(self, rounding: str, bounded: bool) -> str:
        return f"rounded once by `{rounding}`"

    # These make a copy of an input.

    @abstractmethod
    def check_size(self, signal: Kind, steps: Preprocess) -> None:
        """Refuse an input that would reach the model whole, and is too large for that."""

    def resized(self, signal: Kind, steps: Preprocess) -> Kind:
        """Return the input as the stage `resized` finds it."""
        return signal

    @abstractmethod
    def values(self, signal: Kind, steps: Preprocess) -> NDArray[Any]:
        """Return what a transformation takes: float64 shares of full scale, channels first."""

    @abstractmethod
    def from_values(self, values: NDArray[Any], like: Kind, rounding: str | None) -> Kind:
        """Make an input of such values again. With a `rounding`, it has the depth of `like`."""

    @abstractmethod
    def matched(self, decoded: Signal, like: Kind, steps: Preprocess) -> Kind:
        """Return a stored copy of `like`, or refuse it if the model would get another shape."""

    @abstractmethod
    def prepared(self, signal: Kind, steps: Preprocess, noise: Noise | None = None) -> NDArray[Any]:
        """Add any noise, and resize or resample. The result is float32, channels first."""

    # These are for trying a model before a run.

    @abstractmethod
    def guesses(self, signal: Kind, steps: Preprocess, any_layout: bool) -> list[Preprocess]:
        """Return what a model may take where it does not say, the likeliest first."""

    def pinned(self, signal: Kind, steps: Preprocess) -> dict[str, Any]:
        """Return the steps that were settled on this input, and that serving must keep."""
        return {"channels": steps.channels, "layout": steps.layout, "frames": steps.frames}

    def probe(self, signal: Kind, steps: Preprocess) -> Kind:
        """Return as much of an input as one call of the network takes."""
        return signal

    @abstractmethod
    def pattern(self, shape: tuple[int, ...], steps: Preprocess) -> Kind:
        """Return a fixed input like one of this shape, by whose outputs a model is recognised."""

    def gain_probes(self, signal: Kind, steps: Preprocess) -> tuple[Kind, Kind] | None:
        """Return two unlike inputs of one power, if models of this medium often cancel gain."""
        return None
