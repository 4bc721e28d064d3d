"""Data and models in which a failure could hide from a gate, a bound or an envelope."""

import numpy as np
import pytest
import torch
from scipy import stats

import gammacert
from gammacert import UsageError
from gammacert.criteria.comparison import Comparison
from gammacert.criteria.registry import CRITERIA

from samples import brightness, flat, noise, run

RANGE = {"range": (0.8, 1.25), "seed": 0}
BOTH_VERBS = pytest.mark.parametrize("verb", [gammacert.sweep, gammacert.audit])


def near(*levels, seed=0):
    """Images near these levels, no two of which are alike."""
    return flat(*levels) + noise(len(levels), 4, 4, 3, seed=seed) // 32


GOOD, GOOD_LABELS = near(*[30, 220] * 20), [0, 1] * 20


def never_the_middle_class(batch):
    return torch.nn.functional.one_hot((batch.mean((1, 2, 3)) > 0.7) * 2, 3) * 9.0 - 2


def probes(labels):
    """One pixel of each image shows a model the gamma, and another the label."""
    images = near(*[128] * len(labels))
    images[:, 0, 0], images[:, 0, 1] = 128, 255 * np.array(labels)[:, None]
    return images


def wrong_where(fails):
    return lambda batch: ((batch[:, 0, 0, 1] > 0.5) ^ fails(batch[:, 0, 0, 0])) * 4.0 - 2


@BOTH_VERBS
def test_a_class_does_not_hide_behind_another_of_its_name(verb):
    images, names = near(*[30, 128, 220] * 5), ["crane", "crane", "wren"]
    results = verb(never_the_middle_class, images, labels=[0, 1, 2] * 5, classes=names, **RANGE)
    assert results.meets(0.6) and not results.meets(0.6, each=0.1)


@BOTH_VERBS
def test_copies_that_fail_do_not_raise_a_bound(verb):
    images, labels = np.concatenate([GOOD, flat(*[0] * 40)]), GOOD_LABELS + [1] * 40
    results = verb(brightness, images, labels=labels, confidence=0.95, **RANGE)
    assert results.meets(0.3) and not results.meets(stats.beta.ppf(0.05, 40, 41) + 1e-6)


def test_groups_that_share_a_black_frame_keep_their_weight():
    images = np.concatenate([GOOD, near(*[30] * 40, seed=1), flat(*[0] * 40)])
    groups, labels = [*range(80), *range(40, 80)], GOOD_LABELS + [1] * 80
    found = gammacert.sweep(brightness, images, labels=labels, group=groups, **RANGE).summary()
    assert found["worst"]["lower"] < found["worst"]["estimate"] == 0.5
    assert "a mean over groups" in found["short_claim"]


@BOTH_VERBS
def test_a_class_or_subgroup_that_the_sample_missed_meets_no_gate_on_each(verb):
    images, options = np.concatenate([GOOD, near(128)]), RANGE | {"sample": 8}
    labels = [0, 2] * 20
    by_class = verb(never_the_middle_class, images, labels=[*labels, 1], **options)
    sites = {"site": ["a"] * 40 + ["b"]}
    by_site = verb(never_the_middle_class, images, labels=[*labels, 0], by=sites, **options)
    for results in (by_class, by_site):
        assert results.meets(1) and not results.meets(1, each=0.1)


def test_after_retiring_no_class_has_a_bound_on_its_worst_setting():
    vary = {"gamma": (0.5, 2), "gain": (0.7, 1.4), "contrast": (0.9, 1.1), "exposure": (0.9, 1.1)}
    levels = np.arange(20, 240, 2)
    options = {"labels": (levels > 124).astype(int), "store": "jpeg:90:95", "steps": 1, "seed": 0}
    results = gammacert.sweep(brightness, near(*levels), vary=vary, **options)
    assert results.figures.sweep.retired
    assert [one["worst"]["lower"] for one in results.summary()["breakdown"]] == [None, None]


def test_the_joint_envelope_holds_no_setting_that_was_seen_to_fail():
    notch = 2 ** (2 / 3)
    model = wrong_where(lambda value: (value - (128 / 255) ** notch).abs() < 0.01)
    options = {"threshold": 0, "range": (1, 2), "require": 0.8, "envelope": True}
    found = gammacert.sweep(model, probes(GOOD_LABELS), labels=GOOD_LABELS, **options).summary()
    assert found["worst"]["setting"] == {"gamma": pytest.approx(notch)}
    assert found["joint_envelope"]["gamma"] == pytest.approx([1, 2**0.5])


def test_an_input_that_fails_at_more_settings_is_worse(tmp_path):
    for name, limit in (("old", 0.3), ("new", 0.49)):
        model = wrong_where(lambda value, limit=limit: value < limit)
        options = {"threshold": 0, "range": (1, 2), "out": tmp_path / name}
        gammacert.sweep(model, probes(GOOD_LABELS), labels=GOOD_LABELS, **options)
    words = ["--max-worse", 39, "--out", tmp_path / "page.html"]
    assert run("report", tmp_path / "old", tmp_path / "new", *words).exit_code == 1
    assert run("report", tmp_path / "new", tmp_path / "old", *words).exit_code == 0


def test_a_resumed_run_that_is_now_the_head_of_more_data_meets_no_gate(tmp_path):
    options = RANGE | {"out": tmp_path}
    gammacert.sweep(brightness, GOOD[:10], labels=GOOD_LABELS[:10], limit=100, **options)
    results = gammacert.sweep(brightness, GOOD, labels=GOOD_LABELS, limit=10, **options)
    with pytest.raises(UsageError, match="takes the first inputs"):
        results.meets(0.5)


class ScoredByItsLabel(Comparison):
    labels = "own"

    def describe(self):
        return "The label is the score."

    def margin(self, original, changed):
        return 1.0

    def score_against(self, answer, label):
        return label


@pytest.mark.parametrize("label", [float("nan"), 1.5, None])
def test_a_score_that_is_missing_or_out_of_range_counts_as_0(monkeypatch, label):
    monkeypatch.setitem(CRITERIA, "scored", ScoredByItsLabel)
    data = list(zip(GOOD[:4], [1.0, 1.0, 1.0, label], strict=True))
    results = gammacert.sweep(brightness, data, task="scored", **RANGE)
    assert len(results.errors) == 1 and results.summary()["worst"]["estimate"] == 0.75
