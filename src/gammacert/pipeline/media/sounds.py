"""Sounds. Only the part that the model hears can clip or be rounded in a way that matters."""

import math
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from itertools import islice
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from numpy.typing import NDArray

from gammacert.data.inputs import Dataset
from gammacert.data.signals import Image, Sound
from gammacert.errors import InputError, UnreadableError
from gammacert.extras import require
from gammacert.pipeline.media.medium import THUMBNAIL_SIDE, Medium
from gammacert.pipeline.preprocessing import Preprocess, for_sound
from gammacert.pipeline.queries import InputInfo, Noise, Query
from gammacert.pipeline.sources import Source
from gammacert.pipeline.transforms.transform import Pointwise, Scaling, Transform

if TYPE_CHECKING:
    from gammacert.pipeline.pipeline import Pipeline

# How far past the last sample that is used the resampler's filter may look, at the lower rate.
_LOOK_AHEAD = 512
# Several copies of a sound in float64 are held at once.
_MOST_SAMPLES = 32_000_000


def _heard(sound: Sound, steps: Preprocess) -> int:
    """How many of its samples, or of the silence after them, reach the model."""
    if not steps.length or steps.sample_rate in (None, sound.rate):
        return steps.length or sound.shape[1]
    ratio = sound.rate / (steps.sample_rate or sound.rate)
    return math.ceil(steps.length * ratio + _LOOK_AHEAD * max(ratio, 1))


def _prepared(
    copies: NDArray[Any], sound: Sound, steps: Preprocess, noise: Noise | None
) -> NDArray[Any]:
    """For (passes, channels, samples) that are copies of `sound`."""
    heard = _heard(sound, steps)
    copies = copies[..., :heard].astype(np.float32)
    if noise is not None:
        # As in training, the noise also fills the padding.
        copies = _padded(copies, heard)
        copies += noise.std * noise.rng.standard_normal(copies.shape, np.float32)
    if steps.channels == 1:
        copies = copies.mean(axis=1, keepdims=True)
    if steps.sample_rate not in (None, sound.rate):
        resample = require("soxr", "audio").resample
        copies = np.stack([resample(one.T, sound.rate, steps.sample_rate).T for one in copies])
    return _padded(copies, steps.length) if steps.length else copies


def _padded(copies: NDArray[Any], length: int) -> NDArray[Any]:
    padded = np.zeros((*copies.shape[:2], length), np.float32)
    padded[..., : copies.shape[2]] = copies[..., :length]
    return padded


def _rounded(samples: NDArray[Any], bits: int | None, rounding: str | None) -> NDArray[Any]:
    """Signed integers reach -1, but stop one step short of 1."""
    if bits is None or rounding is None:
        return samples
    scale = 2 ** (bits - 1)
    levels = np.rint(samples * scale) if rounding == "nearest" else np.floor(samples * scale)
    return levels.clip(-scale, scale - 1) / scale


class _SoundSource(Source):
    @cached_property
    def info(self) -> InputInfo:
        info = self.transform.info(self._audible, -1)
        return replace(info, samples=self._audible.size, floating=self.signal.bits is None)

    @property
    def _audible(self) -> NDArray[Any]:
        return self._values


class _PointwiseSoundSource(_SoundSource):
    @cached_property
    def _audible(self) -> NDArray[Any]:
        return self.signal.samples[:, : _heard(self.signal, self.steps)].astype(float)

    @property
    def nbytes(self) -> int:
        return int(self.signal.samples.nbytes + self._audible.nbytes)

    @property
    def values_per_copy(self) -> int:
        return 2 * len(self._audible) * _heard(self.signal, self.steps)

    @property
    def works_copy_by_copy(self) -> bool:
        return self.pipeline.storage.lossy

    def prepared(self, query: Query, start: int, stop: int) -> NDArray[Any]:
        if query.original or self.pipeline.storage.lossy:
            return super().prepared(query, start, stop)
        copies = self.transform.apply(self._audible, query.factors[start:stop, None, None])
        copies = _rounded(copies, self.signal.bits, self.pipeline.rounding)
        return _prepared(copies, self.signal, self.steps, query.noise)


class Sounds(Medium[Sound]):
    name, lowest, axes = "sound", -1, 2
    # Libraries differ in how they round sound, and the bound for `floor` covers them all.
    usual_transform, widest_rounding, usual_architecture = "gain", "floor", "audio-logmel"

    def open(self, signal: Sound, pipeline: "Pipeline") -> Source:
        self.check_transform(pipeline.transform)
        pointwise = isinstance(pipeline.transform, Pointwise)
        return (_PointwiseSoundSource if pointwise else _SoundSource)(signal, pipeline)

    def preprocess(self) -> Preprocess:
        return for_sound(Preprocess())

    def check_size(self, signal: Sound, steps: Preprocess) -> None:
        if not steps.length and signal.samples.size > _MOST_SAMPLES:
            raise UnreadableError(
                f"The sound has {signal.samples.size:,} samples, and the limit is "
                f"{_MOST_SAMPLES:,}. Cut it into clips, or give the model's `length` with "
                "`--preprocess`."
            )

    def gain_probes(self, signal: Sound, steps: Preprocess) -> tuple[Sound, Sound]:
        sweep = self.pattern(signal.shape, steps)
        return sweep, Sound(np.sign(sweep.samples) * sweep.samples.std(), sweep.rate)

    def check_transform(self, transform: Any) -> None:
        if transform.per_channel or not transform.suits_sound:
            raise InputError("A sound has one factor, its volume. Use `--transform gain` alone.")

    def usual_distribution(self, transform: Transform) -> str:
        """Volume varies far more than brightness does. benchmarks/widths.py chooses the width."""
        wider = isinstance(transform, Scaling)
        return "log-uniform:upper=1.75" if wider else transform.usual_distribution

    def values(self, signal: Sound, steps: Preprocess) -> NDArray[Any]:
        return signal.samples.astype(float)

    def from_values(self, values: NDArray[Any], like: Sound, rounding: str | None) -> Sound:
        bits = like.bits if rounding else None
        return Sound(_rounded(values, bits, rounding), like.rate, bits=bits)

    def matched(self, decoded: Any, like: Sound, steps: Preprocess) -> Sound:
        if not isinstance(decoded, Sound) or decoded.rate != like.rate:
            raise InputError(f"`--store` must give a sound at {like.rate} Hz, as it was given.")
        if decoded.shape[0] != like.shape[0] or (decoded.shape != like.shape and not steps.length):
            raise InputError(
                f"Storing turned {like.shape} channels and samples into {decoded.shape}. The "
                "length may change only if `--preprocess` gives the model's `length`."
            )
        return decoded

    def prepared(
        self, signal: Sound, steps: Preprocess, noise: Noise | None = None
    ) -> NDArray[Any]:
        return _prepared(signal.samples[None], signal, steps, noise)[0]

    def guesses(self, signal: Sound, steps: Preprocess, any_layout: bool) -> list[Preprocess]:
        sees = steps.resize or steps.size or steps.eight_bit or steps.channels == 3
        return [steps if sees else for_sound(steps)]

    def pattern(self, shape: tuple[int, ...], steps: Preprocess) -> Sound:
        phases = np.arange(steps.length or shape[1]) ** 2 / 997 + np.arange(shape[0])[:, None]
        return Sound(0.4 * np.sin(phases), steps.sample_rate or 16000)

    def thumbnail(self, signal: Sound) -> Image:
        """Its peaks over time."""
        parts = np.array_split(signal.samples, THUMBNAIL_SIDE, axis=1)
        peaks = np.array([np.abs(part).max(initial=0) for part in parts])
        outside = np.abs(np.linspace(-1, 1, THUMBNAIL_SIDE // 2 + 1))[:, None] > peaks
        return Image(np.where(outside, 235, 40).astype(np.uint8)[..., None], 255)

    def typical_steps(self, dataset: Dataset, given: dict[str, Any]) -> dict[str, Any]:
        """The data's rate, up to 16 kHz, and the whole seconds that hold 9 in 10 sounds."""
        rates, seconds = [], []
        for one in islice(dataset.inputs(), 0, None, max(1, (dataset.size or 0) // 200)):
            with suppress(InputError):
                if isinstance(sound := one.load(), Sound):
                    rates.append(sound.rate)
                    seconds.append(sound.shape[1] / sound.rate)
        rate = given.get("sample_rate") or min(max(rates, default=16000), 16000)
        length = rate * min(math.ceil(np.quantile(seconds or [1], 0.9)), 30)
        return {"sample_rate": rate, "length": length} | given

    def example(self, signal: Sound, steps: Preprocess) -> NDArray[Any]:
        return self.prepared(signal, steps).clip(-1, 1).T

    def jitter(self, batch: torch.Tensor, flip: bool) -> torch.Tensor:
        """A delay of up to a tenth of the length."""
        (count, _, length), device = batch.shape, batch.device
        windows = torch.nn.functional.pad(batch, (length // 10, 0)).unfold(2, length, 1)
        delays = torch.randint(length // 10 + 1, (count,), device=device)
        return windows[torch.arange(count, device=device), :, delays]

    def describe_rounding(self, rounding: str, bounded: bool) -> str:
        if bounded:
            how = "by `nearest`" if rounding == "nearest" else "up or down"
            return f"rounded once {how} to 16 bits or more"
        how = "by `nearest`" if rounding == "nearest" else "down"
        return f"rounded once {how} at the sound's own depth (floats stay floats)"
