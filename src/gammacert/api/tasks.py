"""Turn each verb's arguments into a checked task."""

from typing import Any

from gammacert.errors import UsageError
from gammacert.methods.count import Count
from gammacert.methods.map import Map
from gammacert.methods.predict import Predict
from gammacert.methods.scan import Scan
from gammacert.methods.search import Method
from gammacert.runs.execution import Task
from gammacert.theory.confidence import check_alpha
from gammacert.theory.intervals import Interval
from gammacert.transforms.smoothing import Smoothing

Range = tuple[float, float] | None


def _span(range: Range) -> Interval | None:
    return None if range is None else Interval.around_one(*range)


def _budget(passes: int | None, default: int) -> int:
    if passes is not None and (passes < 1 or passes != int(passes)):
        raise UsageError(f"The passes must be a whole number above 0, not {passes}.")
    return default if passes is None else int(passes)


def _task(
    command: str, method: Method, smoothing: Smoothing, span: Interval | None, /, **settings: Any
) -> Task:
    method.check()
    settings = {"range": span and list(span), **settings}
    return Task(command, method, smoothing.transform, settings)


def certify_task(
    range: Range,
    method: str,
    passes: int | None,
    alpha: float,
    smoothing: Smoothing,
    runner_up: bool,
) -> Task:
    check_alpha(alpha)
    span = _span(range)
    chosen: Method
    if runner_up and method != "count":
        raise UsageError("A bound on the runner-up belongs to counting. Add --method count.")
    if method == "map":
        passes = _budget(passes, 256 if span is None else 400)
        chosen = Map(smoothing.distribution, alpha, passes, span)
    elif method == "count":
        passes = _budget(passes, 1000)
        chosen = Count(smoothing.distribution, alpha, passes, span, runner_up)
    else:
        raise UsageError(f"Unknown method {method!r}. Choose map or count.")
    settings = {"method": method, "passes": passes, "alpha": alpha, "runner_up": runner_up or None}
    return _task("certify", chosen, smoothing, span, **smoothing.settings(), **settings)


def predict_task(passes: int | None, alpha: float, smoothing: Smoothing) -> Task:
    check_alpha(alpha)
    method = Predict(smoothing.distribution, alpha, _budget(passes, 1000))
    settings = {"passes": method.passes, "alpha": alpha}
    return _task("predict", method, smoothing, None, **smoothing.settings(), **settings)


def scan_task(
    range: Range, step: float, smoothed: bool, passes: int | None, smoothing: Smoothing
) -> Task:
    span = _span(range)
    if not smoothed:
        if passes is not None or smoothing.distribution != Smoothing().distribution:
            raise UsageError("A distribution and a number of passes go with --smoothed. Add it.")
        transform = smoothing.transform.name
        return _task("scan", Scan(span, step), smoothing, span, transform=transform, step=step)
    method = Scan(span, step, smoothing.distribution, _budget(passes, Scan.passes))
    settings = {"step": step, "smoothed": True, "passes": method.passes}
    return _task("scan", method, smoothing, span, **smoothing.settings(), **settings)
