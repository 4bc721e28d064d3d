"""Recognise copies of one input, whatever their names and file formats."""

import hashlib

import numpy as np

from gammacert.data.signals import Signal, Sound


def content_digest(signal: Signal) -> str:
    values = np.ascontiguousarray(signal.samples if isinstance(signal, Sound) else signal.pixels)
    digest = hashlib.sha256(str(values.shape).encode())
    digest.update(values.data)
    return digest.hexdigest()[:16]
