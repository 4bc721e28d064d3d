"""Recognise files that are several MR sequences or modalities of one case, by their names."""

import re
from collections import defaultdict

from gammacert.data.inputs import Dataset
from gammacert.errors import UsageError

_NUMBERED = r"(.*_)(\d{4})\.nii(\.gz)?"
_NAMED = r"(.*[-_/]|)(t1[a-z]{0,2}|t2[a-z]?|flair|adc|dwi|pd|ct|pet|suv)\.nii(\.gz)?"
_MOST_SEQUENCES = 8


def refuse_sequences(dataset: Dataset, more: str = "") -> None:
    """Refuse such files for a model that does not take one grey volume. `more` ends the message.

    nnU-Net numbers a case's files from 0000, and BraTS names them. A longer row of numbers, or one
    with gaps, numbers the cases themselves.
    """
    cases = defaultdict[str, dict[str, str]](dict)
    for one in dataset.inputs() if dataset.repeatable else ():
        name = one.id.lower()
        if found := re.fullmatch(_NUMBERED, name) or re.fullmatch(_NAMED, name):
            cases[found[1]][found[2]] = one.id
    for files in cases.values():
        numbers = sorted(int(key) for key in files if key.isdigit())
        if 1 < len(files) <= _MOST_SEQUENCES and numbers == list(range(len(numbers))):
            raise UsageError(
                f"{' and '.join(list(files.values())[:2])} are named as sequences of one case. "
                "Several sequences or modalities are not supported: each file is an input of its "
                "own, and cannot fill one of the model's channels. If they are different cases, "
                f"rename them.{more}"
            )
