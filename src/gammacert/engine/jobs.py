"""One input on its way to a verdict."""

import hashlib
import math
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from gammacert.criteria.criterion import Answer, Criterion, Prediction, Rows
from gammacert.data.content import content_digest
from gammacert.data.inputs import Input
from gammacert.engine.failures import as_input_error
from gammacert.engine.renderer import Piece, Renderer
from gammacert.errors import InputError
from gammacert.methods.method import UNSTEADY, Method, Search, Verdict
from gammacert.pipeline.queries import Query
from gammacert.pipeline.sources.source import Source

_TIED = "The model's largest outputs are mostly tied, so it gives no answer to guarantee."
_NOT_REPEATED = "A change of answer did not recur when the image was run again alone."


def random_stream(seed: int, name: str) -> np.random.Generator:
    """An input's draws depend on nothing but the seed and its id."""
    return np.random.default_rng(
        int.from_bytes(hashlib.sha256(ascii((seed, name)).encode()).digest())
    )


@dataclass(frozen=True)
class Finished:
    verdict: Verdict
    passes: int
    file: tuple[str, bytes] | None = None
    """The ending and the content of a counterexample's file."""
    predictions: dict[int | None, Prediction] = field(default_factory=dict)
    """What each outcome in the verdict stands for."""
    change: dict[str, Any] | None = None
    """How a counterexample's answer differs from the original's, as the judge describes it."""
    original: Any = None
    """Under a task without classes, the model's answer on the unchanged input."""
    content: str | None = None
    """A digest of the decoded input, which is the same for its copies under other names."""
    score: float | None = None
    """How well the `original` answer fits the label, under a criterion with labels of its own."""
    scores: list[float] = field(default_factory=list)
    """The same for each pass, if the method scores its passes."""


@dataclass(frozen=True)
class Assignment:
    """What all jobs of a run share."""

    method: Method
    criterion: Criterion
    renderer: Renderer
    seed: int
    keeps_files: bool


class Job:
    """Holds the query that its search is waiting on, until it is `finished`."""

    query: Query
    shape: tuple[int, ...]

    def __init__(
        self, number: int, one: Input, opened: Callable[[], Source], shared: Assignment
    ) -> None:
        """`number` is the input's place in the run."""
        self.number, self.input, self.finished = number, one, None
        self.unsent = self.reserved_bytes = self._passes = 0
        """The query's passes that are not launched yet; the memory that is set aside for it."""
        self._shared, self._judge = shared, shared.criterion.judge()
        self._answers: list[Answer] = []
        self._file: tuple[str, bytes] | None = None
        self._change: dict[str, Any] | None = None
        self._content: str | None = None
        self._scores: list[float] = []
        self._confirming = False
        self._leads: Counter[int] = Counter()
        """For each outcome, the passes that it won outright, less those that it won on a tie."""
        try:
            self._source = opened()
            self.shape = shared.renderer.shape(self._source)
            self._content = content_digest(self._source.signal)
        except InputError as error:
            self.fail(as_input_error(error))
            return
        self.values = max(math.prod(self.shape), self._source.values_per_copy)
        self._search = self._confirmed_search(random_stream(shared.seed, one.id))
        self._advance(None)

    finished: Finished | None

    @property
    def nbytes(self) -> int:
        if self.finished is None:
            return self._source.nbytes
        file, answer = self.finished.file, self.finished.original
        arrays = answer if isinstance(answer, list | tuple) else [answer]
        return (len(file[1]) if file else 0) + sum(getattr(one, "nbytes", 0) for one in arrays)

    def take(self, most: int) -> Piece:
        """The query's next passes."""
        start, count = len(self.query.factors) - self.unsent, min(most, self.unsent)
        self.unsent -= count
        return Piece(self._source, self.query, start, start + count)

    def receive(self, rows: Rows) -> bool:
        """The rows of the next piece. Returns whether the job has moved on."""
        self._passes += len(rows)
        self._awaited -= len(rows)
        try:
            self._answers.append(answer := self._judge(rows))
            self._change = self._judge.change(rows[0]) if self._confirming else None
            if self._shared.method.scores_passes and self.input.label is not None:
                self._scores += self._judge.scores(rows, self.input.label)
        except InputError as error:
            self.fail(error)
            return True
        tied = answer.margins == 0
        self._leads.update(answer.outcomes[~tied].tolist())
        self._leads.subtract(answer.outcomes[tied].tolist())
        if self._awaited:
            return False
        if len(self._answers) > 1:
            answer = Answer(*map(np.concatenate, zip(*self._answers, strict=True)))
        self._advance(answer)
        return True

    def fail(self, error: InputError) -> None:
        self._finish(Verdict("error", reason=error.message))

    def _advance(self, answer: Answer | None) -> None:
        try:
            self.query = next(self._search) if answer is None else self._search.send(answer)
        except StopIteration as done:
            on_ties = done.value.status != "refuted" and self._leads[done.value.prediction] < 0
            self._finish(Verdict("error", reason=_TIED) if on_ties else done.value)
        except InputError as error:
            self.fail(self._blamed(error))
        else:
            self._answers, self._awaited = [], len(self.query.factors)
            self.unsent = self._awaited

    def _blamed(self, error: InputError) -> InputError:
        """The model was steady before the run, so a user's own change is the likelier cause."""
        transform = self._shared.renderer.pipeline.transform
        is_own = "transform_code" in transform.settings()
        if not (is_own and error.message in (UNSTEADY, _NOT_REPEATED)):
            return error
        return InputError(
            f"A pass did not give the same answer again, so {transform.name} may now and then draw "
            "noise of its own. Give it a parameter `rng`, and draw only from that. If it draws "
            "none, the model does not answer the same twice."
        )

    def _finish(self, verdict: Verdict) -> None:
        found, judge = verdict.counterexample, self._judge
        if judge.found_nothing and verdict.status != "error":
            # Only a counterexample shows anything here. Nothing else may count as holding.
            kept = Verdict("refuted", counterexample=found) if found else Verdict("empty")
            verdict = replace(kept, reason="empty")
        met = {verdict.plain_prediction, verdict.prediction, *(verdict.votes or ())}
        met.update((verdict.columns or {}).values())
        met.add(found.prediction if found else None)
        named = {one: None if one is None else judge.prediction(one) for one in met}
        file = self._file if found else None
        original = None if verdict.status == "error" else judge.original
        is_scored = original is not None and self.input.label is not None
        score = (
            self._shared.criterion.score_against(original, self.input.label) if is_scored else None
        )
        self.finished = Finished(
            verdict,
            self._passes,
            file,
            named,
            self._change,
            original,
            self._content,
            score,
            self._scores,
        )
        # A finished job may wait long for those before it, and must not hold its input meanwhile.
        for name in ("_source", "_search", "_judge", "query"):
            vars(self).pop(name, None)

    def _confirmed_search(self, rng: np.random.Generator) -> Search:
        """The method's search. A stored counterexample is then read back and run again, alone."""
        source, pipeline = self._source, self._shared.renderer.pipeline
        verdict = yield from self._shared.method.search(source.info, rng)
        found = verdict.counterexample
        if found is None:
            return verdict
        tables = None if found.table is None else found.table[None]
        again = found.query or Query(np.array([found.factor]), tables, alone=True)
        if pipeline.rounding or self._shared.keeps_files:
            self._file = source.storage_for(again).encode(changed := source.changed(again))
            if pipeline.rounding:
                self._source = pipeline.open(source.read_back(self._file, changed), staged=True)
                again = Query.of_original(alone=True)
        # Without classes, only the outputs of this pass can say what has changed.
        self._confirming = bool(pipeline.rounding) or not self._shared.criterion.has_classes
        if self._confirming and (yield again).outcomes[0] != found.prediction:
            raise InputError(_NOT_REPEATED)
        return verdict
