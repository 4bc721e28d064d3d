"""run.json. A key with a default may be absent from a stored run."""

from functools import cached_property
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, NonNegativeInt, ValidationError, model_validator

from gammacert.data.columns import NO_GROUPS
from gammacert.pipeline.transforms.chain import describe_ranges, varied_ranges
from gammacert.runs.spec import VERBS, RunSpec, checked
from gammacert.theory.intervals import Interval, Unit

FORMAT = 1


class _Section(BaseModel):
    model_config = ConfigDict(strict=True, extra="allow")


class Behaviour(_Section):
    """A digest of the model's outputs on a few copies of one input or pattern."""

    shape: list[int]
    largest: float
    sums: list[float]


class ModelInfo(_Section):
    name: str
    preprocessing: str
    steps: str
    """The preprocessing as it was loaded, before the model check settled the rest."""
    fingerprint: str | None
    behaviour: Behaviour | None
    preprocess: dict[str, Any] | None
    threshold: float | list[float] | None
    outputs: int | None
    classes: list[str] | None
    ignores_gain: bool = False
    pipeline: dict[str, Any] | None = None
    """The channels, layout and frames that the model check settled."""
    one_by_one: bool | None = None
    imports: str | None = None
    file: str | None = None
    """The name of the file that holds the weights, where there is one."""
    sha256: str | None = None
    replay: list[Behaviour | None] | None = None
    """Its outputs on some of the run's own inputs, unless gammacert loaded the weights itself."""


class DataInfo(_Section):
    name: str
    inputs: NonNegativeInt | None
    fingerprint: str | None
    labels: list[str]
    """How they were matched: by "name", by "index", or both."""
    skipped: NonNegativeInt = 0
    skipped_names: list[Annotated[list[str], Field(min_length=2, max_length=2)]] = []
    available: NonNegativeInt | None = None
    selection: Literal["all", "first", "sample"] | None = None
    sorted_head: bool = False
    notes: list[str] = []
    likely_group: str | None = None
    """A column that seems to name patients or speakers, where the user gave no groups."""


class Manifest(_Section):
    claim: str
    format: int = FORMAT
    command: str
    settings: dict[str, Any]
    """With `arguments`, the stored form of `spec`."""
    arguments: dict[str, Any]
    derived: dict[str, Any]
    model: ModelInfo
    data: DataInfo
    versions: dict[str, str]
    device: str
    seconds: float
    finished: bool
    backend: str | None = None
    seed_given: bool | None = None
    unit: Unit | None = None
    """In which the range was given, and is printed. It is stored as factors."""
    date: str | None = None
    """When an input was last judged, in ISO 8601."""
    answers_differ: bool | None = None
    """Under a task without classes, whether its rule told any two inputs' answers apart."""

    def with_gate(self, require: float | None, confidence: float | None) -> Self:
        """The same run under another requirement, which changes none of its records."""
        gate = {"require": require, "confidence": confidence}
        arguments = {key: one for key, one in self.arguments.items() if key not in gate}
        arguments |= {key: one for key, one in gate.items() if one is not None}
        return self.model_validate(self.model_dump(exclude_unset=True) | {"arguments": arguments})

    @cached_property
    def spec(self) -> RunSpec:
        """What repeats the run. The model, the data and any code appear as their names."""
        values = checked(RunSpec, self.arguments | self.settings, stored=True)
        if values.get("precision") and "batch_size" not in values:
            values["batch_size"] = 1  # Such a run took one input a call.
        if values.get("task") == "detection":  # Without the key, a partner needed half the score.
            values.setdefault("leeway", values["score"] / 2)
        return RunSpec(self.model.name, self.data.name, command=self.command, **values)

    @property
    def group(self) -> str | None:
        """What the inputs are grouped by, if anything."""
        return None if str(self.spec.group).lower() == NO_GROUPS else self.spec.group

    @cached_property
    def range(self) -> Interval | None:
        return (
            None if self.spec.range is None else Interval.parse(self.spec.range).in_unit(self.unit)
        )

    @cached_property
    def varied(self) -> dict[str, Interval]:
        """With `--vary`, each change's range by its name, in order. Such a run has no `range`."""
        return varied_ranges(self.spec.vary or ())

    @property
    def scope(self) -> str | None:
        """What the claim is made on: the range, or each change with its own. None: neither."""
        return describe_ranges(self.varied) or (self.range and str(self.range))

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        try:
            spec, _ = self.spec, self.scope
        except TypeError as error:
            raise ValueError(error) from error
        if self.command not in VERBS or spec.seed is None or not isinstance(spec.transform, str):
            raise ValueError("it needs a known command, a seed and a transformation")
        if spec.accounting == "data-set" and not (spec.alpha and spec.coverage and spec.tau):
            raise ValueError("the data-set accounting needs alpha, coverage and tau")
        return self


def first_problem(error: Exception) -> str:
    """Why a stored file could not be read, in one line."""
    if not isinstance(error, ValidationError):
        return str(error)
    problem = error.errors()[0]
    return f"{'.'.join(map(str, problem['loc']))}: {problem['msg']}".removeprefix(": ")
