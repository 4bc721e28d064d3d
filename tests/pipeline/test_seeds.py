"""Every kind of source honours the seed and the quality of each pass."""

from dataclasses import dataclass, replace

import nibabel
import numpy as np
import pytest

from gammacert.data.files import read_file
from gammacert.data.signals import DecodeOptions, Image, Sound, Volume
from gammacert.pipeline.codecs.registry import parse_storage
from gammacert.pipeline.media.registry import medium_of
from gammacert.pipeline.pipeline import Pipeline
from gammacert.pipeline.queries import Query
from gammacert.pipeline.transforms.chain import Chain
from gammacert.pipeline.transforms.registry import parse_transform
from gammacert.pipeline.transforms.transform import Transform

from samples import noise, tone

GREY = np.full((3, 16, 16, 3), 128, np.uint8)


@dataclass(frozen=True)
class Grain(Transform):
    name, draws_noise, suits_sound = "grain", True, True

    def apply(self, values, factors):
        return values + (factors - 1) * self.rng.standard_normal(values.shape)


def opened(signal, transform, store="lossless"):
    steps = medium_of(signal).preprocess
    return Pipeline(steps, transform, rounding="nearest", storage=parse_storage(store)).open(signal)


def check_noise(copies, has_planes):
    first, again, other = copies
    assert np.array_equal(first, again) and not np.array_equal(first, other)
    assert not has_planes or len({plane.tobytes() for plane in first}) == len(first) == 3


@pytest.mark.parametrize(
    "signal", [Image(GREY[0], 255), Image(GREY, 255), Volume(GREY, 255), Sound(tone(0.3).T, 8000)]
)
def test_a_seed_repeats_its_noise_and_each_plane_gets_its_own(signal):
    copies = opened(signal, Grain()).prepared(Query(np.full(3, 1.1), seeds=[7, 7, 8]), 0, 3)
    check_noise(copies, len(signal.shape) == 4)


def test_each_frame_of_a_video_file_gets_its_own_noise():
    video = Image(GREY[:2], 255, all_frames=lambda: iter(GREY))
    source, query = opened(video, Grain(), "h264:20"), Query(np.full(3, 1.1), seeds=[7, 7, 8])
    check_noise([list(source.changed(query, row).all_frames()) for row in range(3)], True)


@pytest.mark.parametrize("kind", [np.int16, np.float32])
def test_noise_after_a_window_differs_between_slices(kind, tmp_path):
    nibabel.save(nibabel.Nifti1Image(np.full((8, 8, 3), 40, kind), np.eye(4)), tmp_path / "a.nii")
    volume = read_file(tmp_path / "a.nii", DecodeOptions(window=(40, 400)))
    source = opened(volume, Chain((parse_transform("gain"), Grain())))
    assert source.info.before_window
    check_noise(source.prepared(Query(np.full((3, 2), 1.1), seeds=[7, 7, 8]), 0, 3), True)


PHOTO = Image(noise(16, 16, 3), 255)
CLIP = Image(noise(8, 16, 16, 3), 255)


@pytest.mark.parametrize(
    ("signal", "store"),
    [
        (PHOTO, "jpeg"),
        (Image(noise(16, 16, 1), 255), "jpeg"),
        (PHOTO, "webp"),
        (CLIP, "h264"),
        (replace(CLIP, all_frames=lambda: iter(CLIP.pixels)), "h264"),
        (Sound(tone(0.3).T, 8000), "mp3"),
        (Sound(tone(0.3).T, 8000), "opus"),
    ],
)
@pytest.mark.parametrize("transform", [parse_transform("gain"), Grain()])
def test_each_pass_is_stored_at_its_own_quality(signal, store, transform):
    query = Query(np.full(2, 1.05), qualities=np.array([10.0, 40.0]), seeds=[1, 1])
    copies = opened(signal, transform, f"{store}:10:40").prepared(query, 0, 2)
    for copy, quality in zip(copies, (10, 40), strict=True):
        fixed = opened(signal, transform, f"{store}:{quality}")
        assert np.array_equal(copy, fixed.prepared(replace(query, qualities=None), 0, 1)[0])
    assert not np.array_equal(*copies)
