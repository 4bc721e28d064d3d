"""What a reader must know before trusting a run's figures."""

from collections.abc import Iterator

from gammacert.criteria.scores import name_of
from gammacert.reports.parts import Part
from gammacert.reports.run import Run
from gammacert.reports.text import percent
from gammacert.runs.gate import lacks_population_bound

_FEWEST_INPUTS = 10
"""With fewer, a pattern in the answers may well be chance."""
_FEWEST_OF_A_CLASS = _NAMED = 3


def details_on(run: Run) -> list[str]:
    return [*_skipped(run), *_errors(run)]


def warnings_on(run: Run) -> list[str]:
    """Return the notes that are about the whole run."""
    kinds = [_unfinished, _labels, _near_chance, _one_answer, _nothing_found]
    kinds += [_noise, _gain, _copies]
    return [note for kind in kinds for note in kind(run)]


def first_counterexamples(run: Run) -> list[str]:
    """Describe a few for the terminal. An answer that was wrong anyway is left out."""
    classes, lines = run.manifest.model.classes or (), []
    lost = (record for record in run.records if record.label is None or record.right)
    found = [(record, record.counterexample) for record in lost if record.counterexample]
    verb = "Lost" if run.manifest.verb.measures else "Refuted"
    for record, example in found[:_NAMED]:
        if "change" in example or not isinstance(after := example["prediction"], int):
            change = example["change"]["text"]
        else:
            before = record.prediction_name or record.prediction
            change = f"{before} becomes {name_of(after, classes)}"
        lines.append(
            f"{verb} {record.id} at {run.manifest.box.describe(example['factor'])}: {change}"
        )
    return lines


def _unfinished(run: Run) -> Iterator[str]:
    if not run.finished:
        yield "This run is unfinished. The same command resumes it."


def _labels(run: Run) -> Iterator[str]:
    yield from run.manifest.data.notes
    unlabelled = sum(not record.labelled for record in run.judged)
    if run.labelled and unlabelled:
        yield (
            f"There is no label for {unlabelled:,} of the inputs. On a range, any answer that "
            "they keep counts as right."
        )


def _copies(run: Run) -> Iterator[str]:
    contents = [record.content for record in run.records if record.content]
    if (copies := len(contents) - len(set(contents))) and not lacks_population_bound(run.manifest):
        yield (
            f"Inputs that repeat the content of another: {copies:,}. Copies count as one wherever "
            "that gives the lower bound."
        )


def _near_chance(run: Run) -> Iterator[str]:
    outputs = run.manifest.model.outputs
    labelled = sum(record.label is not None for record in run.judged)
    if not outputs or labelled < _FEWEST_INPUTS:
        return
    # A sound multi-label model may seldom get all of an input's findings right.
    right = sum(record.labelled and record.was_right for record in run.judged)
    if run.manifest.model.answers == "class" and right / labelled < 1 / outputs + 0.08:
        yield (
            "Plain accuracy is near chance. Likely causes: the model's normalisation is "
            "missing or applied twice, the channel order is wrong, or the labels follow "
            "another class order."
        )


def one_answer(run: Run) -> str | None:
    """Say why the run fails every gate, if its model gives all inputs the same answer."""
    answered = [record for record in run.judged if record.prediction is not None]
    inputs = len({record.content or record.id for record in answered or run.judged})
    if inputs < _FEWEST_INPUTS:
        return None
    if run.manifest.answers_differ is False:
        fault = f"The task's rule cannot tell the answers on {inputs:,} different inputs apart."
        remedy = "tighten the task's limit, or add inputs whose answers differ"
    elif len({record.prediction for record in answered}) == 1 and any(
        record.label != record.prediction for record in answered
    ):
        name = answered[0].prediction_name or answered[0].prediction
        fault = f"All {len(answered):,} answers are class {name}."
        remedy = "or give labels if the data holds only that class"
    else:
        return None
    return (
        f"{fault} A model that ignores its input is stable too, so this run meets no requirement. "
        f"Check the preprocessing (input scale, normalisation and threshold), {remedy}."
    )


def _one_answer(run: Run) -> Iterator[str]:
    if note := one_answer(run):
        yield note


def lost_parts(parts: list[Part], overall: float) -> list[str]:
    """A rare class or finding can be lost altogether while the figure for all inputs stays high."""
    weak = [
        f"{part} is {percent(part.worst.estimate or 0, 1)}, on {part.inputs:,} inputs"
        for part in parts
        if part.inputs >= _FEWEST_OF_A_CLASS and (part.worst.estimate or 0) < overall / 2
    ]
    more = f"; and so on for {len(weak) - _NAMED:,} more" if len(weak) > _NAMED else ""
    note = (
        f"Some of the data does far worse than the rest: {'; '.join(weak[:_NAMED])}{more}. "
        "--require judges all inputs together. To gate on each part, add --require-each."
    )
    return [note] if weak else []


def _nothing_found(run: Run) -> Iterator[str]:
    if empty := sum(record.empty for record in run.records):
        others = run.total - empty
        held = f" Of the other {others:,}, {run.held:,} hold." if others else ""
        yield (
            f"The model finds nothing on {empty:,} of the inputs. A blind model would keep that "
            f"answer too, so they count as not holding.{held}"
        )


def _noise(run: Run) -> Iterator[str]:
    noise = run.manifest.settings.noise
    right = [record for record in run.judged if record.label in (None, record.plain_prediction)]
    changed = sum(record.prediction not in (None, record.plain_prediction) for record in right)
    if noise and len(right) >= _FEWEST_INPUTS and changed > len(right) / 3:
        which = "right answers" if run.labelled else "answers"
        yield (
            f"Smoothing with noise of {noise:g} changes {changed:,} of the plain model's "
            f"{len(right):,} {which}. The model was probably not trained for this noise. Use a "
            f"smaller --noise, or fine-tune it with `train --noise {noise:g}`."
        )


def _gain(run: Run) -> Iterator[str]:
    model = run.manifest.model
    if clipped := sum(record.reason == "clipping" for record in run.records):
        remedy = (
            "For exposure, gain and contrast about a fixed pivot, a --distribution such as "
            "log-uniform:upper=1.4 has no such limit. For the model as it is, `audit` and `prove` "
            "cover clipping too."
        )
        yield f"The interval ends where clipping begins for {clipped:,} of the inputs. {remedy}"
    if model.ignores_gain:
        yield (
            "The model's own preprocessing cancels gain, so volume can change its answer only "
            "through clipping and rounding."
        )


def _skipped(run: Run) -> Iterator[str]:
    data = run.manifest.data
    for name, reason in data.skipped_names[:_NAMED]:
        yield f"Skipped {name}: {reason}"
    if data.skipped > _NAMED:
        yield f"{data.skipped - _NAMED:,} more were skipped. See the report or --json."


def _errors(run: Run) -> Iterator[str]:
    errors = run.errors
    for record in errors[:_NAMED]:
        yield f"Error in {record.id}: {record.reason}"
    if len(errors) > _NAMED:
        yield f"{len(errors) - _NAMED:,} more errors are in the records."
