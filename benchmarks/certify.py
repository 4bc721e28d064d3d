"""Certified accuracy, passes and speed of `certify`."""

import math
import statistics

import gammacert

from baselines import eager
from measuring import AUGMENTED, PLAIN, TEST, command, main, mean_passes, rate

WIDE = (0.154, 2.44)


def accuracy(folder):
    for model, span in ((AUGMENTED, WIDE), (PLAIN, (0.5, 2))):
        results = gammacert.certify(folder / model, folder / TEST, range=span, limit=500)
        print(f"{model} {span}: {results.accuracy():.3f} in {mean_passes(results):.1f} passes")
    options = {"range": WIDE, "step": 0.005, "smoothed": True, "passes": 400, "limit": 500}
    truth = gammacert.scan(folder / AUGMENTED, folder / TEST, **options)
    print(f"the truth, by integration: {truth.accuracy():.3f}")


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
        rates["eager"].append(
            eager(gammacert.load_model(folder / AUGMENTED).forward.eval(), (3, 32, 32))
        )
    for name, measured in rates.items():
        print(f"{name}: {[round(one) for one in measured]} passes a second")
    loop, count, mapped = map(statistics.median, rates.values())
    print(f"medians: count / eager {count / loop:.2f}, map / count {mapped / count:.2f}")


if __name__ == "__main__":
    main(__doc__, accuracy, widest, speed)
