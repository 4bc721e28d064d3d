"""What the data sets of torch, torchvision and timm tell of their labels without loading inputs."""

from collections.abc import Callable, Mapping, Sized
from typing import Any

from torch.utils.data import ConcatDataset, DataLoader, Subset, TensorDataset

from gammacert.data.inputs import as_label
from gammacert.errors import UsageError


def unwrapped(data: Any) -> Any:
    while isinstance(data, DataLoader | Subset):
        data = data.dataset
    return data


def class_names(data: Any) -> tuple[str, ...] | None:
    """Return the names that the integer labels stand for."""
    data = unwrapped(data)
    if isinstance(data, ConcatDataset):
        found = set(map(class_names, data.datasets))
        if len(found - {None}) > 1:
            raise UsageError(
                "The parts of the ConcatDataset number their classes differently. Give them the "
                "same classes, or give the model's indices as `labels`."
            )
        return found.pop() if len(found) == 1 else None
    listed = getattr(data, "classes", None)
    # torchvision's ImageNet has a tuple of synonyms for each class.
    names = [
        ", ".join(name) if isinstance(name, tuple) else str(name)
        for name in (listed if isinstance(listed, Sized) else ())  # type: ignore[attr-defined]
    ]
    indices = getattr(getattr(data, "reader", data), "class_to_idx", None)
    if isinstance(indices, Mapping) and all(indices) and _disagree(names, indices):
        by_index = {index: str(name) for name, index in indices.items()}
        names = [by_index.get(index, str(index)) for index in range(max(by_index) + 1)]
    # A transform that renumbers the labels parts them from these names.
    transform = getattr(data, "target_transform", None)
    if transform and any(as_label(transform(index)) != index for index in range(len(names))):
        return None
    return tuple(names) or None


def _disagree(names: list[str], indices: Mapping[Any, int]) -> bool:
    if not names:
        return bool(indices)
    return any(indices.get(name, index) != index for index, name in enumerate(names))


def stored_labels(data: Any, read: Callable[[Any], Any]) -> list[Any] | None:
    """Return the label of each input, or None if only loading the inputs would tell."""
    if isinstance(data, Subset):
        labels = stored_labels(data.dataset, read)
        return None if labels is None else [labels[row] for row in data.indices]
    if isinstance(data, ConcatDataset):
        parts = [stored_labels(part, read) for part in data.datasets]
        return None if None in parts else [label for part in parts for label in part or ()]
    if isinstance(data, TensorDataset):
        values: Any = data.tensors[1] if len(data.tensors) > 1 else [None] * len(data)
    elif samples := getattr(getattr(data, "reader", None), "samples", None):
        values = [sample[-1] for sample in samples]
    else:
        values = getattr(data, "targets", getattr(data, "labels", None))
    if not isinstance(values, Sized) or len(values) != len(data):
        return None
    try:
        return [None if value is None else read(value) for value in values]  # type: ignore[attr-defined]
    except UsageError:
        return None
