"""Epochs of training. Each depends only on the seed, its number and the state before it."""

import math
from collections.abc import Callable
from dataclasses import dataclass, fields
from typing import Any

import numpy as np
import torch

from gammacert.engine import devices
from gammacert.engine.jobs import random_stream
from gammacert.engine.modes import set_mode
from gammacert.errors import DivergedError
from gammacert.models.weights import Tensors
from gammacert.options import Request
from gammacert.training.augmentation import Augmentation
from gammacert.training.changes import Changes
from gammacert.training.classifier import Classifier
from gammacert.training.consistency import consistency_loss
from gammacert.training.distillation import distillation_loss
from gammacert.training.examples import Examples, Rows
from gammacert.training.media import practice_for


@dataclass(frozen=True)
class Recipe:
    """The settings of one training, with defaults filled in. A checkpoint resumes under these."""

    epochs: int
    learning_rate: float
    batch_size: int
    consistency: float
    validation: float
    flip: bool
    bfloat16: bool
    seed: int

    @classmethod
    def of(
        cls, request: Request, network: torch.nn.Module, has_teacher: bool, inputs: int
    ) -> "Recipe":
        from_scratch, when_tuning = (1e-3, 2e-4) if suits_adam(network) else (0.1, 0.04)
        epochs, rate = (60, from_scratch) if request.start is None else (10, when_tuning)
        batch_size = 128
        if has_teacher:
            # Adam moves every parameter by about the rate, so this gives any network equal steps.
            parameters = sum(tensor.numel() for tensor in network.parameters())
            rate, batch_size = min(0.5 / math.sqrt(parameters), 1e-3), 64
            epochs = min(math.ceil(150_000 / inputs), 10)
        chosen: dict[str, Any] = {
            "epochs": request.epochs or epochs,
            "learning_rate": request.learning_rate or rate,
            "batch_size": request.batch_size or batch_size,
            "consistency": request.consistency or 0.0,
        }
        return cls(**{one.name: vars(request)[one.name] for one in fields(cls)} | chosen)


def suits_adam(network: torch.nn.Module) -> bool:
    """SGD needs batch normalisation throughout for one learning rate to suit any network."""
    kinds = {type(part).__name__ for part in network.modules()}
    has_batch_norm = any("BatchNorm" in kind for kind in kinds)
    has_layer_norm = any("LayerNorm" in kind for kind in kinds)
    return hasattr(network, "pretrained_cfg") or has_layer_norm or not has_batch_norm


@dataclass(frozen=True)
class Epoch:
    """The accuracies are on the validation split, and None without one."""

    loss: float
    plain_accuracy: float | None
    augmented_accuracy: float | None

    def __str__(self) -> str:
        if self.plain_accuracy is None:
            return f"loss {self.loss:.3f}"
        return (
            f"loss {self.loss:.3f}, validation accuracy {self.plain_accuracy:.1%} plain and "
            f"{self.augmented_accuracy:.1%} augmented"
        )


def seed_generators(seed: int, device: torch.device) -> None:
    """Seed the host's generator and this device's. `torch.manual_seed` would seed every GPU's."""
    torch.default_generator.manual_seed(seed)
    if device.type == "cuda":
        # A negative index keeps the current GPU.
        with torch.cuda.device(-1 if device.index is None else device.index):
            torch.cuda.manual_seed(seed)
    elif device.type == "mps":
        torch.mps.manual_seed(seed)


class Trainer:
    def __init__(
        self,
        classifier: Classifier,
        examples: Examples,
        changes: Changes | Augmentation,
        recipe: Recipe,
        teacher: Classifier | None = None,
    ) -> None:
        """With a `teacher`, the network learns its outputs, and not the labels."""
        self._teacher = teacher
        self._classifier, self._changes, self.recipe = classifier, changes, recipe
        self._module, self._device = classifier.module, classifier.device
        self._examples = examples.kept_on(self._device)
        rows = random_stream(recipe.seed, "split").permutation(len(examples.labels))
        held = min(math.ceil(recipe.validation * len(rows)), len(rows) - 2)
        self.held, self._rows = rows[:held], rows[held:]
        # Equal batches, so that batch normalisation never meets a last one of a single image.
        self.steps = max(1, len(self._rows) // recipe.batch_size)
        parameters = self._module.parameters()
        self._optimiser = (
            torch.optim.AdamW(parameters, weight_decay=0.05)
            if teacher or suits_adam(self._module)
            else torch.optim.SGD(parameters, momentum=0.9, weight_decay=5e-4, nesterov=True)
        )

    def run_epoch(self, number: int, on_step: Callable[[], None]) -> Epoch:
        seed = random_stream(self.recipe.seed, f"epoch {number}").integers(2**62)
        seed_generators(int(seed), self._device)
        # In eval mode a pupil starts as its teacher, and batch norm keeps its statistics.
        set_mode(self._module, training=self._teacher is None)
        for part in self._module.modules():
            # cuDNN has gradients for these in training mode only.
            part.training |= isinstance(part, torch.nn.RNNBase)
        total = torch.zeros((), device=self._device)
        shuffled = self._rows[torch.randperm(len(self._rows)).numpy()]
        for step, rows in enumerate(np.array_split(shuffled, self.steps)):
            done = (number + (step + 0.5) / self.steps) / self.recipe.epochs
            # A short warm-up, then a straight line to 0.
            rate = self.recipe.learning_rate * min(done / 0.05, (1 - done) / 0.95)
            self._optimiser.param_groups[0]["lr"] = rate
            loss = self._loss(rows)
            self._optimiser.zero_grad()
            loss.backward()
            torch.nn.utils.clip_grad_norm_(self._module.parameters(), 5.0)
            self._optimiser.step()
            total += loss.detach()
            on_step()
            # Reading the loss would wait for an accelerator, so there the epoch's end must do.
            if not devices.is_accelerator(self._device) and not total.isfinite():
                break
        if not all(
            tensor.isfinite().all() for tensor in (total, *self._module.state_dict().values())
        ):
            raise DivergedError(f"The loss turned NaN or infinite in epoch {number + 1}.")
        return Epoch(float(total) / self.steps, self.accuracy(), self.accuracy(changed=True))

    def _loss(self, rows: Rows) -> torch.Tensor:
        inputs, labels = self._examples.batch(rows, self._device)
        recipe, jitter = self.recipe, practice_for(self._classifier.pipeline.medium).jitter
        if isinstance(self._changes, Changes):
            # Joined along the channels, an input and its changed copy are moved alike.
            pairs = torch.cat([inputs, self._changed(rows, inputs)], 1)
            copies = torch.cat(jitter(pairs, recipe.flip).chunk(2, 1))
        else:
            draws = 2 if recipe.consistency else 1
            copies = self._changes(torch.cat([jitter(inputs, recipe.flip)] * draws))
        logits = self._classifier(copies, recipe.bfloat16)
        if self._teacher is not None:
            taught = self._teacher.evaluated(copies[: len(rows)], recipe.bfloat16)
            return distillation_loss(logits[: len(rows)], logits[len(rows) :], taught)
        if recipe.consistency:
            return consistency_loss(logits.chunk(2), labels, recipe.consistency)
        return torch.nn.functional.cross_entropy(logits, labels.repeat(len(logits) // len(labels)))

    def _changed(self, rows: Rows, inputs: torch.Tensor) -> torch.Tensor:
        if isinstance(self._changes, Changes):
            return self._changes.batch(rows, self._device).view(inputs.shape)
        return self._changes(inputs)

    def accuracy(self, changed: bool = False) -> float | None:
        """Return the accuracy on the held-out inputs, if there are any."""
        if not len(self.held):
            return None
        right = torch.zeros((), dtype=torch.int64, device=self._device)
        size = self.recipe.batch_size
        for rows in np.split(self.held, range(size, len(self.held), size)):
            inputs, labels = self._examples.batch(rows, self._device)
            logits = self._classifier.evaluated(self._changed(rows, inputs) if changed else inputs)
            right += (logits.argmax(1) == labels).sum()
        return int(right) / len(self.held)

    def optimiser_state(self) -> Tensors:
        state = self._optimiser.state_dict()["state"]
        return {
            f"{place}.{name}": tensor for place in state for name, tensor in state[place].items()
        }

    def restore(self, weights: Tensors, optimiser: Tensors) -> None:
        self._module.load_state_dict(weights)
        whole = self._optimiser.state_dict()
        for key, tensor in optimiser.items():
            place, _, name = key.partition(".")
            whole["state"].setdefault(int(place), {})[name] = tensor
        self._optimiser.load_state_dict(whole)
