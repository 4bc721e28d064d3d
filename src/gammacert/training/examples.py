"""Training images, decoded and resized once."""

import hashlib
from collections.abc import Callable
from dataclasses import dataclass
from typing import IO, Any

import numpy as np
import torch
from numpy.typing import NDArray

from gammacert.data.inputs import Dataset
from gammacert.data.labels import Labelling
from gammacert.engine.variants import Variants, resized
from gammacert.errors import InputError, UnreadableError, UsageError
from gammacert.methods.search import Query
from gammacert.models.model import Model
from gammacert.transforms.gamma import Gamma

_FULL_SCALE = 65535


@dataclass(frozen=True)
class Examples:
    """They lie in a scratch file, so that memory does not limit their number."""

    pixels: NDArray[Any]
    labels: torch.Tensor
    digest: str
    skipped: list[str]
    """The inputs that could not be decoded, with the cause."""

    def batch(self, rows: torch.Tensor, device: torch.device) -> tuple[torch.Tensor, torch.Tensor]:
        pixels = torch.from_numpy(self.pixels[rows.numpy()].astype(np.float32)).to(device)
        return pixels.div_(_FULL_SCALE).permute(0, 3, 1, 2), self.labels[rows].to(device)


def collect(
    dataset: Dataset,
    model: Model,
    labelling: Labelling,
    file: IO[bytes],
    on_input: Callable[[], None],
) -> Examples:
    steps, labels, skipped, digest = model.preprocess, [], [], hashlib.sha256()
    shape: tuple[int, ...] = ()
    for one in dataset.inputs():
        on_input()
        try:
            label, image = labelling.index(one.label), resized(one.load(), steps)
            if image.pixels.shape != shape:
                # This raises for an image that the model does not take.
                variants = Variants(
                    image, model.with_steps(resize=None), Gamma(), torch.device("cpu")
                )
                _, channels, *size = variants.prepared(Query(np.ones(1)), 0, 1).shape
                shape = (*size, channels)
        except UnreadableError as error:
            skipped.append(f"{one.id}: {error}")
            continue
        except InputError as error:
            raise UsageError(f"Input {one.id}: {error}") from None
        levels = np.rint(image.pixels[..., : shape[2]] * np.float32(_FULL_SCALE / image.full_scale))
        content = np.broadcast_to(levels.astype(np.uint16), shape).tobytes()
        file.write(content)
        digest.update(content + ascii(label).encode())
        labels.append(label)
    if len(labels) < 2:
        raise UsageError(f"Training needs at least 2 readable inputs. {' '.join(skipped[:1])}")
    file.flush()
    pixels = np.memmap(file, np.uint16, "r", shape=(len(labels), *shape))
    return Examples(pixels, torch.tensor(labels), digest.hexdigest(), skipped)
