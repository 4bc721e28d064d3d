"""Choose the reader for what a user calls their data."""

import os
from pathlib import Path
from typing import Any

from gammacert.data.files import DECODERS, Listed, from_files
from gammacert.data.folders import list_folder
from gammacert.data.inputs import Dataset
from gammacert.data.label_table import read_label_table
from gammacert.data.memory import from_memory
from gammacert.data.npz import read_npz
from gammacert.errors import UsageError


def load_data(
    data: Any, labels: Any = None, bits: int | None = None, limit: int | None = None
) -> Dataset:
    if bits is not None and not 9 <= bits <= 16:
        raise UsageError(f"--bits is how many of 16 stored bits are in use: 9 to 16, not {bits}.")
    if isinstance(data, Dataset):
        return data.first(limit)
    if not isinstance(data, str | os.PathLike):
        return from_memory(data, labels, bits, limit)

    path = Path(data)
    suffix = path.suffix.lower()
    if labels is not None:
        raise UsageError("`labels` goes with data in memory. Label files by folder or in a CSV.")
    if not path.exists():
        raise UsageError(f"{path} does not exist. Check the path of the data.")
    if path.is_dir():
        files = list_folder(path)
    elif suffix == ".npz":
        return read_npz(path, bits, limit)
    elif suffix in (".csv", ".tsv", ".txt"):
        files = read_label_table(path)
    elif suffix in DECODERS:
        files = [Listed(path.name, str(path))]
    else:
        raise UsageError(
            f"{path} is not a known kind of data. Give an image, a folder, a .csv or an .npz."
        )
    return from_files(str(path), files, bits).first(limit)
