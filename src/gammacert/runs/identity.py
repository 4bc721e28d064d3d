"""Describe a model as data, and tell whether two such descriptions are of the same model."""

from contextlib import suppress

import numpy as np

from gammacert.criteria.criterion import Rows
from gammacert.data.signals import Signal
from gammacert.engine.evaluator import Evaluator
from gammacert.engine.failures import stop_if_transient
from gammacert.engine.network import Network
from gammacert.models.model import Model
from gammacert.pipeline.pipeline import Pipeline
from gammacert.runs.manifest import Behaviour, Manifest, ModelInfo


def describe_model(model: Model, evaluator: Evaluator, shape: list[int] | None = None) -> ModelInfo:
    """Its behaviour is taken on a pattern of this shape, by default that of the first input."""
    network, medium, first = evaluator.network, evaluator.pipeline.medium, evaluator.first
    signal = first and first.load()
    labels = network.criterion.labels
    probed = signal is not None and evaluator.repeats
    return ModelInfo(
        name=model.name,
        preprocessing=network.model.describe_preprocessing(),
        steps=model.preprocess.as_data(),
        pipeline={} if signal is None else medium.pinned(signal, network.model.preprocess),
        one_by_one=network.rows == 1,
        fingerprint=model.fingerprint(),
        imports=model.imports,
        behaviour=_behaviour(evaluator, shape or list(signal.shape)) if probed and signal else None,
        ignores_gain=bool(probed and signal and _ignores_gain(evaluator, signal)),
        preprocess=None,
        threshold=model.threshold,  # type: ignore[arg-type]
        answers=labels if labels in ("class", "findings") else "other",
        metric=network.criterion.metric,
        graded=labels == "own" and network.criterion.graded,
        outputs=network.criterion.classes,
        classes=None if model.classes is None else list(map(str, model.classes)),
    )


def _plain(evaluator: Evaluator) -> Pipeline:
    return Pipeline.plain(evaluator.pipeline.preprocess, evaluator.pipeline.prepare)


def _behaviour(evaluator: Evaluator, shape: list[int]) -> Behaviour | None:
    """Return the outputs for fixed patterns, in brief. They show changes that no file reveals."""
    pipeline, network = _plain(evaluator), evaluator.network
    try:
        pattern = pipeline.medium.pattern(tuple(shape), pipeline.preprocess)
        rows = network(pipeline.batch_at(pattern, network.device, 0.4, 2))
    except Exception as error:  # A model need not accept a pattern that is unlike its data.
        stop_if_transient(error)
        return None
    found = in_brief(network, rows, list(pattern.shape))
    # Any detector may find nothing in a pattern, so that tells none from another.
    return found if network.criterion.has_classes or found.largest else None


def in_brief(network: Network, rows: Rows, shape: list[int]) -> Behaviour:
    outputs = np.nan_to_num(network.criterion.digest(rows), posinf=0, neginf=0)
    # Every output has a weight of about 1 in some of these sums.
    places, largest = np.arange(1, len(outputs) + 1), float(np.abs(outputs).max(initial=0))
    sums = [float((np.cos(pitch * places) * outputs).sum()) for pitch in range(8)]
    return Behaviour(shape=shape, largest=largest, sums=sums)


def _ignores_gain(evaluator: Evaluator, signal: Signal) -> bool:
    """Whether halving a pattern leaves what `prepare` makes of it, or the outputs, unchanged."""
    pipeline, network = _plain(evaluator), evaluator.network
    with suppress(Exception):  # A model need not accept a pattern that is unlike its data.
        if probes := pipeline.medium.gain_probes(signal, pipeline.preprocess):
            batch = pipeline.batch_at(probes[0], network.device, 1, 0.5)
            if (batch[0] - batch[1]).norm() < 0.01 * batch[0].norm():
                return True
            # Saturated outputs ignore everything, so another input of this power must move them.
            rows, digest, norm = network(batch), network.criterion.digest, np.linalg.norm
            loud, quiet = digest(rows[:1]), digest(rows[1:])
            other = digest(network(pipeline.batch_at(probes[1], network.device, 1)))
            change = norm(loud - quiet)
            return bool(change < 1e-5 * norm(loud) and change < 0.01 * norm(loud - other))
    return False


def same_model(old: ModelInfo, new: ModelInfo) -> bool:
    """The answer is no also where nothing identifies the model."""
    if (old.fingerprint, old.threshold) != (new.fingerprint, new.threshold):
        return False
    if any(old.steps[step] != new.steps[step] for step in old.steps.keys() & new.steps.keys()):
        return False
    if old.knows_imports and old.imports != new.imports:
        return False
    if old.behaviour is None or new.behaviour is None:
        return old.behaviour == new.behaviour and old.fingerprint is not None
    return same_behaviour(old.behaviour, new.behaviour)


def same_behaviour(old: Behaviour, new: Behaviour) -> bool:
    return bool(np.allclose(old.sums, new.sums, rtol=0, atol=2e-3 * old.largest + 1e-6))


def same_arithmetic(stored: Manifest, device: str) -> bool:
    """A reduced precision is another model on another kind of device."""
    return not stored.settings.precision or stored.device.split(":")[0] == device.split(":")[0]
