"""Sounds. Only the part that the model hears can clip or be rounded in a way that matters."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gammacert.data.signals import Signal, Sound
from gammacert.errors import InputError, UnreadableError
from gammacert.extras import require
from gammacert.pipeline.media.medium import Medium
from gammacert.pipeline.preprocessing import Preprocess, for_sound
from gammacert.pipeline.queries import Noise
from gammacert.pipeline.transforms.transform import Scaling, Transform

# How far past the last sample that is used the resampler's filter may look, at the lower rate.
_LOOK_AHEAD = 512
# Several copies of a sound in float64 are held at once.
_MOST_SAMPLES = 32_000_000


def samples_heard(sound: Sound, steps: Preprocess) -> int:
    """Return how many samples of the sound, or of the silence after it, reach the model."""
    if not steps.length or steps.sample_rate in (None, sound.rate):
        return steps.length or sound.shape[1]
    ratio = sound.rate / (steps.sample_rate or sound.rate)
    return math.ceil(steps.length * ratio + _LOOK_AHEAD * max(ratio, 1))


def prepared_copies(
    copies: NDArray[Any], sound: Sound, steps: Preprocess, noise: Noise | None
) -> NDArray[Any]:
    """Do what `Sounds.prepared` does, for (passes, channels, samples) copies of `sound`."""
    heard = samples_heard(sound, steps)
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


def rounded_samples(samples: NDArray[Any], bits: int | None, rounding: str | None) -> NDArray[Any]:
    """Signed integers reach -1, but stop one step short of 1."""
    if bits is None or rounding is None:
        return samples
    scale = 2 ** (bits - 1)
    levels = np.rint(samples * scale) if rounding == "nearest" else np.floor(samples * scale)
    return levels.clip(-scale, scale - 1) / scale


class Sounds(Medium[Sound]):
    name, lowest, axes, preprocess = "sound", -1, 2, for_sound(Preprocess())
    # Libraries differ in how they round sound, and the bound for `floor` covers them all.
    default_transform, widest_rounding = "gain", "floor"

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

    def check_transform(self, transform: Transform) -> None:
        if transform.per_channel:
            raise InputError("A sound has one factor for all channels. Leave out `--per-channel`.")
        if not transform.suits_sound:
            raise InputError(
                f"A sound cannot be changed by {transform.name}. Use gain (its volume), speed, "
                "snr or a change of your own."
            )

    def default_distribution(self, transform: Transform) -> str:
        """Volume varies far more than brightness does. benchmarks/widths.py chooses the width."""
        wider = isinstance(transform, Scaling)
        return "log-uniform:upper=1.75" if wider else transform.default_distribution

    def values(self, signal: Sound, steps: Preprocess) -> NDArray[Any]:
        return signal.samples.astype(float)

    def from_values(self, values: NDArray[Any], like: Sound, rounding: str | None) -> Sound:
        bits = like.bits if rounding else None
        return Sound(rounded_samples(values, bits, rounding), like.rate, bits=bits)

    def matched(self, decoded: Signal, like: Sound, steps: Preprocess) -> Sound:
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
        return prepared_copies(signal.samples[None], signal, steps, noise)[0]

    def guesses(self, signal: Sound, steps: Preprocess, any_layout: bool) -> list[Preprocess]:
        sees = steps.resize or steps.size or steps.eight_bit or steps.channels == 3
        return [steps if sees else for_sound(steps)]

    def pattern(self, shape: tuple[int, ...], steps: Preprocess) -> Sound:
        phases = np.arange(steps.length or shape[1]) ** 2 / 997 + np.arange(shape[0])[:, None]
        return Sound(0.4 * np.sin(phases), steps.sample_rate or 16000)

    def describe_rounding(self, rounding: str, bounded: bool) -> str:
        if bounded:
            how = "by `nearest`" if rounding == "nearest" else "up or down"
            return f"rounded once {how} to 16 bits or more"
        how = "by `nearest`" if rounding == "nearest" else "down"
        return f"rounded once {how} at the sound's own depth (floats stay floats)"
