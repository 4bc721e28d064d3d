"""Still images, and clips, which are treated as their frames."""

from dataclasses import replace
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from numpy.typing import NDArray

from gammacert.data.signals import AS_NIFTI, FRAMES, Image, check_unresized
from gammacert.errors import InputError
from gammacert.pipeline.codecs.pictures import PillowCodec
from gammacert.pipeline.media import pixels
from gammacert.pipeline.media.compressed import CompressedSource
from gammacert.pipeline.media.medium import THUMBNAIL_SIDE, Medium
from gammacert.pipeline.media.tables import TableSource
from gammacert.pipeline.media.whole_clips import WholeClipSource
from gammacert.pipeline.preprocessing import Preprocess
from gammacert.pipeline.queries import InputInfo, Noise
from gammacert.pipeline.sources import Source
from gammacert.pipeline.transforms.transform import Pointwise, Transform
from gammacert.theory.quantisation import rounded

if TYPE_CHECKING:
    from gammacert.pipeline.pipeline import Pipeline


class WholeImageSource(Source):
    def __init__(self, image: Image, pipeline: "Pipeline") -> None:
        super().__init__(image, pipeline)
        self.transform = self.transform.fitted(image)

    @cached_property
    def info(self) -> InputInfo:
        own = InputInfo() if self.transform.always_stored else self.transform.info(self._values, 0)
        return replace(own, size=self.signal.shape[-3:-1], floating=not self.signal.integer)


class Images(Medium[Image]):
    name, lowest, axes = "image", 0, 3
    usual_transform, widest_rounding, usual_architecture = "gamma", "nearest", "cifar-resnet20"

    def open(self, signal: Image, pipeline: "Pipeline") -> Source:
        image = pixels.conformed(signal, pipeline.steps_after_stage)
        if not isinstance(pipeline.transform, Pointwise):
            return checked(WholeImageSource(image, pipeline))
        photo = image.shape[-1] == 3 and isinstance(pipeline.storage, PillowCodec)
        return checked((CompressedSource if photo else TableSource)(image, pipeline))

    def check_size(self, signal: Image, steps: Preprocess) -> None:
        if steps.resize is None:
            check_unresized(signal.pixels.size)

    def pinned(self, signal: Image, steps: Preprocess) -> dict[str, Any]:
        return super().pinned(signal, steps) | {"channels": steps.channels or signal.shape[-1]}

    def note_on(self, transform: Transform) -> str:
        return transform.image_note

    def values(self, signal: Image, steps: Preprocess) -> NDArray[Any]:
        repeated = np.broadcast_to(signal.pixels, pixels.full_shape(signal, steps))
        return np.moveaxis(repeated.astype(float) / signal.full_scale, -1, -3)

    def from_values(self, values: NDArray[Any], like: Image, rounding: str | None) -> Image:
        shares = np.moveaxis(values, -3, -1)
        if rounding is None or not like.integer:
            return replace(like, pixels=shares, full_scale=1)
        levels = rounded(shares, like.full_scale, rounding)
        return replace(like, pixels=levels.astype(like.pixels.dtype))

    def prepared(
        self, signal: Image, steps: Preprocess, noise: Noise | None = None
    ) -> NDArray[Any]:
        signal = pixels.conformed(signal, steps)
        values, full_scale = signal.pixels, signal.full_scale
        if noise is not None:
            noisy = noise.rng.standard_normal(pixels.full_shape(signal, steps), np.float32)
            noisy *= noise.std
            values, full_scale = noisy + (values / full_scale).astype(np.float32), 1
        values = pixels.at_model_depth(values, full_scale, steps)
        return pixels.for_network(pixels.resize(values, steps), steps)

    def matched(self, decoded: Any, like: Image, steps: Preprocess) -> Image:
        if decoded.shape[:-1] != like.shape[:-1]:
            raise InputError(
                f"`--store` must keep the shape {like.shape}, not give {decoded.shape}."
            )
        if decoded.shape[-1] == like.shape[-1]:
            return decoded
        if (shape := pixels.full_shape(like, steps))[-1] == 3:
            return replace(decoded, pixels=np.broadcast_to(decoded.pixels, shape))
        # WebP and H.264 give grey back as colour. These are the weights of Pillow's convert("L").
        grey = (decoded.pixels @ np.array([[19595], [38470], [7471]]) + 0x8000) // 0x10000
        return replace(decoded, pixels=grey.astype(decoded.pixels.dtype))

    def resized(self, signal: Image, steps: Preprocess) -> Image:
        if steps.resize is None:
            return signal
        signal = pixels.conformed(signal, steps)
        small = pixels.resize(pixels.at_model_depth(signal.pixels, signal.full_scale, steps), steps)
        if steps.eight_bit:
            return replace(signal, pixels=small, full_scale=255)
        # Some resamplers overshoot, and gamma is not defined below 0.
        return replace(signal, pixels=small.clip(0, 1), full_scale=1)

    def guesses(self, signal: Image, steps: Preprocess, any_layout: bool) -> list[Preprocess]:
        if steps.layout == "ncthw" and not (signal.is_clip or steps.frames or steps.volume):
            raise InputError(
                f"The model takes volumes or clips, and this is an image. {AS_NIFTI}, so save an "
                "array as NIfTI."
            )
        if steps.channels is not None or not (signal.picture or signal.shape[-1] == 3):
            return [steps]
        return [replace(steps, channels=count) for count in (3, 1) if count >= signal.shape[-1]]

    def pattern(self, shape: tuple[int, ...], steps: Preprocess) -> Image:
        shape = shape if steps.resize is None else (*shape[:-3], 96, 128, shape[-1])
        rows, columns, channels = np.ogrid[: shape[-3], : shape[-2], : shape[-1]]
        levels = (100 + rows * 37 + columns * columns // 7 + channels * 50).astype(np.uint8)
        return Image(np.broadcast_to(levels, shape), 255)

    def thumbnail(self, signal: Image) -> Image:
        step = max(1, max(signal.shape[:2]) // (4 * THUMBNAIL_SIDE))
        levels = np.rint(signal.pixels[::step, ::step] / signal.full_scale * 255).astype(np.uint8)
        picture = next(pixels.as_pictures(levels))
        picture.thumbnail((THUMBNAIL_SIDE, THUMBNAIL_SIDE))
        return Image(np.atleast_3d(np.asarray(picture)), 255)

    def miniature(self, signal: Image) -> Image:
        return self.thumbnail(signal)

    def example(self, signal: Image, steps: Preprocess) -> NDArray[Any]:
        image = pixels.conformed(self.resized(signal, steps), steps)
        _check_fits(image.shape[:2], steps)
        levels = np.rint(image.pixels * np.float32(65535 / image.full_scale)).astype(np.uint16)
        return np.broadcast_to(levels, pixels.full_shape(image, steps))

    def jitter(self, batch: torch.Tensor, flip: bool) -> torch.Tensor:
        """A shift of up to an eighth, and with `flip` a mirror image of half of them."""
        (count, _, height, width), device = batch.shape, batch.device

        def places(side: int) -> torch.Tensor:
            shifts = torch.randint(-(side // 8), side // 8 + 1, (count, 1), device=device)
            # Reflected at the edges, since black borders would not respond to gamma.
            return side - 1 - (side - 1 - (torch.arange(side, device=device) + shifts).abs()).abs()

        rows, columns = places(height), places(width)
        mirrored = torch.rand(count, 1, device=device) < 0.5 * flip
        columns = torch.where(mirrored, columns.flip(1), columns)
        rows += torch.arange(count, device=device)[:, None] * height
        flat = batch.permute(0, 2, 3, 1).reshape(count * height * width, -1)
        moved = flat.index_select(0, (rows[..., None] * width + columns[:, None]).flatten())
        return moved.view(count, height, width, -1).permute(0, 3, 1, 2)


class Clips(Images):
    name = "video"

    def open(self, signal: Image, pipeline: "Pipeline") -> Source:
        if not (signal.all_frames and pipeline.storage.takes_all_frames):
            return super().open(replace(signal, all_frames=None), pipeline)
        kind = TableSource if isinstance(pipeline.transform, Pointwise) else WholeImageSource
        clip = pixels.conformed(signal, pipeline.steps_after_stage)
        return checked(WholeClipSource(clip, pipeline, partial(kind, pipeline=pipeline)))

    def resized(self, signal: Image, steps: Preprocess) -> Image:
        small = super().resized(signal, steps)
        if (frames := signal.all_frames) is None or steps.resize is None:
            return small
        return replace(small, all_frames=lambda: (pixels.resize(one, steps) for one in frames()))

    def preprocess(self) -> Preprocess:
        return Preprocess(frames=FRAMES)

    def probe(self, signal: Image, steps: Preprocess) -> Image:
        """Training reads only one frame of a clip, which then stands for all of them."""
        if len(signal.pixels) > 1:
            return signal
        return replace(signal, pixels=signal.pixels.repeat(steps.frames or 1, axis=0))

    def guesses(self, signal: Image, steps: Preprocess, any_layout: bool) -> list[Preprocess]:
        layouts = ["nchw", "ntchw"] if any_layout and steps.layout == "nchw" else [steps.layout]
        stills = super().guesses(signal, steps, any_layout)
        frames = steps.frames or FRAMES
        return [replace(one, frames=frames, layout=each) for each in layouts for one in stills]

    def thumbnail(self, signal: Image) -> Image:
        return super().thumbnail(_middle_frame(signal))

    def example(self, signal: Image, steps: Preprocess) -> NDArray[Any]:
        return super().example(_middle_frame(signal), steps)

    def describe_place(self, steps: Preprocess) -> str:
        return f"the {steps.frames} evenly spaced RGB frames that are read from the clip, alike"


def _middle_frame(clip: Image) -> Image:
    return replace(clip, pixels=clip.pixels[len(clip.pixels) // 2])


def checked(source: Source) -> Source:
    """If its copies have the size that the model takes."""
    if source.steps.size is not None and source.pipeline.prepare is None:
        _check_fits(source.shape[-2:], source.steps)
    return source


def _check_fits(size: tuple[int, ...], steps: Preprocess) -> None:
    if steps.size is not None and size != steps.size:
        raise InputError(
            "The model takes {} x {} images, and this one is {} x {}. Give its resizing "
            "with `--preprocess`.".format(*steps.size, *size)
        )
