"""What a stored certification run fixes about the model that is served."""

import dataclasses
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from gammacert.api.tasks import predict_task
from gammacert.errors import UsageError
from gammacert.runs.bench import Bench
from gammacert.runs.execution import Task
from gammacert.runs.identity import same_model
from gammacert.runs.options import Options
from gammacert.runs.store import read_manifest
from gammacert.transforms.smoothing import Smoothing


@dataclass(frozen=True)
class Service:
    task: Task
    options: Options


def plan_service(
    from_run: str | os.PathLike[str] | None,
    passes: int | None,
    alpha: float | None,
    smoothing: dict[str, Any],
    options: dict[str, Any],
) -> Service:
    """`smoothing` and `options` hold what the user gave, and None for what they left out."""
    smoothing = {key: value for key, value in smoothing.items() if value is not None}
    if from_run is None:
        task = predict_task(passes, 0.001 if alpha is None else alpha, Smoothing.parse(**smoothing))
        return Service(task, Options(**options))

    manifest = read_manifest(Path(from_run))
    settings, model = manifest["settings"], manifest["model"]
    if manifest["command"] != "certify":
        raise UsageError(f"{from_run} is a {manifest['command']} run. Give one from `certify`.")
    certified = {key: settings[key] for key in Smoothing().settings()}
    window = options.get("window") and list(options["window"])
    if (
        Smoothing.parse(**certified | smoothing) != Smoothing.parse(**certified)
        or options.get("stage", settings["stage"]) != settings["stage"]
        or window not in (None, settings["window"])
    ):
        raise UsageError(
            f"{from_run} certified another smoothed model. Leave out the transformation, the "
            "distribution, the noise, the stage and the window, which come from the run."
        )

    def check(bench: Bench) -> None:
        shape = model["behaviour"] and tuple(model["behaviour"]["shape"])
        if not same_model(model, bench.describe_model(shape)):
            raise UsageError(
                f"This is not the model that {from_run} certified: its weights, code or "
                f"preprocessing differ from those of {model['name']}. Certify it first."
            )

    task = predict_task(
        passes, settings["alpha"] if alpha is None else alpha, Smoothing.parse(**certified)
    )
    stored = {
        "stage": settings["stage"],
        "bits": settings["bits"],
        "window": settings["window"],
        "weights": manifest["arguments"].get("weights"),
        "preprocess": model["preprocess"],
        "threshold": model["threshold"],
        "classes": manifest["arguments"]["classes"],
    }
    return Service(dataclasses.replace(task, check=check), Options(**stored | options))
