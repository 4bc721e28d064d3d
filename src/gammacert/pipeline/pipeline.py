"""The steps between a decoded input and the network, as one value that describes itself."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Literal

import numpy as np
import torch

from gammacert.data.signals import AS_NIFTI, Signal
from gammacert.errors import InputError, UsageError, describe
from gammacert.pipeline.media.medium import Medium
from gammacert.pipeline.media.registry import medium_for, medium_of
from gammacert.pipeline.media.windowed import (
    check_before_window,
    open_before_window,
    scales_signal,
)
from gammacert.pipeline.preprocessing import Preprocess
from gammacert.pipeline.queries import Query
from gammacert.pipeline.sources import Source
from gammacert.pipeline.storage import Storage
from gammacert.pipeline.transforms.registry import parse_transform
from gammacert.pipeline.transforms.transform import Transform


@dataclass(frozen=True)
class Pipeline:
    """Transform, round and store, add any noise, then preprocess.

    At the stage `resized`, the model's resizing comes before all of these.
    """

    preprocess: Preprocess
    transform: Transform
    prepare: Callable[[torch.Tensor], Any] | None = None
    """The model's own last step, for one input at a time."""
    stage: str = "original"
    already_resized: bool = False
    """Whether the inputs come at the stage `resized`, and must not be resized again."""
    rounding: str | None = None
    """None keeps the changed input in floating point."""
    storage: Storage = field(default_factory=Storage)
    gain_acts: Literal["before the window", "after the window"] | None = "before the window"
    """For inputs that have one. It acts after it only to serve a run that was certified so.

    None refuses such inputs, in a run that does not record where gain acts.
    """

    def __post_init__(self) -> None:
        if self.storage.medium not in (None, self.medium.name):
            raise UsageError(
                f"`--store {self.storage.name}` is for {self.storage.medium}s, and these are "
                f"{self.medium.name}s. Choose a format for them, or lossless."
            )

    @classmethod
    def plain(cls, preprocess: Preprocess, prepare: Any = None) -> "Pipeline":
        """With the medium's usual transformation in floating point, for trying a model."""
        return cls(preprocess, parse_transform(medium_for(preprocess).usual_transform), prepare)

    @property
    def medium(self) -> Medium[Any]:
        return medium_for(self.preprocess)

    @cached_property
    def steps_after_stage(self) -> Preprocess:
        resizes = self.stage == "original"
        return self.preprocess if resizes else replace(self.preprocess, resize=None)

    @property
    def thread_safe(self) -> bool:
        """Whether several copies may be made at once. A user's own code might not allow it."""
        return self.transform.thread_safe and self.storage.thread_safe

    def open(self, signal: Signal, *, staged: bool = False) -> Source:
        """With `staged`, the input is already at the stage where the transformation acts."""
        check_size(signal, self.preprocess)
        if (given := medium_of(signal)) is not self.medium:
            hint = f" {AS_NIFTI}, so save an array as NIfTI." if self.preprocess.volume else ""
            raise InputError(
                f"The model takes {self.medium.name}s, and this is not one.{hint} "
                f"Give it no {given.name}s, or say what it takes with `layout` in `--preprocess`."
            )
        if before_window := not staged and self._acts_before_window(signal):
            check_before_window(self)
        if self.stage == "resized" and not staged:
            small = self.medium.resized(signal, self.preprocess)
            if self.already_resized and small.shape != signal.shape:
                raise InputError(
                    f"This is not a resized image: it has the shape {signal.shape}, which the "
                    f"model's resizing makes {small.shape}. Give it without `resized`."
                )
            signal = signal if self.already_resized else small
        if not staged:
            self.storage.check(signal)
        source = self.medium.open(signal, self)
        return open_before_window(source) if before_window else source

    def _acts_before_window(self, signal: Signal) -> bool:
        moved = self.gain_acts != "after the window" and scales_signal(self.transform)
        return moved and is_windowed(signal)

    def finished(self, batch: torch.Tensor) -> torch.Tensor:
        """Prepared copies after the model's own `prepare`, which always gets CPU tensors."""
        if self.prepare is None:
            return batch
        by_frame = self.preprocess.frames_averaged
        inputs = (batch.flatten(0, 1) if by_frame else batch).cpu()
        try:
            done = torch.stack([torch.as_tensor(self.prepare(one)) for one in inputs])
        except Exception as error:
            raise InputError(f"The model's `prepare` failed ({describe(error)}).") from error
        return (done.unflatten(0, batch.shape[:2]) if by_frame else done).to(batch.device)

    def batch_at(self, signal: Signal, device: torch.device, *factors: float) -> torch.Tensor:
        return self.batch_for(signal, device, Query(np.array(factors, float)))

    def batch_for(self, signal: Signal, device: torch.device, query: Query) -> torch.Tensor:
        """Return an input's copies, ready for the network. By slice, only the middle is made."""
        source = self.open(self.medium.probe(signal, self.preprocess))
        copies = source.prepared(query, 0, len(query.factors))
        copies = copies[:, 0] if self.preprocess.by_slice else copies
        return self.finished(torch.from_numpy(copies).to(device))

    def previews(self, signal: Signal, factors: list[float]) -> list[Signal]:
        """Copies of an input under each factor, in floating point, to make thumbnails of."""
        # A thumbnail has lost the stored values.
        whole = self._acts_before_window(signal)
        small = self.medium.key_frame(signal) if whole else self.medium.miniature(signal)
        source = Pipeline(medium_of(small).preprocess(), self.transform).open(small)
        each = np.array(factors).repeat(self.transform.dimensions).reshape(len(factors), -1)
        query = Query(each if self.transform.dimensions > 1 else each[:, 0])
        return [source.changed(query, row) for row in range(len(factors))]

    def describe_place(self, window: str | None = None) -> str:
        """What the transformation acts on. For DICOM and NIfTI, `window` names the window."""
        place = self.medium.describe_place(self.preprocess)
        if self.stage == "resized":
            what = place + "," if self.preprocess.volume else "the image"
            place = f"{what} after the model's resizing (not to the file)"
        return f"{place} ({self.medium.describe_window(window)})" if window else place

    def describe_storing(self, rounding: str, bounded: bool) -> str:
        """What follows the transformation. `bounded`: the claim rests on a bound on the error."""
        how = self.transform.describe_rounding(rounding)
        if how is None:
            how = self.medium.describe_rounding(rounding, bounded)
            how = f"clipped to full scale, {how}" if self.transform.clips and not bounded else how
        resized = " at the model's size" if self.stage == "resized" and self.storage.lossy else ""
        return f"{how} and stored{resized} {self.storage.describe()}"


def check_size(signal: Signal, steps: Preprocess) -> None:
    medium_of(signal).check_size(signal, steps)


def is_windowed(signal: Signal) -> bool:
    return getattr(signal, "unwindowed", None) is not None


def kind_of(signal: Signal) -> object:
    """Equal for two inputs if a model check on one settles the same steps as on the other."""
    medium = medium_of(signal)
    guesses = medium.guesses(signal, Preprocess(), any_layout=False)
    return medium, tuple(guesses), str(medium.pinned(signal, guesses[0]))
