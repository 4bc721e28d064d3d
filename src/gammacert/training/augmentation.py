"""The smoothing, as a step of training."""

import math

import torch

from gammacert.theory.distributions import Distribution, factors_at, parse_distribution
from gammacert.theory.intervals import Interval
from gammacert.transforms.rescale import Rescale
from gammacert.transforms.smoothing import check_noise, parse_transform


class Augmentation:
    """Call it on (N, C, H, W) or (C, H, W) floats in [0, 1], before any normalisation.

    Each image gets its own factor and its own noise, from torch's random generator, which a
    `DataLoader` seeds apart for each worker. Under an attack s the smoothed model sees s times
    beta, so with a `range` each factor is that product, for an s that is log-uniform in it.
    """

    def __init__(
        self,
        transform: str = "gamma",
        distribution: str | Distribution = "rayleigh",
        *,
        noise: float | None = None,
        range: tuple[float, float] | None = None,
    ) -> None:
        self.transform, self.distribution = (
            parse_transform(transform),
            parse_distribution(distribution),
        )
        self.noise, self.range = check_noise(noise), Interval.around_one(*(range or (1, 1)))

    def factors(self, count: int) -> torch.Tensor:
        ranks, places = torch.rand(2, count, dtype=torch.float64).clamp(min=2.0**-54).numpy()
        lower, upper = map(math.log, self.range)
        logs = self.distribution.quantile(ranks) + lower + places * (upper - lower)
        # Float32 must not turn a factor into 0 or infinity.
        return torch.from_numpy(factors_at(logs.clip(-80, 80)))

    def __call__(self, images: torch.Tensor) -> torch.Tensor:
        if images.ndim == 3:
            return self(images[None])[0]
        if images.ndim != 4 or not images.is_floating_point():
            raise ValueError(
                f"Give (N, C, H, W) floats in [0, 1], not {images.dtype} {images.shape}."
            )
        # On a GPU the check would stall every step; a negative value ends in a NaN loss there.
        if images.is_cpu and images.numel() and not 0 <= images.min() <= images.max() <= 1:
            raise ValueError("Pixels must be in [0, 1]. Augment first, and normalise afterwards.")
        factors = self.factors(len(images))
        if isinstance(self.transform, Rescale):
            changed = torch.cat(list(map(self._rescaled, images.split(1), factors.tolist())))
        else:
            changed = self.transform.apply(images, factors.to(images).view(-1, 1, 1, 1))
        return changed if self.noise is None else changed + self.noise * torch.randn_like(changed)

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
