"""From what a user asked for to all that a run needs: its settings, its method and its engine.

An option that the user left out comes from the run that is served, then from the run that is
resumed, then from the checkpoint, and last from the defaults.
"""

import secrets
from dataclasses import dataclass, replace
from functools import partial

import torch

from gammacert.criteria.criterion import Criterion
from gammacert.data.inputs import Dataset, Input
from gammacert.engine.devices import choose_device
from gammacert.engine.evaluator import Evaluator
from gammacert.errors import UsageError
from gammacert.methods.method import UNSTEADY, Builder, Context, Method
from gammacert.methods.sweep import Sweep
from gammacert.models.model import Model
from gammacert.options import Request, options_of
from gammacert.pipeline.conditions import Conditions
from gammacert.pipeline.media.registry import medium_for
from gammacert.pipeline.pipeline import Pipeline
from gammacert.pipeline.sequences import blaming_sequences, check_channels
from gammacert.pipeline.storage import Storage
from gammacert.runs.conversion_errors import estimate_error
from gammacert.runs.loading import model_of
from gammacert.runs.manifest import Manifest, Settings
from gammacert.runs.scans import may_repeat_grey, place_gain
from gammacert.runs.serving import Certified
from gammacert.runs.smoothing import (
    check_noise,
    filled,
    smoothing_settings,
    trained_for,
    with_curve,
)
from gammacert.runs.tasks import criterion_for, task_name
from gammacert.runs.verbs import Verb, verb_for
from gammacert.theory.axes import Box
from gammacert.theory.confidence import check_alpha
from gammacert.theory.custom_distribution import parse_distribution
from gammacert.theory.intervals import Interval

_USUAL_NOISY_RANGE = (0.8, 1.25)


def fresh_seed() -> int:
    """Return a seed under 2**53, which every reader of JSON holds exactly."""
    return secrets.randbits(53)


@dataclass(frozen=True)
class Subject:
    """The model under test, and as much of a request as can be settled without any input."""

    verb: Verb
    request: Request
    """It has been completed from the run that is served and the run that is resumed."""
    model: Model
    criterion: Criterion
    device: torch.device
    certified: Certified | None

    @classmethod
    def of(cls, command: str, request: Request, earlier: Manifest | None = None) -> "Subject":
        verb = verb_for(command, request.smoothed, request.accounting)
        certified = None if request.from_run is None else Certified.read(request.from_run)
        if certified is not None:
            request = certified.completed(request)
        if earlier is not None:
            # A run keeps its distribution, even if the default for its transformation has changed.
            kept = ["distribution"] if earlier.verb == verb else []
            request = filled(request, earlier.settings.flat(), "seed", "batch_size", "curve", *kept)
        model = model_of(request)
        criterion = criterion_for(request, model, smooths=verb.smooths)
        return cls(verb, request, model, criterion, choose_device(model, request.device), certified)

    @property
    def served_model(self) -> Model:
        """The model with the channels, the layout and the frames that were certified, if any."""
        steps = self.certified.manifest.model.pipeline if self.certified else {}
        return replace(self.model.with_steps(**steps), layout_known=True) if steps else self.model


@dataclass(frozen=True)
class Plan:
    subject: Subject
    settings: Settings
    box: Box
    method: Method
    evaluator: Evaluator
    """Its model has the preprocessing that the model check settled."""


def make_plan(
    subject: Subject, dataset: Dataset, first: Input | None, seed: int, share: float = 1
) -> Plan:
    """Check the model on the `first` input, and refuse whatever can be known before the run.

    The model must be inside `devices.evaluating`. A `share` below 1 shrinks the ranges.
    """
    request, model = subject.request, subject.served_model
    if request.resized and request.stage != "resized":
        raise UsageError("This model smooths before it resizes. Give it the original images.")
    with blaming_sequences(first, dataset):
        checked = Evaluator.start(
            model, subject.criterion, first, subject.device, request.batch_size
        )
    network = checked.network
    if first is not None and subject.certified is None:
        check_channels(first, dataset, network.model.preprocess, may_repeat_grey(model, request))

    verb, steps, trained = subject.verb, network.model.preprocess, model.smoothing
    name = verb.choose_method(request, trained) if verb.choose_method else verb.name
    builder, medium = _builder(verb, name, request), medium_for(steps)
    # A checkpoint's smoothing supplies what is left out, though its channels only when smoothing.
    if verb.smooths:
        request = filled(request, trained, "per_channel", *builder.options & {"noise"})
    default = request.vary or filled(request, trained, "transform").transform
    request = with_curve(request, dataset, trained)
    conditions = Conditions.of(request, default or medium.default_transform)
    conditions = conditions if share == 1 else conditions.shrunk(share)
    transform, storage, law = conditions.transform, conditions.storage, None
    resolved = transform.settings()
    if verb.smooths:
        request = filled(request, trained_for(transform, trained), "distribution")
        law = parse_distribution(request.distribution or medium.default_distribution(transform))
        transform = transform.for_smoothing(law)
        # A checkpoint's noise that was turned off stays off when the run is repeated.
        resolved = smoothing_settings(transform, law, check_noise(request.noise) or request.noise)

    # Without a resize the two stages are one, and the stronger claim holds.
    stage = request.stage if request.stage and steps.resize else "original"
    pipeline = Pipeline(steps, transform, model.prepare, stage, request.resized)
    context = Context(
        request,
        transform,
        storage,
        conditions.box,
        law,
        medium.widest_rounding,
        Interval(*trained["range"] or _USUAL_NOISY_RANGE) if trained.get("noise") else None,
        partial(estimate_error, dataset, pipeline.open, seed=seed),
    )
    method = builder.build(context)
    method.check()
    # No certificate carries storing out. That of double smoothing bounds its error instead.
    storage = None if verb.smooths else storage
    pipeline = replace(pipeline, rounding=method.stored_rounding(), storage=storage or Storage())
    pipeline, gain_acts = place_gain(pipeline, request, subject.certified, first, dataset)
    if first is not None:
        method.check_input((source := pipeline.open(first.load())).info)
        source.check_storage()
    if method.needs_steady_model and not checked.repeats:
        raise UsageError(UNSTEADY)

    box = conditions.box
    if not box.spans and (span := getattr(method, "range", None)):  # It is the checkpoint's.
        box = Box((transform.axis.span(transform.name, span),))
    changes = box.spans[: len(box.spans) - box.varies_storage]
    own = {key: getattr(method, key, None) for key in builder.options & {*Settings.model_fields}}
    resolved |= {
        "range": [changes[0].lower, changes[0].upper] if changes and not request.vary else None,
        "vary": [f"{span.name}={span.ends}" for span in changes] if request.vary else None,
        "store": storage and storage.name,
        "encoder": storage and storage.encoder,
        "task": task_name(request.task, model),
        "task_code": network.criterion.code,
        "method": name if "method" in options_of(verb.name) else None,
        "retires": _retires(method, request, dataset),
        "stage": stage,
        "precision": model.precision,
        "batch_size": network.rows if model.precision else None,
        "window": request.window and list(request.window),
        "gain_acts": gain_acts,
        "seed": seed,
    }
    given = {name: vars(request)[name] for name in ("smoothed", "resized", "bits")}
    settings = Settings.model_validate(given | own | resolved | network.criterion.limits())
    evaluator = checked.using(pipeline)
    if subject.certified is not None:
        subject.certified.check(subject.model, evaluator, settings)
    return Plan(subject, settings, box, method, evaluator)


def _retires(method: Method, request: Request, dataset: Dataset) -> bool | None:
    """Retiring needs units that can be shuffled, and would hide a class's own worst setting."""
    is_worth_it = isinstance(method, Sweep) and method.grid.has_many_corners
    can_shuffle = dataset.repeatable and dataset.size is not None
    return (is_worth_it and can_shuffle and request.require_each is None) or None


def _builder(verb: Verb, name: str, request: Request) -> Builder:
    """Refuse an option that the method would ignore, since it would suggest another claim."""
    builder, given = verb.methods[name], request.given()
    if not request.noise:
        given.pop("noise", None)
    if request.alpha is not None:
        check_alpha(request.alpha)
    if "vary" in given and not any("vary" in one.options for one in verb.methods.values()):
        raise UsageError(
            f"`{verb.name}` takes one change, with `--transform` and `--range`. For a guarantee "
            "about several at once, use `audit` with `--vary`."
        )
    for other in verb.methods.values():
        for option in sorted(other.options & given.keys() - builder.options):
            raise UsageError(
                builder.refusals.get(option)
                or f"`--{option.replace('_', '-')}` goes with {other.chosen_by}. Change that, or "
                "drop it."
            )
    return builder
