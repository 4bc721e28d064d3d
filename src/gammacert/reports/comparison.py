"""Which inputs got worse from one run to another."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

from gammacert.methods.sweep import REST
from gammacert.reports.run import Run
from gammacert.runs.answers import has_answer, same_answer
from gammacert.runs.identity import same_model
from gammacert.runs.manifest import ModelInfo
from gammacert.runs.records import Record
from gammacert.theory.intervals import Interval

# These choose the model or the effort. Any other setting changes what it means to hold.
_FREE_SETTINGS = ["seed", "batch_size", "precision", "passes", "method", "runner_up", "noise"]
_FREE_SETTINGS += ["distribution", "distribution_code", "retires"]


@dataclass(frozen=True)
class RunPair:
    """Inputs are matched by id, and judged on the range that both runs cover."""

    before: Run
    after: Run

    @property
    def range(self) -> Interval | None:
        first, second = self.before.range, self.after.range
        if not (self.before.has_intervals and self.after.has_intervals):
            return None
        return first.cut_to(second) if first and second else first or second

    @property
    def scope(self) -> str | None:
        """The range on which inputs are judged, as text."""
        return self.after.scope if self._whole else self.range and str(self.range)

    @property
    def _whole(self) -> bool:
        """Whether a run has only its verdicts on its own ranges to compare."""
        runs = (self.before, self.after)
        return all(run.measure for run in runs) and not all(run.has_intervals for run in runs)

    @property
    def same_data(self) -> bool:
        first, second = (run.manifest.data.fingerprint for run in (self.before, self.after))
        return first is not None and first == second

    @property
    def obstacle(self) -> str | None:
        """Why a list of what got worse would mislead; None if the runs can be compared."""
        if not (self.before.finished and self.after.finished):
            return f"{'this' if self.before.finished else 'the first'} run is unfinished"
        if _transformation(self.before) != _transformation(self.after):
            return "the runs are about different transformations"
        old, new = (run.manifest.settings.curve for run in (self.before, self.after))
        if old != new:
            return f"the first run has the tone curve {old}, and the second {new}"
        if self.before.manifest.verb.measures != self.after.manifest.verb.measures:
            return "a sweep measures another thing than the other verbs do"
        if self._whole and _box(self.before) != _box(self.after):
            return "a sweep, an audit or a run with --vary says nothing about other ranges"
        if not self.pairs():
            return "the runs have no input ids in common"
        return None

    @property
    def blind_spot(self) -> str | None:
        """Why the count of worse inputs could miss some; None if a gate can rest on it."""
        old, new = self.before.manifest, self.after.manifest
        if self.obstacle:
            return self.obstacle
        if old.command != new.command:
            return f"one is from {old.command} and the other from {new.command}"
        if differences := old.settings.differences(new.settings, *_FREE_SETTINGS):
            return differences[0]
        if self.missing:
            return f"the second run lacks {self.missing:,} of the first run's inputs"
        unknown = (
            before.status == "error" and now.status != "error" for before, now in self.pairs()
        )
        if any(unknown) or not self.before.judged:
            return "the first run has errors, which leave unknown whether those inputs held"
        if not (old.data.fingerprint and new.data.fingerprint):
            return "only a stored run of data that can be read twice shows what its data was"
        if not all(self._answer_is_known(*pair) for pair in self.pairs()):
            return "one of them does not hold the model's answers on the unchanged inputs"
        return None if self.same_data else "their inputs, labels or groups differ"

    @property
    def missing(self) -> int:
        """How many of the first run's inputs the second does not have."""
        return len(self.before.records) - len(self.pairs())

    def pairs(self) -> list[tuple[Record, Record]]:
        earlier = {record.id: record for record in self.before.records}
        return [(earlier[now.id], now) for now in self.after.records if now.id in earlier]

    @cached_property
    def worse(self) -> list[tuple[Record, Record]]:
        return [pair for pair in self.pairs() if self._holds_less(*pair) or self.changed(*pair)]

    def changed(self, old: Record, new: Record) -> bool:
        """Whether the answer on the unchanged input is another, and no label shows it no worse."""
        if "error" in (old.status, new.status):
            return old.status != "error"
        if self.before.manifest.settings.task != self.after.manifest.settings.task:
            return False
        if old.score is not None and new.score is not None:
            return new.score < old.score
        if not _has_class(old):
            return self._answer_is_known(old, new) and not self._same_answer(old.id)
        # The smoothed model's answer is only a guess where it was not established.
        settled = {old.status, new.status}.isdisjoint({"uncertified", "abstained"})
        field = "prediction" if settled else "plain_prediction"
        before, now = getattr(old, field), getattr(new, field)
        if old.label is None or new.label is None:
            names = getattr(old, f"{field}_name"), getattr(new, f"{field}_name")
            return names[0] != names[1] if all(names) and self._same_names else before != now
        return not _mistakes(now, new.label) <= _mistakes(before, old.label)

    @cached_property
    def _same_names(self) -> bool:
        """Whether both models have the same classes, though perhaps in another order."""
        first, second = (set(run.manifest.model.classes or ()) for run in (self.before, self.after))
        return first == second

    def _answer_is_known(self, old: Record, new: Record) -> bool:
        sides = ((self.before.folder, old), (self.after.folder, new))
        return "error" in (old.status, new.status) or all(
            _has_class(record) or has_answer(folder, record.id) for folder, record in sides
        )

    @cached_property
    def _same_answer(self) -> Callable[[str], bool]:
        before, after = self.before, self.after
        assert before.folder is not None and after.folder is not None
        return same_answer(after.manifest, before.folder, after.folder)

    def _holds_less(self, old: Record, new: Record) -> bool:
        if old.scores and new.scores and len(old.scores) == len(new.scores):
            # The random setting differs between two sweeps, and either may have retired some.
            fixed = zip(old.scores[REST:], new.scores[REST:], strict=True)
            return any(now is not None and now < (before or 0) for before, now in fixed)
        if self._whole or (self.range and self.before.range == self.after.range):
            return self.before.holds(old) and not self.after.holds(new)
        if (span := self.range) is not None:
            return old.holds_on(span) and not new.holds_on(span)
        if not (old.right and new.right and old.interval and self.after.measure):
            return old.right and not new.right
        # Widths vary a little with the draws.
        return new.log_width < 0.75 * old.log_width


def are_tests_of_one_model(runs: Sequence[Run]) -> bool:
    """Runs of different kinds on one model add to each other, and are not to be compared."""
    first, *others = (run.manifest.model for run in runs)

    def is_same(model: ModelInfo) -> bool:
        if first.fingerprint and first.behaviour and model.behaviour:
            # Outputs on patterns of two sizes say nothing about each other.
            shown = first.behaviour.shape == model.behaviour.shape
            model = model if shown else model.model_copy(update={"behaviour": first.behaviour})
        return same_model(first, model)

    return len({run.manifest.command for run in runs}) > 1 and all(map(is_same, others))


def _has_class(record: Record) -> bool:
    return (record.prediction, record.plain_prediction) != (None, None)


def _mistakes(answer: object, label: object) -> set[object]:
    """Return the findings that are wrong or, for one class, whether it is."""
    if isinstance(answer, tuple) and isinstance(label, tuple):
        return set(answer) ^ set(label)
    return set() if answer == label else {"wrong"}


def _transformation(run: Run) -> list[object]:
    settings = run.manifest.settings
    return [settings.transform, bool(settings.per_channel), settings.transform_code]


def _box(run: Run) -> list[tuple[float, float]]:
    return [(span.lower, span.upper) for span in run.manifest.box.spans]
