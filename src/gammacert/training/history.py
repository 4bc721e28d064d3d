"""What a checkpoint records of its training, so that the same call resumes it."""

import json
from dataclasses import asdict
from pathlib import Path
from typing import Any

from gammacert.errors import UsageError
from gammacert.models.checkpoint import checkpoint_bytes
from gammacert.models.model import Model
from gammacert.models.weights import read_metadata, read_safetensors
from gammacert.pipeline.transforms.light import stored_curve
from gammacert.runs.migration import steps_in
from gammacert.runs.store import write_whole
from gammacert.training.loop import Epoch, Trainer


class History:
    """The settings and the epochs of the training at `path`. Both are empty for a new one."""

    def __init__(self, path: Path) -> None:
        self.path, self.settings, self.epochs = path, dict[str, Any](), list[Epoch]()
        self.changes = dict[str, Any]()
        """The settings of the changes that it trains under."""
        self._is_new = not path.exists()
        if self._is_new:
            return
        try:
            stored = json.loads(read_metadata(path)["training"])
            self.settings = dict(stored["settings"])
            if isinstance(changes := self.settings.get("augmentation"), dict):
                self.changes = self.settings["augmentation"] = changes | stored_curve(changes)
            self.epochs = [Epoch(**epoch) for epoch in stored["epochs"]]
            if isinstance(words := self.settings.get("preprocessing"), str):
                self.settings["preprocessing"] = steps_in(words)  # Up to version 0.2.0.
        except (KeyError, TypeError, ValueError):
            raise UsageError(
                f"{path} exists, and gammacert did not train it. Use another `--out`."
            ) from None

    def resume(self, settings: dict[str, Any], trainer: Trainer) -> None:
        """Restore the stored state, if there is one. It must have these same settings."""
        if not self._is_new:
            # An earlier version did not record every step of the preprocessing.
            steps = settings["preprocessing"] | self.settings.get("preprocessing", {})
            stored = self.settings | {"preprocessing": steps}
            if changed := [key for key in settings if stored.get(key) != settings[key]]:
                raise UsageError(
                    f"{self.path} exists, and its {', '.join(changed)} differ. It was left as it "
                    "is. Use another `--out`."
                )
            trainer.restore(
                read_safetensors(self.path), read_safetensors(self.path, optimiser=True)
            )
        self.settings = settings

    def save(self, epoch: Epoch, model: Model, trainer: Trainer) -> None:
        """Write the checkpoint after an epoch. Only an unfinished one holds the optimiser."""
        self.epochs.append(epoch)
        stored = {"settings": self.settings, "epochs": list(map(asdict, self.epochs))}
        optimiser = trainer.optimiser_state() if len(self.epochs) < trainer.recipe.epochs else {}
        write_whole(self.path, checkpoint_bytes(model, stored, optimiser))
