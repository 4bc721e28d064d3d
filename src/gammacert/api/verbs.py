"""The verbs. Each takes a model, data, its own settings, and the options that all share.

A model is a name or path, a torch module, a function from batches to logits, or a `Model`. Data is
a path, an array, a tensor, a PIL image, or a collection of these. The shared options are `labels`,
`limit`, `bits`, `preprocess`, `classes`, `threshold`, `stage`, `seed`, `device`, `batch_size`,
`out` and `progress`; docs/reference.md describes them.
"""

import os
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np

from gammacert.api.results import Results
from gammacert.api.serving import plan_service
from gammacert.api.tasks import Range, certify_task, scan_task
from gammacert.data.inputs import Image
from gammacert.data.loading import load_data
from gammacert.models.loading import load_model
from gammacert.models.model import Model
from gammacert.reports.pictures import save_pictures
from gammacert.reports.progress import ProgressBar
from gammacert.runs.execution import Task, Watcher, execute
from gammacert.runs.options import Options
from gammacert.theory.distributions import Distribution
from gammacert.transforms.smoothing import Smoothing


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
    progress: bool = False,
    **options: Any,
) -> Results:
    """Certify the smoothed model, which `predict` and `Smoothed` serve.

    Each record's interval is wrong with probability at most `alpha`. With a `range`, an input
    costs only what its verdict needs, up to `passes`; without one, it gets the widest interval
    that `passes` allows.
    """
    smoothing = Smoothing.parse(transform, distribution)
    task = certify_task(range, method, passes, alpha, smoothing, runner_up)
    return _run(task, model, data, Options(**options), progress)


def scan(
    model: Any,
    data: Any,
    *,
    range: Range = None,
    step: float = 0.01,
    smoothed: bool = False,
    passes: int | None = None,
    transform: str = "gamma",
    distribution: str | Distribution = "rayleigh",
    progress: bool = False,
    **options: Any,
) -> Results:
    """Step outward from factor 1 until the answer changes. This is evidence, not a guarantee."""
    task = scan_task(range, step, smoothed, passes, Smoothing.parse(transform, distribution))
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
    progress: bool = False,
    **options: Any,
) -> Results:
    """The smoothed model's answers, each wrong with probability at most `alpha` (0.001).

    `from_run` serves exactly the smoothed model that a stored run certified, and refuses another.
    """
    smoothing = {"transform": transform, "distribution": distribution}
    service = plan_service(from_run, passes, alpha, smoothing, options)
    return _run(service.task, model, data, service.options, progress)


def model_with(model: Any, options: Options) -> Model:
    return load_model(
        model, preprocess=options.preprocess, classes=options.classes, threshold=options.threshold
    )


def _run(task: Task, model: Any, data: Any, options: Options, progress: bool) -> Results:
    dataset = load_data(data, options.labels, options.bits, options.limit)
    watcher = ProgressBar() if progress else Watcher()
    folder = None if options.out is None else Path(options.out)

    def change(image: Image, factor: float) -> Image:
        table = task.transform.apply(np.arange(256) / 255, np.array([factor]))[0]
        return Image(table[image.pixels], 1)

    with ExitStack() as stack:
        manifest, records, _ = execute(
            task, model_with(model, options), dataset, options, watcher, stack
        )
        results = Results(manifest, records, folder)
        if folder is not None:
            save_pictures(folder, results, dataset, change)
            results.save_report(folder / "report.html")
    return results
