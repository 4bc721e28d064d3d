"""The smoothing, as a step of training."""

import math
from typing import Any

import torch

from gammacert.data.signals import Signal
from gammacert.engine.devices import upload
from gammacert.errors import InputError, UsageError
from gammacert.keywords import public
from gammacert.options import Request
from gammacert.pipeline.media.medium import Medium
from gammacert.pipeline.media.registry import IMAGES, SOUNDS
from gammacert.pipeline.sources.windowed import is_windowed, scales_signal
from gammacert.pipeline.transforms.registry import parse_transform
from gammacert.runs.smoothing import check_noise, smoothing_settings
from gammacert.theory.axes import FACTOR
from gammacert.theory.custom_distribution import parse_distribution
from gammacert.theory.distributions import factors_at
from gammacert.theory.intervals import Interval
from gammacert.theory.tone_curves import parse_curve


class Augmentation:
    """Call it on (N, C, H, W) or (C, H, W) floats in [0, 1], before any normalisation.

    With `sound`, call it on (N, channels, samples) or (channels, samples) in [-1, 1]. Each input
    gets its own factor and its own noise, from torch's random generator, which a `DataLoader`
    seeds apart for each worker.

    Args:
        transform: The transformation, as for `certify`.
        distribution: The distribution of the smoothing factor beta, as for `certify`, and with
            the same default for each transformation.
        noise: The standard deviation of Gaussian noise, added after the transformation.
        range: The attacks to train for. Under an attack s the smoothed model sees s times beta,
            so each factor is that product, for an s that is log-uniform in the range.
        per_channel: Whether each channel gets a factor of its own.
        curve: The tone curve of `exposure`, as for `certify`.
        sound: Whether the inputs are sounds.

    Raises:
        UsageError: For an unknown name or a value out of range.

    >>> Augmentation("gamma", range=(0.5, 2))(torch.rand(8, 3, 32, 32)).shape
    torch.Size([8, 3, 32, 32])
    """

    @public
    def __init__(
        self,
        transform: Any = "gamma",
        distribution: Any = None,
        *,
        noise: float | None = None,
        range: tuple[float | str, float | str] | None = None,
        per_channel: bool = False,
        curve: str = "camera",
        sound: bool = False,
    ) -> None:
        self.transform = parse_transform(transform, per_channel).with_curve(parse_curve(curve))
        if not self.transform.axis.is_factor:
            raise UsageError(
                f"{self.transform.name} is not a change by a factor, so it cannot be smoothed. "
                "Train for it with `--vary`."
            )
        medium = SOUNDS if sound else IMAGES
        medium.check_transform(self.transform)
        self.distribution = parse_distribution(
            distribution or medium.default_distribution(self.transform)
        )
        if self.transform.draws_noise or self.transform.changes_length:
            self.transform.for_smoothing(self.distribution)  # It refuses, and says why.
        self.noise, self.range = check_noise(noise), Interval.around_one(*(range or (1, 1)))
        self._axes, self._least = medium.axes + 1, medium.lowest

    def factors(self, count: int) -> torch.Tensor:
        ranks, places = torch.rand(2, count, dtype=torch.float64).clamp(min=2.0**-54).numpy()
        lower, upper = map(math.log, self.range)
        logs = self.distribution.quantile(ranks) + lower + places * (upper - lower)
        # Float32 must not turn a factor into 0 or infinity.
        return torch.from_numpy(factors_at(logs.clip(-80, 80)))

    def __call__(self, inputs: torch.Tensor) -> torch.Tensor:
        if inputs.ndim == self._axes - 1:
            return self(inputs[None])[0]
        if inputs.ndim != self._axes or not inputs.is_floating_point():
            raise ValueError(
                f"Give a batch of floats with {self._axes} axes, not {inputs.dtype} {inputs.shape}."
            )
        # On a GPU the check would stall every step; a negative value ends in a NaN loss there.
        if (
            inputs.is_cpu
            and inputs.numel()
            and not self._least <= inputs.min() <= inputs.max() <= 1
        ):
            raise ValueError(
                f"Values must be in [{self._least}, 1]. Augment first, and normalise afterwards."
            )
        each = inputs.shape[1] if self.transform.per_channel else self.transform.dimensions
        factors = upload(self.factors(len(inputs) * each).numpy(), inputs.device).view(-1, each)
        changed = self.transform.augment(inputs, factors).clamp(self._least, 1)
        return changed if self.noise is None else changed + self.noise * torch.randn_like(changed)

    @classmethod
    def for_training(cls, request: Request, medium: Medium[Any]) -> "Augmentation":
        found = cls(
            request.transform or medium.default_transform,
            request.distribution,
            noise=request.noise,
            range=request.range,
            per_channel=bool(request.per_channel),
            curve=request.curve or "camera",
            sound=medium is SOUNDS,
        )
        if request.transform is None and request.range:
            found.transform.check_as_default(FACTOR.span("", found.range))
        return found

    def keep(self, signal: Signal) -> None:
        """Accept an input for training, unless the verbs would change it in another way."""
        if is_windowed(signal) and scales_signal(self.transform):
            raise InputError(
                "It has a window, and training for a smoothing cannot apply gain or exposure "
                "before that. Train with `--vary gain=LO:HI`."
            )

    def settings(self) -> dict[str, Any]:
        """Return the smoothing for a checkpoint. A change that is always stored has none."""
        if self.transform.always_stored:
            return {}
        smoothed = self.transform.for_smoothing(self.distribution)
        return smoothing_settings(smoothed, self.distribution, self.noise)
