"""Files that hold exactly the values of an image, a clip, a volume or a sound."""

import io
import math
import wave

import numpy as np
import PIL.Image
import scipy
from PIL.PngImagePlugin import PngInfo

from gammacert.data.nifti import encode_nifti
from gammacert.data.pictures import BITS_KEY
from gammacert.data.signals import DecodeOptions, Signal, Sound, Volume


def encode(signal: Signal) -> tuple[str, bytes]:
    """Return a file's ending and content: WAV, NIfTI, PNG where Pillow can write it, or .npy."""
    file = io.BytesIO()
    if isinstance(signal, Sound) and signal.bits:
        return ".wav", _pcm(signal, math.ceil(signal.bits / 8))
    if isinstance(signal, Sound):
        scipy.io.wavfile.write(file, signal.rate, signal.samples.T.astype(np.float32))
        return ".wav", file.getvalue()
    if isinstance(signal, Volume):
        return ".nii.gz", encode_nifti(signal)
    grey = signal.shape[-1] == 1
    if signal.is_clip or not signal.integer or (signal.full_scale > 255 and not grey):
        np.save(file, signal.pixels)
        return ".npy", file.getvalue()
    text = PngInfo()
    text.add_text(BITS_KEY, str(signal.full_scale.bit_length()))
    picture = PIL.Image.fromarray(signal.pixels[..., 0] if grey else signal.pixels)
    picture.save(file, "PNG", pnginfo=text, compress_level=1)
    return ".png", file.getvalue()


def _pcm(sound: Sound, width: int) -> bytes:
    """Return a WAV file with `width` bytes a sample. Samples of one byte are unsigned."""
    levels = np.ldexp(sound.samples.T, 8 * width - 1) + (128 if width == 1 else 0)
    with wave.open(file := io.BytesIO(), "wb") as writer:
        writer.setparams((sound.shape[0], width, sound.rate, 0, "NONE", ""))
        writer.writeframes(levels.astype("<i4").reshape(-1, 1).view(np.uint8)[:, :width].tobytes())
    return file.getvalue()


def options_for(like: Signal) -> DecodeOptions:
    """Return how to decode a file written from this input, at its depth and with all its frames."""
    if isinstance(like, Sound):
        return DecodeOptions()
    bits = like.full_scale.bit_length() if like.full_scale > 255 else None
    return DecodeOptions(bits, frames=len(like.pixels) if like.is_clip else 1)
