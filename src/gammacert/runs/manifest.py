"""The content of run.json, in the current format. `migration.py` brings older ones to it."""

from typing import Annotated, Literal, Self

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    JsonValue,
    NonNegativeInt,
    TypeAdapter,
    model_validator,
)

from gammacert.data.columns import NO_GROUPS
from gammacert.runs.verbs import VERBS, Verb, verb_for
from gammacert.theory.axes import FACTOR, Box
from gammacert.theory.intervals import Interval

FORMAT = 2
GATE = ("require", "require_each", "on", "confidence", "envelope")
"""The arguments that may change while a run's records stay."""

Pair = Annotated[list[float], Field(min_length=2, max_length=2)]
Steps = dict[str, JsonValue]
"""Steps of the preprocessing, by the names of the fields of `Preprocess`."""
_StoredBox = Annotated[Box, BeforeValidator(TypeAdapter(Box).validate_python)]


class _Section(BaseModel):
    model_config = ConfigDict(strict=True, extra="forbid")


class Settings(_Section):
    """The options that a run's records depend on, with every default filled in.

    A run resumes only under equal settings. A user's code appears as its name and a digest.
    """

    model_config = ConfigDict(extra="allow")

    transform: str
    transform_code: str | None = None
    curve: str | None = None
    """The tone curve. It is set only if a change acts on the light."""
    range: Pair | None = None
    vary: list[str] | None = None
    per_channel: bool | None = None
    rounding: Literal["nearest", "floor", "torchvision"] | None = None
    store: str | None = None
    encoder: str | None = None
    """The libraries behind a lossy `store` with their versions, or a digest of the user's code."""
    task: str = "classify"
    task_code: str | None = None
    tolerance: float | None = None
    steps: int | None = None
    retires: bool | None = None
    """Whether a sweep stops running the settings that are clearly not the worst."""
    step: float | str | None = None
    smoothed: bool = False
    method: str | None = None
    distribution: str | None = None
    distribution_code: str | None = None
    noise: float | None = None
    alpha: float | None = None
    passes: int | None = None
    runner_up: bool | None = None
    accounting: Literal["per-image", "data-set", "paper"] | None = None
    coverage: float | None = None
    tau: float | None = None
    resized: bool = False
    stage: Literal["original", "resized"] = "original"
    precision: Literal["tf32", "bfloat16", "float16"] | None = None
    batch_size: int | None = None
    """It is a setting only in a reduced precision, which defines the model at one batch size."""
    bits: int | None = None
    window: Pair | None = None
    gain_acts: Literal["before the window"] | None = None
    """It is set if the run has a gain and inputs with a window."""
    seed: int

    @property
    def limits(self) -> dict[str, float]:
        """The further keys, which are the options that the task's criterion declares."""
        return self.model_extra or {}

    def flat(self) -> dict[str, JsonValue]:
        """Return those that are set."""
        values = self.model_dump()
        return {name: one for name, one in values.items() if one is not None and one is not False}

    def differences(self, other: "Settings", *ignored: str) -> list[str]:
        """Say in words how `other` differs. A noise of 0 is no noise."""
        before, now = self.flat(), other.flat()
        return [
            f"{key} was {before.get(key)} and is now {now.get(key)}"
            for key in before | now
            if key not in ignored and (before.get(key) or None) != (now.get(key) or None)
        ]


class Arguments(_Section):
    """The other options that repeat the run. Fingerprints show whether their effect has changed."""

    weights: str | None = None
    preprocess: str | None = None
    classes: list[str] | None = None
    threshold: float | list[float] | None = None
    output: str | int | None = None
    limit: int | None = None
    sample: int | None = None
    input_column: str | None = None
    label_column: str | None = None
    uncertain: str | None = None
    group: str | None = None
    by: list[str] | None = None
    require: float | None = None
    require_each: float | None = None
    on: Literal["worst", "average"] | None = None
    envelope: bool | None = None
    confidence: float | None = None


class Behaviour(_Section):
    """A digest of the model's outputs on a few copies of one input or pattern."""

    shape: list[int]
    largest: float
    sums: list[float]


class ModelInfo(_Section):
    name: str
    preprocessing: str
    """The steps before the network in words, for people to read."""
    steps: Steps
    """Those steps as they were loaded. A step that is absent is not compared."""
    pipeline: Steps
    """The channels, layout and frames that the model check then settled."""
    preprocess: Steps | None
    """What the user gave with `--preprocess`."""
    fingerprint: str | None
    imports: str | None = None
    knows_imports: bool = True
    behaviour: Behaviour | None
    replay: list[Behaviour | None] | None = None
    """Its outputs on some of the run's own inputs, unless gammacert loaded the weights itself."""
    threshold: float | list[float] | None
    answers: Literal["class", "findings", "other"]
    metric: str = "accuracy"
    graded: bool = False
    """Whether a score against a label can lie between 0 and 1."""
    outputs: int | None
    classes: list[str] | None
    ignores_gain: bool = False
    one_by_one: bool | None = None
    file: str | None = None
    """The name of the file that holds the weights, where there is one."""
    sha256: str | None = None


class DataInfo(_Section):
    name: str
    inputs: NonNegativeInt | None
    fingerprint: str | None = None
    labels: list[str]
    """How they were matched: by "name", by "index", or both."""
    skipped: NonNegativeInt = 0
    skipped_names: list[Annotated[list[str], Field(min_length=2, max_length=2)]] = []
    available: NonNegativeInt | None = None
    selection: Literal["all", "first", "sample"]
    classes: list[NonNegativeInt] = []
    subgroups: list[str] = []
    """Under a sample, the classes and subgroups of all the data, since it may draw none of one."""
    notes: list[str] = []
    likely_group: str | None = None
    """A column that seems to name patients or speakers, where the user gave no groups."""


class Manifest(_Section):
    claim: str
    format: int = FORMAT
    command: str
    settings: Settings
    arguments: Arguments
    box: _StoredBox
    derived: dict[str, JsonValue]
    model: ModelInfo
    data: DataInfo
    versions: dict[str, str]
    device: str
    seed_given: bool
    seconds: float = 0.0
    finished: bool = False
    backend: str | None = None
    date: str | None = None
    """When an input was last judged, in ISO 8601."""
    answers_differ: bool | None = None
    """Under a task without classes, whether its rule told any two inputs' answers apart."""
    stages: list[int] = []
    """For a sweep that retires settings, how many units it has run after each early stage."""
    joint_envelope: _StoredBox | None = None
    """The box that `--envelope` found for the stored requirement."""

    @property
    def verb(self) -> Verb:
        return verb_for(self.command, self.settings.smoothed, self.settings.accounting)

    @property
    def range(self) -> Interval | None:
        """The factors of a run that varies one change, in the unit in which they were given."""
        if self.box.named or not self.box.spans or not (span := self.box.spans[0]).axis.is_factor:
            return None
        return Interval(span.lower, span.upper).in_unit(span.axis.unit)

    @property
    def scope(self) -> str | None:
        """What the claim is made on, in words: the range, or each change with its own."""
        return str(self.box) or None

    @property
    def group(self) -> str | None:
        """What the inputs are grouped by, if anything."""
        return None if str(self.arguments.group).lower() == NO_GROUPS else self.arguments.group

    def with_gate(self, **gate: object) -> Self:
        """Return the same run under another requirement, which changes none of its records."""
        arguments = Arguments.model_validate(self.arguments.model_dump() | gate)
        joint = self.joint_envelope if arguments == self.arguments else None
        return self.model_copy(update={"arguments": arguments, "joint_envelope": joint})

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        settings, spans = self.settings, self.box.spans
        if self.command not in VERBS:
            raise ValueError("it needs a known command")
        if settings.range:
            (spans[0].axis if spans else FACTOR).span("range", settings.range)
        if settings.range and settings.range != [
            end for s in spans[:1] for end in (s.lower, s.upper)
        ]:
            raise ValueError("its range is not that of its box")
        for span in spans:
            span.axis.span(span.name, [span.lower, span.upper])
        if settings.accounting == "data-set" and not (
            settings.alpha and settings.coverage and settings.tau
        ):
            raise ValueError("the data-set accounting needs alpha, coverage and tau")
        return self
