"""Tasks that are judged against the model's own answer on the original."""

import json
import math
import pickle
from functools import partial

import numpy as np
import pytest
import torch

import gammacert
from gammacert import UsageError
from gammacert.criteria.detection import Detection
from gammacert.criteria.segmentation import Segmentation
from gammacert.criteria.vectors import Embedding, Regression
from gammacert.data.loading import load_data
from gammacert.python_code import function_digest

from samples import flat, run, save

GREY = flat(100)
WIDE = {"transform": "gain", "range": (0.9, 1.5), "seed": 0}


def rise(batch):
    """How many levels above 100. It passes 20.25 between gains of 1.20 and 1.21."""
    return batch.mean((1, 2, 3)) * 255 - 100


def estimate(batch):
    return torch.stack([rise(batch) / 4, rise(batch)], 1)


def turning(batch):
    angle = rise(batch) / 100
    return torch.stack([angle.cos(), angle.sin()], 1)


def boxes(*rows):
    """From rows of x1, y1, x2, y2, score and class."""
    table = torch.tensor(rows, dtype=torch.float32).reshape(-1, 6)
    return {"boxes": table[:, :4], "scores": table[:, 4], "labels": table[:, 5].long()}


def sliding(batch):
    """A box of width w that is shifted by w / 3 has an IoU of one half. The order changes too."""
    rows = [[(x, 0, x + 60.75, 10, 0.9, 1), (0, 0, 5, 5, 0.8, 0)] for x in rise(batch).tolist()]
    return [boxes(*(one if round(one[0][0]) % 2 else one[::-1])) for one in rows]


def appearing(batch):
    scores = (0.5 + (rise(batch) - 20.25) / 50).clamp(0, 1).tolist()
    return [boxes((0, 0, 5, 5, 0.8, 0), (9, 9, 20, 20, score, 1)) for score in scores]


def fading(batch):
    return [boxes((0, 0, 5, 5, min(0.5 + (20.25 - x) / 50, 1), 1)) for x in rise(batch).tolist()]


def batched(batch):
    return tuple(torch.stack([one[key] for one in fading(batch)]) for key in boxes())


def edge(batch):
    """Above 0 on the first 100 + rise of 200 columns."""
    return (rise(batch)[:, None] + 99.5 - torch.arange(200))[:, None, None].expand(-1, 1, 2, -1)


def two_classes(batch):
    return torch.cat([torch.zeros_like(edge(batch)), edge(batch)], 1)


def spare(original, changed):
    return 20.25 - abs(changed["rise"] - original["rise"])


# With the edge moved by d columns, the two classes overlap by 100 / (100 + d) and (100 - d) / 100.
MASKS = {"task": "segmentation", "iou": 0.7975}
CASES = {
    "regression": (estimate, {"task": "regression", "within": 20.25}, "output 1 moves from"),
    "embedding": (turning, {"task": "embedding", "cosine": math.cos(0.2025)}, "cosine falls"),
    "moved box": (sliding, {"task": "detection"}, "lost box: 1 (0.90), new box: 1 (0.90)"),
    "new box": (appearing, {"task": "detection", "classes": "cat,dog"}, "new box: dog"),
    "lost box": (gammacert.Model(fading, task="detection"), {}, "lost box: 1"),
    "batched boxes": (batched, {"task": "detection"}, "lost box: 1"),
    "scores": (lambda batch: {"out": two_classes(batch)}, MASKS, "overlap of class 0 falls"),
    "one channel": (edge, MASKS | {"threshold": 0}, "overlap of background falls"),
    "masks": (lambda batch: two_classes(batch).argmax(1), MASKS, "overlap of class 0"),
    "volume": (lambda batch: two_classes(batch)[:, :, None], MASKS, "overlap of class 0"),
    "channels last": (
        lambda batch: edge(batch).movedim(1, -1),
        MASKS | {"threshold": 0},
        "overlap of background",
    ),
    "named channels last": (
        lambda batch: two_classes(batch).repeat(1, 1, 2, 1).movedim(1, -1),
        MASKS | {"classes": "sky,land"},
        "overlap of sky",
    ),
    "a sigmoid each": (
        lambda batch: torch.cat([edge(0 * batch + 0.4), edge(batch)], 1).sigmoid(),
        MASKS | {"threshold": 0.5, "classes": "liver,tumour"},
        "overlap of the background of tumour",
    ),
    "leeway": (
        lambda batch: [one | {"scores": one["scores"] - 0.25} for one in fading(batch)],
        {"task": "detection", "leeway": 0.25},
        "lost box: 1",
    ),
    "own margin": (lambda batch: {"rise": rise(batch)}, {"task": spare}, "margin falls"),
    "own yes or no": (
        lambda batch: ["dim" if x < 20.25 else "bright" for x in rise(batch)],
        {"task": str.__eq__},
        "rejects",
    ),
}


@pytest.mark.parametrize(("model", "task", "words"), CASES.values(), ids=CASES)
def test_it_is_proved_just_short_of_a_known_failure_and_refuted_just_past_it(model, task, words):
    short, past = (
        gammacert.prove(model, GREY, transform="gain", range=(0.95, end), **task)
        for end in (1.2, 1.21)
    )
    assert (short[0].status, short.accuracy()) == ("proved", 1)
    assert (past[0].status, past[0].prediction, past.accuracy()) == ("refuted", None, 0)
    assert words in past[0].counterexample["change"]["text"]


@pytest.mark.parametrize("verb", [gammacert.scan, gammacert.audit])
@pytest.mark.parametrize("case", ["moved box", "scores", "own margin"])
def test_the_other_verbs_find_and_store_the_change(verb, case, tmp_path):
    model, task, words = CASES[case]
    found = verb(model, GREY, out=tmp_path, **WIDE, **task)[0]
    assert found.counterexample["factor"] > 1.2 and words in found.counterexample["change"]["text"]
    assert list(gammacert.load_run(tmp_path)) == [found]
    assert list(verb(model, GREY, out=tmp_path, **WIDE, **task)) == [found]


@pytest.mark.parametrize(
    "verb", [gammacert.certify, gammacert.predict, partial(gammacert.scan, smoothed=True)]
)
@pytest.mark.parametrize("task", ["embedding", spare])
def test_smoothing_is_refused_with_a_pointer_to_audit(verb, task):
    with pytest.raises(UsageError, match=r"vote among classes.*`audit`"):
        verb(turning, GREY, task=task)


def probabilities(batch):
    return edge(batch).sigmoid()


@pytest.mark.parametrize(
    ("model", "options", "message"),
    [
        (estimate, {"task": "detection"}, "needs a list with a mapping"),
        (lambda batch: batched(batch)[::-1], {"task": "detection"}, "x1, y1, x2, y2"),
        (lambda b: [boxes((9, 9, 2, 2, 0.9, 0))] * len(b), {"task": "detection"}, "ends before"),
        (lambda b: [boxes((0, 0, 2, 2, 7, 0))] * len(b), {"task": "detection"}, "from 0 to 1"),
        (estimate, {"task": "segmentation"}, r"shape \(1, 2\).*\(N, K, H, W\)"),
        (edge, {"task": "segmentation"}, "channels of scores with `threshold`"),
        (lambda b: two_classes(b).sigmoid(), {"task": "segmentation"}, "sigmoid of its own"),
        (lambda b: two_classes(b) / 50 - 8, {"task": "segmentation"}, "sigmoid of its own"),
        (two_classes, {"task": "segmentation", "threshold": [0, 1, 2]}, "gives 2 masks"),
        (sliding, {"task": "detection", "leeway": 0.5}, "below `score`"),
        (lambda batch: rise(batch).sigmoid(), {"threshold": 0}, "cannot cross"),
        (probabilities, {"task": "segmentation", "threshold": 0}, "cannot cross"),
        (two_classes, {"task": "embedding", "cosine": 0.9}, r"\(N, D\)"),
        (rise, {"task": "embedding", "cosine": 0.9}, "at least two"),
        (turning, {"task": "embedding"}, "cosine=0.9"),
        (turning, {"task": "embedding", "cosine": -1}, "must be above -1"),
        (estimate, {"task": "regression"}, "`within`"),
        (estimate, {"task": "regression", "within": math.nan}, "must be above 0"),
        (estimate, {"iou": 0.5}, "`iou` goes with the task detection or segmentation"),
        (sliding, {"task": "detection", "threshold": 0.5}, "`threshold` goes with"),
        (sliding, {"task": spare}, "custom:spare failed"),
        (estimate, {"task": lambda a, b: None}, "must return True, False"),
        (estimate, {"task": lambda a, b: (a - b).abs().max()}, "equal to itself"),
    ],
)
def test_what_does_not_fit_the_task_is_refused(model, options, message):
    with pytest.raises(UsageError, match=message):
        gammacert.prove(model, GREY, **WIDE, **options)


@pytest.mark.parametrize("case", ["moved box", "scores", "masks", "own margin"])
def test_outputs_that_depend_on_the_batch_are_refused(case):
    model, task, _ = CASES[case]
    with pytest.raises(UsageError, match="depends on the others"):
        gammacert.prove(lambda batch: model(batch - batch.mean() + 0.4), GREY, **WIDE, **task)


def test_boxes_in_another_order_in_a_batch_are_still_batched():
    def model(batch):
        found = appearing(batch)
        return (
            [{k: v.flip(0) for k, v in one.items()} for one in found] if len(batch) > 1 else found
        )

    assert "run in batches" in gammacert.prove(model, GREY, task="detection", **WIDE).claim


@pytest.mark.parametrize("case", ["masks", "own yes or no"])
def test_outputs_that_hide_their_near_ties_are_run_one_by_one(case):
    model, task, _ = CASES[case]
    assert "one input a call" in gammacert.prove(model, GREY, **WIDE, **task).claim


@pytest.mark.parametrize("verb", [gammacert.scan, gammacert.audit, gammacert.prove])
def test_an_input_on_which_nothing_is_found_is_counted_apart(verb, tmp_path):
    def model(batch):
        return [boxes((0, 0, 5, 5, 0.9, 0)) if x > 20 else boxes() for x in rise(batch)]

    results = verb(model, flat(10, 100, 150), task="detection", out=tmp_path, **WIDE)
    assert [(one.status, one.empty) for one in results][:2] == [("empty", True), ("refuted", True)]
    assert results.accuracy() == pytest.approx(1 / 3) and results[1].interval is None
    assert gammacert.load_run(tmp_path).summary()["nothing_found"] == 2
    assert "finds nothing" in str(results)


def test_a_blind_segmenter_does_not_pass_a_gate(tmp_path):
    (tmp_path / "m.py").write_text("def blind(batch):\n    return 0 * batch[:, 0].long()\n")
    words = ("scan", f"{tmp_path}/m.py:blind", save(tmp_path / "a.png", GREY[0]), "--range", 0.9, 1)
    assert run(*words, "--task", "segmentation", "--require", 0.1).exit_code == 1


@pytest.mark.parametrize("read", [str, load_data])
def test_labels_are_ignored_and_the_summary_says_stability(read, tmp_path):
    save(tmp_path / "no such class" / "a.png", GREY[0])
    results = gammacert.scan(turning, read(tmp_path), task="embedding", cosine=0.5, **WIDE)
    claim = results.summary()["claim"]
    assert "stability" in str(results) and "accura" not in str(results) + claim
    assert "Labels play no part" in claim and "Labels play no part" in results.html()


def test_a_run_stores_its_task_and_resumes_only_under_the_same(tmp_path):
    model = gammacert.Model(sliding, task="detection")
    results = gammacert.scan(model, GREY, out=tmp_path, score=0.6, **WIDE)
    settings = json.loads((tmp_path / "run.json").read_text())["settings"]
    assert (settings["task"], settings["iou"], settings["score"]) == ("detection", 0.5, 0.6)
    assert "--task detection" in results.command_line() and "--iou 0.5" in results.command_line()
    with pytest.raises(UsageError, match=r"score was 0\.6"):
        gammacert.scan(model, GREY, out=tmp_path, **WIDE)
    with pytest.raises(UsageError, match="model or its preprocessing has changed"):
        gammacert.scan(appearing, GREY, task="detection", out=tmp_path, score=0.6, **WIDE)


def test_an_edited_task_file_does_not_resume(tmp_path):
    file, options = tmp_path / "task.py", {"out": tmp_path / "run", **WIDE}
    file.write_text("def near(a, b):\n    return abs(a - b) < 99\n")
    assert gammacert.scan(rise, GREY, task=f"{file}:near", **options).accuracy() == 1
    file.write_text("def near(a, b):\n    return abs(a - b) < 1\n")
    with pytest.raises(UsageError, match="task_code"):
        gammacert.scan(rise, GREY, task=f"{file}:near", **options)


def test_a_function_is_recognised_by_its_code_and_what_it_refers_to():
    def within(limit):
        return lambda a, b: abs(a - b) < limit

    functions = [within(1), within(2), within(np.ones(2)), partial(within(1), 3), spare]
    assert len(set(map(function_digest, functions))) == len(functions)
    assert function_digest(within(1)) == function_digest(within(1))


@pytest.mark.parametrize(
    ("case", "words"), [("moved box", "each frame"), ("scores", "pooled"), ("own margin", "each")]
)
def test_a_change_in_one_frame_is_not_averaged_away(case, words):
    model, task, _ = CASES[case]
    clip = gammacert.Video(flat(0, 100))
    results = gammacert.scan(model, clip, transform="gain", range=(1, 1.9), **task)
    assert results[0].status == "refuted" and words in results.claim


@pytest.mark.parametrize(
    ("criterion", "model"),
    [
        (Regression(20.25), estimate),
        (Embedding(0.98), turning),
        (Detection(0.5, 0.5), sliding),
        (Segmentation(0.9), two_classes),
    ],
)
def test_a_judge_keeps_its_own_copy_of_the_original_and_can_be_pickled(criterion, model):
    def reduced(*levels):
        batch = torch.tensor(flat(*levels)).permute(0, 3, 1, 2) / 255
        rows = criterion.reduce(criterion.rows(model(batch), len(batch)))
        return rows if isinstance(rows, list) else rows.numpy()

    judge, first = pickle.loads(pickle.dumps(criterion)).judge(), reduced(100, 101)
    judge(first)
    size = len(pickle.dumps(judge))
    np.asarray(first[0][0] if isinstance(first, list) else first).fill(0)
    judge = pickle.loads(pickle.dumps(judge))
    assert judge(reduced(100, 150, 101)).outcomes.tolist() == [0, 1, 0]
    assert len(pickle.dumps(judge)) <= size + 64


@pytest.mark.parametrize("label", [0, 1, 255])
def test_a_mask_of_one_class_throughout_shows_nothing(label):
    def blind(batch):
        return torch.full_like(batch[:, 0], label).long()

    assert gammacert.prove(blind, GREY, task="segmentation", **WIDE)[0].status == "empty"


def stripes(batch):
    """(N, 2, 6, 6). Every pixel changes class, while each class keeps its order down a column."""
    lead = (rise(batch) - 20.25)[:, None, None, None] * torch.tensor([1, -1] * 3)
    return torch.cat([0 * lead, lead], 1) + 100 * torch.eye(6)


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (lambda batch: stripes(batch).permute(0, 2, 3, 1), "first or on the last"),
        (lambda batch: stripes(batch)[:, :, None] > 0, "whole-number masks"),
        (lambda batch: stripes(batch) > 0, "whole-number masks"),
    ],
)
def test_masks_whose_classes_are_on_another_axis_are_refused(model, message):
    with pytest.raises(UsageError, match=message):
        gammacert.prove(model, GREY, task="segmentation", **WIDE)


def test_more_classes_than_columns_are_taken_if_they_are_named():
    def model(batch):
        return stripes(batch).repeat(1, 4, 1, 1)[..., :4]

    named = {"task": "segmentation", "classes": list("abcdefgh")}
    assert gammacert.prove(model, GREY, **named, **WIDE)[0].status == "refuted"


def test_the_slack_covers_the_runner_up_where_three_classes_nearly_tie():
    """Class 1 is in neither mask, and would have no overlap at all."""
    scores = torch.zeros(1, 3, 1, 100)
    scores[0, 0, 0, :50] = scores[0, 2, 0, 50:] = 1
    scores[0, :, 0, 0] = torch.tensor([1, 1 - 1e-7, 1 - 1e-4])
    criterion = Segmentation(0.9, least_pixels=1)
    answer = criterion.judge()(criterion.reduce(scores).numpy())
    assert answer.slacks[0] == 1


@pytest.mark.parametrize(("pixels", "status"), [(9, "proved"), (10, "refuted"), (16, "refuted")])
def test_one_of_many_organs_may_not_vanish_unless_it_is_a_speck(pixels, status):
    mask = torch.arange(13).repeat_interleave(400)
    small = torch.where(torch.arange(len(mask)) < pixels, 13, mask)

    def model(batch):
        return torch.where(rise(batch)[:, None] > 20, mask, small).view(-1, 13, 400)

    results = gammacert.prove(model, GREY, task="segmentation", **WIDE)
    assert results[0].status == status and "fewer than 10 pixels" in results.claim


@pytest.mark.parametrize("case", CASES)
@pytest.mark.parametrize("verb", [gammacert.scan, gammacert.prove])
def test_nan_on_a_changed_copy_never_holds(case, verb):
    model, task, _ = CASES[case]
    task = task | ({"task": "detection"} if isinstance(model, gammacert.Model) else {})

    def spoilt(outputs, is_bad):
        if isinstance(outputs, dict):
            return {key: spoilt(one, is_bad) for key, one in outputs.items()}
        if isinstance(outputs, list):
            return [spoilt(one, bad) for one, bad in zip(outputs, is_bad, strict=True)]
        if isinstance(outputs, tuple):
            return tuple(spoilt(one, is_bad) for one in outputs)
        if isinstance(outputs, str):
            return math.nan if is_bad else outputs
        bad = is_bad.view(-1, *[1] * (outputs.ndim - 1))
        return outputs.where(~bad, torch.nan if outputs.is_floating_point() else -1)

    def broken(batch):
        return spoilt(getattr(model, "forward", model)(batch), (rise(batch) - 7).abs() < 2)

    assert verb(broken, GREY, transform="gain", range=(1, 1.1), **task)[0].status == "error"


def test_the_plain_claim_states_a_leeway():
    options = {"task": "detection", "range": (1, 1.01)}
    lenient = gammacert.scan(fading, GREY, leeway=0.2, **options)
    assert "stays above 0.3, although the threshold is 0.5" in lenient.html()
    assert "although" not in gammacert.scan(fading, GREY, **options).html()
