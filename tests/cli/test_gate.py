"""What `--require` accepts, and that nothing else exits with 1."""

import json
import os
import subprocess
import sys

import numpy as np
import pytest

import gammacert
from gammacert import UsageError

from samples import BRIGHTNESS_CODE, brightness, flat, project, run, save

STORED = ("--method", "double-smoothing", "--noise", 0.25, "--range", 0.95, 1.05, "--seed", 0)
PRINTING = (
    BRIGHTNESS_CODE
    + """
import ctypes, os

def printing():
    print("from Python")
    os.write(1, b"from the descriptor")
    ctypes.CDLL(None).printf(b"from C")
    return model()
"""
)


def test_the_data_set_accounting_is_gated_on_its_guarantee(tmp_path):
    np.savez(tmp_path / "data.npz", x=flat(3, 252, side=1))
    words = ("certify", project(tmp_path)[0], tmp_path / "data.npz", *STORED, "--json")
    done = run(*words, "--accounting", "data-set", "--out", tmp_path / "run", "--require", 0.9)
    summary = json.loads(done.stdout)
    # A tenth may break the premise (0.01 / 0.1), and one of the two tests may be wrong.
    assert (summary["accuracy"], summary["gated_share"]) == (1, pytest.approx(1 - 0.1 - 0.5))
    assert done.exit_code == 1 and not summary["met"] and "guaranteed 0.4" in done.stderr
    assert gammacert.load_run(tmp_path / "run").meets(0.39)


def test_the_papers_accounting_cannot_be_gated(tmp_path):
    done = run("certify", *project(tmp_path), *STORED, "--accounting", "paper", "--require", 0.1)
    assert (done.exit_code, done.stdout) == (2, "") and "no guarantee" in done.stderr


def test_the_head_of_class_folders_cannot_be_gated_but_a_sample_can(tmp_path):
    words = ("scan", *project(tmp_path), "--range", 0.99, 1.01, "--require", 0.9)
    done = run(*words, "--limit", 2)
    assert (done.exit_code, done.stdout) == (2, "") and "--sample N" in done.stderr
    assert run(*words, "--sample", 2).exit_code == 0


def test_an_unfinished_run_meets_no_gate(tmp_path):
    assert gammacert.scan(brightness, flat(5, 250), range=(0.9, 1.1), out=tmp_path).meets(1)
    path = tmp_path / "results.jsonl"
    path.write_text(path.read_text().splitlines(keepends=True)[0])
    cut = gammacert.load_run(tmp_path)
    assert cut.accuracy() == 0.5 and not cut.meets(0.1) and "unfinished" in str(cut)


def test_only_the_status_that_the_claim_names_meets_a_gate(tmp_path):
    gammacert.prove(brightness, flat(5), range=(0.9, 1.1), out=tmp_path)
    path = tmp_path / "results.jsonl"
    path.write_text(path.read_text().replace("proved", "undecided"))
    assert not gammacert.load_run(tmp_path).meets(0.5)


def test_accuracy_is_refused_for_factors_that_were_not_tried():
    results = gammacert.scan(brightness, flat(5), range=(0.8, 1.25))
    assert results.accuracy((0.9, 1.25)) == 1
    with pytest.raises(UsageError, match=r"tried only \[0.8, 1.25\]"):
        results.accuracy((0.5, 2))
    with pytest.raises(UsageError, match="tried only"):
        gammacert.scan(brightness, flat(5), step=0.5).accuracy((1, 20))
    with pytest.raises(UsageError, match="no intervals"):
        gammacert.predict(brightness, flat(5)).accuracy((0.5, 2))


def test_the_summary_report_and_json_say_what_was_left_out(tmp_path):
    model, data = project(tmp_path)
    (data / "0/readme.txt").write_text("Dark pictures.")
    words = ("scan", model, data, "--range", 0.9, 1.1, "--seed", 77, "--sample", 3)
    text = run(*words, "--out", tmp_path / "run").stdout
    for shown in (text, (tmp_path / "run/report.html").read_text()):
        assert "a random 3 of 4" in shown and "0/readme.txt" in shown
    assert ["Seed", "77"] in map(str.split, text.splitlines())
    summary = json.loads(run(*words, "--json").stdout)
    expected = {"inputs": 3, "available": 4, "selection": "sample", "skipped": 1, "seed": 77}
    assert summary.items() >= expected.items() and summary["skipped_names"][0][0] == "0/readme.txt"
    assert "the first 2 of 3" in str(gammacert.scan(brightness, flat(5, 6, 7), limit=2, step=0.5))


@pytest.mark.parametrize("error", ["SystemExit(0)", "SystemExit(1)", "GeneratorExit('odd')"])
def test_a_model_that_exits_gives_status_4(error, tmp_path):
    data = save(tmp_path / "one.png", flat(5)[0])
    (tmp_path / "exits.py").write_text(
        f"def forward(batch):\n    raise {error}\n\ndef model():\n    return forward\n"
    )
    done = run("scan", f"{tmp_path}/exits.py:model", data, "--range", 0.9, 1.1, "--require", 0)
    assert (done.exit_code, done.stdout) == (4, "")
    assert error.partition("(")[0] in done.stderr.splitlines()[-1]


def test_an_unexpected_exception_is_one_line_unless_its_traceback_is_asked_for(monkeypatch):
    monkeypatch.setattr("gammacert.api.reporting.load_run", lambda folder: {}["surprise"])
    done = run("report", "run")
    assert done.exit_code == 4 and done.stderr.count("\n") == 1 and "surprise" in done.stderr
    monkeypatch.setenv("GAMMACERT_TRACEBACK", "1")
    done = run("report", "run")
    assert done.exit_code == 4 and "Traceback (most recent call last)" in done.stderr


@pytest.mark.skipif(os.name != "posix", reason="calls the C library")
def test_what_a_model_prints_stays_out_of_the_json(tmp_path):
    data = project(tmp_path)[1]
    (tmp_path / "printing.py").write_text(PRINTING)
    words = ["scan", f"{tmp_path}/printing.py:printing", data, "--step", "0.5", "--json"]
    done = subprocess.run(
        [sys.executable, "-m", "gammacert", *words], capture_output=True, text=True, check=True
    )
    assert json.loads(done.stdout)["inputs"] == 4
    assert all(f"from {place}" in done.stderr for place in ("Python", "the descriptor", "C"))


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs /dev/full")
def test_output_to_a_full_disk_gives_status_4():
    with open("/dev/full", "w") as disk:
        line = [sys.executable, "-m", "gammacert", "bounds", "--pa", "0.9"]
        done = subprocess.run(line, stdout=disk, stderr=subprocess.PIPE)
    assert done.returncode == 4 and done.stderr.startswith(b"Stopped by")
    assert done.stderr.count(b"\n") == 1


def test_a_closed_pipe_leaves_the_status_to_the_gate(tmp_path):
    reading, writing = os.pipe()
    os.close(reading)
    words = ["scan", *project(tmp_path), "--range", "0.5", "2", "--require", "0.9"]
    with open(writing, "w") as pipe:
        line = [sys.executable, "-m", "gammacert", *words]
        done = subprocess.run(line, stdout=pipe, stderr=subprocess.PIPE)
    assert done.returncode == 1 and b"Not met" in done.stderr and b"Pipe" not in done.stderr
