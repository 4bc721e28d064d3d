"""The figures for each class, finding and subgroup, under the verbs that judge each input."""

import json

import numpy as np
import pytest
import torch
from scipy import stats

import gammacert
from gammacert import UsageError

from samples import brightness, flat, project, run

each_verb = pytest.mark.parametrize("verb", ["audit", "prove", "certify"])
NARROW = {"range": (0.8, 1.25), "seed": 0}
WORDS = ("--range", 0.8, 1.25, "--seed", 0)
# On that range, levels up to 20 and from 240 keep their answers, and 126 and 130 lose theirs.


def breakdown(summary):
    return {(one["name"], one["metric"]): one["worst"]["estimate"] for one in summary["breakdown"]}


@pytest.fixture
def words(tmp_path):
    """Six of six dark images hold, and three of four pale ones. The site b has the failure."""
    levels, sites = (5, 6, 7, 8, 9, 10, 250, 251, 252, 130), [*"aaaaabaaab"]
    np.savez(tmp_path / "data.npz", x=flat(*levels), y=[0] * 6 + [1] * 4, site=sites)
    return project(tmp_path)[0], tmp_path / "data.npz", *WORDS


@each_verb
def test_each_class_must_reach_the_requirement(verb, words):
    done = run(verb, *words, "--require", 0.9, "--require-each", 0.76, "--json")
    expected = {("0", "specificity"): 1, ("1", "sensitivity"): 0.75}
    assert breakdown(summary := json.loads(done.stdout)) == expected
    assert (done.exit_code, summary["accuracy"], summary["met"]) == (1, 0.9, False)
    assert "the sensitivity of class 1, has 0.75" in done.stderr
    assert run(verb, *words, "--require-each", 0.75).exit_code == 0
    assert run(verb, *words, "--require-each", 0.75, "--require", 0.91).exit_code == 1


@each_verb
def test_so_must_each_subgroup(verb, words, tmp_path):
    words = (verb, *words, "--by", "site", "--out", tmp_path / "run")
    done = run(*words, "--require-each", 0.75)
    assert done.exit_code == 1 and "site=b, has 0.5" in done.stderr and "site=b" in done.stdout
    page = (tmp_path / "run/report.html").read_text()
    assert ">Failed<" in page and "site=a" in page
    found = breakdown(gammacert.load_run(tmp_path / "run").summary())
    assert (found["site=a", "accuracy"], found["site=b", "accuracy"]) == (1, 0.5)
    later = ("report", tmp_path / "run", "--out", tmp_path / "later.html", "--require-each")
    assert [run(*later, share).exit_code for share in (0.5, 0.51)] == [0, 1]


@pytest.mark.parametrize(("verb", "alpha"), [("audit", 0.001), ("prove", 0), ("certify", 0.001)])
def test_with_a_confidence_each_bound_is_judged_and_a_group_counts_once(verb, alpha):
    """Of three patients with dark images, one has a failure. All five pale images hold."""
    images, labels = flat(5, 6, 7, 126, *range(250, 255)), [0] * 4 + [1] * 5
    results = getattr(gammacert, verb)(
        brightness, images, labels=labels, group=[*"abccdefgh"], confidence=0.9, **NARROW
    )
    lower = stats.binomtest(2, 3, alternative="greater").proportion_ci(0.9).low - alpha
    assert results.meets(0, each=lower - 1e-6) and not results.meets(0, each=lower + 1e-6)


@pytest.mark.parametrize("verb", ["audit", "prove"])
def test_a_model_that_loses_a_rare_finding_fails(verb):
    def model(batch):
        level = batch.mean((1, 2, 3))
        return torch.stack([level, 1 - level], 1)

    # Only the last image has the first finding, and only the others have the second.
    images, labels = flat(*range(1, 20), 130), np.array([[0, 1]] * 19 + [[1, 0]])
    results = getattr(gammacert, verb)(
        model, images, labels=labels, task="multi-label", threshold=0.5, **NARROW
    )
    found = breakdown(results.summary())
    assert (found["0", "sensitivity"], found["0", "specificity"]) == (0, 1)
    assert results.meets(0.95) and not results.meets(0.95, each=0.8)


@each_verb
def test_a_class_of_two_without_inputs_is_not_shown_to_hold(verb):
    results = getattr(gammacert, verb)(brightness, flat(5, 6), labels=[0, 0], **NARROW)
    assert results.meets(1) and not results.meets(1, each=0.1)


@pytest.mark.parametrize("verb", ["sweep", "audit", "prove", "certify"])
def test_an_unreadable_input_of_no_known_class_fails_the_gate(verb, tmp_path):
    model, data = project(tmp_path)
    words = (verb, model, data, "--range", 0.99, 1.01, "--label-column", "none")
    assert run(*words, "--require-each", 0.9).exit_code == 0
    (data / "1/broken.png").write_bytes(b"")
    done = run(*words, "--require-each", 0.9)
    assert done.exit_code == 1 and "inputs of no known class" in done.stderr


@each_verb
def test_a_gate_that_cannot_be_judged_is_refused(verb, words):
    for more, message in (
        (("--require-each", 80), "a share from 0 to 1"),
        (("--require-each", 0.5, "--limit", 6), "--sample N"),
        (("--by", "vendor"), "vendor"),
    ):
        done = run(verb, *words, *more)
        assert (done.exit_code, done.stdout) == (2, "") and message in done.stderr


def test_a_task_without_classes_needs_subgroups():
    def audit(**options):
        return gammacert.audit(
            brightness, flat(0, 126), task="regression", within=0.01, **NARROW, **options
        )

    with pytest.raises(UsageError, match="no classes"):
        audit().meets(0, each=0.5)
    results = audit(by={"site": ["a", "b"]})
    assert breakdown(results.summary()) == {("site=a", "stability"): 1, ("site=b", "stability"): 0}
    assert results.meets(0.5) and not results.meets(0.5, each=0.5)
