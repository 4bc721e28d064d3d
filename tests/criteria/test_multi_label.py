"""The set of findings is the class, in every verb."""

import csv
import json

import numpy as np
import pyarrow.parquet
import pytest
import torch

import gammacert
from gammacert import UsageError

from samples import flat, run, save

# A flat image has "lit" above the level 63.75, "bright" above 127.5, and never "odd".
CODE = """
import torch

def model(batch):
    mean = batch.mean((1, 2, 3))
    return torch.stack([0 * mean, mean, mean], 1)
"""
NAMES = {"classes": "odd,lit,bright"}
TASK = {"task": "multi-label", "threshold": [0.5, 0.25, 0.5]}
GAIN = {"transform": "gain", "seed": 0}


def model(batch):
    mean = batch.mean((1, 2, 3))
    return torch.stack([0 * mean, mean, mean], 1)


def test_it_is_proved_just_short_of_a_new_finding_and_refuted_just_past_it():
    short, past = (
        gammacert.prove(model, flat(100), range=(0.7, end), **TASK, **NAMES, **GAIN)[0]
        for end in (1.27, 1.28)
    )
    assert (short.status, short.prediction, short.prediction_name) == ("proved", (1,), "lit")
    assert short.least_margin == pytest.approx(0.5 / 255, rel=1e-3)
    assert past.counterexample["prediction"] == [1, 2]
    assert past.counterexample["change"] == {"text": "new finding: bright", "lost": [], "new": [2]}


@pytest.mark.parametrize("method", ["map", "count"])
def test_a_certificate_lies_inside_the_true_range_of_its_set(method):
    levels = (20, 90, 220)
    results = gammacert.certify(model, flat(*levels), method=method, seed=0, **TASK)
    for level, record in zip(levels, results, strict=True):
        # Under Rayleigh with median 1, P(factor > x) = 2 ** -(x * x).
        borders = np.log([0.5, 0.25]) / np.log(level / 255)
        for attack in record.interval or ():
            below = 1 - 2 ** -((borders / attack) ** 2)
            shares = {(1, 2): below[0], (1,): below[1] - below[0], (): 1 - below[1]}
            assert max(shares, key=shares.get) == record.prediction
    assert results[0].interval.upper > 1.3 and results[2].interval.lower < 0.6


def test_the_certified_findings_are_served(tmp_path):
    gammacert.certify(model, flat(250), range=(0.9, 1.1), seed=0, out=tmp_path, **TASK)
    smoothed = gammacert.Smoothed(model, from_run=tmp_path, seed=0)
    assert smoothed(flat(250, 2)) == [(1, 2), ()]
    assert smoothed.votes(flat(255), 20) == [{(1, 2): 20}]
    assert gammacert.predict(model, flat(2), from_run=tmp_path)[0].prediction_name == "none"
    with pytest.raises(UsageError, match="not the model"):
        gammacert.predict(model, flat(2), from_run=tmp_path, threshold=0.5)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"threshold": None}, "0 for logits, 0.5 for probabilities"),
        ({"threshold": [0.5, 0.5]}, "3 outputs, but `threshold` has 2"),
        ({"threshold": "0.5,x"}, "finite number"),
        ({"classes": "a,b"}, "2 class names"),
        ({"task": None}, "task='multi-label'"),
    ],
)
def test_options_that_do_not_fit_are_refused(options, message):
    with pytest.raises(UsageError, match=message):
        gammacert.scan(model, flat(9), **TASK | options)


def test_a_threshold_that_no_probability_can_cross_is_refused():
    with pytest.raises(UsageError, match="cannot cross"):
        gammacert.scan(lambda batch: model(batch).sigmoid(), flat(9), **TASK | {"threshold": 0})


LEVELS, TRUTH = (20, 100, 200), [(), (1,), (1, 2)]
FLAGS = [[0, 0, 0], [0, 1, 0], [0, 1, 1]]


def labels_of(data, **options):
    results = gammacert.scan(model, data, range=(1, 1.01), **TASK | NAMES | options)
    return [record.label for record in results]


def table(folder, header, *cells):
    for level in LEVELS:
        save(folder / f"{level}.png", flat(level)[0])
    rows = (f"{level}.png,{cell}\n" for level, cell in zip(LEVELS, cells, strict=True))
    (folder / "table.csv").write_text(f"file,{header}\n{''.join(rows)}")
    return folder / "table.csv"


@pytest.mark.parametrize(
    "labels",
    [
        np.array(FLAGS, np.float32),
        torch.tensor(FLAGS).bool(),
        ["No Finding", "Lit", "bright | lit"],
        [[], [1], [2, 1]],
        [set(), {"lit"}, ["lit", "bright"]],
    ],
)
def test_labels_in_memory_take_any_usual_form(labels):
    assert labels_of(flat(*LEVELS), labels=labels) == TRUTH


@pytest.mark.parametrize(
    ("header", "cells", "options"),
    [
        ("label", ("", "lit", "lit|bright"), {}),
        ("label", ("none", "1", "1|2"), {"classes": None}),
        ("Bright,age,Lit,Odd", ("0,7,0,0", "0,8,1.0,0", "TRUE,9,1,0"), {}),
        ("c,b,a", ("0,0,0", "0,1,0", "1,1,0"), {"classes": None, "label_column": "a,b,c"}),
    ],
)
def test_a_table_has_one_column_of_findings_or_one_for_each(header, cells, options, tmp_path):
    assert labels_of(table(tmp_path, header, *cells), **options) == TRUTH


def test_arrays_parquet_and_rows_hold_findings_too(tmp_path):
    np.savez(tmp_path / "a.npz", x=flat(*LEVELS), y=FLAGS)
    files = [save(tmp_path / f"{level}.png", flat(level)[0]).read_bytes() for level in LEVELS]
    columns = dict(zip(("odd", "lit", "bright"), np.array(FLAGS).T, strict=True))
    for name, labels in {"b": columns, "c": {"labels": list(map(list, TRUTH))}}.items():
        held = pyarrow.table({"image": files, **labels})
        pyarrow.parquet.write_table(held, tmp_path / f"{name}.parquet")
    rows = [
        {"image": flat(level)[0]} | {name: flags[at] for name, flags in columns.items()}
        for at, level in enumerate(LEVELS)
    ]
    loader = torch.utils.data.DataLoader(rows, batch_size=2)
    for data in (tmp_path / "a.npz", tmp_path / "b.parquet", tmp_path / "c.parquet", rows, loader):
        assert labels_of(data) == TRUTH


def test_no_finding_is_a_finding_where_the_model_has_it_as_an_output():
    assert labels_of(flat(9), labels=["No Finding"], classes="No Finding,a,b") == [(0,)]


@pytest.mark.parametrize(
    ("header", "cells", "message"),
    [
        ("odd,lit,bright", ("0,0,0", "0,-1,0", "0,1,1"), "lit holds -1"),
        ("lit,bright", ("0,0", "1,0", "1,1"), "one column for each"),
        ("label", ("", "", ""), "nothing under label"),
        ("label", ("lit", "lit|brigt", "odd"), "may mean its bright"),
    ],
)
def test_labels_that_leave_doubt_are_refused(header, cells, message, tmp_path):
    with pytest.raises(UsageError, match=message):
        labels_of(table(tmp_path, header, *cells))


def test_rows_of_the_wrong_width_are_refused():
    with pytest.raises(UsageError, match="each of the model's 3 outputs"):
        labels_of(flat(9, 9), labels=[[0, 1, 0, 0], [1, 1, 0, 0]])


def test_the_summary_the_report_and_the_table_name_each_finding(tmp_path):
    (tmp_path / "m.py").write_text(CODE)
    data, out = table(tmp_path, "label", "odd", "lit", "lit|bright"), tmp_path / "run"
    words = ("audit", f"{tmp_path}/m.py:model", data, "--transform", "gain", "--range", 0.8, 1.3)
    task = ("--task", "multi-label", "--threshold", "0.5,0.25,0.5", "--classes", NAMES["classes"])
    summary = json.loads(run(*words, *task, "--seed", 0, "--out", out, "--json").stdout)
    counts = [[row[key] for row in summary["by_finding"]] for key in ("found", "new", "wrong")]
    assert counts == [[0, 2, 1], [0, 0, 1], [1, 0, 0]]
    assert summary["accuracy"] == pytest.approx(1 / 3)
    page, results = (out / "report.html").read_text(), gammacert.load_run(out)
    assert "By finding" in page and "new finding: bright" in page
    assert "--threshold 0.5,0.25,0.5" in results.command_line()
    gammacert.report(out, out=tmp_path / "records.csv")
    rows = list(csv.DictReader((tmp_path / "records.csv").read_text("utf-8-sig").splitlines()))
    assert [row["prediction"] for row in rows] == ["none", "1", "1|2"]
    assert rows[1]["counterexample_change"] == "new finding: bright"
