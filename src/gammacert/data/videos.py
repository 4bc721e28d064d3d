"""Video files. Only the frames that the model uses are kept."""

from collections.abc import Callable, Iterator
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

from gammacert.data.pictures import check_size
from gammacert.data.signals import DecodeOptions, Image
from gammacert.errors import UnreadableError
from gammacert.extras import require

# Other formats, such as playlists, can make FFmpeg open further files and addresses.
_FORMATS = {"format_whitelist": "mov,matroska,avi"}


def read_video(file: IO[bytes], options: DecodeOptions) -> Image:
    """Read upright 8-bit RGB. Headers often lack the number of frames, so packets are counted."""
    av = require("av", "video")
    with av.open(file, "r", container_options=_FORMATS) as container:
        for stream in container.streams.video[:1]:
            _check_size(stream.codec_context, options)
        packets = container.demux(video=0) if container.streams.video else ()
        total = sum(packet.size > 0 and not packet.is_discard for packet in packets)
    # A packet need not hold exactly one frame, so a wrong count is corrected once.
    for _ in range(2):
        if not total:
            raise UnreadableError("The video has no frames. Leave it out.")
        file.seek(0)
        places, expected, total = options.frame_places(total), total, 0
        kept: dict[int, Any] = {}
        with av.open(file, "r", container_options=_FORMATS) as container:
            rate = container.streams.video[0].average_rate
            for total, frame in enumerate(container.decode(video=0), 1):
                _check_size(frame, options)
                if total - 1 in places:
                    kept[total - 1] = _upright(frame)
        if total == expected:
            break
    pixels = np.stack([kept[place] for place in places])
    return Image(pixels, 255, picture=True, frame_rate=float(rate) if rate else None)


def _check_size(picture: Any, options: DecodeOptions) -> None:
    """The header gives a size before anything is decoded, but each frame may have its own."""
    check_size(picture.width, picture.height * options.frames)
    options.check_values(picture.width, picture.height, options.frames, 3)


def all_frames(open_file: Callable[[], IO[bytes]]) -> Iterator[NDArray[np.uint8]]:
    """Give every frame of a file that `read_video` has accepted, one at a time."""
    av = require("av", "video")
    with open_file() as file, av.open(file, "r", container_options=_FORMATS) as container:
        yield from map(_upright, container.decode(video=0))


def _upright(frame: Any) -> NDArray[np.uint8]:
    """Turn and mirror a frame by its display matrix, which shows (x, y) at (ax + cy, bx + dy)."""
    pixels, matrix = frame.to_ndarray(format="rgb24"), frame.side_data.get("DISPLAYMATRIX")
    if matrix is None:
        return pixels
    a, b, _, c, d = np.frombuffer(bytes(matrix), np.int32)[:5].tolist()
    across, down = a, d
    if abs(b) > abs(a):
        pixels, across, down = pixels.swapaxes(0, 1), c, b
    return pixels[:: -1 if down < 0 else 1, :: -1 if across < 0 else 1]
