"""Everything in which the verbs differ. Other code reads these records, and never a verb's name."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace

from gammacert.methods.method import Builder, Status
from gammacert.methods.registry import METHODS
from gammacert.methods.scan import DEFAULT_SPAN
from gammacert.options import Request
from gammacert.registry import Registry
from gammacert.theory.intervals import Interval

Trained = Mapping[str, object]
"""The smoothing that a checkpoint was trained under."""


@dataclass(frozen=True)
class Verb:
    name: str
    title: str
    statuses: tuple[Status, ...]
    """Those that it gives besides `empty` and `error`. The first says that its claim holds."""
    adjective: str | None
    """What its accuracy is called. None if it says nothing about changed inputs."""
    claim: str
    """Its claim in a sentence or two, as a template. The method writes the exact terms."""
    choose_method: Callable[[Request, Trained], str] | None = None
    """By default it uses the method of its own name."""
    smooths: bool = False
    measures: bool = False
    """Whether it measures a metric over all inputs, where other verbs judge each input."""
    has_intervals: bool = True
    """Whether its records say anything about narrower ranges than the run's."""
    open_range: Interval | None = None
    """The factors that it tries if it is given no range, unless it has no limit."""
    checks_batching: bool = False
    """Whether its claim says if the model ran on one input a call, so that resuming must agree."""
    no_bound: str | None = None
    """Why it gives no bound for the population, if it gives none."""
    no_gate: str | None = None
    """Why no gate may rest on it, if none may."""
    caveat: str = ""
    """What the verdict of a gate must add."""
    estimates_answers: bool = True
    """Whether a smoothed answer in its records may be only a guess."""

    @property
    def methods(self) -> Registry[Builder]:
        return METHODS[self.name]


def _method_of_certify(request: Request, trained: Trained) -> str:
    if request.method is not None:
        return request.method.lower().replace("_", "-")
    if trained.get("noise") and request.noise != 0:
        return "double-smoothing"
    per_channel = trained.get("per_channel") if request.per_channel is None else request.per_channel
    return "count" if per_channel and request.range is None else "map"


_HOLDS = "For each input that passed, "
_RISK = "a false pass has a chance of at most {alpha} for each input."
_SCANNED = (
    " kept its answer at the steps that were tried of {change}. This is evidence, and says nothing "
    "about settings between those steps."
)

SWEEP = Verb(
    "sweep",
    "Sweep",
    ("measured",),
    "Worst",
    "Under {change}, the model's {metric} is {worst} at the worst of the {settings} "
    "settings tried, and {average} on average{bounded}.",
    measures=True,
    has_intervals=False,
)
AUDIT = Verb(
    "audit",
    "Audit",
    ("passed", "refuted"),
    "Audited",
    _HOLDS + "the model as it is keeps its answer at over {kept} of all settings of {change}, with "
    "factors weighed on a log scale. Rarer failures may remain, and " + _RISK,
    has_intervals=False,
    checks_batching=True,
)
PROVE = Verb(
    "prove",
    "Proof",
    ("proved", "refuted", "undecided"),
    "Proved",
    _HOLDS + "the model as it is keeps its answer at every setting of {change}. Every possible "
    "result was tried.",
    checks_batching=True,
)
SCAN = Verb(
    "scan",
    "Scan",
    ("observed", "refuted"),
    "Observed",
    _HOLDS + "the model" + _SCANNED,
    open_range=DEFAULT_SPAN,
    no_bound="scan guarantees nothing about changed inputs",
    caveat=" A scan is evidence, and no guarantee.",
)
CERTIFY = Verb(
    "certify",
    "Certificate of the smoothed model",
    ("certified", "uncertified"),
    "Certified",
    _HOLDS
    + "the smoothed model keeps its answer at every setting of {change}{unsaved}. That model "
    "takes a vote among randomly changed copies, and is not the model as it is; " + _RISK,
    _method_of_certify,
    smooths=True,
)
PREDICT = Verb(
    "predict",
    "Answers of the smoothed model",
    ("predicted", "abstained"),
    None,
    "Each answer is the smoothed model's, except with a chance of at most {alpha}. Nothing is "
    "claimed about changed inputs.",
    smooths=True,
    has_intervals=False,
    no_bound="predict guarantees nothing about changed inputs",
    estimates_answers=False,
)
VERBS = {verb.name: verb for verb in (SWEEP, AUDIT, PROVE, SCAN, CERTIFY, PREDICT)}

_SMOOTHED_SCAN = replace(
    SCAN,
    claim=_HOLDS + "the smoothed model" + _SCANNED,
    choose_method=lambda request, trained: "smoothed",
    smooths=True,
)
_ESTIMATE = replace(CERTIFY, statuses=("estimated", "uncertified"), adjective="Estimated")
_BY_ACCOUNTING = {
    "data-set": replace(
        _ESTIMATE,
        claim="For at least the guaranteed share of this data set, the smoothed model keeps its "
        "answer at every setting of {change}. No single input is certified.",
        no_bound="the data-set accounting certifies no single input",
    ),
    "paper": replace(
        _ESTIMATE,
        claim="No guarantee: the paper's accounting estimates for which inputs the smoothed model "
        "keeps its answer under {change}.",
        no_bound="the paper accounting certifies no single input",
        no_gate="`--accounting paper` gives an estimate and no guarantee, so {gate} cannot gate on "
        "it. Use `--accounting per-image` or data-set.",
    ),
}


def verb_for(command: str, smoothed: bool, accounting: str | None) -> Verb:
    """Return the verb of a command, of which two options make another kind of claim."""
    return _SMOOTHED_SCAN if smoothed else _BY_ACCOUNTING.get(accounting or "", VERBS[command])
