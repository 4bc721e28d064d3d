"""MP3 and Ogg Vorbis, as soundfile writes them by default."""

import io
import re
from typing import Any, ClassVar

import numpy as np

from gammacert.data.signals import Sound
from gammacert.errors import InputError
from gammacert.extras import require
from gammacert.pipeline.storage import Storage

_MP3_RATES = (8000, 11025, 12000, 16000, 22050, 24000, 32000, 44100, 48000)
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


class Mp3(_SoundCodec):
    name, title, signature = "mp3", "MP3", rb"LAME\d\.\d+"

    def check(self, signal: Any) -> None:
        if signal.rate not in _MP3_RATES or signal.shape[0] > 2:
            raise InputError(
                f"MP3 holds 1 or 2 channels at {', '.join(map(str, _MP3_RATES))} Hz, and this "
                f"sound has {signal.shape[0]} at {signal.rate} Hz. Convert it, or use `--store "
                "ogg`."
            )


class Ogg(_SoundCodec):
    name, title, signature = "ogg", "Ogg Vorbis", rb"libVorbis I \d+"

    def check(self, signal: Any) -> None:
        if signal.rate > 200_000:
            raise InputError(f"Vorbis holds up to 200000 Hz, not {signal.rate}. Resample it.")
