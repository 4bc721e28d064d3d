"""Refuse volumes that are several MR sequences or modalities of one case."""

from collections.abc import Iterator
from contextlib import contextmanager

from gammacert.data.inputs import Dataset, Input
from gammacert.data.sequences import refuse_sequences
from gammacert.data.signals import Volume
from gammacert.errors import UsageError
from gammacert.pipeline.preprocessing import Preprocess


@contextmanager
def blaming_sequences(first: Input | None, dataset: Dataset) -> Iterator[None]:
    """Blame a failed model check on several sequences, if the volumes' names show them."""
    try:
        yield
    except UsageError as error:
        if first and isinstance(first.load(), Volume):
            refuse_sequences(dataset, f" On one of them alone: {error.message}")
        raise


def check_channels(first: Input, dataset: Dataset, steps: Preprocess, may_repeat: bool) -> None:
    """Refuse to copy a grey volume to channels that are meant for sequences."""
    if not steps.volume or (steps.channels or 1) <= first.load().shape[-1]:
        return
    refuse_sequences(dataset)
    if steps.takes_clips and not may_repeat:
        raise UsageError(
            "This 3-D network takes 3 channels, and the volume has one. Several sequences or "
            "modalities of one case are not supported. If the network takes one grey volume "
            "three times, say `channels = 3` in `--preprocess`."
        )
