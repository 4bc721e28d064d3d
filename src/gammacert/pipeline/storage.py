"""How a changed input is saved before the model reads it."""

import io
from dataclasses import dataclass, replace
from typing import ClassVar, Self

from gammacert.data.files import decode
from gammacert.data.signals import Signal
from gammacert.data.writing import encode, options_for
from gammacert.theory.axes import Axis, Span


@dataclass(frozen=True)
class Storage:
    """A lossless file. A codec overrides `lossy`, `encode`, `describe`, and `axis` or `name`."""

    span: Span | None = None
    """The quality, or the range of qualities, of a format that has an `axis`."""

    axis: ClassVar[Axis | None] = None
    """The values that its quality can take, if it has one."""
    usual_quality: ClassVar[int] = 75
    """An example for messages."""
    needs_quality: ClassVar[bool] = True
    """Whether a format with an `axis` has no default."""
    lossy: ClassVar[bool] = False
    thread_safe: ClassVar[bool] = True
    medium: ClassVar[str | None] = None
    """The name of the only one that it suits."""
    takes_all_frames: ClassVar[bool] = False
    """Whether it encodes a video file whole, and not only the frames that the model sees."""

    @property
    def name(self) -> str:
        if self.span is None:
            return "lossless"
        ends = self.span.ends.replace(self.span.axis.unit, "")
        return f"{self.span.name}:{ends if self.is_varied else self.quality}"

    @property
    def is_varied(self) -> bool:
        return self.span is not None and self.span.lower < self.span.upper

    @property
    def quality(self) -> int:
        """The quality to encode at, which in a range is the mild end until `at` fixes another."""
        assert self.span is not None
        return int(self.span.rest)

    @property
    def qualities(self) -> str:
        """The quality or its range, for a claim."""
        assert self.span is not None
        return f"in {self.span}" if self.is_varied else self.span.axis.text(self.quality)

    def at(self, quality: float) -> Self:
        assert self.span is not None
        return replace(self, span=replace(self.span, lower=quality, upper=quality))

    @property
    def encoder(self) -> str | None:
        """The libraries and their versions, or a digest of code. A run resumes only under these."""
        return None

    def describe(self) -> str:
        """Follows "stored" in a claim."""
        return "losslessly"

    def check(self, signal: Signal) -> None:
        """Raise `InputError` for an input of its medium that it cannot hold."""

    def encode(self, signal: Signal) -> tuple[str, bytes]:
        """A file's ending and content, for an input that has been rounded to its own depth."""
        return encode(signal)

    def decode(self, suffix: str, content: bytes, like: Signal) -> Signal:
        """By the readers that the user's own files go through."""
        return decode(lambda: io.BytesIO(content), suffix, options_for(like))
