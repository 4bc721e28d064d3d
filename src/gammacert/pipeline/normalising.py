"""The last steps before the network: scale, normalise and reorder a batch."""

import torch

from gammacert.pipeline.preprocessing import Preprocess


def auto_gamma(batch: torch.Tensor) -> torch.Tensor:
    """Raise each input to the power that gives its values above 0 a geometric mean of 1/e.

    A gamma multiplies the logs of all values alike, so dividing them by their mean cancels it.
    """
    values = batch.clamp(0, 1)
    lit, axes = values > 0, tuple(range(1, batch.ndim))
    logs = values.where(lit, 1).log_()
    mean = logs.sum(axes, keepdim=True) / lit.sum(axes, keepdim=True).clamp(min=1)
    # The mean is 0 for an input of only black and white, which no power changes.
    return logs.div_(-mean.clamp(max=-1e-30)).exp_().mul_(lit)


class Normaliser:
    """Takes a float32 batch, channels first. A network of still images gets a clip's frames."""

    def __init__(
        self, steps: Preprocess, device: torch.device, memory_format: torch.memory_format
    ) -> None:
        self._steps, self._memory_format = steps, memory_format
        self._mean, self._std = (
            torch.tensor(numbers, device=device).view(-1, 1, 1)
            for numbers in (steps.mean, steps.std)
        )
        self.rows_per_input = steps.frames_averaged
        """How many rows each input becomes, if it is split."""
        self._normalises = any(steps.mean) or set(steps.std) != {1}

    def __call__(self, batch: torch.Tensor) -> torch.Tensor:
        steps = self._steps
        batch = batch.flatten(0, 1) if steps.frames_averaged else batch
        if steps.auto_gamma:
            batch = auto_gamma(batch)
        if steps.standardise:
            batch = torch.nn.functional.layer_norm(batch, batch.shape[1:], eps=1e-10)
        # Always a copy, since a model may write into its input.
        batch = batch.clone() if steps.scale == 1 else batch * steps.scale
        if self._normalises:
            batch = batch.sub_(self._mean).div_(self._std)
        if steps.channel_order == "bgr":
            batch = batch.flip(-3)
        if steps.layout == "ncthw":
            return batch.transpose(1, 2).contiguous()
        if steps.layout == "nhwc":
            return batch.permute(0, 2, 3, 1).contiguous()
        if steps.layout == "nl":
            return batch[:, 0]
        four_axes = batch.ndim == 4
        return batch.contiguous(
            memory_format=self._memory_format if four_axes else torch.contiguous_format
        )
