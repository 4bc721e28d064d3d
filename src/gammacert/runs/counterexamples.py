"""Counterexamples as lossless files."""

import hashlib
import io
import re

import numpy as np

from gammacert.data.inputs import Image


def encode(image: Image, name: str) -> tuple[str, bytes]:
    """The file's path within a run, and its content."""
    # Ids are the user's text, and may differ only in letter case or in characters that we drop.
    stem = re.sub(r"[^A-Za-z0-9]+", "-", name)[-60:].strip("-")
    path = f"counterexamples/{stem}-{hashlib.sha256(ascii(name).encode()).hexdigest()[:10]}"
    file = io.BytesIO()
    np.save(file, image.pixels)
    return f"{path}.npy", file.getvalue()
