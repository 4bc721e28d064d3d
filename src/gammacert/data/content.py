"""Recognise copies of one input, whatever their names and file formats."""

import hashlib

import numpy as np

from gammacert.data.signals import Signal, Sound


def content_digest(signal: Signal) -> str:
    values = signal.samples if isinstance(signal, Sound) else signal.pixels
    # Grey may be stored as RGB. The middle row rules that out at once for most colour images.
    parts = () if isinstance(signal, Sound) else (values[len(values) // 2], values)
    if parts and all((part == part[..., :1]).all() for part in parts):
        values = values[..., :1]
    values = np.ascontiguousarray(values)
    digest = hashlib.sha256(str(values.shape).encode())
    digest.update(values.data)
    return digest.hexdigest()[:16]
