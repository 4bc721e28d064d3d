"""Models whose smoothed answer is known exactly, from SciPy's distributions and not from ours."""

import json
import math
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from scipy import stats

from gammacert.criteria.criterion import Answer
from gammacert.pipeline.queries import InputInfo

REFERENCE = json.loads((Path(__file__).parent / "reference.json").read_text())
_CENTRE = -math.log(math.log(2))

# Each distribution's name, and the law of ln(beta).
LAWS = {
    "rayleigh": stats.gumbel_l(_CENTRE / 2, 1 / 2),
    "rayleigh:mean=1": stats.gumbel_l(math.log(2 / math.sqrt(math.pi)), 1 / 2),
    "inverse-rayleigh": stats.gumbel_r(-_CENTRE / 2, 1 / 2),
    "weibull:shape=3": stats.gumbel_l(_CENTRE / 3, 1 / 3),
    "frechet:shape=1.5": stats.gumbel_r(-_CENTRE / 1.5, 1 / 1.5),
    "log-normal:sigma=0.5": stats.norm(0, 0.5),
    "log-laplace:scale=0.4,median=1.2": stats.laplace(math.log(1.2), 0.4),
    "log-uniform:radius=1": stats.uniform(-1, 2),
}


@dataclass
class LabelMap:
    """The class as a step function of t = ln(factor)."""

    borders: np.ndarray
    classes: np.ndarray

    def __call__(self, query):
        return self.classes[np.searchsorted(self.borders, np.log(query.factors))]

    def probabilities(self, law, shifts):
        """One row for each class, one column for each shift."""
        below = law.cdf(self.borders[:, None] - np.atleast_1d(shifts))
        runs = np.diff(below, axis=0, prepend=0, append=1)
        return np.stack([runs[self.classes == label].sum(0) for label in range(4)])


def label_map(borders, classes=None):
    classes = np.arange(len(borders) + 1) % 2 if classes is None else np.array(classes)
    return LabelMap(np.array(borders, float), classes)


def comb(start, stop, teeth, share):
    """Class 1 on `share(t)` of each of so many equal parts, and class 0 elsewhere."""
    width = (stop - start) / teeth
    starts = start + width * np.arange(teeth)
    ends = starts + width * np.clip(share(starts + width / 2), 0, 1)
    return label_map(np.column_stack([starts, ends]).ravel())


def adversaries(law, span):
    """Label maps on which class 0 only just loses somewhere in `span`."""
    low, high = math.log(span[0]), math.log(span[1])
    middle, start, stop = high / 2, law.ppf(1e-4), law.isf(1e-4)

    def least_visible(level):
        # Misses in this proportion are the likeliest to slip between stratified draws.
        def share(t):
            return 1 - level / np.maximum(law.pdf(t - middle), 1e-300)

        return comb(start + middle, stop + middle, 150, share)

    levels = np.linspace(0.01, 0.6, 120)
    level = max(x for x in levels if least_visible(x).probabilities(law, middle)[1, 0] > 0.5)
    return {
        "step above": label_map([high + law.ppf(0.499)]),
        "step below": label_map([low + law.ppf(0.501)], [1, 0]),
        "both steps": label_map([low + law.ppf(0.501), high + law.ppf(0.499)], [1, 0, 2]),
        "sliver": label_map(middle + law.ppf([0.249, 0.751])),
        "comb": comb(start + low, stop + high, 150, lambda t: 0.502),
        "worst case": least_visible(level),
        "lost plurality": label_map(high + law.ppf([0.36, 0.721, 0.9]), [0, 1, 2, 3]),
    }


def settle(method, model, seed=0, info=None):
    """Run one search to its end. Returns the verdict and the passes that it took."""
    search, passes = method.search(info or InputInfo(), np.random.default_rng(seed)), 0
    try:
        query = next(search)
        while True:
            classes = np.asarray(model(query))
            assert len(classes) == len(query.factors) > 0
            passes += len(classes)
            query = search.send(Answer(classes, np.ones(len(classes)), np.zeros(len(classes))))
    except StopIteration as done:
        return done.value, passes


def wrong_certificates(method, truth, law, trials, model=None, info=None):
    """In how many trials the interval holds a factor at which the prediction is not on top."""
    span = method.range or (1, 1)
    shifts = np.union1d(np.linspace(-8, 8, 1601), np.log([*span, math.sqrt(span[1])]))
    chances = truth.probabilities(law, shifts)
    loses = chances <= np.sort(chances, axis=0)[-2]
    wrong = 0
    for seed in range(trials):
        verdict, _ = settle(method, model or truth, seed, info)
        if verdict.interval is not None:
            lower, upper = np.log(verdict.interval)
            wrong += loses[verdict.prediction, (lower <= shifts) & (shifts <= upper)].any()
    return wrong


def allowed(trials, alpha):
    """More failures than this refute a failure rate of alpha, at the level 0.0001."""
    return stats.binom.isf(1e-4, trials, alpha)


def stored(levels, factor, rounding="nearest", full_scale=255):
    """Gamma as a library computes and stores it."""
    values = (np.asarray(levels) / full_scale) ** factor
    if rounding == "nearest":
        return np.rint(full_scale * values).astype(int)
    return (values * (full_scale + 0.999 * (rounding == "torchvision")) + 1e-10).astype(int)


def exposed(values, factor):
    """Exposure by the constants that the sRGB standard prints."""
    light = np.where(values <= 0.04045, values / 12.92, ((values + 0.055) / 1.055) ** 2.4)
    light = np.minimum(light * factor, 1)
    return np.where(light <= 0.0031308, 12.92 * light, 1.055 * light ** (1 / 2.4) - 0.055)


def exposed_by_camera(values, factor, shoulder=0.125):
    """Exposure under a camera's curve, in the closed form that needs no light."""
    limit = 1 + shoulder
    return np.minimum(limit * factor * values / (limit + (factor - 1) * values), 1)
