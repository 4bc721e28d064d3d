"""No gate passes a model that is constant, NaN, inverted, or swapped after a stored run."""

import numpy as np
import pytest
import torch

import gammacert
from gammacert import UsageError

from samples import flat, run, save

DARK, PALE = range(20, 44, 4), range(200, 224, 4)
IMAGES = flat(*DARK, *PALE, side=8)
LABELS = [0] * len(DARK) + [1] * len(PALE)
NARROW = {"range": (0.98, 1.02), "seed": 0}


def two_scores(lead):
    return torch.stack([-lead, lead], 1)


def boxes(lead):
    """One box, on the left for a dark image and on the right for a pale one."""
    corners = torch.tensor([[0.0, 0, 2, 2]]) + 5 * (lead > 0)[:, None, None]
    scores = 0.8 + lead[:, None] / 100
    return {"boxes": corners, "scores": scores, "labels": torch.zeros(len(lead), 1).long()}


def masks(lead):
    """Class 1 is the left half of a pale image, and the right half of a dark one."""
    halves = torch.tensor([1.0] * 4 + [-1.0] * 4).expand(8, 8)
    return two_scores(lead)[..., None, None] * halves


def same_top(original, changed):
    return original.argmax() == changed.argmax()


TASKS = {
    "classify": (two_scores, {}),
    "one output": (lambda lead: lead, {"threshold": 0}),
    "multi-label": (two_scores, {"task": "multi-label", "threshold": 0}),
    "regression": (two_scores, {"task": "regression", "within": 1}),
    "embedding": (two_scores, {"task": "embedding", "cosine": 0.9}),
    "detection": (boxes, {"task": "detection"}),
    "segmentation": (masks, {"task": "segmentation"}),
    "sigmoid masks": (masks, {"task": "segmentation", "threshold": 0}),
    "own rule": (two_scores, {"task": same_top}),
}
FAULTS = {
    "constant": lambda lead: torch.full_like(lead, 3.0),
    "NaN": lambda lead: torch.full_like(lead, torch.nan),
    "inverted": lambda lead: -lead,
}
each_task = pytest.mark.parametrize("task", TASKS)


def judged(task, fault=None, verb=gammacert.audit, **options):
    head, settings = TASKS[task]

    def model(batch):
        lead = 10 * (batch.mean((1, 2, 3)) - 0.5)
        return head(FAULTS[fault](lead) if fault else lead)

    options |= {"tolerance": 0.5} if verb is gammacert.audit else {}
    return verb(model, IMAGES, **NARROW, **settings, **options)


def passes(gate):
    """A refusal is no pass."""
    try:
        return gate()
    except UsageError:
        return False


GATES = {
    "meets": lambda results: results.meets(0.5),
    "require": lambda results: gate_of_report(results, require=0.5),
    "confidence": lambda results: gate_of_report(results, require=0.5, confidence=0.9),
}


def gate_of_report(*runs, **gate):
    return gammacert.report(*runs, out=runs[-1].folder / "page.html", **gate).met


@each_task
@pytest.mark.parametrize("fault", [None, "constant", "NaN"])
def test_only_the_sound_model_meets_a_requirement(task, fault, tmp_path):
    for gate in GATES.values():
        assert passes(lambda: gate(judged(task, fault, out=tmp_path))) is (fault is None)  # noqa: B023


@each_task
@pytest.mark.parametrize("verb", [gammacert.scan, gammacert.prove])
def test_a_constant_model_fails_under_the_other_verbs(task, verb):
    results = judged(task, "constant", verb)
    assert results.accuracy() == 1 and not results.meets(0.5)
    assert "Check the preprocessing" in str(results)


@pytest.mark.parametrize("fault", FAULTS)
@pytest.mark.parametrize("verb", [gammacert.audit, gammacert.certify])
def test_labels_fail_a_broken_classifier(fault, verb):
    assert judged("classify", None, verb, labels=LABELS).meets(1)
    assert not passes(lambda: judged("classify", fault, verb, labels=LABELS).meets(0.5))


def test_one_answer_passes_if_labels_show_it_to_be_right():
    assert judged("classify", "constant", labels=[1] * len(IMAGES)).meets(1)


@each_task
@pytest.mark.parametrize("fault", [None, *FAULTS])
def test_only_the_sound_release_passes_a_comparison(task, fault, tmp_path):
    def gate():
        new = judged(task, fault, out=tmp_path / "new")
        return gate_of_report(judged(task, out=tmp_path / "old"), new, max_worse=2)

    assert passes(gate) is (fault is None)


def test_a_changed_answer_is_not_worse_if_its_label_shows_it_to_be_right(tmp_path):
    faults = {"old": "inverted", "new": None}
    runs = [judged("classify", one, labels=LABELS, out=tmp_path / k) for k, one in faults.items()]
    assert gate_of_report(*runs, max_worse=0) and not gate_of_report(*runs[::-1], max_worse=11)


def test_a_comparison_is_refused_without_the_stored_answers(tmp_path):
    runs = [judged("regression", out=tmp_path / name) for name in ("old", "new")]
    next((tmp_path / "old" / "original-answers").iterdir()).unlink()
    with pytest.raises(UsageError, match="answers on the unchanged inputs"):
        gate_of_report(*runs, max_worse=0)


@each_task
def test_a_stored_pass_is_not_reused_for_swapped_weights(task, tmp_path):
    """The swap shows only on changed copies of real inputs, and in nothing that is hashed."""
    head, settings = TASKS[task]
    endpoint = {"swapped": False}

    def model(batch):
        level = batch.mean((1, 2, 3))
        is_flat = batch.std((1, 2, 3)) < 1e-6
        is_changed = ((255 * level).round() % 4 != 0) & is_flat & endpoint["swapped"]
        return head(torch.where(is_changed, -10, 10) * (level - 0.5))

    options = {"range": (0.9, 1.1), "tolerance": 0.5, "seed": 0, **settings}
    assert gammacert.audit(model, IMAGES, out=tmp_path, **options).meets(1)
    assert gammacert.audit(model, IMAGES, out=tmp_path, **options).meets(1)
    stored, endpoint["swapped"] = (tmp_path / "results.jsonl").read_bytes(), True
    assert not gammacert.audit(model, IMAGES, **options).meets(0.5)
    with pytest.raises(UsageError, match="other outputs on the run's own inputs"):
        gammacert.audit(model, IMAGES, out=tmp_path, **options)
    assert (tmp_path / "results.jsonl").read_bytes() == stored


def test_records_are_reused_for_bare_class_indices_only_if_the_weights_are_named(tmp_path):
    def index(batch):
        return (batch.mean((1, 2, 3)) > 0.5).long()

    gammacert.scan(index, IMAGES, out=tmp_path / "bare", **NARROW)
    with pytest.raises(UsageError, match="cannot be reused"):
        gammacert.scan(index, IMAGES, out=tmp_path / "bare", **NARROW)
    for _ in range(2):
        named = gammacert.Model(index, source="release 7")
        assert gammacert.scan(named, IMAGES, out=tmp_path / "named", **NARROW).meets(1)


def test_answers_from_before_an_interruption_count_as_variety(tmp_path):
    """The dark images all get one answer, and so do the pale ones."""
    records = (whole := judged("embedding", out=tmp_path)).folder / "results.jsonl"
    records.write_text("".join(records.read_text().splitlines(keepends=True)[: len(DARK)]))
    manifest = tmp_path / "run.json"
    manifest.write_text(manifest.read_text().replace('differ": true', 'differ": false'))
    resumed = judged("embedding", out=tmp_path)
    assert resumed.meets(1) and resumed.records == whole.records


def test_the_command_says_why_a_constant_model_fails(tmp_path):
    (tmp_path / "m.py").write_text(
        "import torch\n\ndef one(batch):\n    return torch.tensor([[2.0, 0]] * len(batch))\n"
    )
    np.savez(tmp_path / "data.npz", x=IMAGES)
    words = ("scan", f"{tmp_path}/m.py:one", tmp_path / "data.npz", "--range", 0.9, 1.1)
    done = run(*words, "--require", 0.5)
    assert done.exit_code == 1 and "Not met: All 12 answers are class 0" in done.stderr


def test_copies_of_one_picture_are_one_unit_whatever_their_format(tmp_path):
    for number in range(30):
        save(tmp_path / f"{number}.{'png' if number % 2 else 'bmp'}", IMAGES[number % 3])
    results = gammacert.prove(
        lambda batch: two_scores(batch.mean((1, 2, 3)) - 0.5), tmp_path, **NARROW
    )
    # Three successes in three bound the share by the cube root of 0.05.
    assert results.summary()["population_lower"] == pytest.approx(0.05 ** (1 / 3))
    assert "repeat the content of another: 27." in str(results)


def test_a_column_of_patients_needs_a_decision_before_a_population_gate(tmp_path):
    np.savez(data := tmp_path / "data.npz", x=IMAGES, y=LABELS, patient=np.arange(12) // 4)
    options = {"threshold": 0.5, "model": lambda batch: batch.mean((1, 2, 3)), "data": data}
    with pytest.raises(UsageError, match=r"patient.*group='none'"):
        gammacert.prove(confidence=0.9, **options, **NARROW)
    unbounded = gammacert.prove(out=tmp_path / "run", **options, **NARROW)
    assert unbounded.summary()["population_lower"] is None
    with pytest.raises(UsageError, match="patient"):
        gate_of_report(unbounded, require=0.5, confidence=0.9)
    for group, units in (("patient", 3), ("None", 12)):
        results = gammacert.prove(group=group, out=tmp_path / group, **options, **NARROW)
        assert gammacert.load_run(results.folder).summary()["population"]["units"] == units
    twice = run("prove", "m.py:m", data, "--group", "patient", "--group", "y")
    assert twice.exit_code == 2 and "takes one --group" in twice.stderr


def test_a_rare_class_that_is_lost_is_pointed_out():
    images, labels = flat(*range(10, 70), 130, 131, 132), [0] * 60 + [1] * 3
    model = gammacert.Model(lambda batch: batch.mean((1, 2, 3)), threshold=0.5)
    results = gammacert.scan(model, images, labels=labels, range=(0.8, 1.25))
    note = results.summary()["notes"][0]
    assert results.meets(0.9) and "the sensitivity of class 1 is 0.0%, on 3 inputs" in note
    assert note in str(results)
