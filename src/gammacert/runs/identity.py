"""Whether two runs are the same run, and two models the same model."""

from contextlib import suppress
from itertools import islice
from typing import Any

import numpy as np

from gammacert.criteria.criterion import Rows
from gammacert.data.inputs import Dataset
from gammacert.engine.evaluator import Evaluator
from gammacert.engine.failures import stop_if_transient
from gammacert.engine.network import Network
from gammacert.models.model import Model
from gammacert.pipeline.pipeline import Pipeline
from gammacert.runs.manifest import Behaviour, Manifest, ModelInfo
from gammacert.theory.intervals import Interval

_REPLAYED = 8


def describe_model(
    model: Model,
    evaluator: Evaluator,
    preprocess: dict[str, Any] | None = None,
    shape: list[int] | None = None,
) -> ModelInfo:
    """With its behaviour on a pattern of this shape, by default that of the first input."""
    network, medium, first = evaluator.network, evaluator.pipeline.medium, evaluator.first
    signal = first and first.load()
    probed = signal is not None and evaluator.repeats
    return ModelInfo(
        name=model.name,
        preprocessing=network.model.describe_preprocessing(),
        steps=str(model.preprocess),
        pipeline=None if signal is None else medium.pinned(signal, network.model.preprocess),
        one_by_one=network.rows == 1,
        fingerprint=model.fingerprint(),
        imports=model.imports,
        behaviour=_behaviour(evaluator, shape or list(signal.shape)) if probed and signal else None,
        ignores_gain=probed and _ignores_gain(evaluator, signal),
        preprocess=preprocess,
        threshold=model.threshold,  # type: ignore[arg-type]
        outputs=network.criterion.classes,
        classes=None if model.classes is None else list(map(str, model.classes)),
    )


def _plain(evaluator: Evaluator) -> Pipeline:
    return Pipeline.plain(evaluator.pipeline.preprocess, evaluator.pipeline.prepare)


def _behaviour(evaluator: Evaluator, shape: list[int]) -> Behaviour | None:
    """The outputs for fixed patterns, in brief. They show changes that no file reveals."""
    pipeline, network = _plain(evaluator), evaluator.network
    try:
        pattern = pipeline.medium.pattern(tuple(shape), pipeline.preprocess)
        rows = network(pipeline.batch_at(pattern, network.device, 0.4, 2))
    except Exception as error:  # A model need not accept a pattern that is unlike its data.
        stop_if_transient(error)
        return None
    found = _in_brief(network, rows, list(pattern.shape))
    # Any detector may find nothing in a pattern, so that tells none from another.
    return found if network.criterion.has_classes or found.largest else None


def _in_brief(network: Network, rows: Rows, shape: list[int]) -> Behaviour:
    outputs = np.nan_to_num(network.criterion.digest(rows), posinf=0, neginf=0)
    # Every output has a weight of about 1 in some of these sums.
    places, largest = np.arange(1, len(outputs) + 1), float(np.abs(outputs).max(initial=0))
    sums = [float((np.cos(pitch * places) * outputs).sum()) for pitch in range(8)]
    return Behaviour(shape=shape, largest=largest, sums=sums)


def replay(
    evaluator: Evaluator, dataset: Dataset, sides: list[Interval]
) -> tuple[list[Behaviour | None], bool]:
    """The model's outputs on some of the run's inputs, at the ends and the middle of its ranges.

    The second value says whether they move with the setting, as scores do. Outputs that do not,
    such as class indices, can be the same for two models that differ elsewhere.
    """
    pipeline, network = evaluator.pipeline, evaluator.network
    lower, upper = np.transpose(sides * (pipeline.transform.dimensions // len(sides)))
    settings = [one.squeeze().tolist() for one in (lower, np.sqrt(lower * upper), upper)]
    found: list[Behaviour | None] = []
    are_scores, step = False, max((dataset.size or 0) // _REPLAYED, 1)
    for one in islice(dataset.inputs(), 0, _REPLAYED * step, step):
        try:
            rows = network(pipeline.batch_at(signal := one.load(), network.device, *settings))
        except Exception as error:  # The run itself makes such an input an error.
            stop_if_transient(error)
            found.append(None)
            continue
        found.append(_in_brief(network, rows, list(signal.shape)))
        digests = {network.criterion.digest(rows[row : row + 1]).tobytes() for row in range(3)}
        are_scores |= len(digests) == 3
    is_index = network.criterion.has_classes and not network.criterion.has_margins
    return found, are_scores and not is_index


def _ignores_gain(evaluator: Evaluator, signal: Any) -> bool:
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
    """False also where nothing identifies the model."""
    if (old.fingerprint, old.steps, old.threshold) != (new.fingerprint, new.steps, new.threshold):
        return False
    if "imports" in old.model_fields_set and old.imports != new.imports:
        return False
    if old.behaviour is None or new.behaviour is None:
        return old.behaviour == new.behaviour and old.fingerprint is not None
    return _agree(old.behaviour, new.behaviour)


def _agree(old: Behaviour, new: Behaviour) -> bool:
    return bool(np.allclose(old.sums, new.sums, rtol=0, atol=2e-3 * old.largest + 1e-6))


def _replays_alike(old: ModelInfo, new: ModelInfo) -> bool:
    """An input that failed in the stored run is tried again, so it need not fail now."""
    pairs = zip(old.replay or (), new.replay or (), strict=False)
    return all(then is None or (now is not None and _agree(then, now)) for then, now in pairs)


def same_arithmetic(stored: Manifest, device: str) -> bool:
    """A reduced precision is another model on another kind of device."""
    return not stored.spec.precision or stored.device.split(":")[0] == device.split(":")[0]


def differences(old: Manifest, new: Manifest) -> list[str]:
    """Why `new` may not continue `old`."""
    before, now = ({"command": run.command, **run.spec.stored("settings")} for run in (old, new))
    found = [
        f"{key} was {before.get(key)} and is now {now.get(key)}"
        for key in before | now
        if (before.get(key) or None) != (now.get(key) or None)
    ]
    if not same_model(old.model, new.model) or old.model.classes != new.model.classes:
        found.append("the model or its preprocessing has changed, or cannot be recognised")
    elif old.data.fingerprint == new.data.fingerprint and not _replays_alike(old.model, new.model):
        found.append("the model now gives other outputs on the run's own inputs")
    if not same_arithmetic(old, new.device):
        found.append(f"it ran in {old.spec.precision} on {old.device}")
    if new.command in ("audit", "prove") and old.model.one_by_one not in (
        None,
        new.model.one_by_one,
    ):
        found.append("only one of the two runs the model on one input a call")
    if new.data.fingerprint is None:
        found.append("data that can be read only once cannot be recognised")
    elif old.data.fingerprint != new.data.fingerprint:
        found.append("the data, its limit, its sample or its grouping has changed")
    return found
