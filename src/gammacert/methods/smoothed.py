"""The claims that all methods about the smoothed model share."""

from gammacert.methods.method import Method, Wording
from gammacert.theory.distributions import Distribution
from gammacert.theory.intervals import Interval

FLOATING_POINT_ONLY = (
    "This certificate is about inputs that stay in floating point, and none covers a lossy "
    "`--store`. Use `audit`, or for a lossless one `--method double-smoothing`."
)


class Certifier(Method):
    """Certifies the smoothed model, for changes in floating point unless it has a `rounding`."""

    distribution: Distribution
    alpha: float

    is_served = True

    def keeps(self, words: Wording) -> str:
        span: Interval | None = getattr(self, "range", None)
        change = words.change(span, getattr(self, "rounding", None), bounded=True)
        smoothed = words.smoothed(self.distribution, getattr(self, "noise", None))
        return f"{smoothed} keeps its answer under every {change}"

    def claim(self, words: Wording) -> str:
        uncovered = "a file that was saved again as integers"
        if hasattr(self, "rounding"):
            uncovered = "other rounding or lossy compression"
        text = (
            f"For each certified input, {self.keeps(words)}. An input gets a wrong certificate "
            f"with probability at most {self.alpha:g}. This is about the model that `predict` "
            f"serves, not the plain model, and does not cover {uncovered}."
        )
        clipping = "Changes that clip are covered." if words.transform.covers_clipping else ""
        sentences = (text, clipping, words.transform.assumption, self.distribution.assumption)
        return " ".join(filter(None, sentences))


class Predictor(Method):
    """Answers with the smoothed model's class, or abstains."""

    distribution: Distribution
    alpha: float

    def claim(self, words: Wording) -> str:
        smoothed = words.smoothed(self.distribution, getattr(self, "noise", None))
        return (
            f"Each prediction is the answer of {smoothed}, applied to {words.place}. An input gets "
            f"another answer with probability at most {self.alpha:g}. Nothing is claimed about "
            "changed inputs."
        )
