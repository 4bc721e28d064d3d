"""The smoothing, as a step of training."""

import math
from typing import Any

import torch

from gammacert.errors import UsageError
from gammacert.theory.distributions import factors_at
from gammacert.theory.intervals import Interval
from gammacert.theory.own_distribution import parse_distribution
from gammacert.transforms.linear import LUMA, Linear
from gammacert.transforms.own import OwnTransform
from gammacert.transforms.rescale import Rescale
from gammacert.transforms.smoothing import check_noise, parse_transform


class Augmentation:
    """Call it on (N, C, H, W) or (C, H, W) floats in [0, 1], before any normalisation.

    With `sound`, call it on (N, channels, samples) or (channels, samples) in [-1, 1]. Each input
    gets its own factor and its own noise, from torch's random generator, which a `DataLoader`
    seeds apart for each worker. Under an attack s the smoothed model sees s times beta, so with a
    `range` each factor is that product, for an s that is log-uniform in it.
    """

    def __init__(
        self,
        transform: Any = "gamma",
        distribution: Any = "rayleigh",
        *,
        noise: float | None = None,
        range: tuple[float | str, float | str] | None = None,
        per_channel: bool = False,
        sound: bool = False,
    ) -> None:
        self.transform = parse_transform(transform, per_channel)
        self.distribution = parse_distribution(distribution)
        self.noise, self.range = check_noise(noise), Interval.around_one(*(range or (1, 1)))
        self._axes, self._least = (3, -1) if sound else (4, 0)
        if sound and self.transform != Linear() and not isinstance(self.transform, OwnTransform):
            raise UsageError("A sound has one factor, its volume. Use the transformation gain.")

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
        changed = self._transformed(inputs)
        return changed if self.noise is None else changed + self.noise * torch.randn_like(changed)

    def _transformed(self, inputs: torch.Tensor) -> torch.Tensor:
        transform, each = self.transform, inputs.shape[1] if self.transform.per_channel else 1
        factors = self.factors(len(inputs) * each)
        if isinstance(transform, Rescale):
            return torch.cat(list(map(self._rescaled, inputs.split(1), factors.tolist())))
        if isinstance(transform, OwnTransform):
            copies = map(transform.apply, inputs.double().numpy(force=True), factors.tolist())
            return torch.stack(list(map(torch.tensor, copies))).clamp(self._least, 1).to(inputs)
        factors = factors.to(inputs).view(len(inputs), each, *[1] * (self._axes - 2))
        if isinstance(transform, Linear) and transform.about:
            means = (inputs.mean((2, 3)) * inputs.new_tensor(LUMA) / 1000).sum(1)
            return transform.around(means.view(-1, 1, 1, 1), inputs, factors)
        return transform.apply(inputs, factors)

    def _rescaled(self, image: torch.Tensor, factor: float) -> torch.Tensor:
        """With torch's nearest match to Pillow's resampler."""
        assert isinstance(self.transform, Rescale)
        modes = {"nearest": "nearest-exact", "bicubic": "bicubic", "lanczos": "bicubic"}
        mode = modes.get(self.transform.resampler, "bilinear")
        small = [max(1, round(side * min(factor, 8))) for side in image.shape[2:]]
        for size in (small, list(image.shape[2:])):
            image = torch.nn.functional.interpolate(image, size, mode=mode, antialias="bi" in mode)
        return image.clamp(0, 1)


def shifted_and_flipped(images: torch.Tensor, flip: bool) -> torch.Tensor:
    """The usual augmentation of small images: a shift of up to an eighth, and a mirror image."""
    count, _, height, width = images.shape

    def places(side: int) -> torch.Tensor:
        moved = torch.arange(side) + torch.randint(-(side // 8), side // 8 + 1, (count, 1))
        # Reflected at the edges, since black borders would not respond to gamma.
        return side - 1 - (side - 1 - moved.abs()).abs()

    rows, columns = places(height), places(width)
    columns = torch.where(torch.rand(count, 1) < 0.5 * flip, columns.flip(1), columns)
    pixels = (torch.arange(count)[:, None, None] * height + rows[..., None]) * width + columns[
        :, None
    ]
    flat = images.permute(0, 2, 3, 1).reshape(count * height * width, -1)
    moved = flat.index_select(0, pixels.flatten().to(images.device))
    return moved.view(count, height, width, -1).permute(0, 3, 1, 2)


def delayed(sounds: torch.Tensor) -> torch.Tensor:
    """Sounds that start later by up to a tenth of their length."""
    count, _, length = sounds.shape
    most = length // 10
    windows = torch.nn.functional.pad(sounds, (most, 0)).unfold(2, length, 1)
    return windows[torch.arange(count), :, torch.randint(most + 1, (count,))]
