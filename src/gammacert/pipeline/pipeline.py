"""The steps between a decoded input and the network, as one value that describes itself."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Literal

import numpy as np
import torch

from gammacert.data.signals import AS_NIFTI, Image, Signal, Sound, Volume
from gammacert.errors import InputError, UsageError, describe
from gammacert.pipeline.media import pixels
from gammacert.pipeline.media.medium import Medium
from gammacert.pipeline.media.registry import medium_for, medium_of
from gammacert.pipeline.preprocessing import Preprocess
from gammacert.pipeline.queries import Query
from gammacert.pipeline.sources.photos import image_source
from gammacert.pipeline.sources.planes import SliceSource, VideoSource
from gammacert.pipeline.sources.sounds import SoundSource
from gammacert.pipeline.sources.source import Source, Treatment
from gammacert.pipeline.sources.windowed import WindowedSource, is_windowed, scales_signal
from gammacert.pipeline.storage import Storage
from gammacert.pipeline.transforms.chain import parts_of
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
    """Where gain acts on an input that has a window.

    It acts after the window only to serve a run that was certified so. None refuses such inputs,
    in a run that does not record where gain acts.
    """

    def __post_init__(self) -> None:
        if self.storage.medium not in (None, self.medium.name):
            raise UsageError(
                f"`--store {self.storage.name}` is for {self.storage.medium}s, and these are "
                f"{self.medium.name}s. Choose a format for them, or lossless."
            )

    @classmethod
    def plain(
        cls, preprocess: Preprocess, prepare: Callable[[torch.Tensor], Any] | None = None
    ) -> "Pipeline":
        """Return a pipeline for trying a model, with the default transformation and no rounding."""
        return cls(preprocess, parse_transform(medium_for(preprocess).default_transform), prepare)

    @property
    def medium(self) -> Medium[Any]:
        return medium_for(self.preprocess)

    @property
    def varies_in_length(self) -> bool:
        """Whether one input's copies may differ in shape, and so cannot share a batch."""
        steps = self.preprocess
        return steps.sound and self.transform.changes_length and not steps.length

    @cached_property
    def steps_after_stage(self) -> Preprocess:
        resizes = self.stage == "original"
        return self.preprocess if resizes else replace(self.preprocess, resize=None)

    @cached_property
    def _treatment(self) -> Treatment:
        return Treatment(self.transform, self.rounding, self.storage, self.steps_after_stage)

    def open(self, signal: Signal, *, staged: bool = False) -> Source:
        """With `staged`, the input is already at the stage where the transformation acts."""
        check_size(signal, self.preprocess)
        if (given := medium_of(signal)) is not self.medium:
            hint = f" {AS_NIFTI}, so save an array as NIfTI." if self.preprocess.volume else ""
            raise InputError(
                f"The model takes {self.medium.name}s, and this is not one.{hint} "
                f"Give it no {given.name}s, or say what it takes with `layout` in `--preprocess`."
            )
        if before_window := not staged and self.acts_before_window(signal):
            self._check_before_window()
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
        self.medium.check_transform(self.transform)
        source = _source_for(signal, self._treatment)
        if self.preprocess.size is not None and self.prepare is None and self.medium.axes == 3:
            pixels.check_fits(source.shape[-2:], self.preprocess)
        return WindowedSource(source) if before_window else source

    def _check_before_window(self) -> None:
        """Refuse a gain or an exposure that cannot act on the stored values of a windowed input."""
        names = [part.name for part in parts_of(self.transform)]
        if "exposure" in names:
            raise InputError(
                "Exposure scales a picture's light, and this input is a window of stored values. "
                "Use gain, which acts on them before the window."
            )
        cause = "This input has a window, and gain acts on the stored values before it"
        if "gain" in names[1:]:
            raise InputError(
                f"{cause}, while other changes act after it. Give gain first in `--vary`."
            )
        if self.stage == "resized":
            raise InputError(f"{cause}, and so before any resizing. Leave out `--stage resized`.")
        if self.transform.per_channel:
            raise InputError(f"{cause}, where there is one channel. Leave out `--per-channel`.")
        if self.gain_acts is None:
            raise InputError(
                f"{cause}, but the run began without such inputs. Give them as a list."
            )

    def acts_before_window(self, signal: Signal) -> bool:
        moved = self.gain_acts != "after the window" and scales_signal(self.transform)
        return moved and is_windowed(signal)

    def finished(self, batch: torch.Tensor) -> torch.Tensor:
        """Return prepared copies after the model's own `prepare`, which always gets CPU tensors."""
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

    def describe_place(self, window: str | None = None) -> str:
        """Say what the transformation acts on. For DICOM and NIfTI, `window` names the window."""
        steps, place = self.preprocess, "the file's own values"
        scans = f"for DICOM, the stored pixel values, after {window}, inverted where 0 is white"
        if steps.volume:
            place = "all slices of the volume, alike"
            scans = f"its values after {window}; DICOM is inverted where 0 is white"
        elif steps.frames and not steps.sound:
            place = (
                f"the {steps.frames} evenly spaced RGB frames that are read from the clip, alike"
            )
        if self.stage == "resized":
            what = place + "," if steps.volume else "the image"
            place = f"{what} after the model's resizing (not to the file)"
        return f"{place} ({scans})" if window else place

    def describe_pooling(self, own: str) -> str:
        """Say how the outputs for planes are combined, given the criterion's `own` sentence."""
        if self.preprocess.by_slice:
            return own or "The slices' outputs are averaged."
        return own if self.preprocess.frames_averaged else ""

    @property
    def note(self) -> str:
        """What a claim adds about the transformation, as a sentence."""
        return "" if self.preprocess.sound else self.transform.image_note

    def hint_for(self, failure: str) -> str:
        """Return what to add to the remedy for a model that fails with this message."""
        if self.preprocess.volume:
            return " Several sequences or modalities of one case are not supported."
        return f" {AS_NIFTI}." if "conv3d" in failure else ""

    def describe_storing(self, rounding: str, bounded: bool) -> str:
        """Say what follows the transformation. If `bounded`, the claim bounds its error."""
        how = self.transform.describe_rounding(rounding)
        if how is None:
            how = self.medium.describe_rounding(rounding, bounded)
            how = f"clipped to full scale, {how}" if self.transform.clips and not bounded else how
        resized = " at the model's size" if self.stage == "resized" and self.storage.lossy else ""
        return f"{how} and stored{resized} {self.storage.describe()}"


def _source_for(signal: Signal, treatment: Treatment) -> Source:
    if isinstance(signal, Sound):
        treatment = replace(treatment, transform=treatment.transform.at_rate(signal.rate))
        return (SoundSource if treatment.is_look_up else Source)(signal, treatment)
    image = pixels.conformed(signal, treatment.steps)
    if isinstance(image, Volume):
        if treatment.transform.reads_whole_image:  # A contrast turns about the volume's mean.
            tall = Image(image.pixels.reshape(-1, *image.shape[2:]), image.full_scale)
            treatment = treatment.fitted(tall)
        return SliceSource(image, treatment)
    if image.all_frames and treatment.storage.takes_all_frames:
        return VideoSource(image, treatment.fitted(image))
    image = replace(image, all_frames=None) if image.all_frames else image
    return image_source(image, treatment.fitted(image))


def check_size(signal: Signal, steps: Preprocess) -> None:
    medium_of(signal).check_size(signal, steps)


def kind_of(signal: Signal) -> object:
    """Return a value that two inputs share if a model check settles the same steps on both."""
    medium = medium_of(signal)
    guesses = medium.guesses(signal, Preprocess(), any_layout=False)
    return medium, tuple(guesses), str(medium.pinned(signal, guesses[0]))
