"""Try a model on one input before a run: explain what is wrong, and settle how it is run."""

import gc
import re
from contextlib import suppress
from dataclasses import replace

import torch

from gammacert.criteria.criterion import GROSS, Criterion, Rows
from gammacert.data.signals import Signal
from gammacert.engine import devices
from gammacert.engine.backends import in_layout
from gammacert.engine.failures import release, stop_if_transient
from gammacert.engine.network import Network, joined
from gammacert.errors import InputError, UsageError, describe
from gammacert.models.model import Model
from gammacert.pipeline.media.registry import medium_of
from gammacert.pipeline.pipeline import Pipeline

_BATCH_NORMS = (
    torch.nn.BatchNorm1d,
    torch.nn.BatchNorm2d,
    torch.nn.BatchNorm3d,
    torch.nn.SyncBatchNorm,
)


class _MisfitError(UsageError):
    """The model's own code fails on the batch."""


def check_model(
    model: Model,
    criterion: Criterion,
    signal: Signal,
    device: torch.device,
    batch_size: int | None = None,
) -> tuple[Network, bool]:
    """Return the network to run, and whether it answers the same twice.

    With a `batch_size` of 1, the model runs exactly as it was given, on one input a call.
    """
    _refuse_batch_statistics(model)
    guesses = medium_of(signal).guesses(signal, model.preprocess, not model.layout_known)
    networks = [
        Network(replace(model, preprocess=one), criterion, device, batch_size=batch_size)
        for one in guesses
    ]
    if len({one.layout for one in guesses}) > 1:
        networks.sort(key=lambda network: _may_lack_an_axis(network, signal))
    errors: list[UsageError] = []
    for network in networks:
        try:
            return _check(network, signal)
        except (_MisfitError, InputError) as error:
            stop_if_transient(error)
            release(error)
            errors.append(error)
    # Outputs that do not fit say more than a failure does, since that layout could be run.
    raise next((one for one in errors if isinstance(one, InputError)), None) or _misfit(
        errors, _plain(networks[0].model)
    )


def _may_lack_an_axis(network: Network, signal: Signal) -> bool:
    """Whether a network that is given single slices or frames fails on two at once.

    torch's 3-D layers take a batch of one image for one volume without a batch axis, so a single
    image shows nothing about the layout.
    """
    if network.model.preprocess.spatial_axes == 3:
        return False
    with suppress(Exception):
        pair = _plain(network.model).batch_at(signal, network.device, 1, 1)
        with torch.inference_mode():
            network.model.forward(network.normalised(pair)[:2])
        return False
    return True


def _plain(model: Model) -> Pipeline:
    return replace(Pipeline.plain(model.preprocess, model.prepare), stage="resized")


def _outputs(network: Network, batch: torch.Tensor) -> Rows:
    """Run the network, or raise `_MisfitError` with the shape that the model was really given."""
    try:
        return network(batch)
    except UsageError:
        raise
    except Exception as error:
        stop_if_transient(error)
        count, *sides = network.normalised(batch).shape
        if network.rows:
            count = 1 if network.rows == 1 else count * network.rows // len(batch)
        raise _MisfitError(
            f"a float32 batch of shape {(count, *sides)}, prepared as: {network.model.preprocess} "
            f"({describe(error)})"
        ) from error


def _misfit(errors: list[UsageError], pipeline: Pipeline) -> UsageError:
    """Say what was tried, and the remedy for the likeliest cause."""
    tried = ". It also fails on ".join(error.message for error in errors)
    if re.search("same device|cuda.*should be the same", tried):
        remedy = (
            "Its weights seem to be on a GPU. Name that with `--device`, as in `--device cuda`."
        )
    else:
        remedy = (
            "If it takes only one input a call, add `--batch-size 1`. If it expects another size, "
            "layout or number of channels, say so with `--preprocess`."
        )
    failure = UsageError(f"The model fails on {tried}. {remedy}{pipeline.hint_for(tried)}")
    failure.__cause__ = errors[0].__cause__
    return failure


def _check(network: Network, signal: Signal) -> tuple[Network, bool]:
    model, agree = network.model, network.criterion.agree
    pipeline = _plain(model)
    batch = pipeline.batch_at(signal, network.device, 1, 0.3)
    plain = batch[:1]
    unbounded = model.preprocess.planes_per_input is None
    fills_a_batch = unbounded and network.batch_rows(plain.numel()) == 1
    if not fills_a_batch:
        # Companions that differ in their extremes, their mean and their spread.
        dark = pipeline.batch_at(signal, network.device, 3)
        batch = torch.cat([batch, dark, 0.2 * plain + 0.01, 0.1 * plain + 0.6])
    # Inside a quantised model, rounding turns the noise of batching into whole steps.
    if network.batch_size == 1 or model.quantised or fills_a_batch:
        network = network.with_(rows=1)
    elif model.precision is not None:
        rows = network.batch_rows(plain.numel())
        # In TF32 the folded copy would differ from the model, so the two are compared without it.
        with devices.evaluating(exact := replace(model, precision=None), network.device):
            network = _faster(network.with_(model=exact), batch)
        network = network.with_(model=model, rows=rows)
    alone = joined([_outputs(network, row) for row in batch.split(1)])
    repeats = all(agree(alone[:1], _outputs(network, plain), 1e-6) for _ in range(3))
    together = _outputs(network, batch)
    fitted = network.criterion.fitted(
        alone, lambda: joined([network(sign * (30 * plain + 1)) for sign in (1, -1)])
    )
    network = network.with_(criterion=fitted)
    if repeats and not agree(alone, together, GROSS):
        raise UsageError(
            "The model's output for one input depends on the others in its batch, so its votes "
            "are not independent. Call .eval() on it, and normalise each input on its own."
        )
    # Randomness may be drawn once for a whole batch, and so may a quantiser's scale.
    steady = repeats and agree(alone, together)
    # Outputs that hold nothing, such as no boxes, agree whatever batching does to others.
    shown = network.criterion.batches and network.criterion.digest(alone).any()
    if not (steady and (shown or network.is_reference)):
        return network.as_given(rows=1), repeats
    return network if network.is_reference else _faster(network, batch, alone), repeats


def _faster(network: Network, sample: torch.Tensor, expected: Rows | None = None) -> Network:
    """Return the network folded and in the layout that suits the device, if that agrees."""
    # On a GPU, channels-last loses in float32 and wins in the reduced precisions.
    first = devices.is_accelerator(network.device) and expected is not None

    def agrees(other: Network) -> bool:
        with suppress(Exception):  # Such as view() on an activation, or too little memory.
            wanted = network.reference(sample) if expected is None else expected
            return network.criterion.agree(wanted, other(sample))
        return False

    layout = torch.contiguous_format if first else torch.channels_last
    found = next(filter(agrees, in_layout(network, layout)), network)
    if found.rewritten is None and devices.is_accelerator(network.device):
        gc.collect()  # A discarded folded copy refers to itself, and so keeps its weights.
    return found


def _refuse_batch_statistics(model: Model) -> None:
    module = devices.module_of(model)
    for name, part in module.named_modules() if module is not None else ():
        if isinstance(part, _BATCH_NORMS) and (part.training or part.running_mean is None):
            raise UsageError(
                f"The layer {name} normalises by its batch even in eval mode, so votes are not "
                "independent. Give it running statistics, or use GroupNorm."
            )
