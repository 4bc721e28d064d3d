"""A model as training sees it: from inputs to logits, with gradients."""

import math
from dataclasses import replace

import torch

from gammacert.criteria.classify import Classify
from gammacert.criteria.scores import one_threshold
from gammacert.engine.modes import set_mode
from gammacert.models.model import Model
from gammacert.pipeline.normalising import Normaliser
from gammacert.pipeline.pipeline import Pipeline

_TINY = 1e-30


class Classifier:
    def __init__(
        self, model: Model, device: torch.device, memory_format: torch.memory_format
    ) -> None:
        steps = replace(model.preprocess, frames=None, volume=False)
        self.module = model.module.to(device, memory_format=memory_format)  # type: ignore[call-overload]
        self.pipeline, self.device = Pipeline.plain(steps, model.prepare), device
        self._normalised = Normaliser(steps, device, memory_format)
        self._criterion, self._threshold = Classify.of(model), one_threshold(model)

    def __call__(self, inputs: torch.Tensor, bfloat16: bool = False) -> torch.Tensor:
        batch = self._normalised(self.pipeline.finished(inputs))
        with torch.autocast(self.device.type, torch.bfloat16, bfloat16):
            outputs = self.module(batch)
        return as_logits(self._criterion.rows(outputs, len(batch)).float(), self._threshold)

    def evaluated(self, inputs: torch.Tensor, bfloat16: bool = False) -> torch.Tensor:
        """Return the logits as a verb would get them. The module is left in eval mode."""
        set_mode(self.module, training=False)
        with torch.no_grad():
            return self(inputs, bfloat16)


def as_logits(scores: torch.Tensor, threshold: float | None) -> torch.Tensor:
    """Return logits that name the same classes as the scores, which may be probabilities.

    That is decided for each batch, on the device: some networks end in softmax in eval mode only.

    >>> as_logits(torch.tensor([[0.2, 0.8]]), None).softmax(1)
    tensor([[0.2000, 0.8000]])
    >>> as_logits(torch.tensor([[3.0]]), threshold=1)
    tensor([[0., 2.]])
    """
    are_shares, logs = ((scores >= 0) & (scores <= 1)).all(), scores.clamp(min=_TINY).log()
    if threshold is None:
        return torch.where(are_shares & ((scores.sum(1) - 1).abs() < 0.02).all(), logs, scores)
    lead = scores - threshold
    if 0 < threshold < 1:
        odds = logs - (1 - scores).clamp(min=_TINY).log()
        lead = torch.where(are_shares, odds - math.log(threshold / (1 - threshold)), lead)
    return torch.nn.functional.pad(lead, (1, 0))
