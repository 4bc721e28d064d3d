"""Carry out one run: make its plan, resume what is stored, and record each verdict."""

import dataclasses
import hashlib
import importlib.metadata
import os
import platform
import time
from collections.abc import Callable, Generator, Iterator
from contextlib import ExitStack, closing
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import partial
from pathlib import Path

from gammacert.criteria.comparison import Comparison
from gammacert.criteria.criterion import LabelReader
from gammacert.data.depth import check_depth
from gammacert.data.inputs import Dataset, Input, first_readable
from gammacert.data.signals import Signal
from gammacert.engine.devices import evaluating
from gammacert.engine.evaluator import Evaluator
from gammacert.engine.jobs import Finished
from gammacert.engine.tuning import Tuner
from gammacert.errors import InputError, UsageError, with_flags
from gammacert.methods.sweep import Sweep
from gammacert.options import Request
from gammacert.pipeline.pipeline import check_size
from gammacert.pipeline.preprocessing import read_settings
from gammacert.runs.answers import Variety, save_answer
from gammacert.runs.claims import exact_claim, seed_caveat
from gammacert.runs.cluster import Cluster
from gammacert.runs.forecast import Forecast, forecast
from gammacert.runs.gate import check_gate
from gammacert.runs.identity import describe_model
from gammacert.runs.loading import data_for
from gammacert.runs.manifest import Arguments, DataInfo, Manifest
from gammacert.runs.plan import Plan, Subject, fresh_seed, make_plan
from gammacert.runs.recording import record_of
from gammacert.runs.records import Record, subgroup_name
from gammacert.runs.resuming import continued
from gammacert.runs.store import Store
from gammacert.runs.sweeping import assign_stages, staged, with_lost_inputs

_MOST_SKIPPED_NAMES = 1000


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


def execute(
    command: str, request: Request, watcher: Watcher, stack: ExitStack, share: float = 1
) -> Execution:
    """Run on this `share` of the ranges. The model and the folder are held until `stack` closes."""
    store = None if request.out is None else Store(Path(request.out))
    subject = Subject.of(command, request, earlier := store.manifest() if store else None)
    seed = fresh_seed() if subject.request.seed is None else subject.request.seed
    dataset = data_for(subject.request, subject.served_model, subject.criterion, seed)
    stack.enter_context(evaluating(subject.model, subject.device))
    first, inputs = first_readable(dataset, partial(check_size, steps=subject.model.preprocess))
    # A stored run has settled the depth, both for resuming and for serving.
    if first is not None and earlier is None and subject.verb.adjective:
        check_depth(dataset, first)
    plan = make_plan(subject, dataset, first, seed, share)
    evaluator, criterion = plan.evaluator, plan.evaluator.network.criterion
    labels = criterion.label_reader(dataset, subject.model.class_names())
    manifest = _manifest(plan, dataset, labels, seed_given=request.seed is not None)
    stage_of: dict[str, int] = {}
    if plan.settings.retires:
        manifest.stages, stage_of = assign_stages(dataset, seed)
    check_gate(manifest)
    if request.envelope and not dataset.repeatable:
        raise UsageError("`--envelope` reads the data again. Give a list, and not a stream.")
    shared = first is not None and (request.ray or (request.workers or 1) > 1)
    cluster = stack.enter_context(Cluster.joined(plan)) if shared else None

    records: list[Record] = []
    if store is not None:
        manifest.data.fingerprint = dataset.fingerprint()
        stack.enter_context(store.locked())
        store.save(manifest := continued(store, manifest, plan, dataset))
        # While all answers are alike, one input is judged again, to compare the rest with.
        records = store.resume(again=int(manifest.answers_differ is False))
    done, places = {record.id for record in records}, dict[str, int]()

    def unjudged(stage: int) -> Iterator[Input]:
        for one in dataset.inputs() if stage else inputs:
            places.setdefault(one.id, len(places))
            if stage_of.get(one.id, 0) == stage:
                labelled = _labelled(one, labels)
                if one.id not in done:
                    yield labelled

    def jobs() -> Generator[tuple[Input, Finished], None, None]:
        methods = (
            staged(plan.method, manifest, records)
            if isinstance(plan.method, Sweep)
            else [plan.method]
        )
        for stage, method in enumerate(methods):
            if cluster is not None:
                yield from cluster.run(plan, method, unjudged(stage), remaining, watcher.passes)
                continue
            keeps_files, on_passes = store is not None, watcher.passes
            yield from evaluator.run(
                method,
                unjudged(stage),
                seed,
                tuner=tuner,
                keeps_files=keeps_files,
                on_passes=on_passes,
            )

    watcher.start(manifest, len(records))
    remaining = dataset.size and dataset.size - len(records)
    if remaining != 0:
        watcher.expect(partial(forecast, plan.method, evaluator, dataset), remaining)
    began, tuner = time.perf_counter(), Tuner(evaluator.network, remaining)
    variety = Variety(bool(manifest.answers_differ))
    try:
        for one, finished in stack.enter_context(closing(jobs())):
            record = record_of(one, finished, plan, store, dataset)
            records.append(
                dataclasses.replace(record, stage=stage_of[one.id]) if stage_of else record
            )
            if isinstance(criterion, Comparison) and finished.original is not None:
                manifest.answers_differ = variety.add(criterion, finished.original)
                if store is not None:
                    save_answer(store.folder, one.id, criterion, finished.original)
            if store is not None:
                store.append(records[-1])
            watcher.record(records[-1])
        for name in done - places.keys():
            raise UsageError(
                f"{request.out} has a record of {name!r}, which the data does not hold. Delete "
                "that line of its results.jsonl, or use another `--out`."
            )
        final = sorted(records, key=lambda record: places[record.id])
        if isinstance(plan.method, Sweep) and dataset.repeatable:
            again = (_labelled(one, labels) for one in dataset.inputs())
            final = with_lost_inputs(plan, manifest, final, again, store)
        if store is not None and final != records:
            store.rewrite(final)
        records = final
        manifest.finished, manifest.data.inputs = True, len(records)
    finally:
        if len(records) > len(done):
            manifest.seconds += time.perf_counter() - began
            manifest.date = datetime.now(UTC).isoformat(timespec="seconds")
            names = filter(None, [tuner.best.name, evaluator.renderer.name])
            manifest.backend = str(cluster) if cluster else ", ".join(names) or None
        manifest.data.labels = sorted(labels.how.union(manifest.data.labels))
        notes = [*manifest.data.notes, *map(with_flags, labels.notes())]
        manifest.data.notes = list(dict.fromkeys(notes))
        if store is not None:
            store.save(manifest)
    return Execution(manifest, records, dataset, evaluator)


def _manifest(plan: Plan, dataset: Dataset, labels: LabelReader, seed_given: bool) -> Manifest:
    request = plan.subject.request
    model = describe_model(plan.subject.model, plan.evaluator)
    model.preprocess = None if request.preprocess is None else read_settings(request.preprocess)
    weights = request.weights or request.model
    if isinstance(weights, str | os.PathLike) and os.path.isfile(weights):
        with open(weights, "rb") as file:
            model.sha256 = hashlib.file_digest(file, "sha256").hexdigest()
        model.file = Path(weights).name
    named = request.with_(
        group=request.group if isinstance(request.group, str | None) else "the given values",
        by=next(map(list, dataset.subgroups.values()), None),
        envelope=request.envelope or None,
        weights=request.weights and os.fspath(request.weights),
        preprocess=None
        if isinstance(request.preprocess, dict | None)
        else os.fspath(request.preprocess),
        classes=None if request.classes is None else model.classes,
        threshold=None if request.threshold is None else model.threshold,
    )
    classes, subgroups = set[int](), set[str]()
    if dataset.selection == "sample":
        classes.update(map(labels.index, dataset.labels) if model.answers == "class" else ())
        subgroups = {
            subgroup_name(*one) for row in dataset.subgroups.values() for one in row.items()
        }
    libraries = ("gammacert", "torch", "numpy", "scipy", "pillow")
    return Manifest(
        claim=exact_claim(plan, dataset.dicom) + (seed_caveat(plan) if seed_given else ""),
        command=plan.subject.verb.name,
        settings=plan.settings,
        arguments=Arguments(**{name: vars(named)[name] for name in Arguments.model_fields}),
        box=plan.box,
        derived=plan.method.derived(),
        model=model,
        data=DataInfo(
            name=dataset.name,
            inputs=dataset.size,
            labels=sorted(labels.how),
            skipped=len(dataset.skipped),
            skipped_names=[list(one) for one in dataset.skipped[:_MOST_SKIPPED_NAMES]],
            available=dataset.available,
            selection=dataset.selection,
            classes=sorted(classes),
            subgroups=sorted(subgroups),
            notes=list(map(with_flags, labels.notes())),
            likely_group=dataset.likely_group,
        ),
        versions={"python": platform.python_version()}
        | {name: importlib.metadata.version(name) for name in libraries},
        device=str(plan.evaluator.network.device),
        seed_given=seed_given,
    )


def _labelled(one: Input, labels: LabelReader) -> Input:
    """Return the input with its label read. If that cannot be, loading the input says why."""
    try:
        return dataclasses.replace(one, label=labels.index(one.label))
    except InputError as error:
        return dataclasses.replace(one, label=None, load=partial(_refuse, error.message))


def _refuse(cause: str) -> Signal:
    raise InputError(cause)
