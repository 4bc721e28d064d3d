"""Try a model on one input before a run: explain what is wrong, and find its fastest form."""

import numpy as np
import torch

from gammacert.data.inputs import Image
from gammacert.engine.devices import module_of
from gammacert.engine.folding import folded
from gammacert.engine.network import Network
from gammacert.engine.variants import Variants, resized
from gammacert.errors import UsageError, describe
from gammacert.methods.search import Query
from gammacert.models.model import Model
from gammacert.transforms.gamma import Gamma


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
    batch = variants.prepared(Query(np.array([1, 0.3])), 0, 2)
    network = Network(model, device)
    try:
        network.decide(batch[:1])
        alone, again, together = (network.logits(part)[0] for part in (batch[:1], batch[:1], batch))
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
    repeats = _close(alone, again, 1e-6) and _close(alone, network.logits(batch[:1])[0], 1e-6)
    if repeats and not _close(alone, together, 0.02):
        raise UsageError(
            "The model's output for one input depends on the others in its batch, so its votes "
            "are not independent. Call .eval() on it, and normalise each input on its own."
        )
    if repeats:
        _tune(network, batch[:1], alone)
    return network, repeats


def _tune(network: Network, sample: torch.Tensor, expected: torch.Tensor) -> None:
    """A user's own module is never rewritten: it only gets its input in a faster memory order."""
    module = module_of(network.model)
    if module is None or not any(isinstance(part, torch.nn.Conv2d) for part in module.modules()):
        return
    network.memory_format = torch.channels_last
    try:
        agrees = _close(expected, network.logits(torch.cat([sample, sample]))[0], 1e-4)
    except Exception:  # Such as view() on an activation.
        agrees = False
    if not agrees:
        network.memory_format = torch.contiguous_format
    elif network.model.loaded:
        network.forward = folded(module, network.normalised(sample))


def _close(expected: torch.Tensor, found: torch.Tensor, share: float) -> bool:
    tolerance = share * float(expected.nan_to_num(0, 0, 0).abs().max()) + 1e-6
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
