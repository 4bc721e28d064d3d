"""The verbs. Each takes a model, data, its own settings, and the options that all share.

A model is a name or path, a torch module, a function from batches to logits, or a `Model`. Data is
a path, an array, a tensor, a PIL image, or a collection of these. The shared options are the
fields of `Options`, which docs/reference.md describes.
"""

import os
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np

from gammacert.api.conversion import conversion_error
from gammacert.api.results import Results
from gammacert.api.serving import plan_service
from gammacert.api.tasks import (
    Range,
    certify_task,
    double_smoothing_task,
    prove_task,
    refuse_unused,
    rounding_rule,
    scan_task,
    smoothed_scan_task,
)
from gammacert.data.inputs import Dataset, Image
from gammacert.data.loading import load_data
from gammacert.engine.variants import resized
from gammacert.models.loading import load_model
from gammacert.models.model import Model
from gammacert.reports.pictures import save_pictures
from gammacert.reports.progress import ProgressBar
from gammacert.runs.execution import Task, Watcher, execute
from gammacert.runs.options import Options
from gammacert.runs.store import write_whole
from gammacert.theory.distributions import Distribution
from gammacert.transforms.smoothing import Smoothing, parse_transform


def certify(
    model: Any,
    data: Any,
    *,
    range: Range = None,
    method: str = "map",
    passes: int | None = None,
    alpha: float = 0.001,
    transform: str = "gamma",
    distribution: str | Distribution = "rayleigh",
    runner_up: bool = False,
    noise: float | None = None,
    rounding: str | None = None,
    accounting: str | None = None,
    coverage: float | None = None,
    tau: float | None = None,
    progress: bool = False,
    **options: Any,
) -> Results:
    """Certify the smoothed model, which `predict` and `Smoothed` serve.

    Each record's interval is wrong with probability at most `alpha`. With a `range`, an input
    costs only what its verdict needs, up to `passes`; without one, it gets the widest interval
    that `passes` allows. The method `double-smoothing`, with `noise`, also covers an attacked
    image that was rounded by `rounding` and stored.
    """
    smoothing, shared = Smoothing.parse(transform, distribution, noise), Options(**options)
    method = method.lower().replace("_", "-")
    if method != "double-smoothing":
        unused = {"noise": noise, "rounding": rounding, "accounting": accounting}
        refuse_unused("--method double-smoothing", **unused, coverage=coverage, tau=tau)
        task = certify_task(range, method, passes, alpha, smoothing, runner_up)
        return _run(task, model, data, shared, progress)

    refuse_unused("--method count", runner_up=runner_up)
    rule = rounding_rule(rounding)

    def estimate_error(coverage: float) -> float:
        steps = model_with(model, shared).preprocess

        def as_smoothed(image: Image) -> Image:
            image = resized(image, steps) if shared.stage == "resized" else image
            rgb = steps.channels == 3 or (steps.channels is None and image.picture)
            shape = (*image.pixels.shape[:2], 3 if rgb else image.pixels.shape[2])
            return Image(np.broadcast_to(image.pixels, shape), image.full_scale)

        return conversion_error(
            data_with(data, shared),
            range=range,
            coverage=coverage,
            distribution=distribution,
            rounding=rule,
            seed=shared.seed,
            stage=as_smoothed,
        ).bound

    task = double_smoothing_task(
        range,
        passes,
        alpha,
        smoothing,
        rule,
        accounting or "per-image",
        coverage,
        tau,
        estimate_error,
    )
    return _run(task, model, data, shared, progress)


def prove(
    model: Any,
    data: Any,
    *,
    range: Range = None,
    rounding: str = "nearest",
    passes: int | None = None,
    transform: str = "gamma",
    progress: bool = False,
    **options: Any,
) -> Results:
    """Run the model, as it is, on every image that a factor in `range` can store.

    Each input is proved, or refuted with a counterexample. One that reaches the cap of `passes`
    is undecided, and keeps the interval that was proved so far.
    """
    task = prove_task(range, rounding_rule(rounding), passes, parse_transform(transform))
    return _run(task, model, data, Options(**options), progress)


def scan(
    model: Any,
    data: Any,
    *,
    range: Range = None,
    step: float = 0.01,
    rounding: str | None = None,
    smoothed: bool = False,
    passes: int | None = None,
    transform: str = "gamma",
    distribution: str | Distribution | None = None,
    progress: bool = False,
    **options: Any,
) -> Results:
    """Step outward from factor 1 until the answer changes. This is evidence, not a guarantee.

    With `rounding`, each step is stored as integers first, as `prove` does.
    """
    if smoothed:
        refuse_unused("the plain model, or with double smoothing", rounding=rounding)
        task = smoothed_scan_task(range, step, passes, transform, distribution or "rayleigh")
    else:
        refuse_unused("--smoothed", passes=passes, distribution=distribution)
        task = scan_task(range, step, rounding, transform)
    return _run(task, model, data, Options(**options), progress)


def predict(
    model: Any,
    data: Any,
    *,
    from_run: str | os.PathLike[str] | None = None,
    passes: int | None = None,
    alpha: float | None = None,
    transform: str | None = None,
    distribution: str | Distribution | None = None,
    noise: float | None = None,
    progress: bool = False,
    **options: Any,
) -> Results:
    """The smoothed model's answers, each wrong with probability at most `alpha` (0.001).

    `from_run` serves exactly the smoothed model that a stored run certified. A model whose weights,
    code, preprocessing or outputs on test patterns differ is refused.
    """
    smoothing = {"transform": transform, "distribution": distribution, "noise": noise}
    service = plan_service(from_run, passes, alpha, smoothing, options)
    return _run(service.task, model, data, service.options, progress)


def model_with(model: Any, options: Options) -> Model:
    return load_model(
        model,
        weights=options.weights,
        preprocess=options.preprocess,
        classes=options.classes,
        threshold=options.threshold,
    )


def data_with(data: Any, options: Options) -> Dataset:
    return load_data(data, options.labels, options.limit, options.bits, options.window)


def _run(task: Task, model: Any, data: Any, options: Options, progress: bool) -> Results:
    dataset = data_with(data, options)
    watcher = ProgressBar() if progress else Watcher()
    folder = None if options.out is None else Path(options.out)

    with ExitStack() as stack:
        manifest, records = execute(
            task, model_with(model, options), dataset, options, watcher, stack
        )
        results = Results(manifest, records, folder)
        if folder is not None:
            save_pictures(folder, results, dataset, task.transform)
            write_whole(folder / "report.html", results.html().encode())
    return results
