"""Notice data of 12 bits or fewer in 16-bit words, which would reach the model nearly black."""

from collections.abc import Iterator
from contextlib import suppress
from itertools import chain, islice

from gammacert.data.inputs import Dataset, Input
from gammacert.data.signals import Image, Signal
from gammacert.errors import InputError, UsageError

_LOOKED_AT = 32


def check_depth(dataset: Dataset, first: Input | None = None) -> None:
    """Refuse a data set whose first images all leave the top four of 16 bits unused.

    One ordinary image among them ends the check, so a dark photo does not stop a run. `first`
    is an input that was already taken, which is all that can be seen of a stream.
    """
    largest = 0
    for signal in _signals(first, dataset):
        if not (isinstance(signal, Image) and signal.depth_assumed):
            return
        largest = max(largest, int(signal.pixels.max()))
        if largest >= 2**12:
            return
    if largest:
        raise UsageError(
            f"The first 16-bit images reach only {largest:,} of 65,535, so the model would see "
            "them nearly black. Say how many bits are in use, such as `--bits 12`, or give "
            "`--bits 16` if they are that dark."
        )


def _signals(first: Input | None, dataset: Dataset) -> Iterator[Signal]:
    more = islice(dataset.inputs(), _LOOKED_AT) if dataset.repeatable else ()
    for one in chain([first] if first else [], more):
        with suppress(InputError):
            yield one.load()
