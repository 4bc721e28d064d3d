"""What a stored certification run fixes about the model that is served."""

import os
from dataclasses import dataclass
from pathlib import Path

from gammacert.engine.evaluator import Evaluator
from gammacert.errors import UsageError
from gammacert.models.model import Model
from gammacert.options import OPTIONS, Request
from gammacert.pipeline.transforms.registry import parse_transform
from gammacert.runs.identity import describe_model, same_arithmetic, same_model
from gammacert.runs.manifest import Manifest, Settings
from gammacert.runs.smoothing import filled, smoothing_settings
from gammacert.runs.store import read_manifest
from gammacert.runs.verbs import CERTIFY
from gammacert.theory.custom_distribution import parse_distribution
from gammacert.theory.tone_curves import parse_curve


@dataclass(frozen=True)
class Certified:
    folder: Path
    manifest: Manifest

    @classmethod
    def read(cls, folder: str | os.PathLike[str]) -> "Certified":
        manifest = read_manifest(Path(folder))
        if manifest.verb.methods is not CERTIFY.methods:
            raise UsageError(f"{folder} is a {manifest.command} run. Give one from `certify`.")
        return cls(Path(folder), manifest)

    def completed(self, request: Request) -> Request:
        """Take what the user left out from the run, and refuse another smoothed model."""
        run, model = self.manifest.settings, self.manifest.model
        stored = self.manifest.arguments.model_dump() | run.model_dump()
        stored |= {"preprocess": model.preprocess, "threshold": model.threshold}
        # Neither may fall back on what the checkpoint was trained under.
        stored |= {"window": run.window and tuple(run.window)}
        stored |= {"noise": run.noise or 0, "per_channel": bool(run.per_channel)}
        fixed_batch = ["batch_size"] if run.precision else []
        served = [name for name, option in OPTIONS.items() if option.served]
        request = filled(request, stored, *served, *fixed_batch)

        transform = parse_transform(request.transform, request.per_channel)
        transform = transform.with_curve(parse_curve(request.curve)) if request.curve else transform
        law = parse_distribution(request.distribution)
        now = vars(request) | {"curve": None} | smoothing_settings(transform, law, request.noise)
        now["window"] = request.window and tuple(request.window)
        # Code counts by its digest, wherever its file lies.
        keys = [f"{k}_code" if stored[f"{k}_code"] else k for k in ("transform", "distribution")]
        keys += ["curve", "per_channel", "noise", "stage", "precision", "window", *fixed_batch]
        if any((now.get(key) or None) != (stored[key] or None) for key in keys):
            raise UsageError(
                f"{self.folder} certified another smoothed model. Leave out the transformation, "
                "its curve, the distribution, the noise, the stage, the precision, its batch size "
                "and the window, which come from the run. Code of your own must be given again, "
                "unchanged."
            )
        return request.with_(transform=transform, distribution=law)

    def check(self, loaded: Model, evaluator: Evaluator, now: Settings) -> None:
        """Refuse a model that is not the certified one."""
        if evaluator.first is None:
            return
        run, model = self.manifest.settings, self.manifest.model
        served = describe_model(
            loaded, evaluator, model.behaviour.shape if model.behaviour else None
        )
        if not (
            same_model(model, served)
            and model.pipeline.items() <= served.pipeline.items()
            and (now.task, now.precision, now.batch_size)
            == (run.task, run.precision, run.batch_size)
            and same_arithmetic(self.manifest, str(evaluator.network.device))
        ):
            raise UsageError(
                f"This is not the model that {self.folder} certified: its weights, code, task, "
                f"precision or preprocessing differ from those of {model.name}. Certify it first."
            )
