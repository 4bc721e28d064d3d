"""MP3, Ogg Vorbis and Opus: at soundfile's default quality, or at a bit rate through PyAV."""

import io
import re
from typing import Any, ClassVar

import numpy as np

from gammacert.data.signals import Sound
from gammacert.errors import InputError
from gammacert.extras import require
from gammacert.pipeline.storage import Storage
from gammacert.theory.axes import Axis

_MP3_RATES = (8000, 11025, 12000, 16000, 22050, 24000, 32000, 44100, 48000)
_OPUS_RATES = (8000, 12000, 16000, 24000, 48000)
# The Vorbis encoder keeps a whole write on the stack, which a long sound overflows.
_BLOCK = 1 << 16


class _SoundCodec(Storage):
    lossy, medium = True, "sound"
    title: ClassVar[str]
    signature: ClassVar[bytes]
    """A pattern for the name and version that the encoder leaves in its files."""

    @property
    def encoder(self) -> str:
        found = re.search(self.signature, self.encode(Sound(np.zeros(4000), 44_100))[1])
        library = f"libsndfile {require('soundfile', 'audio').__libsndfile_version__}"
        return f"{library} with {found[0].decode()}" if found else library

    def describe(self) -> str:
        return (
            f"as {self.title} at the default variable bit rate (by {self.encoder}, and read back "
            "as floats that may pass full scale)"
        )

    def encode(self, signal: Any) -> tuple[str, bytes]:
        file, samples = io.BytesIO(), signal.samples.T.astype(np.float32, order="C")
        opened = require("soundfile", "audio").SoundFile
        with opened(file, "w", signal.rate, samples.shape[1], format=self.name) as sound:
            for start in range(0, len(samples), _BLOCK):
                sound.write(samples[start : start + _BLOCK])
        return f".{self.name}", file.getvalue()

    def decode(self, suffix: str, content: bytes, like: Any) -> Sound:
        """As soundfile gives it, which may overshoot full scale."""
        read = require("soundfile", "audio").read
        samples, rate = read(io.BytesIO(content), dtype="float32", always_2d=True)
        return Sound(samples.T, rate)


class _AtBitRate(_SoundCodec):
    """Encodes as `ffmpeg -b:a` does.

    libsndfile takes no bit rate, and at low ones leaves out the header that undoes MP3's delay.
    """

    codec: ClassVar[str]
    suffix: ClassVar[str]
    mode: ClassVar[str]
    """How the bit rate is used, for a claim."""

    @property
    def encoder(self) -> str:
        if self.span is None:
            return super().encoder
        av, soundfile = require("av", "audio"), require("soundfile", "audio")
        return (
            f"PyAV {av.__version__} with FFmpeg {av.ffmpeg_version_info} and {self.codec}, "
            f"decoded by libsndfile {soundfile.__libsndfile_version__}"
        )

    def describe(self) -> str:
        if self.span is None:
            return super().describe()
        return (
            f"as {self.title} of bit rate {self.qualities}, {self.mode} (by {self.encoder}, and "
            "read back as floats that may pass full scale)"
        )

    def encode(self, signal: Any) -> tuple[str, bytes]:
        if self.span is None:
            return super().encode(signal)
        av, file = require("av", "audio"), io.BytesIO()
        layout = "mono" if signal.shape[0] == 1 else "stereo"
        samples = np.ascontiguousarray(signal.samples, np.float32)
        frame = av.AudioFrame.from_ndarray(samples, "fltp", layout)
        frame.sample_rate, frame.pts = signal.rate, 0
        # Otherwise each Ogg stream gets a random serial number.
        repeatable = {"fflags": "+bitexact"}
        with av.open(file, "w", self.suffix[1:], container_options=repeatable) as container:
            stream = container.add_stream(self.codec, signal.rate, layout=layout)
            stream.bit_rate = 1000 * self.quality
            container.mux(stream.encode(frame))
            container.mux(stream.encode())
        return self.suffix, file.getvalue()

    def decode(self, suffix: str, content: bytes, like: Any) -> Sound:
        """Resampling, or the end of the last frame, can leave a few samples too many or too few."""
        samples = _resampled(super().decode(suffix, content, like), like.rate).samples
        missing = max(like.shape[1] - samples.shape[1], 0)
        return Sound(np.pad(samples[:, : like.shape[1]], [(0, 0), (0, missing)]), like.rate)


def _resampled(sound: Sound, rate: int) -> Sound:
    if sound.rate == rate:
        return sound
    return Sound(require("soxr", "audio").resample(sound.samples.T, sound.rate, rate).T, rate)


class Mp3(_AtBitRate):
    title, signature, codec, suffix = "MP3", rb"LAME\d\.\d+", "libmp3lame", ".mp3"
    axis = Axis(None, "whole", " kbit/s", least=8, most=320)
    usual_quality, needs_quality = 64, False
    mode = "constant and taken to the nearest that MP3 has"

    @property
    def name(self) -> str:
        return "mp3" if self.span is None else super().name

    def check(self, signal: Any) -> None:
        if signal.rate not in _MP3_RATES or signal.shape[0] > 2:
            raise InputError(
                f"MP3 holds 1 or 2 channels at {', '.join(map(str, _MP3_RATES))} Hz, and this "
                f"sound has {signal.shape[0]} at {signal.rate} Hz. Convert it, or use `--store "
                "ogg`."
            )
        # The encoder would quietly take another bit rate, and the claim would be false.
        least, most = (
            (32, 320) if signal.rate > 24_000 else (8, 160 if signal.rate > 12_000 else 64)
        )
        if self.span and not least <= self.span.lower <= self.span.upper <= most:
            raise InputError(
                f"At this sound's {signal.rate} Hz, MP3 has bit rates from {least} to {most} "
                f"kbit/s. Stay within those, as in `--store mp3:{least}:{most}`."
            )


class Opus(_AtBitRate):
    title, codec, suffix = "Opus", "libopus", ".opus"
    axis, usual_quality = Axis(None, "whole", " kbit/s", least=6, most=256), 24
    mode = "as the target of a variable one, and at 48 kHz for a sample rate that Opus lacks"

    def check(self, signal: Any) -> None:
        if signal.shape[0] > 2:
            raise InputError(
                f"Opus is written with 1 or 2 channels, and this sound has {signal.shape[0]}. Mix "
                "it down, or use `--store ogg`."
            )

    def encode(self, signal: Any) -> tuple[str, bytes]:
        return super().encode(signal if signal.rate in _OPUS_RATES else _resampled(signal, 48_000))


class Ogg(_SoundCodec):
    name, title, signature = "ogg", "Ogg Vorbis", rb"libVorbis I \d+"

    def check(self, signal: Any) -> None:
        if signal.rate > 200_000:
            raise InputError(f"Vorbis holds up to 200000 Hz, not {signal.rate}. Resample it.")
