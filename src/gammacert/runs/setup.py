"""From a run's options to its method, its pipeline and its checked model."""

import inspect
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import chain
from typing import Any

import torch

from gammacert.data.inputs import Dataset, Input
from gammacert.data.sequences import refuse_sequences
from gammacert.data.signals import Volume
from gammacert.engine.evaluator import Evaluator
from gammacert.engine.model_check import check_model
from gammacert.engine.network import Network
from gammacert.errors import InputError, UsageError
from gammacert.methods.method import UNSTEADY, Context, Method, Wording
from gammacert.methods.registry import METHODS
from gammacert.models.model import Model
from gammacert.models.onnx_network import OnnxNetwork
from gammacert.pipeline.codecs.registry import parse_storage
from gammacert.pipeline.media.registry import medium_for
from gammacert.pipeline.media.windowed import scales_signal
from gammacert.pipeline.pipeline import Pipeline, is_windowed
from gammacert.pipeline.preprocessing import read_settings
from gammacert.pipeline.storage import Storage
from gammacert.pipeline.transforms.chain import Vary, describe_ranges, parse_vary, varied_ranges
from gammacert.pipeline.transforms.registry import parse_transform
from gammacert.runs.conversion_errors import estimate_error
from gammacert.runs.options import TrainOptions, described
from gammacert.runs.smoothing import check_noise, chosen, smoothing_settings, trained_for
from gammacert.runs.spec import RunSpec
from gammacert.runs.tasks import criterion_for, task_settings
from gammacert.theory.confidence import check_alpha
from gammacert.theory.custom_distribution import parse_distribution
from gammacert.theory.intervals import Interval, parse_step

_USUAL_NOISY_RANGE = (0.8, 1.25)


@dataclass(frozen=True)
class Setup:
    spec: RunSpec
    """With every default filled in, and every object of its settings replaced by its name."""
    model: Model
    """As it was loaded. The evaluator's has the preprocessing that the model check settled."""
    method: Method
    evaluator: Evaluator

    def claim(self, dicom: bool) -> str:
        spec, network, pipeline = self.spec, self.evaluator.network, self.evaluator.pipeline
        model, window = self.model.name, None
        if spec.precision:
            model += (
                f" in {spec.precision} (on {network.device.type}, in batches of {network.rows})"
            )
        if dicom:
            usual = "the file's window where values can be negative"
            window = f"the window {list(spec.window)}" if spec.window else usual
        before_window = spec.gain_acts == "before the window"
        place = pipeline.describe_place(None if before_window else window)
        how_run = _how_run(network)
        varied = describe_ranges(ranges := varied_ranges(spec.vary or ()))
        if len(ranges) > 1:
            varied += ", in that order and clipped after each"
        storing = pipeline.describe_storing
        words = Wording(model, pipeline.transform, place, storing, how_run, varied)
        sentences = [self.method.claim(words), network.criterion.describe()]
        if network.criterion.over_frames and network.model.preprocess.frames_averaged:
            sentences.append(network.criterion.over_frames)
        if network.model.preprocess.by_slice:
            sentences.append(network.criterion.over_frames or "The slices' outputs are averaged.")
        if before_window:
            sentences.append(_gain_before_window(spec, pipeline))
        else:
            sentences.append(pipeline.medium.note_on(pipeline.transform))
        if not network.criterion.has_classes:
            sentences.append("Labels play no part, and an unchanged answer may be a wrong one.")
        if spec.command == "certify" and spec.stage == "resized":
            sentences.append(
                "To serve an image that was changed after resizing, use `predict --resized`."
            )
        if spec.resized:
            sentences.append("The inputs were taken as already resized.")
        return " ".join(filter(None, sentences))

    def seed_caveat(self) -> str:
        """What the claim adds when the user chose the seed."""
        return (
            f" The draws are those of seed {self.spec.seed}, and must not have been known to "
            "whoever chose the model or the inputs."
            if self.method.draws
            else ""
        )


def _gain_before_window(spec: RunSpec, pipeline: Pipeline) -> str:
    window = f"the window {list(spec.window)}" if spec.window else "the file's window"
    files = "grey DICOM and NIfTI" if spec.window else "DICOM whose values need a window"
    rounded = " and, if integers, rounded there" if pipeline.rounding else ""
    later = " The other changes act on that picture." if pipeline.transform.dimensions > 1 else ""
    return (
        f"In {files}, gain multiplies the stored values, before the window. They are clipped to "
        f"what the file can store{rounded}. Then the rescale, {window} and any inversion make "
        f"the picture, which is rounded to its own depth.{later} In any other file, gain acts on "
        "the picture, in which 0 is black."
    )


def _how_run(network: Network) -> str:
    if network.rows == 1:
        return "The model was run exactly as given, on one input a call."
    if network.is_reference:
        return f"The model was run in batches that were padded to {network.rows} inputs."
    rechecked = ", and near-ties again alone" if network.criterion.has_margins else ""
    return (
        f"The model was run in batches{rechecked}. A model that quantises inside may answer "
        "otherwise on one input alone, which --batch-size 1 covers."
    )


def set_up(
    spec: RunSpec,
    model: Model,
    first: Input | None,
    device: torch.device,
    dataset: Dataset,
    pinned: dict[str, Any] | None = None,
) -> Setup:
    """Refuses whatever can be known before the run. `pinned` holds steps not to be guessed.

    The model must be inside `devices.evaluating`, and `spec` must have its seed.
    """
    if spec.resized and spec.stage != "resized":
        raise UsageError("This model smooths before it resizes. Give it the original images.")
    served = replace(model.with_steps(**pinned), layout_known=True) if pinned else model
    network, repeats = Network(served, criterion_for(spec, model), device), True
    if first is not None:
        signal = first.load()
        try:
            network, repeats = check_model(
                served, network.criterion, signal, device, spec.batch_size
            )
        except UsageError as error:
            if isinstance(signal, Volume):
                refuse_sequences(dataset, f" On one of them alone: {error}")
            raise
        if isinstance(signal, Volume) and not pinned:
            _check_repeated(signal, spec, network.model, dataset)
    pipeline, method, settings = _plan(spec, network.model, dataset)
    settings["gain_acts"] = None
    if spec.gain_acts == "after the window":
        pipeline = replace(pipeline, gain_acts=spec.gain_acts)
    elif scales_signal(pipeline.transform) and _has_window(first, dataset):
        settings["gain_acts"] = pipeline.gain_acts
    elif spec.out is not None:
        # Stored records must not take a meaning that their run does not state.
        pipeline = replace(pipeline, gain_acts=None)
    settings |= task_settings(spec, model, network.criterion)
    if first is not None:
        method.check_input((source := pipeline.open(first.load())).info)
        source.check_storage()
    if method.needs_steady_model and not repeats:
        raise UsageError(UNSTEADY)
    # A reduced precision defines the model at one batch size. Otherwise that changes nothing.
    settings["batch_size"] = network.rows if model.precision else None
    resolved = spec.with_(**settings, precision=model.precision, stage=pipeline.stage)
    return Setup(resolved, model, method, Evaluator(pipeline, network, first, repeats))


def _has_window(first: Input | None, dataset: Dataset) -> bool:
    """Whether any input is read through a window, as far as that can be known before the run."""
    others = dataset.inputs() if dataset.dicom and dataset.repeatable else ()
    for one in chain([first] if first else [], others):
        with suppress(InputError):
            if is_windowed(one.load()):
                return True
    return False


def _check_repeated(volume: Volume, spec: RunSpec, model: Model, dataset: Dataset) -> None:
    """Refuse to copy a grey volume to channels that are meant for different sequences."""
    if (model.preprocess.channels or 1) <= volume.shape[-1]:
        return
    refuse_sequences(dataset)
    # An ONNX file states its number of channels, but not that they may be equal.
    said = spec.preprocess is not None and "channels" in read_settings(spec.preprocess)
    if model.preprocess.in_three_dimensions and isinstance(model.forward, OnnxNetwork) and not said:
        raise UsageError(
            "This 3-D network takes 3 channels, and the volume has one. Several sequences or "
            "modalities of one case are not supported. If the network takes one grey volume "
            "three times, say `channels = 3` in --preprocess."
        )


def _method_name(spec: RunSpec, trained: dict[str, Any]) -> str:
    if spec.command != "certify":
        return "smoothed" if spec.smoothed else spec.command
    if spec.method is not None:
        return spec.method.lower().replace("_", "-")
    if trained.get("noise") and spec.noise != 0:
        return "double-smoothing"
    per_channel = chosen(trained, "per_channel", spec.per_channel)
    return "count" if per_channel and spec.range is None else "map"


def _plan(spec: RunSpec, model: Model, dataset: Dataset) -> tuple[Pipeline, Method, dict[str, Any]]:
    """The pipeline, the method, and the settings that build them again."""
    trained, medium = model.smoothing, medium_for(model.preprocess)
    name = _method_name(spec, trained)
    build = METHODS[spec.command][name]
    takes = inspect.signature(build).parameters
    vary = _vary(spec)
    options = _method_options(
        _without_store(spec, name) if spec.command == "certify" else spec, takes
    )

    # A checkpoint's smoothing supplies what is left out, though its channels only when smoothing.
    smooths = "distribution" in takes
    per_channel = chosen(trained if smooths else {}, "per_channel", spec.per_channel)
    transform = chosen(trained, "transform", spec.transform) or medium.usual_transform
    transform = vary.transform if vary else parse_transform(transform, per_channel)
    if vary:
        options["vary"] = tuple(vary.ranges.values())
    settings = transform.settings()
    if spec.transform is None and "range" in options:
        transform.check_as_default(options["range"])
    if smooths:
        law = chosen(trained_for(transform, trained), "distribution", spec.distribution)
        law = parse_distribution(law or medium.usual_distribution(transform))
        noise = check_noise(chosen(trained, "noise", spec.noise)) if "noise" in takes else None
        transform = transform.for_smoothing(law)
        options |= {"distribution": law} | ({"noise": noise} if noise else {})
        # A checkpoint's noise that was turned off must stay off when the run is repeated.
        settings = smoothing_settings(transform, law, noise or spec.noise)

    # Without a resize the two stages are one, and the stronger claim holds.
    stage = spec.stage if spec.stage and model.preprocess.resize else "original"
    pipeline = Pipeline(model.preprocess, transform, model.prepare, stage, spec.resized)
    trained_range = (
        Interval(*trained["range"] or _USUAL_NOISY_RANGE) if trained.get("noise") else None
    )

    def error(span: Interval, rounding: str, law: Any, coverage: float) -> float:
        return estimate_error(
            dataset, pipeline.open, span, rounding, law, coverage, spec.seed or 0
        ).bound

    method = build(Context(transform, medium.widest_rounding, trained_range, error), **options)
    method.check()
    own = {key: getattr(method, key, None) for key in takes if key in described(RunSpec)}
    storage = options.get("store")
    settings = (
        own | settings | {"store": storage and storage.name} if "store" in takes else own | settings
    )
    settings["encoder"] = storage and storage.encoder
    if vary:
        settings |= {"vary": vary.texts, "range": None}
    if spec.command == "certify":
        settings |= {"method": name, "store": None}
    rounding = method.stored_rounding()
    return replace(pipeline, rounding=rounding, storage=storage or Storage()), method, settings


def _vary(spec: RunSpec) -> Vary | None:
    if spec.vary is None:
        return None
    if spec.command not in ("audit", "scan"):
        raise UsageError(
            f"`{spec.command}` takes one change, with --transform and --range. For a guarantee "
            "about several at once, use `audit` with --vary."
        )
    return vary_alone(spec)


def vary_alone(options: RunSpec | TrainOptions) -> Vary:
    if options.range is not None or options.transform is not None or options.per_channel:
        raise UsageError(
            "--vary names each change, with one factor and its own range. Leave out --range, "
            "--transform and --per-channel."
        )
    return parse_vary(options.vary)


def _without_store(spec: RunSpec, method: str) -> RunSpec:
    """No certificate carries storing out. That of double smoothing bounds a lossless one."""
    if spec.store is None:
        return spec
    if parse_storage(spec.store).lossy:
        raise UsageError(
            "No certificate covers a lossy --store, since a codec's error has no useful bound. "
            "Use `audit`, which runs the codec."
        )
    if method != "double-smoothing":
        raise UsageError(
            "This certificate is about inputs that stay in floating point. To cover --store, use "
            "`audit`, or --method double-smoothing."
        )
    return spec.with_(store=None)


def _method_options(spec: RunSpec, takes: Any) -> dict[str, Any]:
    """Those that the user gave, parsed. One that was ignored would suggest another claim."""
    names = (name for name, option in described(RunSpec).items() if option.for_method)
    given = {name: value for name in names if (value := vars(spec)[name]) is not None}
    given = {name: value for name, value in given.items() if value is not False}
    if not given.get("noise"):
        given.pop("noise", None)
    for name in given.keys() - takes.keys():
        others = METHODS[spec.command].items()
        other = next((n for n, b in others if name in inspect.signature(b).parameters), "other")
        flags = {"scan": "the plain model", "smoothed": "--smoothed"}
        raise UsageError(
            f"--{name.replace('_', '-')} goes with {flags.get(other, f'--method {other}')}. "
            "Change that, or drop it."
        )
    if "alpha" in given:
        check_alpha(given["alpha"])
    if "step" in given:
        given["step"] = parse_step(given["step"])
    if "range" in given:
        given["range"] = Interval.parse(given["range"])
    if "store" in given:
        given["store"] = parse_storage(given["store"])
    return given
