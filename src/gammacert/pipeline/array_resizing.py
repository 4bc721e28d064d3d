"""OpenCV's resizes, and the letterbox. They have no `Geometry`, so they always run on the host."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from gammacert.opencv import opencv
from gammacert.pipeline.resizing import Resize, Size, as_pictures, centre_box, resized_size
from gammacert.pipeline.transforms.rescale import RESAMPLERS

_FILTERS = ("nearest", "nearest-exact", "linear", "linear-exact", "cubic", "area", "lanczos4")
OPENCV_RESAMPLERS = {
    f"opencv-{name}": f"INTER_{name.upper().replace('-', '_')}" for name in _FILTERS
}
USUAL_FILL = 114
"""The grey of YOLO's borders, in levels of 255."""
_Pixels = NDArray[Any]


def opencv_resize_and_crop(size: int | Size, crop: Size | None, resampler: str) -> Resize:
    """Resize with OpenCV, to the same sides and with the same crop as `resize_and_crop`."""

    def on_array(pixels: _Pixels) -> _Pixels:
        sides = resized_size(pixels.shape[:2], size)
        return _cut(_resized(pixels, sides, resampler), centre_box(sides, crop), 0)

    text = f"{resampler} resize to {size}" + (f", centre crop to {crop}" if crop else "")
    settings = {"size": size, "resampler": resampler} | ({"crop": crop} if crop else {})
    return Resize.of_arrays(on_array, text, settings)


def letterbox(size: Size, resampler: str, fill: int) -> Resize:
    """Fit an image into the middle of `size`, with its aspect ratio kept and borders of `fill`."""

    def on_array(pixels: _Pixels) -> _Pixels:
        scale = min(size[0] / pixels.shape[0], size[1] / pixels.shape[1])
        height, width = (max(round(side * scale), 1) for side in pixels.shape[:2])
        top, left = (size[0] - height) // 2, (size[1] - width) // 2
        box = -left, -top, size[1] - left, size[0] - top
        return _cut(_resized(pixels, (height, width), resampler), box, fill)

    text = f"{resampler} letterbox to {size} with borders of {fill}"
    settings = {"size": size, "resampler": resampler, "letterbox": True, "fill": fill}
    return Resize.of_arrays(on_array, text, settings)


def _resized(pixels: _Pixels, size: Size, resampler: str) -> _Pixels:
    if resampler in RESAMPLERS:
        pictures = (one.resize(size[::-1], RESAMPLERS[resampler]) for one in as_pictures(pixels))
        return np.dstack([np.asarray(one) for one in pictures])
    cv2 = opencv()
    flag = getattr(cv2, OPENCV_RESAMPLERS[resampler])
    try:
        return np.atleast_3d(cv2.resize(pixels, size[::-1], interpolation=flag))
    except cv2.error as error:
        if error.code == cv2.Error.StsNoMem:
            raise MemoryError(error.err) from error
        raise ValueError(f"OpenCV says: {error.err}") from error


def _cut(pixels: _Pixels, box: tuple[int, int, int, int], fill: int) -> _Pixels:
    """Return the part between a left, top, right and bottom, which holds `fill` outside."""
    left, top, right, bottom = box
    inside = pixels[max(top, 0) : bottom, max(left, 0) : right]
    shape = bottom - top, right - left, pixels.shape[2]
    if inside.shape == shape:
        return inside
    whole = np.full(shape, fill if pixels.dtype == np.uint8 else fill / 255, pixels.dtype)
    whole[max(-top, 0) :, max(-left, 0) :][: inside.shape[0], : inside.shape[1]] = inside
    return whole
