"""Turn a finished job into a record, and save its counterexample."""

import hashlib
import re
import sys
from collections.abc import Sequence
from typing import Any

from gammacert.criteria.scores import name_of
from gammacert.data.inputs import Dataset, Input
from gammacert.engine.jobs import Finished
from gammacert.errors import with_flags
from gammacert.methods.sweep import UNCHANGED, Sweep
from gammacert.runs.plan import Plan
from gammacert.runs.records import Counterexample, Record
from gammacert.runs.store import Store, write_whole


def record_of(
    one: Input, finished: Finished, plan: Plan, store: Store | None, dataset: Dataset
) -> Record:
    verdict, names = finished.verdict, plan.subject.model.classes or ()
    criterion = plan.evaluator.network.criterion
    classes: dict[str, Any] = {
        "label": one.label if criterion.has_classes else None,
        "prediction": finished.predictions.get(verdict.prediction),
        "plain_prediction": finished.predictions.get(verdict.plain_prediction),
    }
    classes |= {f"{key}_name": _name(answer, names) for key, answer in classes.items()}
    box: Any = [list(ends) for ends in zip(*verdict.sides, strict=True)]
    lower, upper = box or verdict.interval or (None, None)
    margin = verdict.least_margin if criterion.has_margins else None
    return Record(
        one.id,
        verdict.status,
        lower=lower,
        upper=upper,
        passes=finished.passes,
        reason=verdict.reason and with_flags(verdict.reason),
        least_margin=margin and min(margin, sys.float_info.max),
        counterexample=counterexample_of(one.id, finished, plan, store),
        group=dataset.groups.get(one.id),
        subgroups=dict(dataset.subgroups.get(one.id, {})) or None,
        score=finished.score,
        content=finished.content,
        **classes,
        **_passes_of_a_sweep(one, finished, plan),
        **(vars(verdict.tally) if verdict.tally else {}),
    )


def _passes_of_a_sweep(one: Input, finished: Finished, plan: Plan) -> dict[str, Any]:
    """Score each pass. Without a label, the answer on the unchanged input stands in for one."""
    if (outcomes := finished.verdict.columns) is None or not isinstance(plan.method, Sweep):
        return {}
    criterion, columns = plan.evaluator.network.criterion, range(plan.method.grid.columns.stop)
    # Without classes, the outcomes themselves say whether two answers are the same.
    named = (
        finished.predictions if criterion.has_classes else {key: key for key in outcomes.values()}
    )
    answers: dict[int, Any] = {column: named[outcome] for column, outcome in outcomes.items()}
    truth = answers[UNCHANGED] if one.label is None else one.label
    scores = finished.scores or [1.0 if answer == truth else 0.0 for answer in answers.values()]
    found: dict[str, Any] = {
        "scores": list(map(dict(zip(outcomes, scores, strict=True)).get, columns))
    }
    if criterion.labels == "findings":
        found["answers"] = [list(answers[one]) if one in answers else None for one in columns]
    return found


def _name(answer: Any, names: Sequence[str]) -> str | None:
    if isinstance(answer, tuple):
        return "|".join(name_of(finding, names) for finding in answer) or "none"
    return names[answer] if answer is not None and answer < len(names) else None


def _findings_changed(before: Any, after: Any, names: Sequence[str]) -> dict[str, Any]:
    change = {"lost": sorted({*before} - {*after}), "new": sorted({*after} - {*before})}
    words = (f"{kind} finding: {name_of(one, names)}" for kind in change for one in change[kind])
    return {"text": ", ".join(words), **change}


def counterexample_of(
    name: str, finished: Finished, plan: Plan, store: Store | None
) -> Counterexample | None:
    if (found := finished.verdict.counterexample) is None:
        return None
    file = None
    if store is not None and finished.file is not None:
        # Ids are the user's text, and may differ only in letter case or in characters that we drop.
        stem = re.sub(r"[^A-Za-z0-9]+", "-", name)[-60:].strip("-")
        digest = hashlib.sha256(ascii(name).encode()).hexdigest()[:10]
        file = f"counterexamples/{stem}-{digest}{finished.file[0]}"
        write_whole(store.folder / file, finished.file[1])
    answer: Any = finished.predictions[found.prediction]
    change = finished.change
    if isinstance(answer, tuple):
        before = finished.predictions[finished.verdict.prediction]
        change, answer = (
            _findings_changed(before, answer, plan.subject.model.classes or ()),
            list(answer),
        )
    made = Counterexample(factor=plan.box.as_json(found.factor), prediction=answer, file=file)
    if found.query and found.query.seeds:
        made["seed"] = found.query.seeds[0]
    if change:
        made["change"] = change
    return made
