"""The verbs. Each takes a model, data, its own settings, and the options that all share.

A model is a name or path, a torch module, a function from batches to logits, or a `Model`. Data is
a path, an array, a tensor, a PIL image, or a collection of these. The shared options are the
fields of `Options`, which docs/reference.md describes. A checkpoint from `train` supplies the
transformation, the distribution and the noise that are left out.
"""

import dataclasses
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
from gammacert.data.inputs import Image
from gammacert.engine.variants import resized
from gammacert.models.model import Model
from gammacert.reports.pictures import save_pictures
from gammacert.reports.progress import RunProgress, StepsBar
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
    method: str | None = None,
    passes: int | None = None,
    alpha: float = 0.001,
    transform: str | None = None,
    distribution: str | Distribution | None = None,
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
    shared = Options(**options)
    model = shared.load_model(model)
    trained = model.smoothing
    method = method or ("double-smoothing" if trained.get("noise") and noise != 0 else "map")
    method = method.lower().replace("_", "-")
    smoothing = Smoothing.given(
        trained, transform=transform, distribution=distribution, noise=noise
    )
    if method != "double-smoothing":
        smoothing = dataclasses.replace(smoothing, noise=None)
        unused = {"noise": noise or None, "rounding": rounding, "accounting": accounting}
        refuse_unused("--method double-smoothing", **unused, coverage=coverage, tau=tau)
        task = certify_task(range, method, passes, alpha, smoothing, runner_up)
        return _run(task, model, data, shared, progress)

    refuse_unused("--method count", runner_up=runner_up)
    rule = rounding_rule(rounding)
    if range is None and trained.get("noise"):
        range = trained["range"] or (0.8, 1.25)

    def estimate_error(coverage: float) -> float:
        steps = model.preprocess

        def as_smoothed(image: Image) -> Image:
            image = resized(image, steps) if shared.stage == "resized" else image
            rgb = steps.channels == 3 or (steps.channels is None and image.picture)
            shape = (*image.pixels.shape[:2], 3 if rgb else image.pixels.shape[2])
            return Image(np.broadcast_to(image.pixels, shape), image.full_scale)

        return conversion_error(
            shared.load_data(data),
            range=range,
            coverage=coverage,
            transform=smoothing.transform.name,
            distribution=smoothing.distribution,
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
    transform: str | None = None,
    progress: bool = False,
    **options: Any,
) -> Results:
    """Run the model, as it is, on every image that a factor in `range` can store.

    Each input is proved, or refuted with a counterexample. One that reaches the cap of `passes`
    is undecided, and keeps the interval that was proved so far.
    """
    shared = Options(**options)
    model = shared.load_model(model)
    chosen = parse_transform(transform or model.smoothing.get("transform", "gamma"))
    task = prove_task(range, rounding_rule(rounding), passes, chosen)
    return _run(task, model, data, shared, progress)


def scan(
    model: Any,
    data: Any,
    *,
    range: Range = None,
    step: float = 0.01,
    rounding: str | None = None,
    smoothed: bool = False,
    passes: int | None = None,
    transform: str | None = None,
    distribution: str | Distribution | None = None,
    progress: bool = False,
    **options: Any,
) -> Results:
    """Step outward from factor 1 until the answer changes. This is evidence, not a guarantee.

    With `rounding`, each step is stored as integers first, as `prove` does.
    """
    shared = Options(**options)
    model = shared.load_model(model)
    transform = transform or model.smoothing.get("transform", "gamma")
    if smoothed:
        refuse_unused("the plain model, or with double smoothing", rounding=rounding)
        smoothing = Smoothing.given(
            model.smoothing, transform=transform, distribution=distribution, noise=0
        )
        task = smoothed_scan_task(range, step, passes, smoothing)
    else:
        refuse_unused("--smoothed", passes=passes, distribution=distribution)
        task = scan_task(range, step, rounding, transform)
    return _run(task, model, data, shared, progress)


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
    service = plan_service(model, from_run, passes, alpha, smoothing, options)
    return _run(service.task, service.model, data, service.options, progress)


def _run(task: Task, model: Model, data: Any, options: Options, progress: bool) -> Results:
    dataset = options.load_data(data)
    folder = None if options.out is None else Path(options.out)
    with ExitStack() as stack:
        watcher = RunProgress(stack.enter_context(StepsBar())) if progress else Watcher()
        manifest, records = execute(task, model, dataset, options, watcher, stack)
        results = Results(manifest, records, folder)
        if folder is not None:
            save_pictures(folder, results, dataset, task.transform)
            write_whole(folder / "report.html", results.html().encode())
    return results
