"""Turn a finished job into a record, and save its counterexample."""

import hashlib
import re
import sys
from collections.abc import Sequence
from typing import Any

from gammacert.criteria.scores import name_of
from gammacert.data.inputs import Input
from gammacert.engine.jobs import Finished
from gammacert.errors import with_flags
from gammacert.runs.plan import Plan
from gammacert.runs.records import Counterexample, Record
from gammacert.runs.store import Store, write_whole


def record_of(
    one: Input, finished: Finished, plan: Plan, store: Store | None, group: str | None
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
        counterexample=_counterexample(one.id, finished, plan, store),
        group=group,
        score=finished.score,
        content=finished.content,
        **classes,
        **(vars(verdict.tally) if verdict.tally else {}),
    )


def _name(answer: Any, names: Sequence[str]) -> str | None:
    if isinstance(answer, tuple):
        return "|".join(name_of(finding, names) for finding in answer) or "none"
    return names[answer] if answer is not None and answer < len(names) else None


def _findings_changed(before: Any, after: Any, names: Sequence[str]) -> dict[str, Any]:
    change = {"lost": sorted({*before} - {*after}), "new": sorted({*after} - {*before})}
    words = (f"{kind} finding: {name_of(one, names)}" for kind in change for one in change[kind])
    return {"text": ", ".join(words), **change}


def _counterexample(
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
