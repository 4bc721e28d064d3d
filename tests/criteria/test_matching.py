"""Boxes and masks, against their definitions worked out the slow way."""

from itertools import permutations

import numpy as np
import pytest
import torch

from gammacert import InputError
from gammacert.criteria.detection import Detection
from gammacert.criteria.matching import bottleneck
from gammacert.criteria.segmentation import Segmentation

DETECTION = Detection(iou=0.5, score=0.5)


def assignments(rows, columns):
    """Every way to give each row its own column, or None."""
    return set(permutations([*range(columns), *[None] * rows], rows))


def test_the_bottleneck_is_the_best_worst_value_of_any_assignment():
    rng = np.random.default_rng(0)
    for _ in range(200):
        rows, columns = rng.integers([1, 0], 4).tolist()
        pairs, alone = rng.normal(size=(rows, columns)), rng.normal(-1, size=rows)
        best = max(
            min(alone[i] if j is None else pairs[i, j] for i, j in enumerate(chosen))
            for chosen in assignments(rows, columns)
        )
        assert bottleneck(pairs, alone) == best


def strips(*rows):
    """Boxes of height 1, from rows of x1, x2, score and class."""
    return np.array([(a, 0, b, 1, *rest) for a, b, *rest in rows], float).reshape(-1, 6)


def holds_by_definition(original, changed, least):
    def fit(a, b):
        shared = max(min(a[2], b[2]) - max(a[0], b[0]), 0)
        overlap = shared / (a[2] - a[0] + b[2] - b[0] - shared)
        return a[5] == b[5] and overlap >= 0.5 and min(a[4], b[4]) > least

    return any(
        all(a[4] <= 0.5 if j is None else fit(a, changed[j]) for a, j in zip(original, chosen))  # noqa: B905
        and all(b[4] <= 0.5 or j in chosen for j, b in enumerate(changed))
        for chosen in assignments(len(original), len(changed))
    )


@pytest.mark.parametrize("leeway", [0, 0.25])
def test_boxes_hold_exactly_where_some_matching_serves_both_sides_in_any_order(leeway):
    criterion = Detection(iou=0.5, score=0.5, leeway=leeway)
    rng, outcomes = np.random.default_rng(1), []

    def drawn():
        # Few values, so that the borders of score and overlap are met exactly.
        values = ([0, 1, 2], [3, 4, 6], [0.1, 0.25, 0.5, 0.9], [0, 0, 0, 0, 1])
        return strips(*([rng.choice(one) for one in values] for _ in range(rng.integers(0, 4))))

    for _ in range(400):
        original, changed = drawn(), drawn()
        answer = criterion.judge()([[original], [changed], [rng.permutation(changed)]])
        outcomes.append(answer.outcomes[1])
        assert outcomes[-1] == (not holds_by_definition(original, changed, 0.5 - leeway))
        assert answer.margins[1] == answer.margins[2]
        assert bool(criterion.change([original], [changed])["boxes"]) == outcomes[-1]
    assert 100 < sum(outcomes) < 300


@pytest.mark.parametrize("order", [1, -1])
def test_of_two_boxes_that_cannot_share_one_partner_the_doubtful_one_is_lost(order):
    twins = strips((0, 10, 0.99, 0), (1, 11, 0.51, 0))[::order].copy()
    change = DETECTION.change([twins], [strips((1, 11, 0.99, 0))])
    assert [(box["kind"], box["score"]) for box in change["boxes"]] == [("lost", 0.51)]
    assert "one of several in that place" in change["text"]


@pytest.mark.parametrize(
    ("changed", "margin"),
    [
        ([(0, 10, 0.9, 0), (20, 30, 0.48, 0)], 0.02),
        ([(0, 10, 0.9, 0), (20, 30, 0.53, 0)], -0.03),
        ([(0, 10, 0.51, 0)], 0.01),
        ([(0, 6, 0.9, 0)], 0.1),
    ],
    ids=["nearly new", "new", "nearly lost", "shrunk"],
)
def test_the_margin_shows_whichever_limit_is_nearest(changed, margin):
    assert DETECTION.margin([strips((0, 10, 0.9, 0))], [strips(*changed)]) == pytest.approx(margin)


def worst_overlap(one, other):
    classes = np.union1d(one, other)
    return min(
        [((one == c) & (other == c)).sum() / ((one == c) | (other == c)).sum() for c in classes]
    )


def judged(scores, iou=0.9):
    criterion = Segmentation(iou, least_pixels=1)
    reduced = criterion.reduce(criterion.rows(scores, len(scores)))
    assert reduced.dtype == torch.int16 and reduced.shape[1] == 2
    return criterion.judge()(reduced.numpy())


@pytest.mark.parametrize("classes", [2, 5, 300])
def test_a_masks_margin_is_its_worst_overlap_less_the_limit(classes):
    generator = torch.Generator().manual_seed(0)
    # Whole numbers, so that there are ties.
    scores = torch.randint(0, 30, (1, classes, 6, 7), generator=generator).repeat(9, 1, 1, 1)
    scores = (scores + torch.randint(0, 4, scores.shape, generator=generator)).float()
    masks, answer = scores.argmax(1).numpy(), judged(scores)
    expected = [worst_overlap(masks[0], mask) - 0.9 for mask in masks]
    assert answer.margins * (1 - 2 * answer.outcomes) == pytest.approx(expected)


def test_a_masks_slack_covers_a_class_that_one_near_tie_would_add():
    scores = torch.zeros(3, 3, 10, 10)
    scores[:, 1] = 1
    scores[1, 2, 0, 0], scores[2, 2, 0, 0] = 0.9, 1 - 1e-6
    answer = judged(scores)
    assert not answer.outcomes.any()
    assert answer.slacks[1] < 1e-3 and answer.slacks[2] == 1


def test_an_overlap_exactly_at_the_limit_holds_as_a_tie():
    # Class 0 keeps 1 of 2 pixels, and class 1 grows from 1 to 2.
    answer = judged(torch.tensor([[[0, 0, 1]], [[0, 1, 1]]]), iou=0.5)
    assert (answer.outcomes[1], answer.margins[1]) == (0, 0)


def test_a_pixel_without_a_class_is_an_error():
    scores = torch.zeros(2, 2, 3, 3)
    scores[1, 1, 2, 2] = torch.nan
    with pytest.raises(InputError, match="NaN"):
        judged(scores)
