"""Certified accuracy, passes and speed of `certify`."""

import math
import statistics
import time

import numpy as np
import torch

import gammacert

from measuring import AUGMENTED, PLAIN, TEST, command, main, mean_passes, rate

WIDE = (0.154, 2.44)


def accuracy(folder):
    for model, span in ((AUGMENTED, WIDE), (PLAIN, (0.5, 2))):
        results = gammacert.certify(folder / model, folder / TEST, range=span, limit=500)
        print(f"{model} {span}: {results.accuracy():.3f} in {mean_passes(results):.1f} passes")


def widest(folder):
    results = gammacert.certify(folder / AUGMENTED, folder / TEST, passes=256, limit=500)
    widths = [math.log(r.upper / r.lower) if r.right and r.interval else 0 for r in results]
    print(
        f"widest: mean log width {statistics.mean(widths):.2f} in {mean_passes(results):.1f} "
        f"passes; certified at 1: {results.accuracy((1, 1)):.3f}"
    )
    integrated = gammacert.scan(
        folder / AUGMENTED, folder / TEST, range=(1, 1), smoothed=True, passes=200, limit=500
    )
    print(f"smoothed accuracy by integration: {integrated.accuracy():.3f}")


def imagenet(folder):
    data = folder / "imagenet-sample" / "labels.csv"
    results = gammacert.certify("timm:resnet50.a1_in1k", data, range=(0.1, 2.68))
    print(results)


def eager_rate(folder, batches=8):
    """A loop like the published scripts': NCHW, batches of 1,000, a power for every pixel."""
    model = gammacert.load_model(folder / AUGMENTED)
    network, steps = model.forward.eval(), model.preprocess
    mean, std = (torch.tensor(numbers).view(3, 1, 1) for numbers in (steps.mean, steps.std))
    image = torch.tensor(np.load(folder / TEST)["x"][0]).permute(2, 0, 1).contiguous() / 255
    times = []
    with torch.no_grad():
        for _ in range(batches + 1):
            factors = (torch.empty(1000, 1, 1, 1).exponential_() / math.log(2)).sqrt()
            batch = image.repeat(1000, 1, 1, 1) ** factors
            network((batch - mean) / std).argmax(1).bincount()
            times.append(time.perf_counter())
    return 1000 * batches / (times[-1] - times[0])


def speed(folder):
    """Both methods get the same number of passes, so that start-up weighs the same on each."""
    inputs = ("certify", folder / AUGMENTED, folder / TEST)
    rates = {"eager": [], "count": [], "map": []}
    for _ in range(3):
        summary, seconds = command(*inputs, "--range", *WIDE, "--limit", 1000)
        rates["map"].append(summary["passes"] / seconds)
        rates["count"].append(
            rate(*inputs, "--method", "count", "--limit", round(summary["passes"] / 1101))
        )
        rates["eager"].append(eager_rate(folder))
    for name, measured in rates.items():
        print(f"{name}: {[round(one) for one in measured]} passes a second")
    eager, count, mapped = map(statistics.median, rates.values())
    print(f"medians: count / eager {count / eager:.2f}, map / count {mapped / count:.2f}")


if __name__ == "__main__":
    main(__doc__, accuracy, widest, imagenet, speed)
