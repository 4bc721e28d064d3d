"""Carry out one run: check everything, resume what is stored, and record each verdict."""

import dataclasses
import hashlib
import importlib.metadata
import os
import platform
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import partial
from pathlib import Path

from gammacert.criteria.comparison import Comparison
from gammacert.data.depth import check_depth
from gammacert.data.findings import FindingLabelling
from gammacert.data.inputs import Dataset, Input, first_readable
from gammacert.data.labels import Labelling
from gammacert.data.signals import Signal
from gammacert.engine.devices import choose_device, evaluating
from gammacert.engine.evaluator import Evaluator
from gammacert.engine.tuning import Tuner
from gammacert.errors import InputError, UsageError
from gammacert.pipeline.pipeline import check_size
from gammacert.pipeline.preprocessing import read_settings
from gammacert.runs.answers import Variety, save_answer
from gammacert.runs.cluster import Cluster
from gammacert.runs.forecast import Forecast, forecast
from gammacert.runs.gate import check_gate
from gammacert.runs.identity import describe_model, differences, replay
from gammacert.runs.loading import data_for, model_of
from gammacert.runs.manifest import FORMAT, DataInfo, Manifest
from gammacert.runs.recording import record_of
from gammacert.runs.records import Record
from gammacert.runs.serving import Certified
from gammacert.runs.setup import Setup, set_up
from gammacert.runs.smoothing import chosen
from gammacert.runs.spec import RunSpec, fresh_seed
from gammacert.runs.store import Store
from gammacert.theory.intervals import Interval

_MOST_SKIPPED_NAMES = 1000
_USUAL_RANGE = Interval(0.5, 2)


class Watcher:
    """Is told how a run is going. This one ignores it."""

    def start(self, manifest: Manifest, done: int) -> None: ...

    def expect(self, foresee: Callable[[], Forecast | None], inputs: int | None) -> None: ...

    def passes(self, count: int) -> None: ...

    def record(self, record: Record) -> None: ...


@dataclass(frozen=True)
class Execution:
    manifest: Manifest
    records: list[Record]
    dataset: Dataset
    evaluator: Evaluator


def execute(spec: RunSpec, watcher: Watcher, stack: ExitStack) -> Execution:
    """The run's folder stays locked until `stack` closes."""
    store = None if spec.out is None else Store(Path(spec.out))
    earlier, seed_given = store.manifest() if store else None, spec.seed is not None
    certified = None if spec.from_run is None else Certified.read(spec.from_run)
    spec = _continuing(certified.completed(spec) if certified else spec, earlier)
    assert spec.seed is not None

    model, pinned = model_of(spec), certified.pinned if certified else {}
    dataset = data_for(spec, model, spec.seed, pinned.get("frames") or model.preprocess.frames)
    device = choose_device(model, spec.device)
    stack.enter_context(evaluating(model, device))
    first, inputs = first_readable(dataset, partial(check_size, steps=model.preprocess))
    # A stored run has settled the depth, both for resuming and for serving.
    if first is not None and earlier is None and spec.command != "predict":
        check_depth(dataset, first)
    setup = set_up(spec, model, first, device, dataset, pinned)
    if certified is not None:
        certified.check(setup)
    evaluator, method = setup.evaluator, setup.method
    kind = FindingLabelling if setup.spec.task == "multi-label" else Labelling
    labelling = kind(dataset, model.class_names(), evaluator.network.criterion.classes)
    manifest = _manifest(setup, dataset, labelling, seed_given)
    check_gate(spec.require, manifest)

    shared = first is not None and (spec.ray or (spec.workers or 1) > 1)
    cluster = stack.enter_context(Cluster.joined(setup)) if shared else None
    records = []
    if store is not None:
        manifest.data.fingerprint = dataset.fingerprint()
        stack.enter_context(store.locked())
        manifest = _continued(store, manifest, setup, dataset)
        store.save(manifest)
        # While all answers are alike, one input is judged again, to compare the rest with.
        records = store.resume(again=int(manifest.answers_differ is False))

    criterion, variety = evaluator.network.criterion, Variety(bool(manifest.answers_differ))
    done, ids = {record.id for record in records}, []

    def unjudged() -> Iterator[Input]:
        for one in inputs:
            ids.append(one.id)
            labelled = _labelled(one, labelling)
            if one.id not in done:
                yield labelled

    watcher.start(manifest, len(records))
    remaining = dataset.size and dataset.size - len(records)
    if remaining != 0:
        watcher.expect(partial(forecast, method, evaluator, dataset), remaining)
    began, tuner = time.perf_counter(), Tuner(evaluator.network, remaining)
    if cluster is None:
        jobs = evaluator.run(
            method,
            unjudged(),
            spec.seed,
            tuner=tuner,
            keeps_files=store is not None,
            on_passes=watcher.passes,
        )
    else:
        jobs = cluster.run(setup, unjudged(), remaining, watcher.passes)
    try:
        for one, finished in stack.enter_context(closing(jobs)):
            record = record_of(one, finished, setup, store)
            records.append(dataclasses.replace(record, group=dataset.groups.get(one.id)))
            if isinstance(criterion, Comparison) and finished.original is not None:
                manifest.answers_differ = variety.add(criterion, finished.original)
                if store is not None:
                    save_answer(store.folder, one.id, criterion, finished.original)
            if store is not None:
                store.append(records[-1])
            watcher.record(records[-1])
        if store is not None and done:
            records = store.put_in_order(ids)
        manifest.finished, manifest.data.inputs = True, len(records)
    finally:
        if len(records) > len(done):
            manifest.seconds += time.perf_counter() - began
            manifest.date = datetime.now(UTC).isoformat(timespec="seconds")
            names = filter(None, [tuner.best.name, evaluator.renderer.name])
            manifest.backend = str(cluster) if cluster else ", ".join(names) or None
        manifest.data.labels = sorted(labelling.how.union(manifest.data.labels))
        manifest.data.notes = list(dict.fromkeys([*manifest.data.notes, *labelling.notes()]))
        if store is not None:
            store.save(manifest)
    return Execution(manifest, records, dataset, evaluator)


def _continuing(spec: RunSpec, earlier: Manifest | None) -> RunSpec:
    """With what a run chooses anew each time taken from the one that it resumes."""
    if spec.seed is None:
        spec = spec.with_(seed=earlier.spec.seed if earlier else fresh_seed())
    if earlier is None:
        return spec
    # A run keeps its distribution, even if the default for its transformation is another.
    if (earlier.command, earlier.spec.smoothed) == (spec.command, spec.smoothed):
        law = chosen(vars(earlier.spec), "distribution", spec.distribution)
        spec = spec.with_(distribution=law)
    return spec.with_(batch_size=spec.batch_size or earlier.spec.batch_size)


def _manifest(setup: Setup, dataset: Dataset, labelling: Labelling, seed_given: bool) -> Manifest:
    spec = setup.spec
    steps = None if spec.preprocess is None else read_settings(spec.preprocess)
    model = describe_model(setup.model, setup.evaluator, steps)
    weights = spec.weights or spec.model
    if isinstance(weights, str | os.PathLike) and os.path.isfile(weights):
        with open(weights, "rb") as file:
            model.sha256 = hashlib.file_digest(file, "sha256").hexdigest()
        model.file = Path(weights).name
    named = spec.with_(
        group=spec.group if isinstance(spec.group, str | None) else "the given values",
        weights=spec.weights and os.fspath(spec.weights),
        preprocess=None if isinstance(spec.preprocess, dict | None) else os.fspath(spec.preprocess),
        classes=None if spec.classes is None else model.classes,
        threshold=None if spec.threshold is None else model.threshold,
    )
    libraries = ("gammacert", "torch", "numpy", "scipy", "pillow")
    return Manifest(
        claim=setup.claim(dataset.dicom) + (setup.seed_caveat() if seed_given else ""),
        format=FORMAT,
        command=spec.command,
        settings=named.stored("settings"),
        arguments=named.stored("arguments"),
        derived=setup.method.derived(),
        model=model,
        data=DataInfo(
            name=dataset.name,
            inputs=dataset.size,
            fingerprint=None,
            labels=sorted(labelling.how),
            skipped=len(dataset.skipped),
            skipped_names=[list(one) for one in dataset.skipped[:_MOST_SKIPPED_NAMES]],
            available=dataset.available,
            selection=dataset.selection,
            sorted_head=dataset.sorted_head,
            notes=labelling.notes(),
            likely_group=dataset.likely_group,
        ),
        versions={"python": platform.python_version()}
        | {name: importlib.metadata.version(name) for name in libraries},
        device=str(setup.evaluator.network.device),
        seconds=0.0,
        finished=False,
        seed_given=seed_given,
        unit=spec.range and Interval.parse(spec.range).unit,
    )


def _continued(store: Store, manifest: Manifest, setup: Setup, dataset: Dataset) -> Manifest:
    recognisable = not setup.model.hides_weights
    if dataset.repeatable and not (setup.model.movable or setup.model.rewritable):
        sides = [*manifest.varied.values()] or [manifest.range or _USUAL_RANGE]
        manifest.model.replay, are_scores = replay(setup.evaluator, dataset, sides)
        recognisable |= are_scores
    if (earlier := store.earlier()) is None:
        return manifest
    if changes := differences(earlier, manifest):
        raise UsageError(
            f"{store.folder} holds a different run: {'; '.join(changes)}. It was left as it is. "
            "Use another --out, or delete that folder."
        )
    if not recognisable:
        raise UsageError(
            f"The records in {store.folder} cannot be reused, since gammacert sees neither this "
            "model's weights nor scores that would show a change of them. They were left as they "
            "are. Use another --out. For runs that resume, return scores, or give a version or "
            "a digest of the weights as gammacert.Model(source=...)."
        )
    earlier.model.replay = earlier.model.replay or manifest.model.replay
    if earlier.seed_given is None:
        # Such a run drew from the seed that was given, or else from 0, which anyone knows.
        earlier.claim, earlier.seed_given = earlier.claim + setup.seed_caveat(), True
    manifest.data.inputs, manifest.data.labels = earlier.data.inputs, earlier.data.labels
    earlier.data, earlier.finished = manifest.data, False
    return earlier.with_gate(setup.spec.require, setup.spec.confidence)


def _labelled(one: Input, labelling: Labelling) -> Input:
    try:
        return Input(one.id, labelling.index(one.label), one.load, one.digest)
    except InputError as error:
        cause = str(error)

    def refuse() -> Signal:
        raise InputError(cause)

    return dataclasses.replace(one, label=None, load=refuse)
