"""Try a model on one input before a run: explain what is wrong, and find its fastest form."""

from contextlib import suppress

import numpy as np
import torch
from torch.fx.experimental.optimization import fuse

from gammacert.data.inputs import Image
from gammacert.engine.devices import module_of
from gammacert.engine.network import SLACK, Network
from gammacert.engine.variants import Variants, resized
from gammacert.errors import UsageError, describe
from gammacert.methods.search import Query
from gammacert.models.model import Model
from gammacert.transforms.gamma import Gamma

_DRIFT = SLACK / 10


def try_model(model: Model, image: Image, device: torch.device) -> tuple[Network, bool]:
    """A network that is ready to run, and whether it answers the same twice."""
    _refuse_batch_statistics(model)
    if model.preprocess.channels is not None or not image.picture:
        return _try(model, image, device)
    try:
        return _try(model.with_steps(channels=3), image, device)
    except _MisfitError:
        if image.pixels.shape[2] == 3:
            raise
        return _try(model.with_steps(channels=1), image, device)


class _MisfitError(UsageError):
    """The model's own code fails on the batch."""


def _try(model: Model, image: Image, device: torch.device) -> tuple[Network, bool]:
    variants = Variants(
        resized(image, model.preprocess), model.with_steps(resize=None), Gamma(), device
    )
    plain, bright, dark = variants.prepared(Query(np.array([1, 0.3, 3])), 0, 3).split(1)
    # Companions that differ in their extremes, their mean and their spread.
    batch = torch.cat([plain, bright, dark, 0.2 * plain + 0.01, 0.1 * plain + 0.6])
    network = Network(model, device)
    try:
        network.decide(plain)
        alone = torch.cat([network.logits(row) for row in batch.split(1)])
        again = torch.cat([network.logits(plain) for _ in range(3)])
        together = network.logits(batch)
    except UsageError:
        raise
    except Exception as error:
        raise _MisfitError(
            f"The model fails on a float32 batch of shape {tuple(batch.shape)}, prepared as: "
            f"{model.preprocess} ({describe(error)}). It must take any batch size. If it expects "
            "another size, layout or number of channels, say so with --preprocess."
        ) from error
    if model.classes is not None and len(model.classes) != network.classes:
        raise UsageError(
            f"The model tells {network.classes} classes apart, but has {len(model.classes)} class "
            "names. Give one name for each with --classes."
        )
    repeats = _close(alone[:1], again, 1e-6)
    if repeats and not _close(alone, together, 0.02):
        raise UsageError(
            "The model's output for one input depends on the others in its batch, so its votes "
            "are not independent. Call .eval() on it, and normalise each input on its own."
        )
    # Randomness may be drawn once for a whole batch, and so may a quantiser's scale.
    network.one_by_one = not (repeats and _close(alone, together, _DRIFT))
    if not network.one_by_one:
        _tune(network, batch, alone)
    return network, repeats


def _tune(network: Network, sample: torch.Tensor, expected: torch.Tensor) -> None:
    """A user's own module is never rewritten: it only gets its input in a faster memory order."""
    module = module_of(network.model)
    if module is None or not any(isinstance(part, torch.nn.Conv2d) for part in module.modules()):
        return
    network.memory_format = torch.channels_last
    try:
        agrees = _close(expected, network.logits(sample), _DRIFT)
    except Exception:  # Such as view() on an activation.
        agrees = False
    if not agrees:
        network.memory_format = torch.contiguous_format
    elif network.model.loaded:
        _fold(network, module, sample, expected)


def _fold(
    network: Network, module: torch.nn.Module, sample: torch.Tensor, expected: torch.Tensor
) -> None:
    """Fold batch normalisation into the convolutions of a copy, and use that if it agrees."""
    if not any(type(part) is torch.nn.BatchNorm2d for part in module.modules()):
        return
    with suppress(Exception):  # Not every network can be traced.
        network.forward = fuse(module).to(memory_format=torch.channels_last)
        if _close(expected, network.logits(sample), _DRIFT):
            return
    network.forward = module


def _close(expected: torch.Tensor, found: torch.Tensor, share: float) -> bool:
    tolerance = share * max(float(expected.nan_to_num(0, 0, 0).abs().max()), 1)
    return torch.allclose(expected, found, rtol=0, atol=tolerance, equal_nan=True)


def _refuse_batch_statistics(model: Model) -> None:
    module = module_of(model)
    for name, part in module.named_modules() if module is not None else ():
        is_batch_norm = isinstance(part, torch.nn.modules.batchnorm._BatchNorm)
        if is_batch_norm and (part.training or part.running_mean is None):
            raise UsageError(
                f"The layer {name} normalises by its batch even in eval mode, so votes are not "
                "independent. Give it running statistics, or use GroupNorm."
            )
