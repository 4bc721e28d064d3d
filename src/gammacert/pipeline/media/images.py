"""Still images, and clips and volumes, which are sequences of planes."""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gammacert.data.signals import AS_NIFTI, FRAMES, Image, Signal, Volume, check_unresized
from gammacert.errors import InputError
from gammacert.pipeline.media import pixels
from gammacert.pipeline.media.medium import Medium
from gammacert.pipeline.preprocessing import Preprocess
from gammacert.pipeline.queries import Noise
from gammacert.pipeline.transforms.transform import Pointwise, Transform
from gammacert.theory.quantisation import rounded


class Images(Medium[Image]):
    name, lowest, axes, preprocess = "image", 0, 3, Preprocess()
    default_transform, widest_rounding = "gamma", "nearest"

    def check_size(self, signal: Image, steps: Preprocess) -> None:
        if steps.resize is None:
            check_unresized(signal.pixels.size)

    def pinned(self, signal: Image, steps: Preprocess) -> dict[str, Any]:
        return super().pinned(signal, steps) | {"channels": steps.channels or signal.shape[-1]}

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

    def matched(self, decoded: Signal, like: Image, steps: Preprocess) -> Image:
        if not isinstance(decoded, Image) or decoded.shape[:-1] != like.shape[:-1]:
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


class Clips(Images):
    name, preprocess = "video", Preprocess(frames=FRAMES)

    def resized(self, signal: Image, steps: Preprocess) -> Image:
        small = super().resized(signal, steps)
        if (frames := signal.all_frames) is None or steps.resize is None:
            return small
        return replace(small, all_frames=lambda: (pixels.resize(one, steps) for one in frames()))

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


class Volumes(Images):
    name, preprocess = "volume", Preprocess(volume=True)

    def check_size(self, signal: Image, steps: Preprocess) -> None:
        super().check_size(pixels.middle_plane(signal), steps)

    def check_transform(self, transform: Transform) -> None:
        super().check_transform(transform)
        if transform.per_channel:
            raise InputError("A volume has one factor. Leave out `--per-channel`.")
        if transform.reads_whole_image and not isinstance(transform, Pointwise):
            raise InputError(
                "Among these changes, contrast cannot take a volume's mean. Use contrast:0.5."
            )

    def pinned(self, signal: Image, steps: Preprocess) -> dict[str, Any]:
        return super().pinned(signal, steps) | {"volume": True}

    def probe(self, signal: Image, steps: Preprocess) -> Image:
        one_slice = replace(signal, pixels=pixels.middle_plane(signal).pixels[None])
        return one_slice if steps.by_slice else signal

    def matched(self, decoded: Signal, like: Image, steps: Preprocess) -> Image:
        found = super().matched(decoded, like, steps)
        return replace(like, pixels=found.pixels, full_scale=found.full_scale)

    def resized(self, signal: Image, steps: Preprocess) -> Image:
        if steps.resize is None:
            return signal
        return pixels.stacked(
            lambda place: Images().resized(pixels.plane(signal, place), steps), signal
        )

    def guesses(self, signal: Image, steps: Preprocess, any_layout: bool) -> list[Preprocess]:
        layouts = ["nchw", "ncthw"] if any_layout and steps.layout == "nchw" else [steps.layout]
        own = steps.channels or signal.shape[-1]
        each = [replace(steps, volume=True, frames=None, layout=one) for one in layouts]
        # A network of photos takes a grey slice as RGB. The channels of a 3-D one are sequences.
        repeats = own == 1 and not steps.channels
        return [
            replace(one, channels=count)
            for one in each
            for count in ((1, 3) if repeats and not one.takes_clips else (own,))
        ]

    def pattern(self, shape: tuple[int, ...], steps: Preprocess) -> Image:
        return Volume(super().pattern(shape, steps).pixels, 255)
