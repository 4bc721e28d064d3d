"""What a stored certification run fixes about the model that is served."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from gammacert.errors import UsageError
from gammacert.pipeline.transforms.registry import parse_transform
from gammacert.runs.identity import describe_model, same_arithmetic, same_model
from gammacert.runs.manifest import Manifest
from gammacert.runs.options import described
from gammacert.runs.setup import Setup
from gammacert.runs.smoothing import chosen, smoothing_settings
from gammacert.runs.spec import RunSpec
from gammacert.runs.store import read_manifest
from gammacert.theory.custom_distribution import parse_distribution


@dataclass(frozen=True)
class Certified:
    folder: Path
    manifest: Manifest

    @classmethod
    def read(cls, folder: Any) -> "Certified":
        manifest = read_manifest(Path(folder))
        if manifest.command != "certify":
            raise UsageError(f"{folder} is a {manifest.command} run. Give one from `certify`.")
        return cls(Path(folder), manifest)

    def completed(self, spec: RunSpec) -> RunSpec:
        """With what the user left out taken from the run. Refuses another smoothed model."""
        run, model = self.manifest.spec, self.manifest.model
        stored = vars(run) | {"preprocess": model.preprocess, "threshold": model.threshold}
        # Neither may fall back on what the checkpoint was trained under.
        stored |= {"noise": run.noise or 0, "per_channel": bool(run.per_channel)}
        names = [name for name, option in described(RunSpec).items() if option.served]
        names += ["batch_size"] if run.precision else []
        spec = spec.with_(**{name: chosen(stored, name, vars(spec)[name]) for name in names})

        transform, law = (
            parse_transform(spec.transform, spec.per_channel),
            parse_distribution(spec.distribution),
        )
        now = vars(spec) | smoothing_settings(transform, law, spec.noise)
        # Code counts by its digest, wherever its file lies.
        keys = [f"{k}_code" if stored[f"{k}_code"] else k for k in ("transform", "distribution")]
        keys += ["per_channel", "noise", "stage", "precision", "window"]
        keys += ["batch_size"] if run.precision else []
        if any((now[key] or None) != (stored[key] or None) for key in keys):
            raise UsageError(
                f"{self.folder} certified another smoothed model. Leave out the transformation, "
                "the distribution, the noise, the stage, the precision, its batch size and the "
                "window, which come from the run. Code of your own must be given again, unchanged."
            )
        gain_acts = run.gain_acts or "after the window"
        return spec.with_(transform=transform, distribution=law, gain_acts=gain_acts)

    @property
    def pinned(self) -> dict[str, Any]:
        """The channels, layout and frames that the run settled. Some hold them only in words."""
        model = self.manifest.model
        words = model.preprocessing.split(", ")
        if (
            model.pipeline is not None
            or words[0].startswith("sound")
            or not (model.outputs or model.behaviour)
        ):
            return model.pipeline or {}
        frames, tried = (
            re.match(r"(\d+) evenly spaced", words[0]),
            model.behaviour and model.behaviour.shape[-1],
        )
        channels = 3 if "RGB" in words else 1 if "grey" in words else tried
        found = {
            "channels": channels,
            "layout": words[-1].lower(),
            "frames": frames and int(frames[1]),
        }
        return {key: value for key, value in found.items() if value is not None}

    def check(self, setup: Setup) -> None:
        if setup.evaluator.first is None:
            return
        run, model = self.manifest.spec, self.manifest.model
        served = describe_model(
            setup.model, setup.evaluator, shape=model.behaviour.shape if model.behaviour else None
        )
        if not (
            same_model(model, served)
            and self.pinned.items() <= (served.pipeline or {}).items()
            and setup.spec.task == run.task
            and (setup.spec.precision, setup.spec.batch_size) == (run.precision, run.batch_size)
            and same_arithmetic(self.manifest, str(setup.evaluator.network.device))
        ):
            raise UsageError(
                f"This is not the model that {self.folder} certified: its weights, code, task, "
                f"precision or preprocessing differ from those of {model.name}. Certify it first."
            )
