"""The bound for the population: its values, how often it fails, and the gate on it."""

import dataclasses
import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from scipy import stats

import gammacert
from gammacert import Record, UsageError

from samples import brightness, flat, project, run

NARROW = {"range": (0.8, 1.25)}
# On that range, 20 and 250 keep their answers, and 120 loses its own.


def exact(holding, units, confidence=0.95):
    return stats.binomtest(holding, units, alternative="greater").proportion_ci(confidence).low


def test_a_proof_gives_the_exact_binomial_bound_overall_and_for_each_class():
    images, labels = flat(*range(20, 26), 120, 121, 250, 251, 252, 26), [0] * 8 + [1] * 4
    results = gammacert.prove(brightness, images, labels=labels, confidence=0.9, **NARROW)
    summary = results.summary()
    assert summary["population_lower"] == pytest.approx(exact(9, 12, 0.9))
    by_class = [one["lower"] for one in summary["population"]["by_class"]]
    assert by_class == pytest.approx([exact(6, 8, 0.9), exact(3, 4, 0.9)])
    assert 0.5247 < exact(9, 12, 0.9) < 0.525  # To nearest, it would read 52.5%.
    text, page = str(results), results.html()
    assert "least 52.4% of inputs, with 90% confidence if these are a random sample" in text
    assert "least 52.4%" in page and "12 inputs are an independent random sample" in page
    assert "90% confidence on its own" in page
    parts = {one["metric"]: one["worst"]["lower"] for one in summary["breakdown"]}
    assert [parts["specificity"], parts["sensitivity"]] == pytest.approx(by_class)
    # What is both right and held must not pass for the sensitivity on unchanged inputs.
    [line] = (line for line in text.splitlines() if "sensitivity" in line.lower())
    assert line.startswith("Proved sensitivity of class 1") and line.endswith("of 4")
    assert results.meets(0.52) and not results.meets(0.53)


def test_a_certificate_pays_its_alpha():
    results = gammacert.certify(brightness, flat(5, 6, 250), alpha=0.05, seed=0, **NARROW)
    assert results.summary()["population_lower"] == pytest.approx(0.05 ** (1 / 3) - 0.05)


def test_a_group_holds_if_all_its_inputs_do_and_counts_once_for_each_of_its_classes():
    images, labels = flat(20, 120, 250, 21, 22, 251), [0, 0, 1, 0, 0, 1]
    results = gammacert.prove(brightness, images, labels=labels, group=[*"aaabbc"], **NARROW)
    population = results.summary()["population"]
    assert [record.group for record in results] == [*"aaabbc"]
    assert population["lower"] == pytest.approx(exact(2, 3))
    assert [(one["holding"], one["units"]) for one in population["by_class"]] == [(1, 2), (2, 2)]


def test_groups_that_share_a_copy_are_one_unit():
    results = gammacert.prove(brightness, flat(20, 21, 21, 22, 23), group=[*"aabbc"], **NARROW)
    assert results.summary()["population_lower"] == pytest.approx(exact(2, 2))


def test_the_terminal_leaves_out_classes_of_one_input_and_answers_that_were_wrong_anyway():
    def model(batch):
        return -(batch.mean((1, 2, 3))[:, None] * 255 - torch.arange(5) * 50 - 20).abs()

    # The first image is nearest to class 2 by 2 levels, and is labelled 3.
    images, labels = flat(143, 20, 70, 120, 220), [3, 0, 1, 2, 4]
    results = gammacert.prove(model, images, labels=labels, range=(0.95, 1.05))
    assert results[0].counterexample["prediction"] == 3
    assert "Refuted" not in str(results) and "of 1 held" not in str(results)


@pytest.mark.parametrize("size", [1, 6])
def test_the_bound_fails_no_more_often_than_its_confidence_allows(size):
    """A unit's inputs hold or fail together, and those that fail are certified at rate alpha."""
    truth, alpha, units, trials = 0.7, 0.02, 25, 300
    grouped = {"group": ["a"]} if size > 1 else {}
    made = gammacert.certify(brightness, flat(5), alpha=alpha, seed=0, **grouped, **NARROW)
    apart = gammacert.certify(brightness, flat(5), alpha=alpha, seed=0, **NARROW)
    options = [
        [
            [
                Record(f"{unit}/{one}", status, 0, 0, 0, *ends, group=str(unit))
                for one in range(size)
            ]
            for status, ends in (("uncertified", (1, 1)), ("certified", (0.8, 1.25)))
        ]
        for unit in range(units)
    ]
    rng, too_high = np.random.default_rng(0), np.zeros(2)
    for _ in range(trials):
        counted = (rng.random(units) < truth) | (rng.random(units) < alpha)
        records = [
            one for unit, held in zip(options, counted.tolist(), strict=True) for one in unit[held]
        ]
        singles = [dataclasses.replace(one, group=None) for one in records]
        runs = (
            dataclasses.replace(made, records=records),
            dataclasses.replace(apart, records=singles),
        )
        too_high += [one.figures.population.overall.lower > truth for one in runs]
    assert 0 < too_high[0] <= 0.05 * trials
    if size > 1:
        assert too_high[1] > 0.1 * trials, "without its groups, such data should break the bound"


def test_errors_count_against_the_bound_and_an_unfinished_run_has_none(tmp_path):
    model, data = project(tmp_path)
    (data / "0/broken.png").write_bytes(b"")
    results = gammacert.prove(model, data, range=(0.99, 1.01), out=tmp_path / "run")
    assert results.summary()["population_lower"] == pytest.approx(exact(4, 5))
    cut = dataclasses.replace(results, records=results.records[1:])
    assert cut.summary()["population_lower"] is None and "Population" not in str(cut)


def test_a_limit_that_leaves_inputs_out_gives_no_bound_but_a_sample_does():
    def bound(data, **options):
        return gammacert.prove(brightness, data, **options, **NARROW).summary()["population_lower"]

    images = flat(20, 21, 22)
    assert bound(images, limit=2) is bound(iter(images), limit=3) is None
    assert bound(images, limit=3) == bound(iter(images), limit=4) == pytest.approx(exact(3, 3))
    assert bound(images, sample=2) == pytest.approx(exact(2, 2))
    assert gammacert.scan(brightness, images, **NARROW).summary()["population_lower"] is None
    assert gammacert.predict(brightness, images).summary()["population_lower"] is None


def test_a_run_of_format_1_has_a_bound_unless_it_had_a_limit(tmp_path):
    stored = shutil.copytree(Path(__file__).parents[1] / "runs/format-1", tmp_path / "run")
    assert gammacert.load_run(stored).summary()["population_lower"] == pytest.approx(exact(2, 4))
    path = stored / "run.json"
    path.write_text(path.read_text().replace('"limit": null', '"limit": 4'))
    assert gammacert.load_run(stored).summary()["population_lower"] is None


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"limit": 1}, "not a random sample"),
        ({"confidence": 95}, "below 1"),
        ({"method": "double-smoothing", "noise": 0.25, "accounting": "paper"}, "no single input"),
    ],
)
def test_a_confidence_that_can_give_no_bound_is_refused_before_any_work(options, message, tmp_path):
    options = {"confidence": 0.9, "range": (0.95, 1.05), "out": tmp_path / "run"} | options
    with pytest.raises(UsageError, match=message):
        gammacert.certify(brightness, flat(3, 252, side=1), **options)
    assert not (tmp_path / "run").exists()


def test_with_a_confidence_the_gate_judges_the_bound_and_changing_it_resumes_the_run(tmp_path):
    words = ("prove", *project(tmp_path), "--range", 0.99, 1.01, "--out", tmp_path / "run")
    page = tmp_path / "run/report.html"
    assert run(*words, "--require", 0.9).exit_code == 0 and ">Passed<" in page.read_text()
    done = run(*words, "--require", 0.9, "--confidence", 0.95, "--json")
    assert done.exit_code == 1 and "Resuming after 4" in done.stderr
    assert json.loads(done.stdout)["gated_share"] == pytest.approx(0.05**0.25)
    assert ">Failed<" in page.read_text() and "result is 47.2%" in page.read_text()
    later = ("report", tmp_path / "run", "--out", tmp_path / "later.html", "--require")
    assert [run(*later, share).exit_code for share in (0.47, 0.48)] == [0, 1]


def test_a_sample_of_a_loader_whose_length_counts_batches_is_refused():
    """Rows drawn below its length of 3 would all lie in the first batch, where all inputs hold."""

    class Loader:
        def __len__(self):
            return 3

        def __iter__(self):
            return iter([flat(20, 20, 20), flat(120, 120, 120), flat(120, 120, 120)])

    with pytest.raises(UsageError, match="holds batches"):
        gammacert.prove(brightness, Loader(), sample=2, seed=0, **NARROW)


def test_a_run_of_format_1_with_a_limit_cannot_be_gated(tmp_path):
    """It did not record whether its data was sorted."""
    stored = shutil.copytree(Path(__file__).parents[1] / "runs/format-1", tmp_path / "run")
    assert gammacert.load_run(stored).meets(0.5)
    path = stored / "run.json"
    path.write_text(path.read_text().replace('"limit": null', '"limit": 4'))
    with pytest.raises(UsageError, match="sorted"):
        gammacert.load_run(stored).meets(0.5)
