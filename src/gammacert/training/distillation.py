"""Teach a trained model to give, on changed inputs, the outputs that it gave on plain ones.

Its labels would teach it little, since it has learnt them by heart, and fitting them again on
changed inputs costs plain accuracy. Its own outputs also say how it generalises.
"""

import copy

import numpy as np
import torch

from gammacert.training.classifier import Classifier
from gammacert.training.examples import Examples

_TEMPERATURE, _CHANGED_WEIGHT = 4, 0.3
_PAIR_TEMPERATURE, _PAIR_WEIGHT = 2, 1.2
_TRIED, _AT_ONCE = 512, 32


def teacher_from(start: Classifier, examples: Examples) -> Classifier | None:
    """Return a copy to learn from, unless it errs over half as often as a constant answer does."""
    rows = np.random.default_rng(0).permutation(len(examples.labels))[:_TRIED]
    right = 0
    for part in np.split(rows, range(_AT_ONCE, len(rows), _AT_ONCE)):
        inputs, labels = examples.batch(part, start.device)
        right += int((start.evaluated(inputs).argmax(1) == labels).sum())
    if 2 * (len(rows) - right) > len(rows) - np.bincount(examples.labels[rows]).max():
        return None
    teacher = copy.copy(start)
    teacher.module = copy.deepcopy(start.module)
    return teacher


def distillation_loss(
    plain: torch.Tensor, changed: torch.Tensor, taught: torch.Tensor
) -> torch.Tensor:
    """Add the copies' disagreement to the loss of distilling (Hinton et al., 2015) into both.

    Distillation alone leaves the network relying on detail that the change destroys, as the
    teacher does. The disagreement makes it give that up on plain inputs too.
    """
    on_plain, on_changed = (_divergence(taught, one, _TEMPERATURE) for one in (plain, changed))
    apart = _divergence(plain, changed, _PAIR_TEMPERATURE)
    apart = (apart + _divergence(changed, plain, _PAIR_TEMPERATURE)) / 2
    return torch.lerp(on_plain, on_changed, _CHANGED_WEIGHT) + _PAIR_WEIGHT * apart


def _divergence(target: torch.Tensor, logits: torch.Tensor, temperature: float) -> torch.Tensor:
    """Return KL(target || logits), scaled so that the temperature hardly moves its gradient."""
    wanted, given = ((one / temperature).log_softmax(1) for one in (target, logits))
    return temperature**2 * (wanted.exp() * (wanted - given)).sum(1).mean()
