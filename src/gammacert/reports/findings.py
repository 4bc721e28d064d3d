"""A multi-label run, finding by finding."""

from collections import Counter
from typing import TYPE_CHECKING, Any

from gammacert.criteria.scores import name_of

if TYPE_CHECKING:
    from gammacert.reports.summary import Run


def by_finding(run: "Run") -> list[dict[str, Any]]:
    """Counts of inputs for each of the model's outputs, in order. Empty for other tasks.

    Work on an input stops at one counterexample, so `lost` and `new` are lower bounds.
    """
    model = run.manifest.model
    if run.manifest.spec.task != "multi-label":
        return []
    counts: dict[str, Counter[int]] = {
        key: Counter() for key in ("found", "lost", "new", "labelled", "wrong")
    }
    for record in run.judged:
        found, label = _findings(record.prediction), _findings(record.label)
        counts["found"].update(found)
        for kind in ("lost", "new"):
            counts[kind].update((record.counterexample or {}).get("change", {}).get(kind, ()))
        counts["labelled"].update(label)
        counts["wrong"].update(label ^ _findings(record.plain_prediction))
    keys = [key for key in counts if run.labelled or key not in ("labelled", "wrong")]
    return [
        {"finding": index, "name": name_of(index, model.classes or ())}
        | {key: counts[key][index] for key in keys}
        for index in range(model.outputs or 0)
    ]


def _findings(answer: object) -> set[int]:
    return set(answer) if isinstance(answer, tuple) else set()
