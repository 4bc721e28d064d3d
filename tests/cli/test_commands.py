import json
import shlex
import subprocess
import sys

import numpy as np
import pytest

import gammacert

from samples import project, run


def test_help_imports_no_slow_library():
    line = [sys.executable, "-X", "importtime", "-m", "gammacert", "certify", "--help"]
    done = subprocess.run(line, capture_output=True, text=True, check=True)
    imported = {row.rpartition("|")[2].strip() for row in done.stderr.splitlines()}
    assert "typer" in imported and not imported & {"torch", "numpy", "gammacert.runs.plan"}


def test_bounds_are_printed_rounded_inward():
    assert "[0.1205, 2.577]" in run("bounds", "--pa", 0.99).stdout
    assert "[0.7072, 1.331]" in run("bounds", "--pa", 0.6, "--pb", 0.2).stdout
    assert "Nothing is certified" in run("bounds", "--pa", 0.4).stdout


def test_certify_prints_its_claim_and_stores_a_run(tmp_path):
    done = run("certify", *project(tmp_path), "--range", 0.5, 2, "--out", tmp_path / "run")
    manifest = json.loads((tmp_path / "run/run.json").read_text())
    lines = (tmp_path / "run/results.jsonl").read_text().splitlines()
    records = {record["id"]: record for record in map(json.loads, lines)}
    assert done.exit_code == 0 and next(iter(manifest)) == "claim"
    summary = gammacert.load_run(tmp_path / "run").summary()
    assert summary["claim"] == manifest["claim"] and summary["short_claim"] in done.stdout
    assert "the smoothed model keeps" in done.stdout and "50.0% (2 of 4)" in done.stdout
    assert records["1/white.png"].items() >= {"label": 1, "lower": 0.5, "upper": 2}.items()
    assert (records["0/dim.png"]["status"], records["0/dim.png"]["reason"]) == (
        "uncertified",
        "unstable",
    )
    assert "How far the answers hold" in (tmp_path / "run/report.html").read_text()


@pytest.mark.parametrize(
    "words",
    [
        "certify --method count --runner-up --passes 60 --distribution weibull:shape=3",
        "certify --range 0.8 1.2 --seed 4 --limit 3 --classes a,b",
        "certify --method double-smoothing --noise 0.1 --range 0.9 1.1 --rounding floor",
        "certify --method double-smoothing --noise 0.1 --range 0.9 1.1 --accounting paper",
        "prove --range 0.5 2 --rounding torchvision --passes 100",
        "prove --range 0.5 2 --transform rescale:lanczos",
        "scan --smoothed --step 0.1",
        "scan --rounding floor --range 0.5 2",
        "predict --alpha 0.01",
    ],
)
def test_the_reports_command_repeats_the_run(words, tmp_path):
    verb, *options = words.split()
    assert run(verb, *project(tmp_path), *options, "--out", tmp_path / "a").exit_code == 0
    first = gammacert.load_run(tmp_path / "a")
    assert run(*shlex.split(first.command_line())[1:], "--out", tmp_path / "b").exit_code == 0
    assert gammacert.load_run(tmp_path / "b").records == first.records


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("certify --range 1.1 2", "leaves out 1"),
        ("certify --range 2 0.5", "the smaller first"),
        ("certify --range 0 nan", "finite factors above 0"),
        ("certify --passes 5", "Use at least"),
        ("certify --method count --range 0.01 4", "Use at least"),
        ("certify --alpha 0.999", "use 0.001"),
        ("certify --method guess", "Choose from map"),
        ("certify --runner-up", "--method count"),
        ("certify --require 0.9", "needs --range"),
        ("certify --limit 0", "at least 1"),
        ("certify --transform rescale", "does not compose"),
        ("certify --noise 0.25", "--method double-smoothing"),
        ("certify --rounding floor", "--method double-smoothing"),
        ("certify --method double-smoothing --range 0.9 1.1", "needs --noise"),
        ("certify --method double-smoothing --noise 0.2", "--range"),
        ("certify --method double-smoothing --noise 1 --range 0.9 1.1 --passes 40", "at least"),
        ("prove", "--range"),
        ("prove --range 0.5 2 --rounding up", "should be 'nearest'"),
        ("prove --range 0.5 2 --transform rescale:sinc", "Pillow's resamplers"),
        ("scan --passes 100", "--smoothed"),
        ("predict --from nowhere", "not a run"),
    ],
)
def test_bad_usage_exits_with_2_and_runs_nothing(words, message, tmp_path):
    verb, *options = words.split()
    done = run(verb, *project(tmp_path), *options, "--out", tmp_path / "run")
    assert (done.exit_code, done.stdout) == (2, "") and message in done.stderr
    assert not (tmp_path / "run").exists()


def test_normalised_pixels_are_refused(tmp_path):
    pixels = np.full((5, 4, 4, 3), 0.5)
    pixels[4] = -1.2
    np.savez(tmp_path / "data.npz", x=pixels)
    done = run("certify", project(tmp_path)[0], tmp_path / "data.npz")
    assert done.exit_code == 2 and "normalise inside the model" in done.stderr


def test_the_gate_and_errors_set_the_exit_status(tmp_path):
    model, data = project(tmp_path)
    words = ("certify", model, data, "--range", 0.5, 2, "--json", "--require")
    assert run(*words, 0.5).exit_code == 0
    assert run(*words, 0.51).exit_code == 1
    (data / "0/a-broken.png").write_bytes(b"")
    assert run(*words, 0.5).exit_code == 1
    done = run(*words, 0.4)
    summary = json.loads(done.stdout)
    assert (done.exit_code, summary["accuracy"], summary["met"]) == (3, 0.4, True)
    assert summary["statuses"]["error"] == 1


def test_a_scans_counterexample_is_a_file_that_reproduces(tmp_path):
    model, data = project(tmp_path)
    run("scan", model, data, "--range", 0.5, 2, "--out", tmp_path / "run")
    found = gammacert.load_run(tmp_path / "run")[1].counterexample
    assert (found["factor"], found["prediction"]) == (0.82, 1)
    assert gammacert.scan(model, tmp_path / "run" / found["file"])[0].plain_prediction == 1
