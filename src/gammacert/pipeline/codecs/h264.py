"""H.264 in an MP4 file, by x264 through PyAV."""

import io
import re
from dataclasses import dataclass
from fractions import Fraction
from typing import Any

import numpy as np

from gammacert.data.signals import Image
from gammacert.errors import UsageError
from gammacert.extras import require
from gammacert.pipeline.codecs.pictures import check_eight_bits
from gammacert.pipeline.storage import Storage
from gammacert.theory.axes import Axis

_USUAL_RATE = 25
# Otherwise the result depends on the number of cores and on their instruction set.
_REPEATABLE = "threads=1:cpu-independent=1"


@dataclass(frozen=True)
class H264(Storage):
    """Its quality is x264's constant rate factor (CRF), of which 0 is the best."""

    lossy, medium, takes_all_frames = True, "video", True
    axis = Axis(None, "whole", least=0, most=51, mild="lower")
    usual_quality = 23

    def __post_init__(self) -> None:
        if "libx264" not in require("av", "video").codecs_available:
            raise UsageError("This build of PyAV has no x264. Install PyAV's wheel from PyPI.")

    @property
    def encoder(self) -> str:
        av, black = require("av", "video"), Image(np.zeros((1, 16, 16, 3), np.uint8), 255)
        build = re.findall(rb"x264 - (core [ \w]*\w)", self.encode(black)[1])[0].decode()
        return f"PyAV {av.__version__} with FFmpeg {av.ffmpeg_version_info} and x264 {build}"

    def describe(self) -> str:
        return (
            f"as H.264 of CRF {self.qualities} with the preset medium and 4:2:0 chroma, or 4:4:4 "
            f"if a side is odd (by {self.encoder}; of a video file all frames are changed and "
            "encoded, of an array only those that the model sees)"
        )

    def check(self, signal: Any) -> None:
        check_eight_bits(signal, "H.264", 16_384)

    def encode(self, signal: Any) -> tuple[str, bytes]:
        av, file, (height, width, _) = require("av", "video"), io.BytesIO(), signal.shape[1:]
        rate = Fraction(signal.frame_rate or _USUAL_RATE).limit_denominator(1001)
        options = {"crf": str(self.quality), "preset": "medium", "x264-params": _REPEATABLE}
        with av.open(file, "w", format="mp4") as container:
            stream = container.add_stream("libx264", rate, options)
            stream.height, stream.width = height, width
            stream.pix_fmt = "yuv444p" if height % 2 or width % 2 else "yuv420p"
            for frame in signal.all_frames() if signal.all_frames else signal.pixels:
                colour = np.ascontiguousarray(np.broadcast_to(frame, (height, width, 3)))
                container.mux(stream.encode(av.VideoFrame.from_ndarray(colour, "rgb24")))
            container.mux(stream.encode())
        return ".mp4", file.getvalue()
