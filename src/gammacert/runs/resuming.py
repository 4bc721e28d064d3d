"""Decide whether the records in a folder may be reused for the run that is about to start."""

from itertools import islice

import numpy as np

from gammacert.data.inputs import Dataset
from gammacert.engine.failures import stop_if_transient
from gammacert.engine.network import joined
from gammacert.errors import UsageError
from gammacert.pipeline.queries import Query
from gammacert.runs.claims import seed_caveat
from gammacert.runs.identity import in_brief, same_arithmetic, same_behaviour, same_model
from gammacert.runs.manifest import GATE, Behaviour, Manifest, ModelInfo
from gammacert.runs.plan import Plan
from gammacert.runs.store import Store
from gammacert.theory.axes import Box, Span

_REPLAYED = 8


def continued(store: Store, new: Manifest, plan: Plan, dataset: Dataset) -> Manifest:
    """Return the manifest to go on with: `new`, or the stored one if that is the same run."""
    model = plan.subject.model
    recognisable = not model.hides_weights
    if dataset.repeatable and not (model.movable or model.rewritable):
        new.model.replay, are_scores = _replay(plan, dataset)
        recognisable |= are_scores
    if (earlier := store.earlier()) is None:
        return new
    if changes := _differences(earlier, new):
        raise UsageError(
            f"{store.folder} holds a different run: {'; '.join(changes)}. It was left as it is. "
            "Use another `--out`, or delete that folder."
        )
    if not recognisable:
        raise UsageError(
            f"The records in {store.folder} cannot be reused, since gammacert sees neither this "
            "model's weights nor scores that would show a change of them. They were left as they "
            "are. Use another `--out`. For runs that resume, return scores, or give a version or "
            "a digest of the weights as gammacert.Model(source=...)."
        )
    if earlier.seed_given and (caveat := seed_caveat(plan)) not in earlier.claim:
        earlier.claim += caveat
    earlier.model.replay = earlier.model.replay or new.model.replay
    new.data.inputs, new.data.labels = earlier.data.inputs, earlier.data.labels
    earlier.data, earlier.finished = new.data, False
    # The same inputs may now be a part of more data, which decides what a gate may rest on.
    renewed = (*GATE, "limit", "sample")
    return earlier.with_gate(**{name: getattr(new.arguments, name) for name in renewed})


def _differences(old: Manifest, new: Manifest) -> list[str]:
    found = old.settings.differences(new.settings)
    if old.command != new.command:
        found.insert(0, f"command was {old.command} and is now {new.command}")
    if not same_model(old.model, new.model) or old.model.classes != new.model.classes:
        found.append("the model or its preprocessing has changed, or cannot be recognised")
    elif not found and old.data.fingerprint == new.data.fingerprint:
        found += (
            []
            if _replays_alike(old.model, new.model)
            else ["the model now gives other outputs on the run's own inputs"]
        )
    if not same_arithmetic(old, new.device):
        found.append(f"it ran in {old.settings.precision} on {old.device}")
    if new.verb.checks_batching and old.model.one_by_one not in (None, new.model.one_by_one):
        found.append("only one of the two runs the model on one input a call")
    if new.data.fingerprint is None:
        found.append("data that can be read only once cannot be recognised")
    elif old.data.fingerprint != new.data.fingerprint:
        found.append("the data, its limit, its sample, its groups or its subgroups has changed")
    return found


def _replay(plan: Plan, dataset: Dataset) -> tuple[list[Behaviour | None], bool]:
    """Return the model's outputs on some inputs, at the ends and the middle of the run's ranges.

    The second value says whether they move with the setting, as scores do. Outputs that do not,
    such as class indices, can be the same for two models that differ elsewhere.
    """
    pipeline, network = plan.evaluator.pipeline, plan.evaluator.network
    box = plan.box if plan.box.spans else Box((Span("", 0.5, 2),) * pipeline.transform.dimensions)
    settings = box.at(np.array([[0], [0.5], [1]]))
    seeds = box.seeds(3, np.random.default_rng(0))
    queries = [Query.at(box, settings, seeds)]
    if pipeline.varies_in_length:
        queries = [Query.at(box, settings[[row]], seeds and [seeds[row]]) for row in range(3)]
    found: list[Behaviour | None] = []
    are_scores, step = False, max((dataset.size or 0) // _REPLAYED, 1)
    for one in islice(dataset.inputs(), 0, _REPLAYED * step, step):
        try:
            signal = one.load()
            batches = (pipeline.batch_for(signal, network.device, query) for query in queries)
            rows = joined(list(map(network, batches)))
        except Exception as error:  # The run itself makes such an input an error.
            stop_if_transient(error)
            found.append(None)
            continue
        found.append(in_brief(network, rows, list(signal.shape)))
        digests = {network.criterion.digest(rows[row : row + 1]).tobytes() for row in range(3)}
        are_scores |= len(digests) == 3
    is_index = network.criterion.has_classes and not network.criterion.has_margins
    return found, are_scores and not is_index


def _replays_alike(old: ModelInfo, new: ModelInfo) -> bool:
    """An input that failed in the stored run is tried again, so it need not fail now."""
    pairs = zip(old.replay or (), new.replay or (), strict=False)
    return all(then is None or (now and same_behaviour(then, now)) for then, now in pairs)
