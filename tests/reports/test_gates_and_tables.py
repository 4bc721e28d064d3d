"""`report` as a regression gate, and as a source of tables and figures for a paper."""

import csv
import dataclasses
import json
import math
import shlex
import tomllib
from pathlib import Path

import pytest
from markdown_it import MarkdownIt
from scipy import stats

import gammacert
from gammacert import Record, UsageError

from samples import brightness, flat, project, run

ROOT = Path(__file__).parents[2]
USUAL = {"data": flat(5, 40, 250), "labels": [0, 0, 1], "range": (0.5, 2)}


def shifted(batch):
    return brightness(batch + 0.4)


@pytest.fixture(scope="module")
def old(tmp_path_factory):
    return gammacert.prove(brightness, **USUAL, out=tmp_path_factory.mktemp("old")).folder


def test_the_gate_fails_once_more_inputs_got_worse_than_it_allows(old, tmp_path):
    new = gammacert.prove(shifted, **USUAL, out=tmp_path / "new").folder
    words = ("--out", tmp_path / "page.html", "--max-worse")
    assert run("report", new, old, *words, 0).exit_code == 0
    assert run("report", old, new, *words, 2).exit_code == 0
    done = run("report", old, new, *words, 1)
    assert done.exit_code == 1 and "Failed. 2 of 3 inputs got worse" in done.stdout
    assert ">Failed<" in (tmp_path / "page.html").read_text()
    assert run("report", old, *words, 9).exit_code == 2


@pytest.mark.parametrize(
    ("verb", "changes", "cause"),
    [
        ("prove", {"range": (0.9, 1.1)}, "range was"),
        ("prove", {"rounding": "floor"}, "rounding was"),
        ("prove", {"sample": 2}, "lacks 1 of"),
        ("prove", {"data": flat(5, 5, 250)}, "inputs, labels or groups differ"),
        ("prove", {"labels": None}, "inputs, labels or groups differ"),
        ("prove", {"transform": "gain"}, "different transformations"),
        ("scan", {"step": 0.5}, "the other from scan"),
    ],
)
def test_the_gate_never_passes_runs_that_could_hide_a_regression(
    verb, changes, cause, old, tmp_path
):
    new = getattr(gammacert, verb)(brightness, **USUAL | changes, out=tmp_path / "new").folder
    done = run("report", old, new, "--max-worse", 99, "--out", tmp_path / "page.html")
    assert done.exit_code == 2 and cause in done.stderr


def test_an_input_that_lost_its_status_got_worse_whatever_its_interval(old, tmp_path):
    before = gammacert.load_run(old)
    records = [dataclasses.replace(before[0], status="undecided"), *before[1:]]
    after = dataclasses.replace(before, records=records, folder=None)
    assert gammacert.report(before, after, max_worse=0, out=tmp_path / "worse.csv").met is False


def test_the_gate_does_not_take_an_old_error_for_an_old_failure(old, tmp_path):
    before, after = (gammacert.load_run(old) for _ in range(2))
    before = dataclasses.replace(before, records=[Record("0", "error"), *before[1:]], folder=None)
    with pytest.raises(UsageError, match="first run has errors"):
        gammacert.report(before, after, max_worse=0, out=tmp_path / "page.html")


def test_the_command_that_a_report_shows_repeats_an_audit_with_its_gate(tmp_path):
    words = ("--vary", "exposure=-1EV:1EV", "--store", "jpeg:75", "--tolerance", 0.5)
    words += ("--require", 0.9, "--confidence", 0.9)
    assert run("audit", *project(tmp_path), *words, "--out", tmp_path / "run").exit_code == 1
    results = gammacert.load_run(tmp_path / "run")
    again = run(*shlex.split(results.command_line())[1:], "--json")
    # Black and white hold, and the two greys do not.
    expected = stats.beta.ppf(0.1, 2, 3) - 0.001
    assert json.loads(again.stdout)["gated_share"] == pytest.approx(expected)
    assert "at over 50% of all settings of exposure in [-1EV, +1EV]" in results.html()


def test_runs_of_different_kinds_on_one_model_get_one_verdict(old, tmp_path):
    def page(model, require):
        scanned = gammacert.scan(model, flat(5, 120), range=(0.5, 2), step=0.5)
        made = gammacert.report(old, scanned, out=tmp_path / "page.html", require=require)
        return made, made.files[0].read_text()

    made, text = page(brightness, 0.9)
    assert made.met is False and not made.worse and text.count('id="verdict"') == 1
    assert "Requirements met: 1 of 2" in text and "Worse" not in text
    assert page(brightness, 0.5)[0].met is True
    assert "Worse in" in page(shifted, None)[1]


def test_a_summary_shows_only_the_range_that_was_tried(old):
    results = gammacert.load_run(old)
    assert [one["range"] for one in results.summary()["by_range"]] == [(0.5, 2)]
    assert "[1, 1]" not in str(results) + results.html() and "[0.8" not in str(results)


@pytest.fixture(scope="module")
def widest():
    name = r"=a_b & 5% {$#} \x ~^ <b>|*[y]*"
    made = gammacert.certify(gammacert.Model(brightness, name=name), flat(5), passes=64, seed=0)
    records = [
        Record("a", "certified", 0, 0, lower=0.25, upper=2),
        Record("b", "certified", 0, 0, lower=0.8, upper=1.6),
        Record("c", "certified", 0, 1, lower=0.1, upper=9),
    ]
    return dataclasses.replace(made, records=records)


def test_a_table_has_a_dash_for_what_a_run_did_not_try(old, widest, tmp_path):
    ranges = [(0.8, 1.25), (0.5, 2), (0.1, 3)]
    gammacert.report(widest, old, ranges=ranges, out=tmp_path / "table.csv")
    with (tmp_path / "table.csv").open(encoding="utf-8-sig") as file:
        header, first, second = csv.reader(file)
    assert header[-4:] == ["[0.8, 1.25]", "[0.5, 2]", "[0.1, 3]", "Mean log width"]
    assert (math.log(8) + math.log(2)) / 3 == pytest.approx(0.9242, abs=1e-4)
    assert first[-4:] == ["0.666", "0.333", "0.000", "0.924"] and first[1].startswith("'=a_b")
    assert second[-4:] == ["\N{EN DASH}", "1.000", "\N{EN DASH}", "\N{EN DASH}"]


def test_names_stay_text_in_markdown_and_latex(widest, tmp_path):
    gammacert.report(widest, ranges=[(0.5, 2)], out=tmp_path)
    html = MarkdownIt().enable("table").render((tmp_path / "table.md").read_text())
    assert r"<td>=a_b &amp; 5% {$#} \x ~^ &lt;b&gt;|*[y]*</td>" in html
    assert (
        r"=a\_b \& 5\% \{\$\#\} \textbackslash{}x \textasciitilde{}\textasciicircum{} "
        r"\textless{}b\textgreater{}\textbar{}{*}{[}y{]}{*} & gamma &"
    ) in (tmp_path / "table.tex").read_text()
    figure = (tmp_path / "accuracy.pdf").read_bytes()
    assert figure.startswith(b"%PDF") and b"/Type3" not in figure


def test_the_command_takes_several_ranges_and_only_for_a_table(old, widest, tmp_path):
    words = ("report", old, "--range", 0.5, 2, "--range", "-6dB", "6dB", "--out")
    assert run(*words, tmp_path / "table.tex").exit_code == 0
    assert r"& 3 & 1.000 & -- & -- \\" in (tmp_path / "table.tex").read_text()
    assert "makes a table" in run(*words, tmp_path / "page.html").stderr
    with pytest.raises(UsageError, match="unfinished"):
        gammacert.report(dataclasses.replace(widest, records=[]), out=tmp_path / "table.md")


def test_the_version_is_the_same_everywhere():
    version = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["version"]
    assert run("--version").stdout == f"gammacert {version}\n" and gammacert.__version__ == version
    assert f"\nversion: {version}\n" in (ROOT / "CITATION.cff").read_text()


def test_without_a_range_an_input_with_no_interval_can_still_lose_its_answer(widest, tmp_path):
    def with_answer(prediction):
        manifest = widest.manifest.model_copy(deep=True)
        manifest.data.fingerprint = "the same data"
        records = [Record("a", "uncertified", label=0, prediction=prediction)]
        return dataclasses.replace(widest, manifest=manifest, records=records)

    gate = {"max_worse": 0, "out": tmp_path / "worse.csv"}
    assert gammacert.report(with_answer(0), with_answer(0), **gate).met is True
    assert gammacert.report(with_answer(0), with_answer(1), **gate).met is False


def test_the_regression_gate_refuses_the_first_inputs_of_sorted_data(tmp_path):
    """The new model is wrong on all of class 0, which the limit leaves out."""
    given = {"data": flat(250, 250, 40, 40), "labels": [1, 1, 0, 0], "range": (0.9, 1.1)}
    before = gammacert.prove(brightness, **given, limit=2, out=tmp_path / "old")
    after = gammacert.prove(shifted, **given, limit=2, out=tmp_path / "new")
    with pytest.raises(UsageError, match="sorted"):
        gammacert.report(before, after, max_worse=0, out=tmp_path / "worse.csv")


def test_a_passed_regression_gate_says_that_the_new_run_fails_its_own_requirement(tmp_path):
    words = ("prove", *project(tmp_path), "--range", 0.5, 2, "--require", 1, "--out")
    assert [run(*words, tmp_path / name).exit_code for name in ("old", "new")] == [1, 1]
    made = gammacert.report(tmp_path / "old", tmp_path / "new", max_worse=0, out=tmp_path / "a.csv")
    assert made.met is True and "fails its own requirement" in made.verdict.reason


def test_the_plain_claim_of_an_audit_names_the_settings_that_were_drawn():
    """One factor for all channels is a line in their box, on which an audit draws nothing."""
    given = {"transform": "gain", "range": (0.5, 2), "tolerance": 0.5, "seed": 0}
    page = gammacert.audit(brightness, flat(5), per_channel=True, **given).html()
    claim = page.partition("The claim.")[2].partition("</p>")[0]
    assert "gain in [0.5, 2] for each of red, green and blue, saved without loss" in claim
    assert "log scale" in claim


def test_the_table_gives_a_varied_audits_accuracy_and_each_runs_storage_and_method(tmp_path):
    given = {"data": flat(30, 220, 40, 126), "labels": [0, 1, 0, 0], "seed": 0}
    changes = {"exposure": ("-0.1EV", "0.1EV"), "gamma": (0.8, 1.25)}
    audited = gammacert.audit(brightness, vary=changes, store="jpeg:90", tolerance=0.3, **given)
    counted = gammacert.certify(brightness, method="count", passes=200, range=(0.8, 1.25), **given)
    gammacert.report(audited, counted, out=tmp_path / "table.md")
    head, _, first, second = (tmp_path / "table.md").read_text(encoding="utf-8").splitlines()
    assert "exposure in" in head and "gamma in" in head
    assert "| jpeg:90 | audit, tolerance 0.3" in first and "| 0.750 |" in first
    assert "| floating point | count, n = 200, alpha 0.001 |" in second
