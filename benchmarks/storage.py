"""What storing a copy costs, and the memory that a scan of a large volume takes."""

import resource
import tempfile
import time
from pathlib import Path

import nibabel
import numpy as np
import torch

import gammacert
from gammacert.data.loading import load_data
from gammacert.pipeline.codecs.registry import parse_storage
from gammacert.pipeline.pipeline import Pipeline
from gammacert.pipeline.preprocessing import Preprocess
from gammacert.pipeline.queries import Query
from gammacert.pipeline.resizing import resize_and_crop
from gammacert.pipeline.transforms.chain import parse_vary

from measuring import TEST, main


def jpeg(folder):
    """Processor time for a copy under exposure and gamma, from its table to its batch."""
    photos = (one.load() for one in load_data(folder / "imagenet-sample").inputs())
    photo = next(one for one in photos if one.shape == (375, 500, 3))
    small = next(load_data(folder / TEST, limit=1).inputs()).load()
    resnet = Preprocess(resize_and_crop(256, (224, 224), "bilinear"), eight_bit=True)
    vary = parse_vary(["exposure=-1EV:1EV", "gamma=0.8:1.25"]).transform
    query = Query(np.random.default_rng(0).uniform(0.8, 1.25, (64, 2)))
    for image, steps in ((small, Preprocess()), (photo, resnet)):
        pipeline = Pipeline(steps, vary, rounding="nearest", storage=parse_storage("jpeg:75"))
        source, times = pipeline.open(image), []
        for _ in range(5):
            began = time.thread_time()
            source.prepared(query, 0, 64)
            times.append((time.thread_time() - began) / 64)
        print(f"{image.shape}: {1e6 * np.median(times):,.0f} microseconds a copy")


def volume(folder):
    """How far the process's peak memory rises. Run it alone."""

    def model(batch):
        return torch.stack([batch.mean((1, 2, 3)), -batch.mean((1, 2, 3))], 1)

    plane = np.random.default_rng(0).integers(-1000, 1000, (512, 512, 1), dtype=np.int16)
    peaks = []
    with tempfile.TemporaryDirectory() as scratch:
        for slices in (2, 300):
            voxels = np.broadcast_to(plane, (512, 512, slices))
            nibabel.save(nibabel.Nifti1Image(voxels, None), path := Path(scratch, "ct.nii"))
            gammacert.scan(model, path, window=(40, 400), range=(0.9, 1.1), step=0.1)
            peaks.append(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024)
    rise = (peaks[1] - peaks[0]) / 1e6
    print(f"512 x 512 x 300 ({voxels.nbytes / 1e6:.0f} MB as int16): {rise:.0f} MB more")


if __name__ == "__main__":
    main(__doc__, jpeg, volume)
