"""The verbs. A checkpoint from `train` supplies the smoothing that is left out."""

from contextlib import ExitStack
from pathlib import Path

from gammacert.api.calling import with_options
from gammacert.api.results import Results
from gammacert.options import Request
from gammacert.reports.pictures import save_pictures
from gammacert.reports.progress import RunProgress, StepsBar
from gammacert.reports.sweeps import fails_within
from gammacert.runs.execution import Watcher, execute
from gammacert.runs.store import Store, write_whole
from gammacert.theory.axes import Box


@with_options("sweep")
def sweep(request: Request) -> Results:
    """Measure the model's accuracy, as it is, under each change and under all of them together.

    It takes about 20 passes an input. Without labels, it measures the agreement with the model's
    own answers on the unchanged inputs.

    Returns:
        The records, and a `summary()` with the metric unchanged, on average and at the worst
        setting, each with a lower bound, and with curves, blame and a breakdown.

    Raises:
        UsageError: If the model, the data or an option cannot be used. Nothing is stored.
        StoppedError: If the model's device or connection fails. Repeating the run resumes it.

    >>> import numpy as np
    >>> brightness = lambda batch: batch.mean((1, 2, 3))
    >>> greys = np.stack([np.full((8, 8, 3), level, np.uint8) for level in (20, 120, 200, 240)])
    >>> results = sweep(brightness, greys, labels=[0, 0, 1, 1], threshold=0.5, range=(0.8, 1.25))
    >>> results.summary()["worst"]["estimate"], results.meets(0.7)
    (0.75, True)
    """
    return _run("sweep", request)


@with_options("audit")
def audit(request: Request) -> Results:
    """Show that the model, as it is, changes its answer at under `tolerance` of the settings.

    It takes about 150 passes an input, at any depth, for any transformation and storage format,
    and for several changes at once.

    Returns:
        A record for each input: `passed`, which is wrong with probability at most `alpha`, or
        `refuted` with a counterexample.

    Raises:
        UsageError: If the model, the data or an option cannot be used. Nothing is stored.
        StoppedError: If the model's device or connection fails. Repeating the run resumes it.

    >>> import numpy as np
    >>> brightness = lambda batch: batch.mean((1, 2, 3))
    >>> grey = np.full((8, 8, 3), 100, np.uint8)
    >>> audit(brightness, grey, threshold=0.5, range=(0.8, 1.25))[0].status
    'passed'
    >>> both = {"gain": (0.8, 1.25), "gamma": (0.8, 1.25)}
    >>> audit(brightness, grey, threshold=0.5, vary=both)[0].counterexample["factor"]
    {'gain': 1.25, 'gamma': 0.8}
    """
    return _run("audit", request)


@with_options("scan")
def scan(request: Request) -> Results:
    """Step outward from factor 1 until the answer changes. This is evidence, not a guarantee.

    Returns:
        A record for each input: `observed`, or `refuted` with a counterexample.

    Raises:
        UsageError: If the model, the data or an option cannot be used. Nothing is stored.
        StoppedError: If the model's device or connection fails. Repeating the run resumes it.

    >>> import numpy as np
    >>> brightness = lambda batch: batch.mean((1, 2, 3))
    >>> grey = np.full((8, 8, 3), 100, np.uint8)
    >>> print(scan(brightness, grey, threshold=0.5, range=(0.5, 2))[0].interval)
    [0.75, 2]
    """
    return _run("scan", request)


@with_options("prove")
def prove(request: Request) -> Results:
    """Run the model, as it is, on every image that a factor in `range` can store.

    Returns:
        A record for each input: `proved`, `refuted` with a counterexample, or, at the cap of
        `passes`, `undecided` with the interval that was proved so far.

    Raises:
        UsageError: If the model, the data or an option cannot be used. Nothing is stored.
        StoppedError: If the model's device or connection fails. Repeating the run resumes it.

    >>> import numpy as np
    >>> brightness = lambda batch: batch.mean((1, 2, 3))
    >>> grey = np.full((8, 8, 3), 100, np.uint8)
    >>> prove(brightness, grey, threshold=0.5, range=(0.8, 1.25))[0].status
    'proved'
    """
    return _run("prove", request)


@with_options("certify")
def certify(request: Request) -> Results:
    """Certify the smoothed model, which `predict` and `Smoothed` serve.

    With a `range`, an input costs only what its verdict needs, up to `passes`. Without one, it
    gets the widest interval that `passes` allows.

    Returns:
        A record for each input, whose interval is wrong with probability at most `alpha`.

    Raises:
        UsageError: If the model, the data or an option cannot be used. Nothing is stored.
        StoppedError: If the model's device or connection fails. Repeating the run resumes it.

    >>> import numpy as np
    >>> brightness = lambda batch: batch.mean((1, 2, 3))
    >>> dark = np.full((8, 8, 3), 10, np.uint8)
    >>> certify(brightness, dark, threshold=0.5, range=(0.5, 2), seed=0).accuracy()
    1.0
    """
    return _run("certify", request)


@with_options("predict")
def predict(request: Request) -> Results:
    """Give the smoothed model's answers, each wrong with probability at most `alpha`.

    Returns:
        A record for each input: `predicted` with its class, or `abstained`.

    Raises:
        UsageError: If an option cannot be used, or if the model's weights, code, preprocessing
            or outputs on test patterns are not those that `from_run` certified.
        StoppedError: If the model's device or connection fails. Repeating the run resumes it.

    >>> import numpy as np
    >>> brightness = lambda batch: batch.mean((1, 2, 3))
    >>> pale = np.full((8, 8, 3), 240, np.uint8)
    >>> predict(brightness, pale, threshold=0.5, seed=0)[0].prediction
    1
    """
    return _run("predict", request)


def _run(command: str, request: Request, share: float = 1) -> Results:
    folder = None if request.out is None else Path(request.out)
    with ExitStack() as stack:
        watcher = Watcher()
        if request.progress:
            opening = None if share == 1 else f"The envelope is tried at {share:.0%} of the ranges."
            watcher = RunProgress(stack.enter_context(StepsBar()), opening)
        done = execute(command, request, watcher, stack, share)
        results = Results(done.manifest, done.records, folder)
        if request.envelope and results.decision.met is False and not results.figures.obstacle:
            done.manifest.joint_envelope = _joint_envelope(results, request)
            if folder is not None:
                Store(folder).save(done.manifest)
        if folder is not None:
            save_pictures(folder, results, done.dataset, done.evaluator)
            write_whole(folder / "report.html", results.html().encode())
    return results


def _joint_envelope(whole: Results, request: Request) -> Box | None:
    """Sweep ever larger boxes until one fails. Tests in a fixed order need no correction."""
    found, request = None, request.with_(seed=whole.manifest.settings.seed, envelope=False)
    for quarters in (1, 2, 3):
        # A smaller box has other settings, and may step over one that is known to fail.
        if fails_within(whole, whole.manifest.box.shrunk(quarters / 4)):
            break
        out = request.out and Path(request.out, f"envelope-{quarters}")
        smaller = _run(whole.manifest.command, request.with_(out=out), quarters / 4)
        if not smaller.decision.met:
            break
        found = smaller.manifest.box
    return found
